"""Which arms could be on the front, and joint draws over them."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from scipy.special import ndtri
from torch import Tensor

from botorch_vecopt.constants import SURE, TINY
from botorch_vecopt.inference.context import Context
from botorch_vecopt.order.pareto import blocks, nondominated
from botorch_vecopt.problem.draws import Draws, feasible_front
from botorch_vecopt.surrogates.beliefs.base import Sampler

_MAX_PIVOTS = 96


@dataclass(frozen=True)
class Contenders:
    """The M arms that could matter. The chance that any other is on the front is at most ``neglect``."""

    context: Context
    arms: Tensor  # M
    num_drawn: int  # the arms after these stand at their optimistic corners
    mean: Tensor  # M × R
    deviation: Tensor  # M × R
    centre: Tensor  # M × R: the mean, or the corner
    neglect: float
    complete: bool  # whether ``neglect`` accounts for all other arms

    @cached_property
    def _sampler(self) -> Sampler:
        return self.context.belief.sampler(self.arms[: self.num_drawn])

    @cached_property
    def _standing(self) -> tuple[Tensor, Tensor | None]:
        """``num_drawn`` each: the arms that are eligible, and those that are preferred."""
        context, drawn = self.context, self.arms[: self.num_drawn]
        eligible = drawn >= 0 if context.eligible is None else context.tensor(context.eligible)[drawn]
        return eligible, None if context.preferred is None else context.tensor(context.preferred)[drawn]

    @cached_property
    def _limits(self) -> Tensor | None:
        """See `Draws`. Only arms that cannot be returned are held within the metrics' bounds.

        Clipping piles doubt up at the best value. Among many returned arms, one would seem sure to have it.
        """
        goal, eligible = self.context.goal, self._standing[0]
        if goal.bounds is None or eligible.all():
            return None
        limits = goal.bounds[:, None] - self.context.belief.mean[self.arms[: self.num_drawn]]
        limits[0, eligible], limits[1, eligible] = -torch.inf, torch.inf
        return limits

    def draw(self, count: int, generator: np.random.Generator, inflation: float = 1.0) -> Draws:
        goal = self.context.goal
        metric_errors = self._sampler(count, generator)
        score_errors = metric_errors @ goal.rows.T
        if undrawn := len(self.arms) - self.num_drawn:
            score_errors = torch.nn.functional.pad(score_errors, (0, 0, 0, undrawn))
        rare = self.context.rare
        return Draws(
            goal,
            self.mean,
            self.deviation,
            self.centre,
            self.context.scores[0],
            metric_errors,
            score_errors,
            *self._standing,
            inflation=inflation,
            limits=self._limits,
            rare_errors=None if rare is None else rare.sample(self.arms[: self.num_drawn], count, generator),
        )

    def indices(self, arms: np.ndarray) -> Tensor:
        """Where those of ``arms`` that are drawn stand among the contenders."""
        return torch.isin(self.arms[: self.num_drawn], self.context.tensor(arms)).nonzero()[:, 0]


def likeliest(context: Context, risk: float, limit: int, also: np.ndarray | None = None) -> Contenders:
    """The contenders at this ``risk``, and ``also`` these arms.

    Past ``limit``, the least likely are left out.
    """
    order, neglect = _by_relevance(context, risk)
    (mean, deviation), facets, guarantee = context.scores, context.goal.num_facets, context.guarantee
    if len(order) > limit and (threat := guarantee.threat(mean[order], deviation[order])) is not None:
        order = order[threat.argsort(stable=True)]
    elif len(order) > limit and guarantee.slack is not None:
        # Arms that are known to lie close to the front must not crowd out those that could refute it.
        order = order[: 8 * limit]
        threat = irrelevance(mean[order], deviation[order], facets, guarantee.slack)
        order = order[
            threat.masked_fill_(feasible_front(mean[order], facets), -torch.inf).argsort(stable=True)
        ]
    order, limit = _forced_first(context, order, limit, also)
    drawn = order[:limit].sort().values
    drawn = drawn[context.tensor(context.ranked)[drawn].argsort()]
    arms, complete = context.tensor(context.ranked)[drawn], len(order) <= limit
    return Contenders(
        context, arms, len(drawn), mean[drawn], deviation[drawn], mean[drawn], neglect, complete
    )


def bounded(context: Context, risk: float, limit: int, also: np.ndarray | None = None) -> Contenders:
    """The contenders at this ``risk``, and ``also`` these arms.

    Past ``limit``, the least likely are cornered.
    """
    order, neglect = _by_relevance(context, risk)
    mean, deviation = context.scores
    facets = context.goal.num_facets
    ranked = context.tensor(context.ranked)
    order, limit = _forced_first(context, order, limit, also)
    drawn, rest = order[:limit].sort().values, order[limit:]
    kept, centre = drawn, mean[drawn]
    if len(rest):
        corners = mean[rest] - ndtri(risk / 2 / mean[rest].numel()) * deviation[rest]
        possible = (corners[:, facets:] >= 0).all(1)
        rest, corners = rest[possible], corners[possible]
        front = nondominated(corners[:, :facets])
        kept, centre = torch.cat([drawn, rest[front]]), torch.cat([centre, corners[front]])
        neglect += risk / 2
    return Contenders(context, ranked[kept], len(drawn), mean[kept], deviation[kept], centre, neglect, True)


def best_among(context: Context, arms: np.ndarray) -> np.ndarray:
    """The estimated front of those ranked arms that the ``K`` mask ``arms`` holds."""
    among = arms[context.ranked]
    if not among.any():
        return context.ranked[among]
    front = feasible_front(context.scores[0][context.tensor(among)], context.goal.num_facets)
    return context.ranked[among][front.cpu().numpy()]


def _forced_first(context: Context, order: Tensor, limit: int, also: np.ndarray | None) -> tuple[Tensor, int]:
    """The ``n`` indices ``order``, led by ``also`` and the best eligible arms; and room for those."""
    if context.eligible is not None:
        also = np.append(best_among(context, context.eligible)[:limit], () if also is None else also)
    if also is None:
        return order, limit
    forced = context.tensor(np.flatnonzero(np.isin(context.ranked, also)))
    return torch.cat([forced, order[~torch.isin(order, forced)]]), max(limit, 2 * len(forced))


def _by_relevance(context: Context, risk: float) -> tuple[Tensor, float]:
    """The ranked arms, likeliest first, less those whose chances sum to ``risk / 2``; and that sum."""
    mean, deviation = context.scores
    distance, order = irrelevance(mean, deviation, context.goal.num_facets).sort(descending=True, stable=True)
    chances = (mean.shape[1] * torch.special.ndtr(-distance)).cumsum(0)
    dropped = int((chances <= risk / 2).sum().clamp_max(len(order) - 1))
    return order[dropped:].flip(0), min(float(chances[dropped - 1]), risk / 2) if dropped else 0.0


def irrelevance(mean: Tensor, deviation: Tensor, facets: int, lead: Tensor | float = 0.0) -> Tensor:
    """``K``: by how many standard deviations each arm is infeasible, or under a feasible one plus ``lead``.

    ``mean`` and ``deviation`` are of the ``K × R`` scores. Adding two arms' deviations bounds that of their
    difference, whatever their correlation.
    """
    deviation = deviation.clamp_min(TINY)
    feasibility = _feasibility(mean[:, facets:], deviation[:, facets:])
    result, mean, deviation = -feasibility, mean[:, :facets], deviation[:, :facets]
    pivots = (feasibility > SURE).nonzero()[:, 0]
    if len(pivots) > _MAX_PIVOTS // 3:
        pivots = pivots[nondominated(mean[pivots] - 2 * deviation[pivots])]
        pivots = pivots[:: len(pivots) // _MAX_PIVOTS + 1]
    if len(pivots):
        high, spread = (mean[pivots] + lead).T[:, None], deviation[pivots].T[:, None]
        for part in blocks(len(mean), 8 * high.numel()):
            gaps, widths = high - mean[part].T[..., None], spread + deviation[part].T[..., None]
            leads = gaps / widths
            # A known tie on one facet does not stand in the way, as long as another facet leads.
            worst = leads.masked_fill((gaps == 0) & (widths <= 2 * TINY), torch.inf).amin(0)
            worst = worst.minimum(leads.amax(0)).minimum(feasibility[pivots])
            result[part] = result[part].maximum(worst.amax(1))
    return result


def _feasibility(margin: Tensor, deviation: Tensor) -> Tensor:
    """``K``: the least of each arm's ``K × C`` constraint margins, in standard deviations."""
    if not margin.shape[1]:
        return margin.new_full((len(margin),), torch.inf)
    on_the_bound = (margin == 0) & (deviation <= TINY)
    return (margin / deviation).masked_fill(on_the_bound, 1e9).amin(1)
