"""The posterior for very many arms, where a few hundred of them describe the smooth part.

This is the FITC approximation (Snelson and Ghahramani, 2006). What the anchors leave of an arm's smooth
variance joins its own effect, so no variance is lost.
"""

from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor

from botorch_vecopt.models.linalg import cholesky
from botorch_vecopt.models.prior import Prior

ANCHORS = 192
_JITTER = 1e-9


@dataclass(frozen=True)
class Basis:
    """The T kernels' correlations among K arms, as products of r features and a diagonal."""

    features: Tensor  # T × K × r
    residual: Tensor  # T × K

    @classmethod
    def of(cls, prior: Prior, X: Tensor, measured: Tensor) -> Self:
        """For ``K × d`` features, with anchors among the ``n`` rows ``measured``."""
        anchors, latent = X[measured[:: -(-len(measured) // ANCHORS)]][None], prior.covar_module.latent
        gram = latent.forward(anchors, anchors)
        factor = cholesky(gram + _JITTER * torch.eye(gram.shape[-1], dtype=X.dtype, device=X.device))
        cross = torch.cat([latent.forward(part[None], anchors) for part in X.split(256)], dim=1)
        features = torch.linalg.solve_triangular(factor, cross.mT, upper=False).mT
        return cls(features, (1 - features.square().sum(-1)).clamp_min(0))


class LowRank:
    """The posterior of separate metrics, given ``n × T`` values and variances at the ``n`` ``arms``."""

    def __init__(self, prior: Prior, basis: Basis, arms: Tensor, Y: Tensor, noise: Tensor) -> None:
        kernel = prior.covar_module
        amplitude = kernel.log_variance.exp() * kernel.spread.square()
        self._prior, self._basis, self._arms = prior, basis, arms
        # T × (r + 1): the prior deviations of the features' weights and, last, of the constant
        self._scale = torch.cat(
            [amplitude.sqrt()[:, None].expand(-1, basis.features.shape[-1]), kernel.spread[:, None]], 1
        )
        self._own = amplitude[:, None] * basis.residual + kernel.own_variance[:, None]
        self._precision = ~Y.isnan().T / (self._own[:, arms] + noise.T)
        design, self._residuals = self._design(arms), (Y - prior.centre).nan_to_num().T
        weighted = design.mT * self._precision[:, None]
        information = weighted @ design + torch.eye(design.shape[-1], dtype=Y.dtype, device=Y.device)
        self._factor = cholesky(information)
        self._coefficients = torch.cholesky_solve(weighted @ self._residuals[..., None], self._factor)

    def _design(self, arms: Tensor | slice) -> Tensor:
        """``T × n × (r + 1)``."""
        return torch.nn.functional.pad(self._basis.features[:, arms], (0, 1), value=1).mul_(
            self._scale[:, None]
        )

    def _smooth(self, arms: Tensor | slice) -> tuple[Tensor, Tensor]:
        """The smooth part's ``T × n`` means, and ``T × n × (r + 1)`` loadings on independent normals."""
        design = self._design(arms)
        return (design @ self._coefficients)[..., 0], design @ torch.linalg.inv(self._factor).mT

    @property
    def weights(self) -> Tensor:
        """``n × T``: the residuals times the inverse of their covariance."""
        return (
            self._precision * (self._residuals - (self._design(self._arms) @ self._coefficients)[..., 0])
        ).T

    def held_out(self) -> tuple[Tensor, Tensor]:
        """``n × T`` each: an observation's error when it is left out, and the variance expected of it."""
        explained = self._smooth(self._arms)[1].square().sum(-1)
        variance = 1 / (self._precision * (1 - self._precision * explained)).where(self._precision > 0, 1).T
        return self.weights * variance, variance

    def on_pool(self) -> LowRankOnPool:
        mean, loadings = self._smooth(slice(None))
        kept = torch.ones_like(mean)  # the share of an arm's mean that its own values do not decide
        kept[:, self._arms] -= self._own[:, self._arms] * self._precision
        mean[:, self._arms] += self._own[:, self._arms] * self.weights.T
        kept = kept.clamp_min(0)
        return LowRankOnPool(self._prior.centre + mean.T, loadings.mul_(kept[..., None]), self._own * kept)


@dataclass(frozen=True)
class LowRankOnPool:
    mean: Tensor  # K × T
    loadings: Tensor  # T × K × r
    own: Tensor  # T × K

    coupled = False

    @property
    def covariance(self) -> Tensor:
        """``K × T × T``."""
        return torch.diag_embed((torch.linalg.vector_norm(self.loadings, dim=-1).square() + self.own).T)

    def blocks(self, rows: Tensor, columns: Tensor) -> Tensor:
        """The `linalg` blocks between ``n`` and ``m`` arms."""
        shared = self.loadings[:, rows] @ self.loadings[:, columns].mT
        return shared.addcmul_(self.own[:, rows, None], (rows[:, None] == columns).to(shared))
