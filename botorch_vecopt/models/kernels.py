"""The kernels of the package's Gaussian process.

Features lie in the unit cube, and metrics are standardised.
"""

import math
from typing import Any

import numpy as np
import torch
from gpytorch.kernels import Kernel
from torch import Tensor

from botorch_vecopt import constants
from botorch_vecopt.models.linalg import expand
from botorch_vecopt.models.module import register

_CACHED = 2**17  # Entries are computed this many at a time, which stay in the processor's cache.


class _FastMixed(torch.autograd.Function):
    """(1 − share) RBF(r) + share Matérn-5/2(r √rate), from ``... × n × m`` values of r².

    It works in place, with its gradient written out. The clamps keep the exponentials out of the slow,
    subnormal range.
    """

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


class MixedKernel(Kernel):
    """A batch of Q kernels, each a mix of an RBF and a Matérn-5/2 kernel on bent, scaled features.

    A feature is bent by a Möbius map on [0, 1], so that a metric may vary faster at one of its ends.

    Args:
        categorical: The columns that hold codes, which are only ever equal or not.
        rough: If false, the kernels are plain RBF kernels.
        staggered: Whether their priors on the lengthscales differ. Latent kernels that start alike stay so.
        lengthscale_prior: In the form of `constants.LENGTHSCALE_PRIOR`.
    """

    def __init__(
        self,
        size: int,
        num_features: int,
        categorical: tuple[int, ...],
        rough: bool,
        staggered: bool,
        lengthscale_prior: tuple[float, ...] = constants.LENGTHSCALE_PRIOR,
    ) -> None:
        super().__init__(batch_shape=torch.Size([size]))
        self.categorical, self.rough = categorical, rough
        each = torch.zeros(size, dtype=torch.float64)
        zeros = torch.zeros(size, num_features, dtype=torch.float64)
        scale, width, least, room = lengthscale_prior
        typical = math.log(scale * math.sqrt(num_features))
        offsets = torch.linspace(-0.5, 0.5, size, dtype=torch.float64)[:, None] * staggered
        register(self, "log_lengthscale", zeros + typical + offsets, width, (least, typical + room))
        if rough:
            for name, like, (centre, width, bounds) in [
                ("logit_share", each, constants.ROUGH_SHARE_PRIOR),
                ("log_rate", each, constants.ROUGH_RATE_PRIOR),
                ("bend", zeros, constants.WARP_PRIOR),
            ]:
                register(self, name, like + centre, width, bounds)

    @property
    def lengthscale(self) -> Tensor:
        """``Q × 1 × d``."""
        return self.log_lengthscale.exp()[:, None]

    @property
    def roughness(self) -> tuple[Tensor, Tensor]:
        """The share and the rate of each kernel's Matérn part, ``Q × 1 × 1``."""
        if not self.rough:
            ones = torch.ones_like(self.log_lengthscale[:, :1, None])
            return 0 * ones, ones
        return self.logit_share.sigmoid()[:, None, None], self.log_rate.exp()[:, None, None]

    def _bent(self, X: Tensor) -> Tensor:
        centred = X - 0.5
        return centred / (1 - self.bend[:, None] * centred.clamp(-0.5, 0.5)) if self.rough else centred

    def forward(
        self, x1: Tensor, x2: Tensor, diag: bool = False, stretch: float = 1.0, **params: Any
    ) -> Tensor:
        """``... × Q × n × m``, from ``... × (1 or Q) × n × d`` and ``... × (1 or Q) × m × d`` features."""
        weights = numeric = (stretch * self.lengthscale).reciprocal()
        if self.categorical:
            numeric = weights.index_fill(-1, torch.tensor(self.categorical, device=x1.device), 0)
        a = self._bent(x1) * numeric
        b = a if x2 is x1 else self._bent(x2) * numeric
        left = torch.cat([-2 * a, a.square().sum(-1, keepdim=True), torch.ones_like(a[..., :1])], -1)
        right = torch.cat([b, torch.ones_like(b[..., :1]), b.square().sum(-1, keepdim=True)], -1)
        squares = left @ right.mT
        for column in self.categorical:
            differ = x1[..., :, None, column] != x2[..., None, :, column]
            squares = torch.addcmul(squares, differ.to(squares), weights[..., column, None].square())
        correlation = _FastMixed.apply(squares, *self.roughness)
        return correlation.diagonal(dim1=-2, dim2=-1) if diag else correlation


class CoregionKernel(Kernel):
    """The linear model of coregionalization (LMC), with an effect of its own for each arm.

        cov(f_s(x), f_t(x′)) = spread_s spread_t (Σ_q B_q[s, t] k_q(x, x′) + [s = t] (1 + [x is x′] own_t))

    The constant is the variance of the mean.

    Args:
        latent: The Q kernels k.
        separate: Whether kernel t serves metric t alone. Otherwise each B is of full rank.
        spread: ``T``: the metrics' scales.
    """

    def __init__(
        self,
        latent: MixedKernel,
        separate: bool,
        spread: Tensor,
    ) -> None:
        super().__init__()
        self.latent, self.separate = latent, separate
        self.register_buffer("spread", spread)
        (Q,), T = latent.batch_shape, len(spread)
        priors = [
            ("log_variance", (T,) if separate else (Q, T), constants.AMPLITUDE_PRIOR),
            ("log_own_variance", (T,), constants.OWN_EFFECT_PRIOR),
        ]
        if not separate and T > 1:
            priors.append(("mixing", (Q, T * (T - 1) // 2), constants.MIXING_PRIOR))
        for name, shape, (centre, width, bounds) in priors:
            register(self, name, spread.new_full(shape, centre), width, bounds)

    @property
    def batch_shape(self) -> torch.Size:
        """The latent kernels' batch is summed over."""
        return torch.Size()

    def num_outputs_per_input(self, x1: Tensor, x2: Tensor) -> int:
        return len(self.spread)

    @property
    def own_variance(self) -> Tensor:
        """``T``."""
        return self.log_own_variance.exp() * self.spread.square()

    @property
    def matrices(self) -> Tensor:
        """``Q × T × T``: the matrices B, in the metrics' units."""
        deviation, T = (self.log_variance / 2).exp() * self.spread, len(self.spread)
        if self.separate:
            return torch.diag_embed(torch.diag_embed(deviation.square()))
        factor = torch.eye(T, dtype=deviation.dtype, device=deviation.device).repeat(len(deviation), 1, 1)
        if T > 1:
            factor[:, *torch.tril_indices(T, T, -1, device=deviation.device)] = self.mixing
        factor = factor / factor.norm(dim=-1, keepdim=True) * deviation[..., None]
        return factor @ factor.mT

    @property
    def marginal(self) -> Tensor:
        """``T × T``: the covariance of any one arm."""
        return self.matrices.sum(0) + torch.diag_embed(self.own_variance + self.spread.square())

    @property
    def ripple_variance(self) -> Tensor:
        """``T``: the variance of the Matérn parts that are too fine for a search to resolve."""
        share, rate = self.latent.roughness
        scales = self.latent.lengthscale / rate.sqrt()
        scales[..., list(self.latent.categorical)] = torch.inf
        is_fine = scales.amin(-1, keepdim=True) < constants.RIPPLE_SCALE
        return (is_fine * share * self.matrices).sum(0).diagonal()

    def smooth_parts(self, X: Tensor, shift: float) -> Tensor:
        """``T × n × n``: the smooth covariances at ``n × d`` features, with shifted log lengthscales."""
        latent = self.latent.forward(X[None], X[None], stretch=math.exp(shift))
        return torch.einsum("qnm,qtt->tnm", latent, self.matrices)

    def log_prior_shifted(self, metric: int, length: np.ndarray, amplitude: np.ndarray) -> np.ndarray:
        """The log prior, but for a constant, with one metric's log lengthscales and log variance shifted."""
        pairs: list[Any] = [(self.log_variance_prior, self.log_variance, (..., metric), amplitude)]
        if self.separate:
            pairs.append(
                (self.latent.log_lengthscale_prior, self.latent.log_lengthscale, (metric, ...), length)
            )
        total = np.zeros(())
        for law, value, part, shift in pairs:
            offset, scale = (each[part].cpu().numpy().ravel() for each in (value - law.loc, law.scale))
            total = total - (((offset + shift[..., None]) / scale) ** 2).sum(-1) / 2
        return total

    def blocks(self, x1: Tensor, x2: Tensor, same: Tensor, coupled: bool) -> Tensor:
        """The `linalg` blocks between ``... × n × d`` and ``... × m × d`` features.

        ``same``, ``... × n × m``, says which pairs are one arm. With ``coupled`` there is one block even for
        separate metrics.
        """
        left, T = x1.unsqueeze(-3), len(self.spread)
        rows = max(_CACHED // (T * x2.shape[-2] + 1), 8)
        if self.separate and not coupled and x1.ndim == 2 and len(x1) > 2 * rows:
            parts = zip(x1.split(rows), same.split(rows), strict=True)
            return torch.cat([self.blocks(part, x2, own, False) for part, own in parts], dim=-2)
        latent = self.latent.forward(left, left if x2 is x1 else x2.unsqueeze(-3))
        scale = self.spread.square()[:, None, None]
        own = torch.addcmul(
            scale, same.unsqueeze(-3).to(x1), self.log_own_variance.exp()[:, None, None] * scale
        )
        if self.separate:
            separate = torch.addcmul(own, latent, self.log_variance.exp()[:, None, None] * scale)
            if not coupled:
                return separate
            dense = expand(separate, T)
        else:
            dense = torch.einsum("...qnm,qst->...nsmt", latent, self.matrices) + expand(own, T)
        return dense.flatten(-2).flatten(-3, -2).unsqueeze(-3)

    def forward(self, x1: Tensor, x2: Tensor, diag: bool = False, **params: Any) -> Tensor:
        """``... × nT × mT``, with an arm's metrics next to each other. Equal features are one arm."""
        matrix = self.blocks(x1, x2, same_points(x1, x2), coupled=True).squeeze(-3)
        return matrix.diagonal(dim1=-2, dim2=-1) if diag else matrix


def same_points(x1: Tensor, x2: Tensor) -> Tensor:
    """``... × n × m``: which rows of ``... × n × d`` and ``... × m × d`` are equal."""
    return (x1.unsqueeze(-2) == x2.unsqueeze(-3)).all(-1)
