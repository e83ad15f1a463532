"""Arms that say nothing about each other."""

import numpy as np
from torch import Tensor

from botorch_vecopt.constants import UNSEEN_SPREADS
from botorch_vecopt.models.evidence import Evidence
from botorch_vecopt.surrogates.beliefs.base import Belief, EvidenceBelief, Sampler, arm_sampler, root


class IndependentBelief(EvidenceBelief):
    """Sample means under a flat prior. What was never measured gets a wide law about the others' mean."""

    flat = True

    def __init__(self, evidence: Evidence, num_arms: int, like: Tensor) -> None:
        super().__init__(evidence, num_arms, like)
        vague = np.diag((UNSEEN_SPREADS * evidence.spread) ** 2)
        mean, covariance = np.tile(evidence.centre, (num_arms, 1)), np.tile(vague, (num_arms, 1, 1))
        seen = evidence.seen
        mean[evidence.arms] = np.where(seen, evidence.values, evidence.centre)
        covariance[evidence.arms] = evidence.covariance + vague * ~seen[:, None, :]
        self.mean, self.covariance = like.new_tensor(mean), like.new_tensor(covariance)

    def typical(self) -> Belief:
        """The belief under the best guess of the noise."""
        evidence = self._evidence
        alike = np.allclose(evidence.single, evidence.expected, rtol=1, atol=0)
        return self if alike else IndependentBelief(evidence.typical(), len(self.mean), self._like)

    def cross(self, rows: Tensor, columns: Tensor) -> Tensor:
        return self.covariance[rows][:, :, None, :] * (rows[:, None] == columns)[:, None, :, None]

    def sampler(self, arms: Tensor) -> Sampler:
        return arm_sampler(root(self.covariance[arms]))
