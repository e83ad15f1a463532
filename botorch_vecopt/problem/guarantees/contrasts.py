"""For each fault of a Pareto set, the least likely of the linear events that make it up."""

from typing import NamedTuple

import torch
from torch import Tensor

from botorch_vecopt.constants import TINY
from botorch_vecopt.problem.draws import Draws, feasible_front
from botorch_vecopt.problem.goal import Goal
from botorch_vecopt.problem.guarantees.base import Contrasts


class Events(NamedTuple):
    """``n`` events, one for each fault: ``first`` rises against ``second`` in one score."""

    draw: Tensor
    first: Tensor
    second: Tensor
    score: Tensor
    margin: Tensor
    deviation: Tensor


def behind_bad_arms(goal: Goal, draws: Draws, answer: Tensor, faults: Tensor) -> Events:
    """A returned arm is faulted by a rival that leads it on every facet, or by a constraint.

    ``faults`` is ``n × 2``: a draw, and a position in ``answer``.
    """
    which, own, facets = faults[:, 0], answer[faults[:, 1]], goal.num_facets
    values, each = draws.values[which], torch.arange(len(own), device=own.device)
    leads = (values[..., :facets] - values[each, own, None, :facets] - goal.lead).amin(-1)
    leads[each, own] = -torch.inf
    rivals = leads.masked_fill_(~draws.optimal[which], -torch.inf).argmax(1)
    beaten = Events(which, rivals, own, *_least_likely(draws, rivals, own, goal.lead))
    if not goal.constrained:
        return beaten
    slack, deviation = goal.tolerance * goal.constraint_slack, draws.deviation.clamp_min(TINY)
    breach, broken = ((-values[each, own, facets:] - slack) / deviation[own, facets:]).max(1)
    score = facets + broken
    infeasible = Events(which, own, own, score, draws.mean[own, score] + slack[broken], deviation[own, score])
    return Events(*(torch.where(breach > 0, *parts) for parts in zip(infeasible, beaten, strict=True)))


def behind_missed_optima(
    draws: Draws, answer: Tensor, faults: Tensor, reach: Tensor, factor: float
) -> Events:
    """A missed optimum needs to be feasible, and to escape the returned arm nearest to it on some facet.

    ``faults`` is ``n × 2``: a draw, and an optimum. To escape is to lead by the ``N`` values ``reach``, which
    ``factor`` multiplies in the choice of that arm.
    """
    (which, optima), facets = faults.T, draws.num_facets
    keepers = feasible_front(draws.mean, facets).index_fill(0, answer, True).nonzero()[:, 0]
    nearest, escape = optima, torch.zeros_like(optima)
    if len(keepers):
        deviation = draws.deviation[:, :facets].clamp_min(TINY)
        excess = draws.values[which, optima, None, :facets] - draws.values[:, keepers, :facets][which]
        widths = torch.hypot(deviation[optima, None], deviation[keepers])
        excess, escapes = ((excess - factor * reach) / widths).max(-1)
        closest = excess.masked_fill_(optima[:, None] == keepers, torch.inf).argmin(1, keepdim=True)
        nearest, escape = keepers[closest[:, 0]], escapes.gather(1, closest)[:, 0]
    escaping = (torch.arange(facets, device=reach.device) == escape[:, None]) & (nearest != optima)[:, None]
    lead = torch.where(escaping, reach, -torch.inf)
    return Events(which, optima, nearest, *_least_likely(draws, optima, nearest, lead))


def merged(goal: Goal, draws: Draws, found: list[Events], num_faults: Tensor) -> Contrasts:
    """Equal events as one contrast. A draw's events share its weight: ``num_faults`` is ``S``."""
    events = Events(*map(torch.cat, zip(*found, strict=True)))
    second = torch.where(events.score < goal.num_facets, events.second, events.first)
    size, scores = draws.mean.shape
    keys, inverse = ((events.first * size + second) * scores + events.score).unique(return_inverse=True)
    shares = 1 / num_faults[events.draw].to(events.margin)
    frequency = shares.new_zeros(len(keys)).index_add_(0, inverse, shares)
    margin, deviation = (
        frequency.scatter_reduce(0, inverse, part, "amin", include_self=False)
        for part in (events.margin, events.deviation)
    )
    first, second, rows = keys // scores // size, keys // scores % size, goal.rows[keys % scores]
    return Contrasts(first, second, rows, frequency, margin, deviation, draws.inflation)


def _least_likely(draws: Draws, first: Tensor, second: Tensor, lead: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """For ``n`` pairs: the score that is hardest for ``first``, its margin, and roughly its deviation.

    ``first`` must be feasible, and ahead of ``second`` by the ``(n ×) N`` values ``lead``.
    """
    mean, deviation, facets = draws.mean, draws.deviation.clamp_min(TINY), draws.num_facets
    shortfall = lead + mean[second, :facets] - mean[first, :facets]
    needed = torch.cat([shortfall, -mean[first, facets:]], dim=1)
    paired = torch.arange(mean.shape[1], device=mean.device) < facets
    widths = torch.hypot(deviation[first], deviation[second] * paired)
    score = (needed / widths).masked_fill_(widths < 10 * TINY, -torch.inf).argmax(1, keepdim=True)
    return score[:, 0], needed.gather(1, score)[:, 0], widths.gather(1, score)[:, 0]
