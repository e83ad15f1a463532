"""The package's own Gaussian process, on a pool."""

import numpy as np
import torch
from torch import Tensor

from botorch_vecopt.constants import SKEW_REACH
from botorch_vecopt.models.calibration import condition, extrapolated
from botorch_vecopt.models.conditioning import OnPool
from botorch_vecopt.models.linalg import expand, stack
from botorch_vecopt.models.low_rank import Basis, LowRank, LowRankOnPool
from botorch_vecopt.models.prior import Prior
from botorch_vecopt.models.warping import Warp
from botorch_vecopt.observations.evidence import Evidence
from botorch_vecopt.order.pareto import blocks
from botorch_vecopt.surrogates.beliefs.base import Belief, EvidenceNoise


def pool_posterior(
    prior: Prior, features: Tensor, on_scale: Evidence, basis: Basis | None = None
) -> OnPool | LowRankOnPool:
    """The posterior at ``K × d`` features, from the results of `calibration.warped` and `basis_for`."""
    arms = torch.as_tensor(on_scale.arms, device=features.device)
    posterior = condition(prior, features[arms], on_scale, basis)
    return posterior.on_pool() if isinstance(posterior, LowRank) else OnPool(posterior, features, arms)


class GaussianProcessBelief(EvidenceNoise, Belief):
    """A `pool_posterior` in the metrics' own units, in time and memory linear in the arms.

    ``widths`` is the result of `calibration.widening`, if the posterior is to be widened. At measured arms,
    any doubt that the ``evidence`` has about their noise widens it.

    Where the ``warp`` is skewed, the belief is a normal law about the posterior's median. At arms never
    measured it matches the tail that could put them on the front: the upper one for a metric whose entry in
    ``directions`` is 1, the lower for −1, and the longer for 0.
    """

    def __init__(
        self,
        evidence: Evidence,
        posterior: OnPool | LowRankOnPool,
        warp: Warp,
        widths: np.ndarray | None = None,
        directions: Tensor | None = None,
    ) -> None:
        median, plain = posterior.mean, posterior.covariance
        super().__init__(evidence, len(median), median)
        self._posterior, self._size = posterior, median.shape[1]
        seen, exact = torch.zeros(2, *median.shape, dtype=torch.bool, device=median.device)
        seen[self._arms] = torch.as_tensor(evidence.seen, device=median.device)
        exact[self._arms] = torch.as_tensor(evidence.exact, device=median.device)

        variance = plain.diagonal(dim1=1, dim2=2).clamp_(min=0)
        self.mean, deviation = warp.inverse(median), variance.sqrt()
        directions = median.new_zeros(self._size) if directions is None else directions
        width, power = median.new_ones(self._size), torch.zeros_like(variance)
        if widths is not None:
            width, reference = median.new_tensor(widths)
            power = extrapolated(reference, variance / warp(self.mean)[1].square(), seen)
        factors = width**power
        reach = SKEW_REACH * power * factors * deviation
        up, down = (warp.secant(median, side * reach) for side in (1, -1))
        slope = torch.maximum(up * (directions >= 0), down * (directions <= 0))
        self._stretch = ~exact * factors * slope
        self._stretch[self._arms] *= median.new_tensor(evidence.widening)
        self.covariance = plain * self._stretch[:, :, None] * self._stretch[:, None, :]
        self.mean[exact] = median.new_tensor(np.nan_to_num(evidence.values))[self._slots][exact]

    def blocks(self, rows: Tensor, columns: Tensor) -> Tensor:
        left, right = (stack(self._stretch[arms], self._posterior.coupled) for arms in (rows, columns))
        return self._posterior.blocks(rows, columns).mul_(left[:, :, None]).mul_(right[:, None, :])

    def cross(self, rows: Tensor, columns: Tensor) -> Tensor:
        parts = blocks(len(rows), len(self._arms) * self._size // 4)
        return torch.cat([expand(self.blocks(rows[part], columns), self._size) for part in parts])
