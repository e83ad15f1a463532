import pytest
import torch
from ax.adapter.registry import Generators
from botorch.optim import optimize_acqf, optimize_acqf_discrete

from botorch_vecopt import Cone, LMCModel, ParetoSetAcquisition
from tests.ax.loop import PLANE, client_for, outcomes, run
from tests.helpers import tensor
from tests.surrogates.test_beliefs import MODELS, X

BOUNDS = tensor([[0, 0, 0], [1, 1, 1]])


@pytest.mark.parametrize("name", MODELS)
def test_the_gradient_agrees_with_differences(name):
    acquisition = ParetoSetAcquisition(MODELS[name](), X[:14], epsilon=0.1, X_pending=X[30:31], seed=0)
    points, step = X[20:26].view(3, 2, 2).clone().requires_grad_(), tensor([[1e-5, 0], [0, 1e-5]])
    (gradient,) = torch.autograd.grad(acquisition(points).sum(), points)
    slope = (acquisition(points + step) - acquisition(points - step)) / 2
    torch.testing.assert_close((gradient * step).sum((1, 2)), slope.detach(), rtol=0.02, atol=1e-8)


def test_a_pending_point_or_a_twin_is_worth_little():
    model = MODELS["LMCModel"]()
    acquisition = ParetoSetAcquisition(model, X[:8], epsilon=0.05, seed=0)
    (first, second), _ = optimize_acqf_discrete(acquisition, 2, X[14:], unique=False)
    assert not torch.equal(first, second)
    alone = acquisition(first[None])
    assert acquisition(torch.stack([first, first])) < acquisition(torch.stack([first, second]))
    acquisition.set_X_pending(first[None])
    assert acquisition(first[None]) < alone - 0.3


def test_maximising_it_finds_the_front_under_the_cone():
    def objectives(points):
        waste = (points[:, 1:] - 0.3).square().sum(1)
        return torch.stack([points[:, 0] - waste, -points[:, 0].square() - waste], dim=1)

    torch.manual_seed(0)
    train, cone = torch.rand(8, 3, dtype=torch.float64), Cone.from_tradeoffs({(0, 1): (0.8, 1.2)})
    for _ in range(8):
        model = LMCModel(train, objectives(train), torch.full((len(train), 2), 1e-6), bounds=BOUNDS)
        acquisition = ParetoSetAcquisition(model, train, cone, 0.01)
        train = torch.cat([train, optimize_acqf(acquisition, BOUNDS, 2, 2, 64, {"maxiter": 20})[0]])
    assert objectives(train[:8]).sum(1).max() < 0.22 < 0.24 < objectives(acquisition.answer).sum(1).max()


def test_a_constraint_keeps_it_to_feasible_points():
    train = torch.rand(30, 1, dtype=torch.float64, generator=torch.Generator().manual_seed(0)) * 0.4
    train[0] = 1
    model = LMCModel(train, torch.cat([train, 2 * train], 1))
    choices = torch.linspace(0, 1, 41, dtype=torch.float64)[:, None]

    def best(**settings):
        acquisition = ParetoSetAcquisition(
            model, train[1:], epsilon=0.01, objectives=["y"], seed=0, **settings
        )
        return float(optimize_acqf_discrete(acquisition, 1, choices)[0])

    assert 0.4 < best(constraints=["size <= 1.2"]) < 0.7 < best(outputs=[0])


@pytest.mark.parametrize(("constraints", "most"), [(None, 7), (["size <= 3"], 3.6)])
def test_ax_builds_it_with_the_experiments_directions(constraints, most):
    client = client_for(PLANE, constraints=constraints)
    run(client, lambda point: outcomes(point) | {"size": point["a"]}, rounds=2)
    torch.manual_seed(0)
    adapter = Generators.BOTORCH_MODULAR(
        experiment=client._experiment, botorch_acqf_class=ParetoSetAcquisition
    )
    options = {"optimizer_kwargs": {"num_restarts": 2, "raw_samples": 64}}
    (arm,) = adapter.gen(1, model_gen_options=options).arms
    assert arm.parameters["b"] < 0.5 and arm.parameters["a"] <= most
