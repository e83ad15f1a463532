"""Widening a fitted posterior by what its own held-out errors say."""

from dataclasses import replace

import numpy as np
import torch
from scipy.special import ndtr, ndtri, softmax
from torch import Tensor

from botorch_vecopt.constants import JUMP, LOW_RANK_LOSS, WIDENING_TAIL
from botorch_vecopt.models.conditioning import Conditioned
from botorch_vecopt.models.low_rank import ANCHORS, Basis, LowRank
from botorch_vecopt.models.prior import Prior
from botorch_vecopt.observations.evidence import Evidence

_MAX_COUPLED_ENTRIES, _MAX_BASIS = 2000, 2**24

# The model's errors are taken as Student-t: normal, with the variance that it claims times a random factor.
# These are grids for that factor, and for the law's scale and degrees of freedom.
_FACTORS, _SCALES = np.exp(np.linspace(-7, 9, 49)), np.exp(np.linspace(-1, 3, 13))[:, None]
_FREEDOM = np.array([2.5, 3.5, 5.0, 8.0, 15.0, 40.0])[:, None, None]
_LAWS = softmax(-_FREEDOM / 2 * (np.log(_FACTORS / _SCALES) + _SCALES / _FACTORS), axis=-1).reshape(
    -1, len(_FACTORS)
)
_LOG_PRIOR = np.tile(-(np.log(_SCALES.ravel()) ** 2) / 2, len(_FREEDOM))
_WIDTHS = np.exp(np.linspace(0, np.log(8), 64))


def observation_noise(prior: Prior, evidence: Evidence) -> np.ndarray:
    """The noise of the evidence: covariances if the metrics are to be coupled, or else variances."""
    if not prior.covar_module.separate or (
        evidence.correlated and evidence.values.size <= _MAX_COUPLED_ENTRIES
    ):
        return evidence.covariance
    # Independent noise this large bounds the correlated noise, and keeps the metrics apart.
    return evidence.variance * np.linalg.eigvalsh(evidence.correlation)[-1]


def basis_for(prior: Prior, X: Tensor, evidence: Evidence) -> Basis | None:
    """A low-rank basis on the arms' ``K × d`` features, if many are measured and it loses next to nothing."""
    kernel, size = prior.covar_module, evidence.values.shape[1]
    if (
        len(evidence.arms) <= 2 * ANCHORS
        or evidence.shared is not None
        or len(X) * size * ANCHORS > _MAX_BASIS
        or observation_noise(prior, evidence).ndim > 2
    ):
        return None
    basis = Basis.of(prior, X, torch.as_tensor(evidence.arms, device=X.device))
    lost = basis.residual.mean(1) * kernel.log_variance.exp() * kernel.spread.square()
    scatter = kernel.own_variance + X.new_tensor(np.median(evidence.variance, axis=0))
    return basis if (lost <= LOW_RANK_LOSS * scatter).all() else None


def condition(
    prior: Prior, X: Tensor, evidence: Evidence, basis: Basis | None = None
) -> Conditioned | LowRank:
    """The prior given the evidence, whose arms have the ``n × d`` features ``X``."""
    Y, noise = X.new_tensor(evidence.values), X.new_tensor(observation_noise(prior, evidence))
    if basis is not None:
        return LowRank(prior, basis, torch.as_tensor(evidence.arms, device=X.device), Y, noise)
    shared = None if evidence.shared is None else X.new_tensor(evidence.shared)
    return Conditioned(prior, X, torch.eye(len(X), dtype=X.dtype, device=X.device), Y, noise, shared)


def warped(prior: Prior, X: Tensor, evidence: Evidence, basis: Basis | None = None) -> Evidence:
    """The evidence at ``n × d`` features on the prior's scale, with its noise to first order.

    Taking the warp's slope at the values themselves would tie their weights to their errors. One
    Gauss-Newton step takes it at the posterior mean instead.
    """
    values, warp = X.new_tensor(evidence.values).nan_to_num(), prior.warp

    def linearised(about: Tensor) -> Evidence:
        level, slope = warp(about)
        moved = (level + slope * (values - about)).cpu().numpy()
        weight = evidence.weight / slope.square().cpu().numpy()
        shared = None if evidence.shared is None else evidence.shared * slope.T[..., None].cpu().numpy()
        return replace(evidence, values=np.where(evidence.seen, moved, np.nan), weight=weight, shared=shared)

    first = linearised(values)
    if not (warp.skew.any() and evidence.variance.any()):
        return first
    noise, weights = observation_noise(prior, first), condition(prior, X, first, basis).weights.cpu().numpy()
    errors = np.einsum("nst,nt->ns", noise, weights) if noise.ndim == 3 else noise * weights
    if first.shared is not None:
        errors = errors + (first.shared @ (first.shared.mT @ weights.T[..., None]))[..., 0].T
    return linearised(warp.inverse(X.new_tensor(np.nan_to_num(first.values - errors))))


def widening(
    prior: Prior, X: Tensor, evidence: Evidence, resolution: np.ndarray, delta: float
) -> tuple[np.ndarray, np.ndarray]:
    """``2 × T``: each metric's width, and the variance at which half of it applies (see `extrapolated`).

    The width makes a normal law as wide, far out in its tail, as the law of the next error. That law is
    learned from the errors made when each arm is left out, and averages over their scale and their tails.
    Also returns which of the n arms are predicted very badly.
    """
    evidence = replace(evidence, arms=np.arange(len(X)))
    basis = basis_for(prior, X, evidence)
    scaled = warped(prior, X, evidence, basis)
    errors, expected = (part.cpu().numpy() for part in condition(prior, X, scaled, basis).held_out())
    tail, found = min(delta, 0.05) * WIDENING_TAIL, []
    for metric, seen in enumerate(evidence.seen.T):
        noise = scaled.variance[seen, metric]
        claimed = np.maximum(expected[seen, metric] - noise, 1e-9 * expected[seen, metric])
        variance = _FACTORS[:, None] * claimed + noise
        densities = softmax(-(errors[seen, metric] ** 2 / variance + np.log(variance)) / 2, axis=0)
        factors = softmax(np.log(_LAWS @ densities + 1e-300).sum(1) + _LOG_PRIOR) @ _LAWS
        tails = ndtr(ndtri(tail) * _WIDTHS[:, None] / np.sqrt(_FACTORS)) @ factors
        width = np.interp(-np.log(tail), -np.log(tails + 1e-300), _WIDTHS)
        # The hyperparameters were fitted to these same arms, which flatters the errors.
        optimism = 1 + (2 * X.shape[1] + 3) / (2 * len(noise))
        found.append(
            (width * optimism, min(np.median(evidence.variance[seen, metric]), resolution[metric] ** 2))
        )
    # A fit bends to its outliers and then expects them, so the errors are judged by their own median.
    sizes = np.where(evidence.seen, np.abs(errors), np.nan)
    scale = np.nanmedian(sizes, axis=0) / ndtri(0.75)
    surprising = sizes > np.maximum(JUMP * scale, resolution)
    return np.array(found).T, surprising.any(1)


def extrapolated(reference: Tensor, variance: Tensor, seen: Tensor) -> Tensor:
    """For ``... × T`` posterior variances, the power in [0, 1] to which the `widening` applies.

    It widens what the kernel extrapolates: not what was measured, and hardly what many neighbours pin down.
    """
    return ~seen * variance / (variance + reference).clamp_min(1e-300)
