"""Challenger: evaluate what best settles the draws that refute the current answer."""

from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from botorch_vecopt.algorithms.base import Algorithm, Request, Review, Situation, State
from botorch_vecopt.algorithms.batches import Trace, fantasy_over, greedy_batch
from botorch_vecopt.algorithms.confidence import stop_if_confident
from botorch_vecopt.algorithms.contrasts import TEMPER, Contrasts, contrasts
from botorch_vecopt.beliefs.fantasy import Fantasy
from botorch_vecopt.models.prior import posterior_cholesky

_MAX_CANDIDATES = 512


@dataclass(frozen=True)
class Challenger(Algorithm):
    """The default algorithm.

    It draws from the posterior and chooses the set that is right in the most draws. Each draw in which the
    set is wrong names a contrast between two arms, and the next evaluation is the one that removes the
    largest share of those contrasts' variance. It stops when fresh draws confirm the set.
    """

    def refusal(self, *, constraints: bool, costs: bool, targets: bool) -> str | None:
        return None

    def review(self, state: State, situation: Situation) -> Review:
        return stop_if_confident(situation, state)

    def propose(self, review: Review, situation: Situation, count: int) -> tuple[State, list[Request]]:
        found, field = contrasts(review.notes, count + len(situation.pending)), review.notes.scenarios.field
        situation = replace(situation, make_belief=lambda: field.belief)
        named = torch.cat([found.first, found.second]).unique()
        fantasy = fantasy_over(situation, torch.cat([named, _helpers(situation, field.arms)]))
        criterion = (
            _Reduction(situation, fantasy, found, review.notes.hopeful)
            if len(named)
            else Trace(situation, fantasy)
        )
        return review.state, greedy_batch(situation, fantasy, criterion, count)


def _helpers(situation: Situation, contenders: Tensor) -> Tensor:
    """Arms worth considering beside those that the contrasts name."""
    if situation.available[contenders.cpu().numpy()].all():
        return contenders[:: len(contenders) // _MAX_CANDIDATES + 1]
    arms = np.flatnonzero(situation.available)
    return situation.tensor(situation.generator(3).permutation(arms)[: 4 * _MAX_CANDIDATES])


class _Reduction:
    """The weighted share of the contrasts' variance that an evaluation removes.

    Within a batch, a contrast loses weight as its fault becomes unlikely. Once the answer is ``hopeful``, the
    weight is the rate at which that risk falls. Before, it is the risk itself, which makes for fewer errors
    in early answers.
    """

    def __init__(self, situation: Situation, fantasy: Fantasy, found: Contrasts, hopeful: bool) -> None:
        goal = situation.goal
        rows, paired = goal.rows[found.row], (found.row < goal.num_facets).to(goal.rows)
        named, places = torch.stack([found.first, found.second]).unique(return_inverse=True)
        index = torch.arange(len(rows), device=rows.device)
        coefficients = rows.new_zeros(len(named), rows.shape[1], len(rows))
        coefficients[places[0], :, index] += rows
        coefficients[places[1], :, index] -= rows * paired[:, None]
        self._cross = situation.belief.cross(fantasy.arms, named).flatten(2) @ coefficients.flatten(0, 1)
        variance = (self._cross[torch.searchsorted(fantasy.arms, named)] * coefficients).sum((0, 1))
        found = replace(found, deviation=variance.clamp_min(0).sqrt())
        self._fantasy, self._hopeful, self._variance = fantasy, hopeful, variance.clamp_min(1e-300)
        self._left, self._rate = torch.ones_like(variance), TEMPER * found.rarity + 0.5
        self._risk = found.weight.log().masked_fill(variance <= 0, -1e9)

    def gains(self, by_metric: bool) -> Tensor:
        predictive = self._fantasy.predictive()
        if by_metric:
            removed = self._cross.square() / predictive.diagonal(dim1=1, dim2=2)[..., None]
        else:
            removed = (
                torch.linalg.solve_triangular(posterior_cholesky(predictive), self._cross, upper=False)
                .square()
                .sum(1)
            )
        weight = torch.softmax(self._risk - self._rate * (1 / self._left - 1), 0)
        if self._hopeful:
            weight = weight * self._rate / self._left
        return removed @ (weight / (self._variance * self._left))

    def update(self, place: int, loadings: Tensor, whiten: Tensor) -> None:
        own = whiten @ self._cross[place]
        self._cross = self._cross - loadings @ own
        self._left = (self._left - own.square().sum(0) / self._variance).clamp_min(1e-6)
