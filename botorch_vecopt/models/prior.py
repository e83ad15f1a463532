"""The package's Gaussian process, before it has seen any data."""

from dataclasses import dataclass
from typing import Literal

import torch
from gpytorch import Module
from gpytorch.distributions import MultitaskMultivariateNormal
from torch import Tensor

from botorch_vecopt import constants
from botorch_vecopt.models.kernels import CoregionKernel, MixedKernel
from botorch_vecopt.models.module import register
from botorch_vecopt.models.warping import Warp

KernelName = Literal["mixed", "rbf"]


@dataclass(frozen=True)
class Structure:
    """The form of a `Prior`."""

    num_features: int
    num_metrics: int
    num_latents: int = 0  # the kernels that all metrics share, or 0 for one kernel each
    kernel: KernelName = "mixed"
    categorical: tuple[int, ...] = ()
    skewed: bool = False  # whether each metric's `Warp` is learned
    searched: bool = False  # whether the arms are found by searching a space


class Prior(Module):
    """The law of the warped metrics, with a factor on any noise that is learned.

    The hyperparameters refer to the ``T`` values ``centre`` and ``spread``, so they are free of units.
    """

    def __init__(self, structure: Structure, centre: Tensor, spread: Tensor) -> None:
        super().__init__()
        self.structure, T, Q = structure, structure.num_metrics, structure.num_latents
        with centre.device:
            latent = MixedKernel(
                Q or T,
                structure.num_features,
                structure.categorical,
                structure.kernel == "mixed",
                Q > 1,
                constants.SEARCH_LENGTHSCALE_PRIOR if structure.searched else constants.LENGTHSCALE_PRIOR,
            )
            self.covar_module = CoregionKernel(latent, not Q, spread)
            self.register_buffer("centre", centre)
            register(self, "log_noise_factor", 0 * centre, *constants.NOISE_FACTOR_PRIOR[1:])
            if structure.skewed:
                register(self, "atanh_skew", 0 * centre, *constants.WARP_PRIOR[1:])

    @property
    def warp(self) -> Warp:
        """The scale on which this prior describes the metrics."""
        skew = self.atanh_skew.tanh() if self.structure.skewed else torch.zeros_like(self.centre)
        return Warp(self.centre, self.covar_module.spread, skew)

    def forward(self, X: Tensor) -> MultitaskMultivariateNormal:
        """The law of the ``... × n × T`` warped metrics at ``... × n × d`` features."""
        return MultitaskMultivariateNormal(self.centre.expand(*X.shape[:-1], -1), self.covar_module(X))
