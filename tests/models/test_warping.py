import copy

import numpy as np
import pytest
import torch
from scipy.optimize import minimize
from torch.testing import assert_close

from botorch_vecopt import Study, score
from botorch_vecopt.models.warping import Warp
from tests.helpers import arc, noisy, process_belief, run, tensor

X, Y = arc(60)


def fitted(values, noise=0.0, objectives=2, features=X, seen=30):
    """The view and the prior after ``seen`` arms."""
    study = Study(features, objectives, 0.1, noise_std=noise, seed=0)
    study.tell(np.arange(seen), noisy(values, noise)(np.arange(seen)))
    view = study._engine.run.posterior(refit=True)
    return view, view.fit.prior(
        study._engine.run.surrogate._structure(study._engine.run.data), torch.device("cpu")
    )


@pytest.mark.parametrize("seed", range(3))
def test_slope_inverse_and_secant_agree_with_the_map(seed):
    generator = np.random.default_rng(seed)
    warp = Warp(*map(tensor, generator.uniform([[-5], [0.1], [-0.9]], [[5], [3], [0.9]], (3, 4))))
    values, reach = map(tensor, generator.normal(0, 4, (2, 50, 4)))
    warped, slope = warp(values)
    assert_close(warp.inverse(warped), values)
    assert_close(slope, (warp(values + 1e-6)[0] - warp(values - 1e-6)[0]) / 2e-6)
    assert_close(warp.secant(warped, reach), (warp.inverse(warped + reach) - values) / reach)
    assert_close(warp.secant(warped, 0 * reach), 1 / slope)


def test_the_skew_follows_the_long_tail():
    _, prior = fitted(np.exp(1.5 * Y) * [1, -1])
    assert prior.warp.skew[0] < -0.3 and prior.warp.skew[1] > 0.3


def test_the_bend_follows_where_a_metric_varies_fastest():
    _, prior = fitted(np.sin(9 * np.stack([X[:, 0], 1 - X[:, 0]], axis=1) ** 3), seen=50)
    assert prior.covar_module.latent.bend[0, 0] > 0.3 and prior.covar_module.latent.bend[1, 0] < -0.3


def test_the_linearised_posterior_is_near_the_true_mode():
    view, prior = fitted(np.exp(Y), noise=0.5)
    prior, evidence = copy.deepcopy(prior), view.evidence()
    prior.atanh_skew.copy_(tensor([-0.6, 0.6]).atanh())
    features = tensor((X - X.min(0)) / np.ptp(X, axis=0))
    factor = torch.linalg.cholesky(
        prior.covar_module.blocks(features[:30], features[:30], torch.eye(30), False)
    )

    def values(white):
        return prior.warp.inverse(prior.centre + (factor @ white.view(2, 30, 1))[..., 0].T)

    def objective(point):
        white = tensor(point).requires_grad_()
        loss = white.square().sum() + (values(white) - tensor(evidence.values)).square().sum() / 0.5**2
        return loss.item(), torch.autograd.grad(loss, white)[0].numpy()

    mode = values(tensor(minimize(objective, np.zeros(60), jac=True).x))
    belief = process_belief(evidence, features, prior)
    assert ((belief.mean[:30] - mode).abs() < 0.1 * belief.covariance[:30].diagonal(0, 1, 2).sqrt()).all()


def test_unseen_arms_get_the_tail_on_their_good_side():
    values = np.exp(1.5 * Y)
    up, down = (fitted(values, objectives=names, seen=12)[0] for names in (["a", "b"], ["-a", "-b"]))
    mirrored, _ = fitted(-values, objectives=["-a", "-b"], seen=12)
    up, down, mirrored = (
        view.context.belief.covariance[12:].diagonal(0, 1, 2) for view in (up, down, mirrored)
    )
    assert (up > down).all()
    assert_close(mirrored, up, rtol=1e-3, atol=0)


def test_a_skewed_table_is_certified_rightly():
    values = np.exp(Y) / 5
    study = Study(X, 2, 0.1, noise_std=0.05, seed=0)
    run(study, noisy(values, 0.05))
    assert study.result().certified and score(values, study.result().pareto, 0.1).cover
