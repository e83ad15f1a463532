"""Joint draws of the arms' scores."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import torch
from torch import Tensor

from botorch_vecopt.order.pareto import nondominated


@dataclass(frozen=True)
class Draws:
    """S draws of the R scores of M arms. Here an arm is an index among those M.

    The first ``num_drawn`` vary from draw to draw. Any others stand at an optimistic corner.
    """

    num_facets: int
    mean: Tensor  # M × R
    deviation: Tensor  # M × R
    centre: Tensor  # M × R: the mean, or the corner
    pool_mean: Tensor  # K × R: of all arms that are ranked, drawn or not
    metric_errors: Tensor  # S × num_drawn × T: the metrics less their mean
    score_errors: Tensor  # S × M × R
    eligible: Tensor  # num_drawn: the arms that may be returned
    preferred: Tensor | None  # num_drawn: if given, any other arm is returned only where it is needed
    inflation: float = 1.0  # the factor on the errors
    # If the metrics are bounded: the 2 × num_drawn × T limits on their errors, and the R × T map to scores
    room: tuple[Tensor, Tensor] | None = None

    def __len__(self) -> int:
        return len(self.score_errors)

    @property
    def num_drawn(self) -> int:
        return self.metric_errors.shape[1]

    def inflated(self, inflation: float) -> Self:
        return replace(self, inflation=inflation)

    def head(self, count: int) -> Self:
        return replace(self, metric_errors=self.metric_errors[:count], score_errors=self.score_errors[:count])

    @cached_property
    def values(self) -> Tensor:
        """``S × M × R``."""
        values = torch.add(self.centre, self.score_errors, alpha=self.inflation)
        if self.room is not None:
            (limits, rows), errors = self.room, self.inflation * self.metric_errors
            values[:, : self.num_drawn] += (errors.clamp(*limits) - errors) @ rows.T
        return values

    @cached_property
    def optimal(self) -> Tensor:
        """``S × M``: the feasible Pareto set of each draw."""
        return feasible_front(self.values, self.num_facets)

    @cached_property
    def chance(self) -> Tensor:
        """``M``: the share of the draws in which each arm is optimal."""
        return self.optimal.double().mean(0)

    @cached_property
    def front(self) -> tuple[Tensor, Tensor]:
        """Those sets side by side: ``S × F`` arms, −1 as padding, and their ``S × F × N`` facet values."""
        draws, arms = self.optimal.nonzero().T
        ranks = self.optimal.cumsum(1)
        padded = arms.new_full((len(self), max(int(ranks[:, -1].max()), 1)), -1)
        padded[draws, ranks[draws, arms] - 1] = arms
        facets = self.values[..., : self.num_facets]
        values = facets.gather(1, padded.clamp_min(0)[..., None].expand(-1, -1, self.num_facets))
        return padded, values.masked_fill_(padded[..., None] < 0, -torch.inf)


def feasible_front(values: Tensor, facets: int) -> Tensor:
    """``... × M``: of arms with ``... × M × R`` scores, the feasible ones that no feasible one dominates."""
    if values.shape[-1] == facets:
        return nondominated(values)
    feasible = (values[..., facets:] >= 0).all(-1)
    # Distinct values far below any score keep infeasible arms out of the way, and make no ties.
    floor = -1e100 * torch.arange(1, values.shape[-2] + 1, dtype=values.dtype, device=values.device)
    return nondominated(torch.where(feasible[..., None], values[..., :facets], floor[:, None])) & feasible
