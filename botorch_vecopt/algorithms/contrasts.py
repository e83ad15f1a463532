"""What the draws that refute an answer have to say about where to look."""

from dataclasses import dataclass

import torch
from torch import Tensor

from botorch_vecopt.algorithms.confidence import Guess
from botorch_vecopt.algorithms.scenarios import feasible_front

_FAULTS, _MAX_FAULTS = 32, 512
TEMPER = 0.8  # Unlikely faults keep some extra weight, lest an arm that began unluckily be left alone.
_INFLATIONS = (1.5, 2.0, 2.8, 4.0, 8.0, 32.0, 1e3)


@dataclass(frozen=True)
class Contrasts:
    """Quantities ``score[first, row] − score[second, row]``, or the first term alone for a constraint."""

    first: Tensor
    second: Tensor
    row: Tensor
    frequency: Tensor  # how much of the draws' faults each accounts for
    margin: Tensor  # how far it must rise above its mean to make a fault
    deviation: Tensor
    inflation: float  # of those draws

    @property
    def rarity(self) -> Tensor:
        """About minus the logarithm of the chance that it reaches its margin."""
        return (self.margin / self.deviation.clamp_min(1e-150)).clamp(0, 30).square() / 2

    @property
    def weight(self) -> Tensor:
        """Each one's share of the risk, undoing most of what inflation did for unlikely faults."""
        return torch.softmax(self.frequency.log() - self.rarity * max(TEMPER - self.inflation**-2, 0), 0)


def refuting(guess: Guess, wanted: int) -> Guess:
    """The guess with its draws inflated until they find ``wanted`` faults, or a bound is reached."""
    for inflation in _INFLATIONS:
        if inflation > guess.scenarios.inflation and guess.tallies.sum() < wanted:
            guess = guess.inflated(inflation)
    return guess


def contrasts(guess: Guess, batch: int = 1) -> Contrasts:
    """For each fault in each draw, the least likely of the linear events that make it up.

    A returned arm is faulted by a rival that leads it on every facet, or by a constraint. A missed optimum
    needs to be feasible, and to escape the returned arm nearest to it on some facet. A large ``batch`` gets
    more faults, or it would be spent on the few that happened to be drawn.
    """
    wanted = min(max(_FAULTS, 4 * batch), _MAX_FAULTS, guess.faults[1].numel() // 32 + 1)
    guess = refuting(guess, wanted)
    scenarios, (bad, missed) = guess.scenarios, guess.faults
    field, goal, facets = scenarios.field, scenarios.goal, scenarios.goal.num_facets
    faults = bad.sum(1) + missed.sum(1)
    lead = goal.tolerance * goal.geometry.alpha
    deviation = field.deviation.clamp_min(1e-150)
    stride = int(faults.sum()) // max(256, 2 * wanted) + 1

    # Returned arms that are beaten, or infeasible.
    draws, positions = bad.nonzero()[::stride].T
    own = guess.places[positions]
    values = scenarios.values[draws]
    index = torch.arange(len(own), device=own.device)
    leads = (values[..., :facets] - values[index, own, None, :facets] - lead).amin(-1)
    leads[index, own] = -torch.inf
    rivals = leads.masked_fill_(~scenarios.optimal[draws], -torch.inf).argmax(1)
    rows, margin, width = _least_likely(field.mean, deviation, rivals, own, lead)
    if goal.constrained:
        slack = goal.tolerance * goal.constraint_slack
        breach, broken = ((-values[index, own, facets:] - slack) / deviation[own, facets:]).max(1)
        rivals, rows = torch.where(breach > 0, own, rivals), torch.where(breach > 0, facets + broken, rows)
        margin = torch.where(breach > 0, field.mean[own, facets + broken] + slack[broken], margin)
        width = torch.where(breach > 0, deviation[own, facets + broken], width)
    found = [(draws, rivals, own, rows, margin, width)]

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
    rows, margin, width = _least_likely(field.mean, deviation, optima, nearest, only)
    found.append((draws, optima, nearest, rows, margin, width))

    draws, first, second, rows, margin, width = map(torch.cat, zip(*found, strict=True))
    second = torch.where(rows < facets, second, first)
    size, scores = field.mean.shape
    keys, inverse = ((first * size + second) * scores + rows).unique(return_inverse=True)
    frequency = margin.new_zeros(len(keys)).index_add_(0, inverse, 1 / faults[draws].to(margin))
    margin, width = (
        frequency.scatter_reduce(0, inverse, part, "amin", include_self=False) for part in (margin, width)
    )
    first, second = field.arms[keys // scores // size], field.arms[keys // scores % size]
    return Contrasts(first, second, keys % scores, frequency, margin, width, scenarios.inflation)


def _least_likely(
    mean: Tensor, deviation: Tensor, first: Tensor, second: Tensor, lead: Tensor
) -> tuple[Tensor, Tensor, Tensor]:
    """The facet or constraint that is hardest for ``first``, its margin, and roughly its deviation."""
    facets = lead.shape[-1]
    shortfall = lead + mean[second, :facets] - mean[first, :facets]
    needed = torch.cat([shortfall, -mean[first, facets:]], dim=1)
    widths = torch.hypot(
        deviation[first], deviation[second] * (torch.arange(mean.shape[1], device=mean.device) < facets)
    )
    rows = (needed / widths).masked_fill_(widths < 1e-149, -torch.inf).argmax(1, keepdim=True)
    return rows[:, 0], needed.gather(1, rows)[:, 0], widths.gather(1, rows)[:, 0]
