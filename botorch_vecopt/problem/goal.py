"""What an answer must achieve, as linear maps on the raw metrics."""

from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor

from botorch_vecopt.order.geometry import Geometry
from botorch_vecopt.order.pareto import facet_values
from botorch_vecopt.problem.constraints import rounding


@dataclass(frozen=True)
class Goal:
    """The cone in units of ε, and the constraints.

    The T metrics are the D objectives followed by those that only constraints name. An arm's R
    *scores* are its N facet values followed by its C constraint margins, which are at least 0 when it is
    feasible.
    """

    geometry: Geometry
    scale: Tensor  # D: each objective's sign over its unit, which is its ε unless that is zero
    tolerance: float  # 1, or 0 for the exact set
    delta: float
    constraint_rows: Tensor  # C × T
    constraint_bounds: Tensor  # C
    constraint_slack: Tensor  # C
    constraint_units: Tensor  # C: the slack, or a scale where that is 0
    bounds: Tensor | None = None  # 2 × T: what no arm's true metrics lie beyond

    @property
    def num_facets(self) -> int:
        return len(self.geometry.W)

    @property
    def constrained(self) -> bool:
        return len(self.constraint_bounds) > 0

    @property
    def lead(self) -> Tensor:
        """``N``: εα, by which one arm must lead another on every facet to beat it."""
        return self.tolerance * self.geometry.alpha

    @cached_property
    def rows(self) -> Tensor:
        """The ``R × T`` map from metrics to scores, bounds aside."""
        extra = self.constraint_rows.shape[1] - len(self.scale)
        return torch.cat(
            [torch.nn.functional.pad(self.geometry.W * self.scale, (0, extra)), self.constraint_rows]
        )

    @cached_property
    def directions(self) -> Tensor:
        """``T``: 1 if more is always better, −1 if less is, and else 0."""
        rounding = 1e-12 * self.rows.abs().amax(0)
        return (self.rows > rounding).any(0).double() - (self.rows < -rounding).any(0).double()

    def scores(self, Y: Tensor) -> Tensor:
        """``K × T`` metrics to ``K × R`` scores."""
        facets = facet_values(Y[:, : len(self.scale)] * self.scale, self.geometry.W)
        if not self.constrained:
            return facets
        margins = Y @ self.constraint_rows.T - self.constraint_bounds
        # A sum that misses its bound only by rounding meets it. Far from 0, a unit may be finer than that.
        forgiven = rounding(Y, self.constraint_rows).minimum(self.constraint_units / 1000)
        margins = margins.masked_fill((margins < 0) & (margins >= -forgiven), 0)
        return torch.cat([facets, margins], dim=1)


def deviations(covariance: Tensor, rows: Tensor) -> Tensor:
    """``K × R``: the standard deviations of an ``R × T`` map, under ``K × T × T`` covariances."""
    products = (rows[:, :, None] * rows[:, None, :]).flatten(1)
    return (covariance.flatten(1) @ products.T).clamp_min(0).sqrt()
