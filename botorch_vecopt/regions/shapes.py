"""Balls, boxes and ellipsoids, one per arm.

Each is a sum of flat or full ellipsoids {Fu : ‖u‖ ≤ 1}, its *pieces*, so one solver serves them all.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor

from botorch_vecopt.order.pareto import facet_values


@dataclass(frozen=True)
class Regions(ABC):
    """K regions in D dimensions."""

    centre: Tensor
    size: Tensor

    def __getitem__(self, arms: Tensor | slice) -> Self:
        return type(self)(self.centre[arms], self.size[arms])

    def __len__(self) -> int:
        return len(self.centre)

    @abstractmethod
    def support(self, W: Tensor) -> Tensor:
        """``K × N``: how far each region reaches from its centre along each unit row of W."""

    @abstractmethod
    def pieces(self) -> Tensor:
        """``K × pieces × D × D``: the matrix F of each piece."""

    def bounds(self, W: Tensor) -> tuple[Tensor, Tensor]:
        """The pessimistic and the optimistic facet values, each ``K × N``."""
        middle, reach = facet_values(self.centre, W), self.support(W)
        return middle - reach, middle + reach


class Balls(Regions):
    """``size`` holds the K radii."""

    def support(self, W: Tensor) -> Tensor:
        return self.size[:, None].expand(-1, len(W))

    def pieces(self) -> Tensor:
        return torch.diag_embed(self.size[:, None].expand_as(self.centre))[:, None]


class Boxes(Regions):
    """``size`` holds the ``K × D`` half-widths."""

    def support(self, W: Tensor) -> Tensor:
        return self.size @ W.abs().T

    def pieces(self) -> Tensor:
        return torch.diag_embed(torch.diag_embed(self.size))


class Ellipsoids(Regions):
    """``size`` holds ``K × D × D`` matrices S, for {v : vᵀS⁻¹v ≤ 1}. They may be singular."""

    def support(self, W: Tensor) -> Tensor:
        return ((self.size @ W.T) * W.T).sum(1).clamp_min(0).sqrt()

    def pieces(self) -> Tensor:
        return principal_axes(self.size)[:, None]


def principal_axes(matrices: Tensor) -> Tensor:
    """Factors F with FFᵀ equal to ``K × D × D`` matrices, whose negative eigenvalues count as zero."""
    values, vectors = torch.linalg.eigh(matrices)
    return vectors * values.clamp_min(0).sqrt()[:, None]
