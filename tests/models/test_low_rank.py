import numpy as np
import torch
from torch.testing import assert_close

from botorch_vecopt.models.calibration import basis_for, condition
from botorch_vecopt.models.conditioning import OnPool
from botorch_vecopt.models.prior import Prior, Structure
from botorch_vecopt.observations.evidence import KnownNoise, fold
from botorch_vecopt.observations.tally import Tally
from tests.helpers import arc, noisy


def setting(log_lengthscale):
    X, Y = arc(600)
    arms = np.random.default_rng(0).permutation(600)[:450]
    values = noisy(Y, 0.1)(arms)
    values[::7, 1] = np.nan
    evidence = fold(Tally.of(arms, values, np.nan * values), KnownNoise(np.full(2, 0.01)), np.full(2, 0.1))
    prior = Prior(Structure(2, 2), torch.tensor(evidence.centre), torch.tensor(evidence.spread))
    prior.covar_module.latent.log_lengthscale.fill_(log_lengthscale)
    return prior, torch.tensor(X), evidence


def test_the_low_rank_posterior_agrees_with_the_dense_one():
    prior, X, evidence = setting(0)
    arms, seen = torch.tensor(evidence.arms), torch.tensor(evidence.seen)
    fast, slow = (
        condition(prior, X[arms], evidence, basis) for basis in (basis_for(prior, X, evidence), None)
    )
    for ours, theirs in zip(fast.held_out(), slow.held_out(), strict=True):
        assert_close(ours[seen], theirs[seen], atol=0.01, rtol=0)
    fast, slow, some = fast.on_pool(), OnPool(slow, X, arms), torch.arange(0, 600, 9)
    assert_close(fast.mean, slow.mean, atol=0.01, rtol=0)
    ratio = fast.covariance.diagonal(0, 1, 2) / slow.covariance.diagonal(0, 1, 2)
    assert ratio.min() > 0.95 and ratio.quantile(0.95) < 1.05  # Where it errs, it is wider.
    assert_close(
        fast.blocks(some, some), slow.blocks(some, some), atol=5e-4, rtol=0
    )  # a twentieth of the noise


def test_a_rough_process_stays_dense():
    assert basis_for(*setting(-3)) is None
