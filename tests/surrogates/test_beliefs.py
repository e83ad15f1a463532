"""One suite for every belief, and each fast path against a dense one."""

import numpy as np
import pytest
import torch
from botorch.models import KroneckerMultiTaskGP, ModelListGP, MultiTaskGP, SingleTaskGP
from botorch.models.transforms import Standardize
from botorch.sampling import SobolQMCNormalSampler
from torch.testing import assert_close

from botorch_vecopt import LMCModel
from botorch_vecopt.domains.base import Domain
from botorch_vecopt.models import conditioning
from botorch_vecopt.observations.evidence import KnownNoise, fold
from botorch_vecopt.observations.tally import Tally
from botorch_vecopt.surrogates.beliefs import base, external
from botorch_vecopt.surrogates.beliefs.external import ModelBelief
from botorch_vecopt.surrogates.beliefs.fantasy import Fantasy
from botorch_vecopt.surrogates.beliefs.independent import IndependentBelief
from botorch_vecopt.surrogates.beliefs.linear import LinearBelief, linear_basis
from botorch_vecopt.surrogates.beliefs.mixture import MixtureBelief
from botorch_vecopt.surrogates.beliefs.own_effects import own_effect_belief
from tests.helpers import arc, noisy, process_belief, tensor

X, TRUTH = map(tensor, arc(40))
ROWS, ARMS = np.r_[:14, :4], torch.tensor([0, 5, 20, 33, 39])
Y = tensor(noisy(TRUTH.numpy(), 0.1)(ROWS))


def evidence(correlation=None):
    tally = Tally.of(ROWS, Y.numpy(), np.full(Y.shape, np.nan))
    return fold(tally, KnownNoise(np.full(2, 0.01), correlation), np.ones(2))


def lmc(latents=1, calibrate=False):
    bounds = tensor([[0, 0], [1, 1]])
    return LMCModel(
        X[ROWS], Y, torch.full_like(Y, 0.01), num_latents=latents, bounds=bounds, calibrate=calibrate
    )


def process(model):
    return process_belief(evidence(), X, model.prior, model.widths.numpy() if model._calibrate else None)


def multitask():
    inputs = torch.cat([torch.nn.functional.pad(X[ROWS], (0, 1), value=task) for task in (0, 1)])
    return MultiTaskGP(inputs, Y.T.reshape(-1, 1), task_feature=-1)


MODELS = {
    "SingleTaskGP": lambda: SingleTaskGP(X[ROWS], Y),
    "ModelListGP": lambda: ModelListGP(*(SingleTaskGP(X[ROWS], Y[:, [t]]) for t in range(2))),
    "MultiTaskGP": multitask,
    "Kronecker": lambda: KroneckerMultiTaskGP(X[ROWS], Y, outcome_transform=None),
    "standardised Kronecker": lambda: KroneckerMultiTaskGP(X[ROWS], Y, outcome_transform=Standardize(2)),
    "LMCModel": lmc,
}
CORRELATION = np.array([[1, 0.6], [0.6, 1]])
BELIEFS = {
    "independent": lambda: IndependentBelief(evidence(CORRELATION), 40, X),
    "linear": lambda: LinearBelief(
        evidence(CORRELATION), linear_basis(Domain(X, X, (), np.arange(40), np.arange(40)))
    ),
    "separate": lambda: process(lmc(0, True)),
    "coupled": lambda: process(lmc(2, True)),
    "external": lambda: ModelBelief(multitask(), X),
}


def matrix(belief, arms=ARMS):
    return belief.cross(arms, arms).reshape(2 * len(arms), -1)


def assert_drawn_from(draws, covariance):
    """Each scaled entry within 0.1, which is over four standard errors at 4,000 draws."""
    scale = covariance.diagonal().sqrt()
    assert_close(
        draws.flatten(1).T.cov() / scale / scale[:, None],
        covariance / scale / scale[:, None],
        atol=0.1,
        rtol=0,
    )


@pytest.mark.parametrize("name", BELIEFS)
def test_marginals_joint_law_and_draws_agree(name):
    belief = BELIEFS[name]()
    assert_close(belief.cross(ARMS, ARMS).diagonal(dim1=0, dim2=2).permute(2, 0, 1), belief.covariance[ARMS])
    assert_drawn_from(belief.sampler(ARMS)(4000, np.random.default_rng(0)), matrix(belief))


@pytest.mark.parametrize("name", ["separate", "coupled", "external"])
def test_draws_over_many_arms_keep_each_arms_law_and_its_link_to_the_anchors(name, monkeypatch):
    monkeypatch.setattr(base, "_MAX_JOINT", 8)
    monkeypatch.setattr(base, "_ANCHORS", 11)
    belief, arms = BELIEFS[name](), torch.tensor([16, 20, 28, 33])  # Every fourth arm is an anchor.
    draws = belief.sampler(torch.arange(40))(4000, np.random.default_rng(0))
    assert_drawn_from(draws[:, arms], matrix(belief, arms))


@pytest.mark.parametrize("latents", [0, 1])
@pytest.mark.parametrize("calibrate", [False, True])
@pytest.mark.parametrize("kept", [0, 2**25])
def test_the_pools_posterior_equals_the_models(latents, calibrate, kept, monkeypatch):
    monkeypatch.setattr(conditioning, "_MAX_KEPT", kept)
    model = lmc(latents, calibrate)
    belief, posterior = process(model), model.posterior(X[ARMS])
    assert_close(belief.mean[ARMS], posterior.mean)
    assert_close(matrix(belief), posterior.covariance_matrix)


@pytest.mark.parametrize("name", MODELS)
def test_any_models_cross_output_covariance_is_that_of_its_draws(name, monkeypatch):
    torch.manual_seed(0)
    model = MODELS[name]()
    belief = ModelBelief(model, X)
    with torch.no_grad():
        posterior = model.posterior(X[ARMS])
        assert_close(belief.mean[ARMS], posterior.mean, atol=1e-4, rtol=0)
        assert_drawn_from(posterior.rsample(torch.Size([4000])), matrix(belief))
    whole = belief.cross(torch.arange(40), ARMS)
    monkeypatch.setattr(external, "_MAX_JOINT", 0)
    assert_close(ModelBelief(model, X).cross(torch.arange(40), ARMS), whole)


@pytest.mark.parametrize("name", ["SingleTaskGP", "LMCModel"])
def test_rank_updates_agree_with_fantasize(name):
    model, places = MODELS[name](), [2, 0, 2]
    fantasy = Fantasy(process(model) if name == "LMCModel" else ModelBelief(model, X), ARMS)
    for place in places:
        fantasy.condition(place)
    fantasized = model.fantasize(X[ARMS[places]], SobolQMCNormalSampler(torch.Size([1]), seed=0))
    covariance = fantasized.posterior(X[ARMS, None, None]).distribution.covariance_matrix[:, 0]
    assert_close(fantasy.covariance, covariance, atol=1e-8, rtol=1e-4)


def test_linear_belief_is_least_squares():
    design = torch.nn.functional.pad(X, (1, 0), value=1)
    belief, inverse = BELIEFS["linear"](), torch.linalg.inv(design[ROWS].T @ design[ROWS])
    assert_close(belief.mean, design @ inverse @ design[ROWS].T @ Y, atol=1e-5, rtol=0)
    leverage = (design[ARMS] @ inverse @ design[ARMS].T).contiguous()
    assert_close(matrix(belief), torch.kron(leverage, tensor(0.01 * CORRELATION)))


def test_a_mixtures_draws_quantiles_and_tail_bounds_agree():
    base, none = process(lmc(0)), np.zeros((14, 2), dtype=bool)
    parts = [own_effect_belief(base, evidence(), np.full(2, own), none) for own in (1e-4, 0.01, 1)]
    belief = MixtureBelief([0.6, 0.3, 0.1], parts.__getitem__, lambda: base, separable=True)
    draws = belief.mean[ARMS] + belief.sampler(ARMS)(40_000, np.random.default_rng(0))
    for level in (0.02, 0.5, 0.9):
        assert_close(
            (draws < belief.quantile(level)[ARMS]).double().mean(0),
            torch.full_like(Y[:5], level),
            atol=0.01,
            rtol=0,
        )
    reach = 4 * belief.deviations(ARMS, torch.eye(2, dtype=torch.float64))
    assert (belief.quantile(1 - 3.2e-5)[ARMS] <= belief.mean[ARMS] + reach).all()
    assert_drawn_from(parts[1].sampler(ARMS)(4000, np.random.default_rng(0)), matrix(parts[1]))
