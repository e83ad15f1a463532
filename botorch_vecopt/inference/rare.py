"""What rare values may yet add to the arms' means: an error of each arm's own, on their side of it."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from botorch_vecopt.surrogates.beliefs.base import normals


@dataclass(frozen=True)
class RareEvents:
    """A normal error with one deviation for its negative half, and another for its positive half."""

    down: Tensor  # K × T
    up: Tensor  # K × T
    support: Tensor  # K × T: with r more evaluations, the deviations fall by support / (support + r)

    def sample(self, arms: Tensor, count: int, generator: np.random.Generator) -> Tensor:
        """``count × M × T`` errors at ``M`` arms."""
        standard = normals(self.up, generator, count, len(arms), self.up.shape[1])
        return standard * torch.where(standard > 0, self.up[arms], self.down[arms])

    def deviations(self, arms: Tensor, rows: Tensor) -> Tensor:
        """``M × R``: deviations of an ``R × T`` map, whose normal tails bound this law's."""
        return (self.up[arms].maximum(self.down[arms]).square() @ rows.square().T).sqrt()

    def rising(self, arms: Tensor, coefficients: Tensor) -> Tensor:
        """``M × T × C``: the variance by which each arm may raise C contrasts with these coefficients."""
        return (
            coefficients * torch.where(coefficients > 0, self.up[arms, :, None], self.down[arms, :, None])
        ).square()
