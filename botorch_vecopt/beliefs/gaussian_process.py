"""The package's own Gaussian process, on a pool."""

import copy

import numpy as np
import torch
from torch import Tensor

from botorch_vecopt.beliefs.base import EvidenceBelief, own_products
from botorch_vecopt.models.calibration import condition, stretch
from botorch_vecopt.models.evidence import Evidence
from botorch_vecopt.models.prior import Prior, expand, stack
from botorch_vecopt.order.pareto import blocks

_MAX_KEPT = 2**25


class GaussianProcessBelief(EvidenceBelief):
    """The posterior over all arms, in time and memory linear in their number.

    ``widths`` is the result of `calibration.widening`, if the posterior is to be widened.
    """

    def __init__(
        self, evidence: Evidence, features: Tensor, prior: Prior, widths: np.ndarray | None = None
    ) -> None:
        super().__init__(evidence, len(features), features)
        self._features, self._prior, self._size = features, prior, len(prior.mean)
        self._posterior = condition(prior, features[self._arms], evidence)
        coupled, T = self._posterior.coupled, self._size
        seen, exact = torch.zeros(2, len(features), T, dtype=torch.bool, device=features.device)
        seen[self._arms] = torch.as_tensor(evidence.seen, device=features.device)
        exact[self._arms] = seen[self._arms] & (features.new_tensor(evidence.variance) == 0)

        arms = torch.arange(len(features), device=features.device)
        cost = len(self._arms) * T * (T if coupled else 1)
        self._kept: Tensor | None = None
        self.mean, explained = features.new_empty(len(arms), T), features.new_empty(len(arms), T, T)
        kept = []
        for part in blocks(len(arms), 8 * cost if len(self._arms) < 512 else cost):
            V = self._explain(arms[part])
            self.mean[part] = self._posterior.mean(V)
            explained[part] = own_products(V, T)
            if cost * len(arms) <= _MAX_KEPT:
                kept.append(V)
        self._kept = torch.cat(kept, dim=1) if kept else None
        own = torch.diag_embed(prior.nugget + prior.offset)
        self._plain, self._inexact = prior.matrices.sum(0) + own - explained, (~exact).to(features)
        variance = self._plain.diagonal(dim1=1, dim2=2).clamp_(min=0)
        self._widen(1.0 if widths is None else stretch(features.new_tensor(widths), variance, seen))
        self.mean[exact] = features.new_tensor(np.nan_to_num(evidence.values))[self._slots][exact]

    def _widen(self, factors: Tensor | float) -> None:
        self._stretch = self._inexact * factors
        self.covariance = self._plain * self._stretch[:, :, None] * self._stretch[:, None, :]

    def unwidened(self) -> "GaussianProcessBelief":
        twin = copy.copy(self)
        twin._widen(1.0)
        return twin

    def _explain(self, arms: Tensor) -> Tensor:
        if self._kept is None:
            return self._posterior.explain(self._features[arms], arms[:, None] == self._arms)
        if self._posterior.coupled:
            return self._kept.view(len(self._features), self._size, -1)[arms].flatten(0, 1)[None]
        return self._kept.index_select(1, arms)

    def blocks(self, rows: Tensor, columns: Tensor) -> Tensor:
        coupled, same = self._posterior.coupled, rows[:, None] == columns
        result = self._prior.covariance(self._features[rows], self._features[columns], same, coupled)
        explained = self._explain(rows)
        result.baddbmm_(explained, (explained if columns is rows else self._explain(columns)).mT, alpha=-1)
        result *= stack(self._stretch[rows], coupled)[:, :, None]
        return result.mul_(stack(self._stretch[columns], coupled)[:, None, :])

    def cross(self, rows: Tensor, columns: Tensor) -> Tensor:
        parts = blocks(len(rows), len(self._arms) * self._size)
        return torch.cat([expand(self.blocks(rows[part], columns), self._size) for part in parts])
