import pytest
import torch
from botorch.fit import fit_gpytorch_mll
from botorch.generation.sampling import SamplingStrategy
from botorch.models import SingleTaskGP
from botorch.models.transforms import Log
from gpytorch.mlls import ExactMarginalLogLikelihood

from botorch_vecopt import ParetoSetSampling, PaVeBaIH, score
from tests.helpers import arc, tensor
from tests.surrogates.test_beliefs import MODELS, X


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
    pool, truth = map(tensor, arc(60))

    def fitted():
        outcomes = truth[torch.cdist(train, pool).argmin(1)]
        model = SingleTaskGP(train, outcomes, torch.full_like(outcomes, 1e-3))
        fit_gpytorch_mll(ExactMarginalLogLikelihood(model.likelihood, model))
        return model

    train = pool[:10]
    sampler = ParetoSetSampling(fitted(), epsilon=0.1, seed=0)
    while len(points := sampler(pool.float(), 8)):
        assert points.dtype == torch.float32
        train = torch.cat([train, points.double()])
        sampler.model = fitted()
    assert sampler.result().certified and score(truth, sampler.result().pareto, 0.1).cover


def test_bad_input_is_refused():
    sampler = ParetoSetSampling(SingleTaskGP(X, X + 1, outcome_transform=Log()))
    with pytest.raises(ValueError, match="no result yet"):
        sampler.result()
    with pytest.raises(ValueError, match="N × d"):
        sampler(X[None])
    with pytest.raises(ValueError, match="must be Gaussian"):
        sampler(X)
