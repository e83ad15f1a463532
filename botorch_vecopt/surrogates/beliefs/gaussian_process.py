"""The package's own Gaussian process, on a pool."""

import numpy as np
import torch
from torch import Tensor

from botorch_vecopt.constants import SKEW_REACH
from botorch_vecopt.models.calibration import condition, extrapolated, warped
from botorch_vecopt.models.conditioning import OnPool
from botorch_vecopt.models.evidence import Evidence
from botorch_vecopt.models.linalg import expand, stack
from botorch_vecopt.models.low_rank import Basis, LowRank
from botorch_vecopt.models.prior import Prior
from botorch_vecopt.order.pareto import blocks
from botorch_vecopt.surrogates.beliefs.base import EvidenceBelief


class GaussianProcessBelief(EvidenceBelief):
    """The posterior over all arms, in time and memory linear in their number.

    ``widths`` is the result of `calibration.widening`, if the posterior is to be widened.
    ``on_scale`` is the result of `calibration.warped`, if that is at hand, and ``basis`` that of
    `calibration.basis_for`.

    Where the prior is skewed, the belief is a normal law about the posterior's median. At arms never
    measured it matches the tail that could put them on the front: the upper one for a metric whose entry in
    ``directions`` is 1, the lower for −1, and the longer for 0.
    """

    def __init__(
        self,
        evidence: Evidence,
        features: Tensor,
        prior: Prior,
        widths: np.ndarray | None = None,
        directions: Tensor | None = None,
        on_scale: Evidence | None = None,
        basis: Basis | None = None,
    ) -> None:
        super().__init__(evidence, len(features), features)
        self._size = T = len(prior.centre)
        measured = features[self._arms]
        posterior = condition(prior, measured, on_scale or warped(prior, measured, evidence, basis), basis)
        self._posterior = (
            posterior.on_pool() if isinstance(posterior, LowRank) else OnPool(posterior, features, self._arms)
        )
        seen, exact = torch.zeros(2, len(features), T, dtype=torch.bool, device=features.device)
        seen[self._arms] = torch.as_tensor(evidence.seen, device=features.device)
        exact[self._arms] = torch.as_tensor(evidence.exact, device=features.device)

        median, plain, inexact = self._posterior.mean, self._posterior.covariance, (~exact).to(features)
        variance = plain.diagonal(dim1=1, dim2=2).clamp_(min=0)
        self.mean, deviation = prior.warp.inverse(median), variance.sqrt()
        directions = features.new_zeros(T) if directions is None else directions
        width, power = features.new_ones(T), torch.zeros_like(variance)
        if widths is not None:
            width, reference = features.new_tensor(widths)
            power = extrapolated(reference, variance / prior.warp(self.mean)[1].square(), seen)
        factors = width**power
        reach = SKEW_REACH * power * factors * deviation
        up, down = (prior.warp.secant(median, side * reach) for side in (1, -1))
        slope = torch.maximum(up * (directions >= 0), down * (directions <= 0))
        self._stretch = inexact * factors * slope
        self.covariance = plain * self._stretch[:, :, None] * self._stretch[:, None, :]
        self.mean[exact] = features.new_tensor(np.nan_to_num(evidence.values))[self._slots][exact]

    def blocks(self, rows: Tensor, columns: Tensor) -> Tensor:
        left, right = (stack(self._stretch[arms], self._posterior.coupled) for arms in (rows, columns))
        return self._posterior.blocks(rows, columns).mul_(left[:, :, None]).mul_(right[:, None, :])

    def cross(self, rows: Tensor, columns: Tensor) -> Tensor:
        parts = blocks(len(rows), len(self._arms) * self._size // 4)
        return torch.cat([expand(self.blocks(rows[part], columns), self._size) for part in parts])
