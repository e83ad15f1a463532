"""Hyperparameters by penalised marginal likelihood."""

import math
from dataclasses import dataclass

import numpy as np
import torch
from scipy.optimize import minimize
from torch import Tensor

from botorch_vecopt.models.conditioning import observed_system
from botorch_vecopt.models.evidence import Evidence
from botorch_vecopt.models.linalg import cholesky
from botorch_vecopt.models.prior import Kernel, Prior

_LEAST_NUGGET = 0.15  # as a standard deviation, in units of the resolution
_MAX_ROWS = 400
_MAX_COUPLED_ENTRIES = 600


@dataclass(frozen=True)
class Structure:
    """The form of a prior, and the layout of its parameter vector.

    ``latents`` is the number of kernels that all metrics share, or 0 for one kernel per metric.
    ``skewed`` says whether the metrics' scales are learned too. ``discrete`` says that the arms are
    combinations of a few settings. Nothing continuous links those, so their own effects are expected to be
    larger; under noise, the likelihood is slow to show that.
    """

    num_features: int
    num_metrics: int
    latents: int = 0
    kernel: Kernel = "mixed"
    categorical: tuple[int, ...] = ()
    skewed: bool = False
    discrete: bool = False

    @property
    def _sizes(self) -> list[int]:
        T, Q = self.num_metrics, self.latents
        scales = (Q or T) * self.num_features
        return [scales, Q or T, Q or T, (Q or 1) * T, Q * T * (T - 1) // 2, T, T, scales, T]

    @property
    def size(self) -> int:
        return sum(self._sizes)

    @property
    def nuggets(self) -> slice:
        return slice(sum(self._sizes[:5]), sum(self._sizes[:6]))

    @property
    def noises(self) -> slice:
        return slice(sum(self._sizes[:6]), sum(self._sizes[:7]))

    def hyperprior(self) -> np.ndarray:
        """Centres, widths, lower and upper bounds of the parameters, for standardised metrics."""
        length = math.log(0.8 * math.sqrt(self.num_features))
        bend, skew = 1.6 * (self.kernel != "rbf"), 1.5 * self.skewed
        rows = [
            (length, 1.2, -4.0, length + 4),  # log lengthscales
            (-2.0, 3.0, -9.0, 6.0),  # logit shares of the Matérn parts
            (0.5, 1.5, -2.0, 7.0),  # their log rates
            (1.5, 2.0, -4.0, 9.0),  # log variances of the smooth part
            (0.0, 1.0, -8.0, 8.0),  # mixing of the metrics
            (-5.3, 1.2, -13.0, 3.0) if self.discrete else (-8.0, 3.0, -13.0, 3.0),  # log nuggets
            (0.0, 3.0, -12.0, 4.0),  # log factors on learned noise
            (0.0, 0.6, -bend, bend),  # bends of the features
            (0.0, 0.6, -skew, skew),  # inverse tanh of the skews
        ]
        return np.repeat(np.array(rows), self._sizes, axis=0).T

    def noise_factor(self, parameters: np.ndarray) -> np.ndarray:
        return np.exp(parameters[self.noises])

    def prior(self, parameters: Tensor, centre: Tensor, spread: Tensor) -> Prior:
        T, Q = self.num_metrics, self.latents
        lengths, shares, rates, variances, mixing, nugget, _, bends, skew = parameters.split(self._sizes)
        if Q:
            factor = torch.eye(T, dtype=spread.dtype, device=spread.device).repeat(Q, 1, 1)
            factor[:, *torch.tril_indices(T, T, -1, device=spread.device)] = mixing.view(Q, T * (T - 1) // 2)
            factor = factor / factor.norm(dim=-1, keepdim=True)
            factor = factor * ((variances / 2).exp().view(Q, T) * spread)[..., None]
            coregion = factor @ factor.mT
        else:
            coregion = variances.exp() * spread.square()
        lengthscales = lengths.exp().view(Q or T, self.num_features)
        variance = spread.square()
        roughness = torch.stack([shares.sigmoid() * (self.kernel != "rbf"), rates.exp()])
        return Prior(
            self.categorical,
            lengthscales,
            roughness,
            coregion,
            nugget.exp() * variance,
            variance,
            centre,
            bends.view_as(lengthscales),
            skew.tanh(),
        )


def fit(
    structure: Structure, X: Tensor, evidence: Evidence, resolution: np.ndarray, start: np.ndarray | None
) -> np.ndarray:
    """The most probable parameters, given the features ``X`` of the evidence's arms.

    The search starts from ``start`` if there is one. Past a few hundred arms it uses an even sample of them.
    """
    T = structure.num_metrics
    limit = min(_MAX_ROWS, max(_MAX_COUPLED_ENTRIES // T, 60)) if structure.latents else _MAX_ROWS
    rows = np.unique(np.linspace(0, len(X) - 1, min(limit, len(X))).round().astype(int))
    # Rounding makes the search take the very same path whatever the metrics' units and offsets.
    Y = X.new_tensor(((evidence.values[rows] - evidence.centre) / evidence.spread).round(6))
    noise = X.new_tensor((evidence.variance[rows] / evidence.spread**2).astype(np.float32))
    learned = X.new_tensor(evidence.learned[rows])
    freedom = X.new_tensor(evidence.freedom * ~evidence.doubtful)
    X = X[torch.as_tensor(rows, device=X.device)]
    same = torch.eye(len(X), dtype=X.dtype, device=X.device)
    centre, width, lower, upper = structure.hyperprior()
    if structure.latents > 1:  # Latent kernels that start alike stay alike.
        offsets = np.linspace(-0.5, 0.5, structure.latents).repeat(structure.num_features)
        centre[: len(offsets)] += offsets
    # Replicates outrank the model: it may raise their estimate of the noise, but hardly lower it.
    noises, nuggets = structure.noises, structure.nuggets
    lower[noises] = np.where(evidence.freedom * ~evidence.doubtful >= 4, -0.3, lower[noises])
    # With neither noise nor a nugget, exact ties would reward degenerate lengthscales without bound.
    floor = (
        (_LEAST_NUGGET * resolution) ** 2 - evidence.single[-1] * ~evidence.doubtful
    ) / evidence.spread**2
    lower[nuggets] = np.log(floor.clip(np.exp(lower[nuggets]), 0.02)).round(3)
    zeros, ones = X.new_zeros(T), X.new_ones(T)

    def objective(point: np.ndarray) -> tuple[float, np.ndarray]:
        parameters = X.new_tensor(point).requires_grad_()
        factors = parameters[noises]
        prior = structure.prior(parameters, zeros, ones)
        warped, slopes = prior.warp(Y)
        variance = noise * (learned * factors).exp() * slopes.square()
        gram, residuals, _ = observed_system(
            prior, X, same, warped + missing, torch.diag_embed(variance) if structure.latents else variance
        )
        scatter = (freedom * (factors + (-factors).exp() - 1)).sum() / 2 - slopes.log().sum()
        factor = cholesky(gram.detach())
        inverse = torch.cholesky_inverse(factor)
        weights = inverse @ residuals.detach()[..., None]
        slope = torch.baddbmm(inverse, weights, weights.mT, beta=0.5, alpha=-0.5)
        (gradient,) = torch.autograd.grad(
            [gram, residuals, scatter], parameters, [slope, weights[..., 0], torch.ones_like(scatter)]
        )
        value = (weights[..., 0] * residuals.detach()).sum() / 2 + factor.diagonal(dim1=1, dim2=2).log().sum()
        distance = (point - centre) / width
        return float(
            value + scatter.detach()
        ) + distance @ distance / 2, gradient.cpu().numpy() + distance / width

    with torch.inference_mode(False), torch.enable_grad():
        X, Y, missing, noise, learned, freedom, same, zeros, ones = (
            tensor.clone()
            for tensor in (X, Y.nan_to_num(), 0 * Y, noise, learned, freedom, same, zeros, ones)
        )
        found = minimize(
            objective,
            np.clip(centre if start is None else start, lower, upper),
            jac=True,
            method="L-BFGS-B",
            bounds=np.stack([lower, upper], axis=1),
            options={"maxfun": 60 if start is None else 20, "gtol": 0.1, "ftol": 1e-5, "maxcor": 20},
        )
    return found.x
