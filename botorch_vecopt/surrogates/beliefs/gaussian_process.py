"""The package's own Gaussian process, on a pool."""

import numpy as np
import torch
from torch import Tensor

from botorch_vecopt.constants import SKEW_REACH
from botorch_vecopt.models.calibration import condition, extrapolated, warped
from botorch_vecopt.models.evidence import Evidence
from botorch_vecopt.models.linalg import expand, stack
from botorch_vecopt.models.prior import Prior
from botorch_vecopt.order.pareto import blocks
from botorch_vecopt.surrogates.beliefs.base import EvidenceBelief, own_products

_MAX_KEPT = 2**25


class GaussianProcessBelief(EvidenceBelief):
    """The posterior over all arms, in time and memory linear in their number.

    ``widths`` is the result of `calibration.widening`, if the posterior is to be widened.
    ``on_scale`` is the result of `calibration.warped`, if that is at hand.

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
    ) -> None:
        super().__init__(evidence, len(features), features)
        self._features, self._prior, self._size = features, prior, len(prior.centre)
        measured = features[self._arms]
        self._posterior = condition(prior, measured, on_scale or warped(prior, measured, evidence))
        coupled, T = self._posterior.coupled, self._size
        seen, exact = torch.zeros(2, len(features), T, dtype=torch.bool, device=features.device)
        seen[self._arms] = torch.as_tensor(evidence.seen, device=features.device)
        exact[self._arms] = seen[self._arms] & (features.new_tensor(evidence.variance) == 0)

        arms = torch.arange(len(features), device=features.device)
        cost = len(self._arms) * T * (T if coupled else 1)
        self._kept: Tensor | None = None
        self._recent: tuple[Tensor, Tensor] | None = None
        self._median, explained = features.new_empty(len(arms), T), features.new_empty(len(arms), T, T)
        kept = []
        for part in blocks(len(arms), 8 * cost if len(self._arms) < 512 else cost):
            V = self._explain(arms[part])
            self._median[part] = self._posterior.mean(V)
            explained[part] = own_products(V, T)
            if cost * len(arms) <= _MAX_KEPT:
                kept.append(V)
        self._kept = torch.cat(kept, dim=1) if kept else None
        plain, inexact = prior.covar_module.marginal - explained, (~exact).to(features)
        variance = plain.diagonal(dim1=1, dim2=2).clamp_(min=0)
        self.mean, deviation = prior.warp.inverse(self._median), variance.sqrt()
        directions = features.new_zeros(T) if directions is None else directions
        width, power = features.new_ones(T), torch.zeros_like(variance)
        if widths is not None:
            width, reference = features.new_tensor(widths)
            power = extrapolated(reference, variance / prior.warp(self.mean)[1].square(), seen)
        factors = width**power
        reach = SKEW_REACH * power * factors * deviation
        up, down = (self._prior.warp.secant(self._median, side * reach) for side in (1, -1))
        slope = torch.maximum(up * (directions >= 0), down * (directions <= 0))
        self._stretch = inexact * factors * slope
        self.covariance = plain * self._stretch[:, :, None] * self._stretch[:, None, :]
        self.mean[exact] = features.new_tensor(np.nan_to_num(evidence.values))[self._slots][exact]

    def _explain(self, arms: Tensor) -> Tensor:
        """`Conditioned.explain` at ``n`` arms."""
        if self._kept is None:
            return self._posterior.explain(self._features[arms], arms[:, None] == self._arms)
        if self._posterior.coupled:
            return self._kept.view(len(self._features), self._size, -1)[arms].flatten(0, 1)[None]
        return self._kept.index_select(1, arms)

    def blocks(self, rows: Tensor, columns: Tensor) -> Tensor:
        coupled, same = self._posterior.coupled, rows[:, None] == columns
        result = self._prior.covar_module.blocks(self._features[rows], self._features[columns], same, coupled)
        # Each pick of a batch asks for the same rows.
        if self._recent is None or not torch.equal(self._recent[0], rows):
            self._recent = rows, self._explain(rows)
        explained = self._recent[1]
        result.baddbmm_(explained, (explained if columns is rows else self._explain(columns)).mT, alpha=-1)
        result *= stack(self._stretch[rows], coupled)[:, :, None]
        return result.mul_(stack(self._stretch[columns], coupled)[:, None, :])

    def cross(self, rows: Tensor, columns: Tensor) -> Tensor:
        parts = blocks(len(rows), len(self._arms) * self._size // 4)
        return torch.cat([expand(self.blocks(rows[part], columns), self._size) for part in parts])
