"""Challenger: evaluate what best settles the draws that refute the current answer."""

from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from botorch_vecopt.algorithms.base import Algorithm, Decision, State
from botorch_vecopt.algorithms.batches import Trace, fantasy_over, greedy_batch
from botorch_vecopt.algorithms.improving import improvable, improving_batch
from botorch_vecopt.constants import TINY
from botorch_vecopt.inference.allowance import Request
from botorch_vecopt.inference.answer import best_answer
from botorch_vecopt.inference.context import Context, Stream
from botorch_vecopt.inference.stopping import certify_shortest
from botorch_vecopt.models.linalg import posterior_cholesky
from botorch_vecopt.problem.guarantees import Contrasts
from botorch_vecopt.surrogates.beliefs.fantasy import Fantasy

_MAX_CANDIDATES = 512


@dataclass(frozen=True)
class Challenger(Algorithm[State]):
    """The default algorithm.

    It draws from the posterior and chooses the set that is right in the most draws. Each draw in which the
    set is wrong names a contrast between two arms, and the next evaluation is the one that removes the
    largest share of those contrasts' variance. It stops when fresh draws confirm the set.

    In a space it first follows the expected `Improvement`, for as long as that is worthwhile.
    """

    climbs = True

    @property
    def lacks(self) -> tuple[str, ...]:
        return ()

    def decide(self, state: State, context: Context) -> Decision[State]:
        if improvable(context):
            return Decision(state)
        return stop_if_confident(state, context)

    def propose(self, decision: Decision[State], context: Context, count: int) -> tuple[State, list[Request]]:
        if decision.answer is None:
            return decision.state, improving_batch(context, count)
        answer, contenders = decision.answer, decision.answer.contenders
        contrasts = answer.contrasts(count + len(context.pending))
        context = replace(
            context, make_belief=contenders.context.make_belief, make_rare=contenders.context.make_rare
        )
        named = torch.cat([contrasts.first, contrasts.second]).unique()
        fantasy = fantasy_over(context, torch.cat([named, _helpers(context, contenders.arms)]))
        criterion = (
            _Reduction(context, fantasy, contrasts, answer.hopeful) if len(named) else Trace(context, fantasy)
        )
        return decision.state, greedy_batch(context, fantasy, criterion, count)


def stop_if_confident[StateT: State](state: StateT, context: Context) -> Decision[StateT]:
    """Choose the best answer, and stop if fresh draws confirm it."""
    answer, promising = best_answer(context, state.arms, state.hopeful)
    stop = certify_shortest(context, answer) if promising and context.fresh else None
    return Decision(replace(state, arms=answer.arms, hopeful=answer.hopeful), stop, answer, not promising)


def removed_variance(predictive: Tensor, cross: Tensor) -> Tensor:
    """``... × r × C``: the variance of C contrasts that each of r observations removes in turn.

    ``predictive`` is the observations' ``... × r × r`` covariance, and ``cross`` their ``... × r × C``
    covariance with the contrasts.
    """
    return torch.linalg.solve_triangular(posterior_cholesky(predictive), cross, upper=False).square()


def _helpers(context: Context, contenders: Tensor) -> Tensor:
    """Arms worth considering beside those that the contrasts name, given the ``M`` contenders."""
    if context.available[contenders.cpu().numpy()].all():
        return contenders[:: len(contenders) // _MAX_CANDIDATES + 1]
    arms = np.flatnonzero(context.available)
    return context.tensor(context.generator(Stream.HELPERS).permutation(arms)[: 4 * _MAX_CANDIDATES])


class _Reduction:
    """The weighted share of the contrasts' variance that an evaluation removes.

    Within a batch, a contrast loses weight as its fault becomes unlikely. Once the answer is ``hopeful``, the
    weight is the rate at which that risk falls. Before, it is the risk itself, which makes for fewer errors
    in early answers.
    """

    def __init__(self, context: Context, fantasy: Fantasy, contrasts: Contrasts, hopeful: bool) -> None:
        named, coefficients = contrasts.coefficients()
        # M × T × C: the covariance of each arm's metrics with each contrast
        self._cross = context.belief.cross(fantasy.arms, named).flatten(2) @ coefficients.flatten(0, 1)
        places = torch.searchsorted(fantasy.arms, named)
        variance = (self._cross[places] * coefficients).sum((0, 1))
        self._rare = None  # M × T × C: the part of each contrast's variance that is due to rare values
        if context.rare is not None:
            self._rare = torch.zeros_like(self._cross).index_copy_(
                0, places, context.rare.rising(named, coefficients)
            )
            self._support = context.rare.support[fantasy.arms]
            variance = variance + self._rare.sum((0, 1))
        contrasts = replace(contrasts, deviation=variance.clamp_min(0).sqrt())
        self._fantasy = fantasy
        self._hopeful = hopeful
        self._variance = variance.clamp_min(TINY**2)
        self._left = torch.ones_like(variance)  # the share of each contrast's variance that the batch leaves
        self._rate = contrasts.rarity + 0.5
        self._log_risk = contrasts.weight.log().masked_fill(variance <= 0, -1e9)

    def gains(self, by_metric: bool) -> Tensor:
        predictive = self._fantasy.predictive()
        if by_metric:
            removed = self._cross.square() / predictive.diagonal(dim1=1, dim2=2)[..., None]
        else:
            removed = removed_variance(predictive, self._cross).sum(1)
        if self._rare is not None:
            settled = self._rare * _settled_share(self._support, 1)[..., None]
            removed = removed + (settled if by_metric else settled.sum(1))
        weight = torch.softmax(self._log_risk - self._rate * (1 / self._left - 1), 0)
        if self._hopeful:
            weight = weight * self._rate / self._left
        return removed @ (weight / (self._variance * self._left))

    def update(self, index: int, repeats: int, loadings: Tensor, whiten: Tensor) -> None:
        own = whiten @ self._cross[index]
        self._cross = self._cross - loadings @ own
        removed = own.square().sum(0)
        if self._rare is not None:
            settled = self._rare[index] * _settled_share(self._support[index], repeats)[:, None]
            self._rare[index] -= settled
            self._support[index] += repeats
            removed = removed + settled.sum(0)
        self._left = (self._left - removed / self._variance).clamp_min(1e-6)


def _settled_share(support: Tensor, repeats: int) -> Tensor:
    """The share of the variance of `RareEvents` that so many more evaluations remove, in any shape."""
    return 1 - (support / (support + repeats)).square()
