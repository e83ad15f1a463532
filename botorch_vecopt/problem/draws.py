"""Joint draws of the arms' scores."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import torch
from torch import Tensor

from botorch_vecopt.order.pareto import nondominated
from botorch_vecopt.problem.goal import Goal


@dataclass(frozen=True)
class Draws:
    """S draws of the R scores of M arms. Here an arm is an index among those M.

    The first ``num_drawn`` vary from draw to draw. Any others stand at an optimistic corner.
    """

    goal: Goal
    mean: Tensor  # M × R
    deviation: Tensor  # M × R
    centre: Tensor  # M × R: the mean, or the corner
    pool_mean: Tensor  # K × R: of all arms that are ranked, drawn or not
    metric_errors: Tensor  # S × num_drawn × T: the metrics less their mean
    score_errors: Tensor  # S × M × R
    eligible: Tensor  # num_drawn: the arms that may be returned
    preferred: Tensor | None  # num_drawn: if given, any other arm is returned only where it is needed
    inflation: float = 1.0  # the factor on the errors
    limits: Tensor | None = None  # 2 × num_drawn × T: on the metrics' errors, if those are bounded
    rare_errors: Tensor | None = None  # S × num_drawn × T: see `RareEvents`
    returned: Tensor | None = None  # A: the answer that those are to count against

    def __len__(self) -> int:
        return len(self.score_errors)

    @property
    def num_facets(self) -> int:
        return self.goal.num_facets

    @property
    def num_drawn(self) -> int:
        return self.metric_errors.shape[1]

    def inflated(self, inflation: float) -> Self:
        return replace(self, inflation=inflation)

    def head(self, count: int) -> Self:
        return replace(
            self,
            metric_errors=self.metric_errors[:count],
            score_errors=self.score_errors[:count],
            rare_errors=None if self.rare_errors is None else self.rare_errors[:count],
        )

    def against(self, answer: Tensor) -> Self:
        """These draws, in which rare values only harm the ``A`` arms of ``answer``, and only help the others.

        Else a rival that was seldom evaluated would seem worse for what it has had no chance to show.
        """
        if self.rare_errors is None or self.returned is answer:
            return self
        return replace(self, returned=answer)

    @cached_property
    def values(self) -> Tensor:
        """``S × M × R``."""
        values = torch.add(self.centre, self.score_errors, alpha=self.inflation)
        drawn = values[:, : self.num_drawn]
        if self.limits is not None:
            errors = self.inflation * self.metric_errors
            drawn += (errors.clamp(*self.limits) - errors) @ self.goal.rows.T
        if self.rare_errors is not None:
            errors = self.inflation * self.rare_errors
            if self.returned is not None:
                favoured = torch.ones_like(errors[0, :, :1]).index_fill(0, self.returned, -1)
                errors = errors * (errors * self.goal.directions * favoured >= 0)
            drawn += errors @ self.goal.rows.T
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
