import numpy as np
import pytest
import torch

from botorch_vecopt.constants import STRATA
from botorch_vecopt.models import averaging
from botorch_vecopt.models.prior import Prior, Structure
from tests.helpers import arc, tensor
from tests.oracles import normal_loss


def test_the_grids_weights_are_those_of_one_factorisation_for_each_point():
    X, Y = map(tensor, arc(12))
    prior, noise = Prior(Structure(2, 2), tensor([0, 0]), tensor([1, 1])), torch.full_like(Y, 0.04)
    kernel, shifts = prior.covar_module, (-0.5, 0.0, 0.5)
    smooth = torch.stack([kernel.smooth_parts(X, shift)[1] for shift in shifts])
    grid, log_weights, _ = averaging._grid(prior, 1, smooth, shifts, Y[:, 1], noise[:, 1].diag(), 0.1)
    mode, slow = {name: value.numpy().copy() for name, value in prior.named_parameters()}, []
    for own, length, amplitude in grid[::17]:
        moved = averaging.shifted(mode, np.array([[0, np.log(own)], [0, length], [0, amplitude]]))
        for name, value in prior.named_parameters():
            value.copy_(tensor(moved[name]))
        gram = kernel.blocks(X, X, torch.eye(12), False)[1] + torch.diag(noise[:, 1])
        density = kernel.log_variance_prior.log_prob(kernel.log_variance).sum()
        density += kernel.latent.log_lengthscale_prior.log_prob(kernel.latent.log_lengthscale).sum()
        slow.append(float(density - normal_loss(gram, Y[:, 1])))
    assert np.ptp(log_weights[::17] - slow) < 1e-6


def test_strata_keep_the_mean():
    generator = np.random.default_rng(0)
    weights, values = generator.dirichlet(np.ones(9)), generator.random(9)
    means = averaging.strata(weights, values.argsort()) @ values
    assert (np.diff(means) >= 0).all() and means @ STRATA == pytest.approx(weights @ values)
