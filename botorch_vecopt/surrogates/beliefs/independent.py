"""Arms that say nothing about each other."""

import numpy as np
import torch
from torch import Tensor

from botorch_vecopt.constants import UNSEEN_SPREADS
from botorch_vecopt.models.linalg import expand
from botorch_vecopt.observations.evidence import Evidence
from botorch_vecopt.surrogates.beliefs.base import (
    Belief,
    EvidenceNoise,
    Sampler,
    arm_sampler,
    block_sampler,
    root,
)


class IndependentBelief(EvidenceNoise, Belief):
    """Sample means under a flat prior. What was never measured gets a wide law about the others' mean."""

    flat = True

    def __init__(self, evidence: Evidence, num_arms: int, like: Tensor) -> None:
        super().__init__(evidence, num_arms, like)
        vague = np.diag((UNSEEN_SPREADS * evidence.spread) ** 2)
        mean, covariance = np.tile(evidence.centre, (num_arms, 1)), np.tile(vague, (num_arms, 1, 1))
        seen = evidence.seen
        mean[evidence.arms] = np.where(seen, evidence.values, evidence.centre)
        covariance[evidence.arms] = evidence.covariance + vague * ~seen[:, None, :]
        self.mean, self._own = like.new_tensor(mean), like.new_tensor(covariance)
        self._shared = like.new_zeros(
            len(evidence.spread), num_arms, 0 if evidence.shared is None else evidence.shared.shape[2]
        )
        if evidence.shared is not None:
            self._shared[:, self._arms] = like.new_tensor(evidence.shared)
        self.covariance = self._own + torch.diag_embed(self._shared.square().sum(2).T)

    def typical(self) -> Belief:
        """The belief under the best guess of the noise."""
        evidence = self._evidence
        alike = np.allclose(evidence.single, evidence.expected, rtol=1, atol=0)
        return self if alike else IndependentBelief(evidence.typical(), len(self.mean), self._like)

    def cross(self, rows: Tensor, columns: Tensor) -> Tensor:
        own = self._own[rows][:, :, None, :] * (rows[:, None] == columns)[:, None, :, None]
        if not self._shared.numel():
            return own
        return own + expand(self._shared[:, rows] @ self._shared[:, columns].mT, len(self._shared))

    def sampler(self, arms: Tensor) -> Sampler:
        own = arm_sampler(root(self._own[arms]))
        if not self._shared.numel():
            return own
        shared = block_sampler(self._shared[:, arms], len(self._shared))
        return lambda count, generator: own(count, generator) + shared(count, generator)
