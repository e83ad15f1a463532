"""A belief in which some entries rest on their own measurements alone."""

import numpy as np
import torch
from torch import Tensor

from botorch_vecopt.models.evidence import Evidence
from botorch_vecopt.surrogates.beliefs.base import Belief, EvidenceBelief, Sampler, normals


class PinnedBelief(EvidenceBelief):
    """``base``, except that the ``n × T`` entries ``pinned`` of the evidence are independent sample means."""

    def __init__(self, base: Belief, evidence: Evidence, pinned: np.ndarray) -> None:
        super().__init__(evidence, len(base.mean), base.mean)
        self.base, self.flat, self._evidence, self._pinned = base, base.flat, evidence, pinned
        self._kept, self._variance, values = torch.zeros_like(base.mean).expand(3, -1, -1).clone()
        self._kept += 1
        self._kept[self._arms] = values.new_tensor(~pinned)
        self._variance[self._arms] = values.new_tensor(evidence.variance * pinned)
        values[self._arms] = values.new_tensor(np.where(pinned, evidence.values, 0))
        self.mean = base.mean * self._kept + values
        kept = self._kept[:, :, None] * self._kept[:, None, :]
        self.covariance = base.covariance * kept + torch.diag_embed(self._variance)

    def typical(self) -> Belief:
        typical = self.base.typical()
        return self if typical is self.base else PinnedBelief(typical, self._evidence, self._pinned)

    def cross(self, rows: Tensor, columns: Tensor) -> Tensor:
        shared = self.base.cross(rows, columns) * self._kept[rows][:, :, None, None] * self._kept[columns]
        own = (
            torch.diag_embed(self._variance[rows])[:, :, None, :]
            * (rows[:, None] == columns)[:, None, :, None]
        )
        return shared + own

    def sampler(self, arms: Tensor) -> Sampler:
        base, kept, deviation = self.base.sampler(arms), self._kept[arms], self._variance[arms].sqrt()

        def draw(count: int, generator: np.random.Generator) -> Tensor:
            return base(count, generator) * kept + deviation * normals(kept, generator, count, *kept.shape)

        return draw
