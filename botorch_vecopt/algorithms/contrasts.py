"""What the draws that refute an answer have to say about where to look."""

from dataclasses import dataclass

import torch
from torch import Tensor

from botorch_vecopt.algorithms.confidence import Guess
from botorch_vecopt.algorithms.scenarios import feasible_front

_REFUTATIONS, _MAX_FAULTS = 12, 256
_INFLATIONS = (1.5, 2.0, 2.8, 4.0, 8.0, 32.0, 1e3)


@dataclass(frozen=True)
class Contrasts:
    """Quantities ``score[first, row] − score[second, row]``, or the first term alone for a constraint."""

    first: Tensor
    second: Tensor
    row: Tensor
    weight: Tensor


def refuting(guess: Guess, wanted: int) -> Guess:
    """The guess with its draws inflated until ``wanted`` of them refute it, or a bound is reached."""
    for inflation in _INFLATIONS:
        if guess.refuted.sum() < wanted and inflation > guess.scenarios.inflation:
            guess = guess.inflated(inflation)
    return guess


def contrasts(guess: Guess) -> Contrasts:
    """For each fault in each draw, the least likely of the linear events that make it up.

    A returned arm is faulted by a rival that leads it on every facet, or by a constraint. A missed optimum
    needs to be feasible, and to escape the returned arm nearest to it on some facet.
    """
    guess = refuting(guess, _REFUTATIONS)
    scenarios, (bad, missed) = guess.scenarios, guess.faults
    field, goal, facets = scenarios.field, scenarios.goal, scenarios.goal.num_facets
    faults = bad.sum(1) + missed.sum(1)
    lead = goal.tolerance * goal.geometry.alpha
    deviation = field.deviation.clamp_min(1e-150)
    stride = int(faults.sum()) // _MAX_FAULTS + 1

    # Returned arms that are beaten, or infeasible.
    draws, positions = bad.nonzero()[::stride].T
    own = guess.places[positions]
    values = scenarios.values[draws]
    index = torch.arange(len(own), device=own.device)
    leads = (values[..., :facets] - values[index, own, None, :facets] - lead).amin(-1)
    leads[index, own] = -torch.inf
    rivals = leads.masked_fill_(~scenarios.optimal[draws], -torch.inf).argmax(1)
    rows, surprise = _least_likely(field.mean, deviation, rivals, own, lead)
    if goal.constrained:
        slack = goal.tolerance * goal.constraint_slack
        breach, broken = ((-values[index, own, facets:] - slack) / deviation[own, facets:]).max(1)
        rivals, rows = torch.where(breach > 0, own, rivals), torch.where(breach > 0, facets + broken, rows)
        surprise = surprise * (breach <= 0)
    found = [(draws, rivals, own, rows, surprise)]

    # Optima that are missed.
    draws, optima = missed.nonzero()[::stride].T
    keepers = feasible_front(field.mean, facets).index_fill(0, guess.places, True).nonzero()[:, 0]
    reach = lead * (not goal.contain)
    nearest, escape = optima, torch.zeros_like(optima)
    if len(keepers):
        excess = scenarios.values[draws, optima, None, :facets] - scenarios.values[:, keepers, :facets][draws]
        widths = torch.hypot(deviation[optima, None, :facets], deviation[keepers, :facets])
        # Overstating the reach a little saves evaluations on crowded fronts.
        excess, escapes = ((excess - 1.3 * reach) / widths).max(-1)
        closest = excess.masked_fill_(optima[:, None] == keepers, torch.inf).argmin(1, keepdim=True)
        nearest, escape = keepers[closest[:, 0]], escapes.gather(1, closest)[:, 0]
    only = torch.where(torch.arange(facets, device=lead.device) == escape[:, None], reach, -torch.inf)
    only = only.masked_fill((nearest == optima)[:, None], -torch.inf)
    rows, surprise = _least_likely(field.mean, deviation, optima, nearest, only)
    found.append((draws, optima, nearest, rows, surprise))

    draws, first, second, rows, surprise = map(torch.cat, zip(*found, strict=True))
    # Inflation made unlikely events common. This restores their odds.
    odds = -surprise.clamp(0, 30).square() / 2 * (1 - scenarios.inflation**-2)
    weight = torch.softmax(odds - faults[draws].double().log(), 0)
    second = torch.where(rows < facets, second, first)
    size, width = field.mean.shape
    keys, inverse = ((first * size + second) * width + rows).unique(return_inverse=True)
    weight = weight.new_zeros(len(keys)).index_add_(0, inverse, weight)
    return Contrasts(
        field.arms[keys // width // size], field.arms[keys // width % size], keys % width, weight
    )


def _least_likely(
    mean: Tensor, deviation: Tensor, first: Tensor, second: Tensor, lead: Tensor
) -> tuple[Tensor, Tensor]:
    """The facet to lead on, or the constraint to meet, that is hardest for ``first``; and its z-score."""
    facets = lead.shape[-1]
    shortfall = lead + mean[second, :facets] - mean[first, :facets]
    needed = torch.cat([shortfall, -mean[first, facets:]], dim=1)
    widths = torch.hypot(
        deviation[first], deviation[second] * (torch.arange(mean.shape[1], device=mean.device) < facets)
    )
    surprise, rows = (needed / widths).masked_fill_(widths < 1e-149, -torch.inf).max(1)
    return rows, surprise
