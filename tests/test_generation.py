import pytest
import torch
from botorch.fit import fit_gpytorch_mll
from botorch.generation.sampling import SamplingStrategy
from botorch.models import MultiTaskGP, SingleTaskGP
from botorch.models.transforms import Log
from gpytorch.mlls import ExactMarginalLogLikelihood

from botorch_vecopt import ParetoSetSampling, PaVeBaIH, score
from tests.helpers import arc, tensor
from tests.surrogates.test_beliefs import MODELS, TRUTH, X


@pytest.mark.parametrize("name", MODELS)
def test_any_gaussian_model_gives_rows_of_the_candidates(name):
    sampler = ParetoSetSampling(MODELS[name](), epsilon=0.01, seed=0)
    points = sampler(X, num_samples=3, X_pending=torch.cat([X[:1], X[:1] / 2]))
    assert isinstance(sampler, SamplingStrategy) and not sampler.done
    assert points.shape == (3, 2) and (points[:, None] == X).all(-1).any(1).all()
    assert 0 <= sampler.result().confidence < 0.95


def test_pending_points_are_counted():
    sampler = ParetoSetSampling(MODELS["SingleTaskGP"](), PaVeBaIH(), epsilon=0.01, seed=0)
    batch = sampler(X, 2)
    assert torch.equal(sampler(X, 1, X_pending=batch[:1]), batch[1:])


def test_a_loop_with_botorchs_own_model_in_float32():
    torch.manual_seed(0)
    pool, truth = (tensor(part).float() for part in arc(60))

    def fitted():
        outcomes = truth[torch.cdist(train, pool).argmin(1)]
        model = SingleTaskGP(train, outcomes, torch.full_like(outcomes, 1e-3))
        fit_gpytorch_mll(ExactMarginalLogLikelihood(model.likelihood, model))
        assert model.train_targets.dtype == torch.float32
        return model

    train = pool[:10]
    sampler = ParetoSetSampling(fitted(), epsilon=0.1, seed=0)
    while len(points := sampler(pool, 8)):
        assert points.dtype == torch.float32
        train = torch.cat([train, points])
        sampler.model = fitted()
    assert sampler.result().certified and score(truth, sampler.result().pareto, 0.1).cover


def exact(rows, values=TRUTH):
    model = SingleTaskGP(X[rows], values[rows], torch.full_like(values[rows], 1e-5), outcome_transform=None)
    fit_gpytorch_mll(ExactMarginalLogLikelihood(model.likelihood, model))
    return model


def test_proposals_that_were_never_evaluated_do_not_count():
    sampler = ParetoSetSampling(exact(slice(12)), epsilon=3, seed=0)
    for rows in (12, 12, 12, 12, 13, 13, 14):
        assert len(sampler(X, 4))
        sampler.model = exact(slice(rows))
    assert not sampler.done and sampler.result().num_evaluations == 14


def test_the_rows_of_a_source_task_do_not_count():
    inputs = torch.cat(
        [torch.nn.functional.pad(X[: 5 if task else 40], (0, 1), value=task) for task in range(3)]
    )
    outcomes = torch.cat([TRUTH[:, 0], TRUTH[:5, 0], TRUTH[:5, 1]])[:, None]
    sampler = ParetoSetSampling(MultiTaskGP(inputs, outcomes, -1, output_tasks=[1, 2]), epsilon=30, seed=0)
    assert len(sampler(X)) and sampler.result().num_evaluations == 5


def test_a_certificate_goes_when_the_model_changes_in_place():
    sampler = ParetoSetSampling(model := exact(slice(40)), epsilon=0.1, seed=0)
    assert not len(sampler(X)) and sampler.result().certified
    model.set_train_data(targets=-model.train_targets, strict=False)
    assert score(-TRUTH, sampler.result().pareto, 0.1).cover
    model.set_train_data(model.train_inputs[0][:, :5], model.train_targets[:, :5], strict=False)
    model.likelihood.noise = model.likelihood.noise[:, :5]
    assert not sampler.done and not sampler.result().certified


def test_bad_input_is_refused():
    sampler = ParetoSetSampling(SingleTaskGP(X, X + 1, outcome_transform=Log()))
    with pytest.raises(ValueError, match="no result yet"):
        sampler.result()
    with pytest.raises(ValueError, match="N × d"):
        sampler(X[None])
    with pytest.raises(ValueError, match="must be Gaussian"):
        sampler(X)


def test_replicates_that_the_model_has_folded_count():
    def folded():
        return SingleTaskGP(X[:4], TRUTH[:4], 1 / counts[:, None].expand(-1, 2), outcome_transform=None)

    counts = torch.ones(4, dtype=torch.float64)
    sampler = ParetoSetSampling(folded(), PaVeBaIH(), epsilon=0.01, seed=0)
    for _ in range(3):
        counts += (sampler(X[:4], 2)[:, None] == X[:4]).all(-1).sum(0)
        sampler.model = folded()
    assert sampler.result().num_evaluations == 10
