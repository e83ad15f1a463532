"""Joint draws over the arms that could matter, and how an answer fares in each."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import torch
from scipy.special import ndtri
from torch import Tensor

from botorch_vecopt.algorithms.base import Situation
from botorch_vecopt.beliefs.base import Sampler
from botorch_vecopt.order.goal import Goal
from botorch_vecopt.order.pareto import any_last, blocks, nondominated, weakly_above

_MAX_PIVOTS = 96


def irrelevance(mean: Tensor, deviation: Tensor, facets: int, lead: Tensor | float = 0.0) -> Tensor:
    """By how many standard deviations each arm is infeasible, or under one feasible arm plus ``lead``.

    Adding the two arms' deviations bounds that of their difference, whatever their correlation.
    """
    deviation = deviation.clamp_min(1e-150)
    result = mean.new_full((len(mean),), -torch.inf)
    feasibility = -result
    if mean.shape[1] > facets:
        margins = mean[:, facets:] / deviation[:, facets:]
        feasibility = torch.where(margins == 0, (deviation[:, facets:] <= 1e-150) * 1e9, margins).amin(1)
        result = -feasibility
    mean, deviation = mean[:, :facets], deviation[:, :facets]
    pivots = (feasibility > 4).nonzero()[:, 0]
    if len(pivots) > 32:
        pivots = pivots[nondominated(mean[pivots] - 2 * deviation[pivots])]
        pivots = pivots[:: len(pivots) // _MAX_PIVOTS + 1]
    if len(pivots):
        high, spread = (mean[pivots] + lead).T[:, None], deviation[pivots].T[:, None]
        for part in blocks(len(mean), 8 * high.numel()):
            gaps, widths = high - mean[part].T[..., None], spread + deviation[part].T[..., None]
            leads = gaps / widths
            # A known tie on one facet does not stand in the way, as long as another facet leads.
            worst = leads.masked_fill((gaps == 0) & (widths <= 2e-150), torch.inf).amin(0)
            worst = worst.minimum(leads.amax(0)).minimum(feasibility[pivots])
            result[part] = result[part].maximum(worst.amax(1))
    return result


class Field:
    """The arms that could matter, and a source of draws over them.

    The chance that any arm left out is on the front is at most ``neglect``. Past ``limit`` arms, the least
    likely ones are not drawn: with ``bounded`` they stand at their optimistic corners, and else are left out.
    """

    def __init__(
        self, situation: Situation, risk: float, limit: int, bounded: bool, also: Tensor | None = None
    ):
        self.goal = goal = situation.goal
        self.belief = situation.belief
        (mean, deviation), facets = situation.scores, goal.num_facets
        ranked = situation.tensor(situation.ranked)
        distance, order = irrelevance(mean, deviation, facets).sort(descending=True, stable=True)
        chances = (mean.shape[1] * torch.special.ndtr(-distance)).cumsum(0)
        dropped = int((chances <= risk / 2).sum().clamp_max(len(order) - 1))
        self.neglect = min(float(chances[dropped - 1]), risk / 2) if dropped else 0.0
        order = order[dropped:].flip(0)
        if not bounded and len(order) > limit and goal.tolerance and not goal.contain:
            # Arms that are known to lie close to the front must not crowd out those that could refute it.
            order = order[: 8 * limit]
            threat = irrelevance(mean[order], deviation[order], facets, goal.geometry.distance.axis)
            order = order[
                threat.masked_fill_(feasible_front(mean[order], facets), -torch.inf).argsort(stable=True)
            ]
        if also is not None:
            forced = torch.isin(ranked, also).nonzero()[:, 0]
            order, limit = torch.cat([forced, order[~torch.isin(order, forced)]]), max(limit, len(forced))
        drawn, rest = order[:limit].sort().values, order[limit:]
        self.complete, self.num_drawn = bounded or not len(rest), len(drawn)
        self.mean = self._centre = mean[drawn]
        if bounded and len(rest):
            corners = mean[rest] - ndtri(risk / 2 / mean[rest].numel()) * deviation[rest]
            possible = (corners[:, facets:] >= 0).all(1)
            rest, corners = rest[possible], corners[possible]
            front = nondominated(corners[:, :facets])
            drawn, self._centre = torch.cat([drawn, rest[front]]), torch.cat([self.mean, corners[front]])
            self.neglect += risk / 2
        self.arms, self.mean, self.deviation = ranked[drawn], mean[drawn], deviation[drawn]

    @cached_property
    def _sampler(self) -> Sampler:
        return self.belief.sampler(self.arms[: self.num_drawn])

    def draw(self, count: int, generator: np.random.Generator, inflation: float = 1.0) -> "Scenarios":
        moves = self._sampler(count, generator)
        deviations = moves @ self.goal.rows.T
        if extra := len(self.arms) - self.num_drawn:
            deviations = torch.nn.functional.pad(deviations, (0, 0, 0, extra))
        return Scenarios(self, self.goal, self._centre, moves, deviations, inflation)

    def places(self, arms: Tensor) -> Tensor:
        """Where those of ``arms`` that are drawn stand in the field."""
        return torch.isin(self.arms[: self.num_drawn], arms).nonzero()[:, 0]


@dataclass(frozen=True)
class Scenarios:
    """S draws of the scores of a field's M arms. Answers are given as places in the field."""

    field: Field
    goal: Goal
    centre: Tensor
    moves: Tensor  # of the drawn arms' metrics
    deviations: Tensor  # of the scores
    inflation: float

    def __len__(self) -> int:
        return len(self.deviations)

    def inflated(self, inflation: float) -> Self:
        return replace(self, inflation=inflation)

    def head(self, count: int) -> Self:
        return replace(self, moves=self.moves[:count], deviations=self.deviations[:count])

    @cached_property
    def values(self) -> Tensor:
        return torch.add(self.centre, self.deviations, alpha=self.inflation)

    @cached_property
    def optimal(self) -> Tensor:
        """``S × M``: the feasible Pareto set of each draw."""
        return feasible_front(self.values, self.goal.num_facets)

    @cached_property
    def chance(self) -> Tensor:
        """``M``: the share of the draws in which each arm is optimal."""
        return self.optimal.double().mean(0)

    @cached_property
    def front(self) -> tuple[Tensor, Tensor]:
        """Those sets side by side: ``S × F`` places, −1 as padding, and their ``S × F × N`` facet values."""
        draws, arms = self.optimal.nonzero().T
        ranks = self.optimal.cumsum(1)
        places = arms.new_full((len(self), max(int(ranks[:, -1].max()), 1)), -1)
        places[draws, ranks[draws, arms] - 1] = arms
        facets = self.values[..., : self.goal.num_facets]
        values = facets.gather(1, places.clamp_min(0)[..., None].expand(-1, -1, facets.shape[-1]))
        return places, values.masked_fill_(places[..., None] < 0, -torch.inf)

    def bad(self, answer: Tensor) -> Tensor:
        """``S × A``: the arms that may not be returned, being beaten by over ε or infeasible."""
        goal = self.goal
        if not goal.tolerance:
            return ~self.optimal[:, answer]
        values, front = self.values[:, answer], self.front[1]
        raised = values[..., : goal.num_facets] + goal.geometry.alpha
        parts = blocks(len(self), len(answer) * front.shape[1])
        beaten = torch.cat([any_last(weakly_above(raised[s], front[s], strictly=True)) for s in parts])
        return beaten | (values[..., goal.num_facets :] < -goal.constraint_slack).any(-1)

    def stands_for(self, answer: Tensor, others_only: bool = False) -> tuple[Tensor, Tensor, Tensor]:
        """All (draw, rank in its front, position in ``answer``) where that arm accounts for that optimum.

        With ``others_only``, optima that the answer itself holds may be left out.
        """
        goal, (places, front) = self.goal, self.front
        if goal.contain or not goal.tolerance:
            lookup = answer.new_full((len(self.centre) + 1,), -1)
            lookup[answer] = torch.arange(len(answer), device=answer.device)
            draws, ranks = (lookup[places] >= 0).nonzero().T
            return draws, ranks, lookup[places[draws, ranks]]
        values = self.values[:, answer, : goal.num_facets]
        skipped = (places < 0) | torch.isin(places, answer) if others_only else places < 0
        lowered = (front - goal.geometry.alpha).masked_fill_(skipped[..., None], torch.inf)
        found = []
        for s in blocks(len(self), len(answer) * front.shape[1]):
            draws, ranks, arms = weakly_above(lowered[s], values[s]).nonzero().T
            draws = draws + s.start
            near = goal.geometry.distance.at_most(
                (front[draws, ranks] - values[draws, arms]).clamp_min(0), 1.0
            )
            found.append(torch.stack([draws, ranks, arms])[:, near])
        draws, ranks, arms = torch.cat(found, dim=1)
        return draws, ranks, arms

    def missed(self, answer: Tensor) -> Tensor:
        """``S × M``: the optima that the answer does not account for."""
        missed = self.optimal.clone()
        missed[:, answer] = False
        if self.goal.tolerance and not self.goal.contain:
            draws, ranks, _ = self.stands_for(answer, others_only=True)
            missed[draws, self.front[0][draws, ranks]] = False
        return missed


def feasible_front(values: Tensor, facets: int) -> Tensor:
    """Over ``... × M × (N + C)`` scores: the feasible arms that no feasible arm dominates."""
    if values.shape[-1] == facets:
        return nondominated(values)
    feasible = (values[..., facets:] >= 0).all(-1)
    # Distinct values far below any score keep infeasible arms out of the way, and make no ties.
    floor = -1e100 * torch.arange(1, values.shape[-2] + 1, dtype=values.dtype, device=values.device)
    return nondominated(torch.where(feasible[..., None], values[..., :facets], floor[:, None])) & feasible
