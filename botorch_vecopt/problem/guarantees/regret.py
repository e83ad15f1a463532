"""The guarantee on what a short list loses."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from scipy.stats import qmc
from torch import Tensor

from botorch_vecopt.constants import LEAST_GAIN, LONGEST_LIST, TINY
from botorch_vecopt.order.pareto import blocks
from botorch_vecopt.problem.draws import Draws
from botorch_vecopt.problem.guarantees.base import Contrasts, Guarantee

# For two facets, and for more, where a list could otherwise be fitted to the very weightings that judge it.
_WEIGHTINGS, _MANY_WEIGHTINGS, _FEW_WEIGHTINGS = 64, 256, 16
_SWAPS = 2


@dataclass(frozen=True)
class Regret(Guarantee):
    """The list's regret is at most 1.

    One who holds the weighting w takes the listed arm with the best estimate of w·y, and loses what the best
    feasible arm has more. The regret is the mean of that loss over J weightings, in units of ε. They are
    spread evenly over the mixtures of the cone's facets, each scaled to Σ|w| = 1.
    """

    mixtures: Tensor | None = None  # N × J: the facets' shares, in place of those
    claim = "the list's regret is at most epsilon"
    covers, evaluated_only = False, True

    @cached_property
    def weightings(self) -> Tensor:
        """``N × J``: the map from facet values to weighted sums."""
        W, mixtures = self.goal.geometry.W, self.mixtures
        if mixtures is None:
            # The gaps between sorted uniform numbers are uniform on the simplex.
            size, count = len(W) - 1, _WEIGHTINGS if len(W) <= 2 else _MANY_WEIGHTINGS
            cuts = qmc.Sobol(size, scramble=False).random(count) + 0.5 / count if size else np.empty((1, 0))
            mixtures = W.new_tensor(np.diff(np.sort(cuts), prepend=0, append=1).T)
        return mixtures / W.abs().sum(1, keepdim=True)

    def _sums(self, scores: Tensor) -> Tensor:
        """``... × J``, from ``... × R`` scores."""
        return scores[..., : self.goal.num_facets] @ self.weightings

    def threat(self, mean: Tensor, deviation: Tensor) -> Tensor:
        facets, some = self.goal.num_facets, self.weightings[:, :_FEW_WEIGHTINGS]
        sums, widths = mean[:, :facets] @ some, (deviation[:, :facets] @ some).clamp_min(TINY)
        margins = mean[:, facets:] / deviation[:, facets:].clamp_min(TINY)
        best = (sums - widths).masked_fill((margins < 0).any(1, keepdim=True), -torch.inf).amax(0)
        return torch.cat([((best - sums) / widths).amin(1, keepdim=True), -margins], dim=1).amax(1)

    def feasibility(self, draws: Draws) -> Tensor:
        """``S × M``: where each arm meets the constraints, within their tolerances."""
        return (draws.values[..., self.goal.num_facets :] >= -self.goal.constraint_slack).all(-1)

    def _worst(self, draws: Draws) -> Tensor:
        """``J``: the least estimate among the arms that seem feasible, or among all if none does."""
        feasible = (draws.pool_mean[:, self.goal.num_facets :] >= 0).all(1)
        rows = draws.pool_mean[feasible] if feasible.any() else draws.pool_mean
        return torch.stack(
            [self._sums(rows[part]).amin(0) for part in blocks(len(rows), _MANY_WEIGHTINGS)]
        ).amin(0)

    def listed(self, draws: Draws, size: int) -> Tensor:
        """At most ``size`` eligible arms that are likely feasible, the most useful first.

        The expected loss falls with the best estimate on the list, which is submodular, so a greedy list is
        near the best. Swaps then improve it.
        """
        chance = self.feasibility(draws)[:, : draws.num_drawn].double().mean(0)
        arms = (draws.eligible & (chance >= 0.5)).nonzero()[:, 0]
        if not len(arms):
            return arms
        sums = self._sums(draws.mean[arms])
        worth = torch.lerp(self._worst(draws), sums, chance[arms, None]) if self.goal.constrained else sums

        def best_addition(kept: list[int]) -> tuple[int, float]:
            if not kept:
                return int(worth.mean(1).argmax()), torch.inf
            held, taken = sums[kept].max(0)
            gains = ((worth - worth[kept].gather(0, taken[None])) * (sums > held)).mean(1)
            return int(gains.argmax()), float(gains.max())

        kept: list[int] = []
        while len(kept) < size and (found := best_addition(kept))[1] > LEAST_GAIN:
            kept.append(found[0])
        for position in list(range(len(kept))) * _SWAPS * (len(kept) > 1):
            arm, gain = best_addition(kept[:position] + kept[position + 1 :])
            kept[position] = arm if gain > 0 else kept[position]
        shares = torch.bincount(sums[kept].argmax(0), minlength=len(kept))
        order = shares.argsort(descending=True, stable=True)
        return arms[kept][order[shares[order] > 0]]

    def select(self, draws: Draws, start: Tensor | None = None) -> Tensor:
        return self.listed(draws, LONGEST_LIST).sort().values

    def shorter(self, draws: Draws, answer: Tensor) -> list[Tensor]:
        return [self.listed(draws, size).sort().values for size in range(1, len(answer))]

    def choices(self, draws: Draws, answer: Tensor) -> Tensor:
        """``J``: the arm of the ``A`` listed that each weighting takes."""
        return answer[self._sums(draws.mean[answer]).argmax(0)]

    def _best(self, draws: Draws) -> tuple[Tensor, Tensor]:
        """``S × J`` each: the best feasible weighted sum, or −∞, and its arm."""
        arms, front = draws.front
        sums = self._sums(front.nan_to_num(neginf=0)).masked_fill_(arms[..., None] < 0, -torch.inf)
        best, ranks = sums.max(1)
        return best, arms.gather(1, ranks)

    def losses(self, draws: Draws, choices: Tensor | None, best: Tensor | None = None) -> Tensor:
        """``S × J``: the loss of each of the ``J`` choices.

        An infeasible one counts as the worst feasible arm. ``best`` is the `_best` sums, if they are at hand.
        """
        best = self._best(draws)[0] if best is None else best
        if choices is None:
            return torch.zeros_like(best).masked_fill(best.isfinite(), torch.inf)
        taken = (draws.values[:, choices, : self.goal.num_facets] * self.weightings.T).sum(-1)
        if not self.goal.constrained:
            return (best - taken).clamp_min(0)
        feasible = self.feasibility(draws)[:, choices]
        losses = (best - taken.where(feasible, self._worst(draws))).clamp_min(0)
        # However little the feasible arms differ, an infeasible choice is beyond the tolerance.
        return losses.where(feasible, losses.clamp_min(2))

    def faults(self, draws: Draws, answer: Tensor) -> Tensor:
        return (
            self.losses(draws, self.choices(draws, answer) if len(answer) else None).mean(1, keepdim=True) > 1
        )

    def contrasts(self, draws: Draws, answer: Tensor, faults: Tensor, wanted: int) -> Contrasts:
        """(rival, listed arm, weighting), weighted by the loss at stake. A constraint in doubt goes first."""
        which, (best, rivals) = faults[:, 0], self._best(draws)
        listed = (self.choices(draws, answer) if len(answer) else rivals).expand_as(rivals)
        losses = self.losses(draws, listed[0], best) if len(answer) else (rivals >= 0).double()
        if self.goal.constrained:  # An infeasible choice is its own rival.
            rivals = rivals.where(self.feasibility(draws).gather(1, listed.clamp_min(0)), listed)
        at_stake = which[:, None] & (losses > 0) & (rivals >= 0)
        size, stake = len(draws.mean), losses[at_stake]
        keys, inverse = (rivals * size + listed)[at_stake].unique(return_inverse=True)
        frequency = stake.new_zeros(len(keys)).index_add_(0, inverse, stake)
        staked = self.weightings.T[at_stake.nonzero()[:, 1]] * stake[:, None]
        weights = (
            stake.new_zeros(len(keys), staked.shape[1]).index_add_(0, inverse, staked) / frequency[:, None]
        )
        kept = frequency.topk(min(4 * wanted, len(keys))).indices
        return self._hardest(draws, keys[kept] // size, keys[kept] % size, weights[kept], frequency[kept])

    def _hardest(
        self, draws: Draws, first: Tensor, second: Tensor, weights: Tensor, frequency: Tensor
    ) -> Contrasts:
        """For ``C`` pairs with ``C × N`` weights: the lead or the first arm's constraint, if less likely."""
        goal, facets, own = self.goal, self.goal.num_facets, first == second
        rows = weights @ goal.rows[:facets]
        errors = draws.metric_errors.new_zeros(len(draws), len(draws.mean), rows.shape[1])
        errors[:, : draws.num_drawn] = draws.metric_errors
        if draws.rare_errors is not None:
            errors[:, : draws.num_drawn] += draws.rare_errors
        deviation = ((errors[:, first] - errors[:, second]) * rows).sum(-1).square().mean(0).sqrt()
        margin = ((draws.mean[second] - draws.mean[first])[:, :facets] * weights).sum(1)
        if goal.constrained:
            margins, widths = draws.mean[first, facets:], draws.deviation[first, facets:]
            doubt, limit = (-margins / widths.clamp_min(TINY)).max(1, keepdim=True)
            bound = own | (doubt[:, 0] > margin / deviation.clamp_min(TINY))
            second = first.where(bound, second)
            rows = goal.constraint_rows[limit[:, 0]].where(bound[:, None], rows)
            margin = margins.gather(1, limit)[:, 0].abs().where(bound, margin)
            deviation = widths.gather(1, limit)[:, 0].where(bound, deviation)
        return Contrasts(first, second, rows, frequency, margin, deviation, draws.inflation)
