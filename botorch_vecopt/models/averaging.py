"""What the data leave open of the hyperparameters, as a few weighted components.

For each metric, the posterior is computed on a grid about the mode: over the own effects' variance, the
amplitude, and a common factor on the lengthscales. One eigendecomposition serves all values of the
first. The grid is then ordered by how little its models trust an arm's neighbours, and cut into strata.
"""

import itertools

import numpy as np
import torch
from scipy.special import softmax
from torch import Tensor

from botorch_vecopt import constants
from botorch_vecopt.models.fitting import Parameters, Sample
from botorch_vecopt.models.prior import Prior

_OWN_STEPS = 24
_OWN = "covar_module.log_own_variance"
_LENGTH = "covar_module.latent.log_lengthscale"
_AMPLITUDE = "covar_module.log_variance"


def own_effect_grid(resolution: float) -> np.ndarray:
    """Variances of the own effects, equally likely beforehand, for a metric whose spread is 1."""
    least, most = constants.OWN_EFFECT_RANGE
    return np.geomspace(least * min(resolution, 1), most * max(resolution, 0.5), _OWN_STEPS) ** 2


def strata(weights: np.ndarray, order: np.ndarray) -> np.ndarray:
    """``C × G``: the G grid points' shares in each stratum, with their ``weights`` in this order."""
    edges, ends = np.append(0, np.cumsum(constants.STRATA))[:, None], np.empty_like(weights)
    ends[order] = weights[order].cumsum()
    shares = (np.minimum(ends, edges[1:]) - np.maximum(ends - weights, edges[:-1])).clip(0)
    return shares / shares.sum(1, keepdims=True)


def components(prior: Prior, sample: Sample, resolution: np.ndarray) -> np.ndarray:
    """``C × 3 × T``: the log own variance, and the shifts of the log lengthscales and amplitude.

    ``prior`` is the mode, for the standardised ``sample``, and ``resolution`` is standardised too.
    """
    kernel = prior.covar_module
    warped, slopes = prior.warp(sample.Y)
    noise = sample.noise * (sample.learned * prior.log_noise_factor).exp() * slopes.square()
    # Latent kernels that the metrics share cannot be shifted for one of them.
    shifts = constants.LENGTHSCALE_SHIFTS if kernel.separate else (0.0,)
    smooth = [kernel.smooth_parts(sample.X, shift) for shift in shifts]
    found = []
    for t, seen in enumerate(~sample.Y.isnan().T):
        parts = torch.stack([part[t][seen][:, seen] for part in smooth])
        errors = torch.diag(noise[seen, t])
        if sample.shared is not None:
            errors += (loadings := sample.shared[t, seen] * slopes[seen, t, None]) @ loadings.T
        grid, log_weights, distrust = _grid(prior, t, parts, shifts, warped[seen, t], errors, resolution[t])
        shares = strata(softmax(log_weights), distrust.round(9).argsort(kind="stable"))
        found.append(np.column_stack([np.log(shares @ grid[:, 0]), shares @ grid[:, 1:]]))
    return np.stack(found, axis=-1)


def shifted(parameters: Parameters, component: np.ndarray) -> Parameters:
    """The mode's parameters, moved to a ``3 × T`` component."""
    own, length, amplitude = component
    separate = parameters[_AMPLITUDE].ndim == 1
    lengths = parameters[_LENGTH] + (length[:, None] if separate else 0)
    return parameters | {_OWN: own, _LENGTH: lengths, _AMPLITUDE: parameters[_AMPLITUDE] + amplitude}


def _grid(
    prior: Prior,
    t: int,
    smooth: Tensor,
    shifts: tuple[float, ...],
    values: Tensor,
    noise: Tensor,
    resolution: float,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For metric t's G grid points: their ``G × 3`` parameters, log posterior and held-out variance.

    ``smooth`` holds an ``n × n`` matrix for each of the ``shifts``. ``noise`` is one too, and ``values`` is
    ``n``.
    """
    # A longer lengthscale needs a larger amplitude to vary as much, so the grid follows that ridge.
    cells = [
        (k, shift, 2 * shift + step)
        for (k, shift), step in itertools.product(enumerate(shifts), constants.AMPLITUDE_SHIFTS)
    ]
    matrices = torch.stack([np.exp(ratio) * smooth[k] + 1 + noise for k, _, ratio in cells])
    spectrum, vectors = (part.cpu().numpy() for part in torch.linalg.eigh(matrices))
    projected = (values.cpu().numpy() @ vectors) ** 2

    own = own_effect_grid(resolution)
    total = spectrum.clip(0)[:, None, :] + own[:, None]  # cells × own × n
    log_weights = -(projected[:, None] / total + np.log(total)).sum(-1) / 2
    length, amplitude = np.array(cells)[:, 1:].T[..., None]
    log_weights += prior.covar_module.log_prior_shifted(t, length, amplitude)

    precision = (1 / total) @ (vectors**2).swapaxes(1, 2)
    distrust = (1 / precision).mean(-1)
    grid = np.stack(np.broadcast_arrays(own, length, amplitude), axis=-1)
    return grid.reshape(-1, 3), log_weights.ravel(), distrust.ravel()
