"""The linear model of coregionalization (LMC), with an effect of its own for each arm.

    cov(f_s(x), f_t(x′)) = Σ_q B_q[s, t] k_q(x, x′) + [s = t] (offset_t + [x is x′] nugget_t)

Matrices come in *blocks*. Metrics that are independent give T blocks of ``n × m``; otherwise there is one
block of ``nT × mT``, with the metrics of an arm next to each other.
"""

from dataclasses import dataclass
from typing import Any, Literal

import torch
from torch import Tensor

from botorch_vecopt.models.linalg import expand
from botorch_vecopt.models.warping import Warp

Kernel = Literal["mixed", "rbf"]

_JITTERS = 1e-12, 1e-10, 1e-8, 1e-6  # relative to the diagonal


class _Mixed(torch.autograd.Function):
    """(1 − share) RBF(r) + share Matérn-5/2(r √rate), from r². This gradient is cheap, and finite at 0."""

    @staticmethod
    def forward(context: Any, squares: Tensor, share: Tensor, rate: Tensor) -> Tensor:
        smooth = squares.mul(-0.5).clamp_min_(-200).exp_()
        scaled = squares.mul(5 * rate).clamp_(1e-300, 4e4)
        root = scaled.sqrt()
        decay = root.neg().exp_()
        linear = root.add_(1).mul_(decay)
        excess = torch.addcmul(linear, scaled, decay, value=1 / 3, out=scaled).sub_(smooth)
        context.save_for_backward(squares, share, rate, smooth, linear, excess)
        return torch.addcmul(smooth, excess, share, out=decay)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        squares, share, rate, smooth, linear, excess = context.saved_tensors
        rough = (gradient * linear).mul_(-5 / 6 * share)
        by_rate = (rough * squares).sum_to_size(rate.shape)
        by_share = (gradient * excess).sum_to_size(share.shape)
        return rough.mul_(rate).addcmul_(gradient * smooth, (share - 1) / 2), by_share, by_rate


@dataclass(frozen=True)
class Prior:
    """Hyperparameters, in the metrics' own units."""

    categorical: tuple[int, ...]  # feature columns that hold codes, which are only ever equal or not
    lengthscales: Tensor  # Q × d
    roughness: Tensor  # 2 × Q: the share and the rate of each kernel's Matérn part
    coregion: Tensor  # Q × T × T; or T variances, for one latent kernel per metric
    nugget: Tensor  # T
    offset: Tensor  # T: the variance of the constant mean
    mean: Tensor  # T
    bends: Tensor  # Q × d: how much faster each kernel varies at a feature's high end than at its low end
    skew: Tensor  # T: see `Warp`

    @property
    def warp(self) -> Warp:
        """The scale on which this prior describes the metrics."""
        return Warp(self.mean, self.offset.sqrt(), self.skew)

    @property
    def separate(self) -> bool:
        return self.coregion.ndim == 1

    @property
    def matrices(self) -> Tensor:
        """The ``Q × T × T`` matrices B."""
        return torch.diag_embed(torch.diag_embed(self.coregion)) if self.separate else self.coregion

    @property
    def finest_scales(self) -> Tensor:
        """Per feature: the lengthscale of an RBF kernel as curved as the most curved latent kernel."""
        share, rate = self.roughness
        return (self.lengthscales / (1 - share + share * rate * 5 / 3).sqrt()[:, None]).amin(0)

    def _bent(self, X: Tensor) -> Tensor:
        """Each kernel's view of the features: a Möbius map on [0, 1], and straight beyond."""
        centred = X.unsqueeze(-3) - 0.5
        return centred / (1 - self.bends[:, None, :] * centred.clamp(-0.5, 0.5))

    def correlations(self, X1: Tensor, X2: Tensor) -> Tensor:
        """The latent kernels, ``... × Q × n × m``."""
        weights = self.lengthscales.reciprocal()[:, None, :]
        numeric = weights
        if self.categorical:
            numeric = weights.index_fill(-1, torch.tensor(self.categorical, device=X1.device), 0)
        a = self._bent(X1) * numeric
        b = a if X2 is X1 else self._bent(X2) * numeric
        left = torch.cat([-2 * a, a.square().sum(-1, keepdim=True), torch.ones_like(a[..., :1])], -1)
        right = torch.cat([b, torch.ones_like(b[..., :1]), b.square().sum(-1, keepdim=True)], -1)
        squares = left @ right.mT
        for column in self.categorical:
            differ = X1[..., None, :, None, column] != X2[..., None, None, :, column]
            squares = torch.addcmul(squares, differ.to(squares), weights[..., column, None].square())
        return _Mixed.apply(squares, *self.roughness[..., None, None])

    def covariance(self, X1: Tensor, X2: Tensor, same: Tensor, coupled: bool) -> Tensor:
        """The blocks between two sets of arms. ``same``, ``... × n × m``, says which are one arm."""
        latent, same = self.correlations(X1, X2), same.unsqueeze(-3).to(X1)
        own = torch.addcmul(self.offset[:, None, None], same, self.nugget[:, None, None])
        if self.separate:
            separate = torch.addcmul(own, latent, self.coregion[:, None, None])
            if not coupled:
                return separate
            dense = expand(separate, len(self.mean))
        else:
            dense = torch.einsum("...qnm,qst->...nsmt", latent, self.coregion) + expand(own, len(self.mean))
        return dense.flatten(-2).flatten(-3, -2).unsqueeze(-3)
