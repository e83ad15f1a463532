"""A belief in which all arms may be off by the same amount."""

import numpy as np
import torch
from torch import Tensor

from botorch_vecopt.surrogates.beliefs.base import Belief, Sampler, normals


class OffsetBelief(Belief):
    """``base`` plus one normal shift of each metric, with the ``T`` variances of the blocks' average."""

    def __init__(self, base: Belief, variance: np.ndarray) -> None:
        self._base, self._variance, self.flat = base, base.mean.new_tensor(variance), base.flat
        self.mean, self.covariance = base.mean, base.covariance + torch.diag(self._variance)

    def cross(self, rows: Tensor, columns: Tensor) -> Tensor:
        return self._base.cross(rows, columns) + torch.diag(self._variance)[:, None]

    def noise(self, arms: Tensor) -> Tensor:
        return self._base.noise(arms)

    def expected_noise(self, arms: Tensor) -> Tensor:
        return self._base.expected_noise(arms)

    def sampler(self, arms: Tensor) -> Sampler:
        base, deviation = self._base.sampler(arms), self._variance.sqrt()

        def draw(count: int, generator: np.random.Generator) -> Tensor:
            return base(count, generator) + deviation * normals(
                deviation, generator, count, 1, len(deviation)
            )

        return draw


def with_offset(base: Belief, variance: np.ndarray) -> Belief:
    return base.mapped(lambda part: OffsetBelief(part, variance)) if variance.any() else base
