"""Choosing an answer, with as much care as its prospects deserve."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import torch
from scipy.special import ndtr, ndtri
from torch import Tensor

from botorch_vecopt.constants import (
    CAREFUL_SLACK,
    CAUTIOUS_SHARE,
    HOPELESS,
    INFLATIONS,
    NEGLECT,
    QUICK_SLACK,
    TINY,
)
from botorch_vecopt.inference.contenders import Contenders, best_among, bounded, likeliest
from botorch_vecopt.inference.context import Context
from botorch_vecopt.inference.risk import allowed_risk
from botorch_vecopt.order.pareto import nondominated
from botorch_vecopt.problem.draws import Draws
from botorch_vecopt.problem.guarantees import Contrasts

_QUICK_ARMS, _QUICK_DRAWS = 160, 96
_MODEST_ARMS, _MAX_SCORES = 512, 2**15
_FAULTS, _MAX_FAULTS = 32, 512


@dataclass(frozen=True)
class Answer:
    """A set of arms, and how it fares in some draws."""

    contenders: Contenders
    draws: Draws
    indices: Tensor  # A, among the contenders

    def __post_init__(self) -> None:
        object.__setattr__(self, "draws", self.draws.against(self.indices))

    @property
    def arms(self) -> np.ndarray:
        return self.contenders.arms[self.indices].cpu().numpy()

    @cached_property
    def faults(self) -> Tensor:
        """``S × F``: see `Guarantee.faults`."""
        return self.contenders.context.guarantee.faults(self.draws, self.indices)

    @cached_property
    def refuted(self) -> Tensor:
        """``S``: the draws in which the answer is wrong."""
        return self.faults.any(1)

    @property
    def failure(self) -> float:
        return float(self.refuted.double().mean())

    @property
    def hopeful(self) -> bool:
        return self.failure <= HOPELESS

    def inflated(self, inflation: float) -> Self:
        return replace(self, draws=self.draws.inflated(inflation))

    def with_faults(self, wanted: int) -> Self:
        """With the draws inflated until they show ``wanted`` faults, or a bound is reached."""
        answer = self
        for inflation in INFLATIONS:
            if inflation > answer.draws.inflation and answer.faults.sum() < wanted:
                answer = answer.inflated(inflation)
        return answer

    def contrasts(self, batch: int = 1) -> Contrasts:
        """The contrasts between arms that lie behind the faults.

        A large ``batch`` gets more faults, or it would be spent on the few that happened to be drawn.
        """
        arms, guarantee = self.contenders.arms, self.contenders.context.guarantee
        wanted = min(max(_FAULTS, 4 * batch), _MAX_FAULTS, len(self.draws) * len(arms) // 32 + 1)
        # Where a draw has one fault at most, more of them would take all sense out of the draws.
        answer = self.with_faults(min(wanted, self.faults.numel() // 3 + 1))
        found = guarantee.contrasts(answer.draws, self.indices, answer.faults, wanted)
        return replace(found, first=arms[found.first], second=arms[found.second])

    def doubt_about(self, arms: np.ndarray) -> np.ndarray:
        """The share of the `contrasts`' weighted variance that is due to each of ``n`` arms."""
        context = self.contenders.context
        contrasts = self.contrasts()
        ends = torch.stack([contrasts.first, contrasts.second])
        covariances = context.belief.covariance[ends]
        variances = torch.einsum("cs,ecst,ct->ec", contrasts.rows, covariances, contrasts.rows)
        if context.rare is not None:
            for end, sign in enumerate((1, -1)):
                variances[end] += context.rare.rising(ends[end], sign * contrasts.rows[..., None]).sum((1, 2))
        shares = contrasts.weight * variances / variances.sum(0).clamp_min(TINY**2)
        return ((ends == context.tensor(arms)[:, None, None]) * shares).sum((1, 2)).cpu().numpy()


def all_contenders(context: Context, risk: float, also: np.ndarray | None = None) -> Contenders:
    """Contenders that are fit to test an answer at this ``risk``."""
    limit = max(_MAX_SCORES // len(context.goal.rows), 4 * _MODEST_ARMS)
    return bounded(context, NEGLECT * risk, limit, also)


def affordable_draws(contenders: Contenders) -> int:
    """A draw costs the square of its front. With many objectives, that is nearly every contender."""
    size, goal = len(contenders.arms), contenders.context.goal
    front = int(nondominated(contenders.mean[:, : goal.num_facets]).sum())
    pairs = max(size * min(size, 5 ** (len(goal.scale) - 1)), 4 * front**2) * goal.num_facets
    return int(min(np.clip(2**18 // size, 256, 1024), max(2**26 // pairs, 48)))


def selected(contenders: Contenders, count: int, start: np.ndarray | None) -> Answer:
    """The guarantee's choice on ``count`` draws, found from the arms ``start``."""
    context = contenders.context
    draws = contenders.draw(count, context.generator(count))
    indices = context.guarantee.select(draws, None if start is None else contenders.indices(start))
    return Answer(contenders, draws, indices)


def best_answer(
    context: Context, start: np.ndarray | None = None, hopeful: bool = False
) -> tuple[Answer, bool]:
    """An answer, and whether it might pass a test. The other arguments describe the one before.

    What the most probable model doubts is settled before what only the whole belief does, which helps
    early answers. Next comes the cautious component that plans, and the whole mixture only near a stop.
    """
    belief = context.belief
    first = context.believing(belief.gaussian()) if hopeful else context.estimating(belief.typical())
    risk = allowed_risk(first)
    answer = _quick(first, risk, start)
    if not hopeful and first is not context and answer.failure <= max(HOPELESS, 2 * context.goal.delta):
        answer = _quick(first := context.believing(belief.gaussian()), risk, answer.arms)
    if first is not context and answer.failure * CAUTIOUS_SHARE <= risk + CAREFUL_SLACK:
        answer = _quick(first := context, risk, answer.arms)
    if first is not context or _plainly_fails(answer, risk):
        return answer, False
    contenders = answer.contenders
    if not contenders.complete:
        contenders = all_contenders(context, risk)
    elif not context.goal.tolerance:  # More draws would not change the choice.
        return answer, True
    answer = selected(contenders, affordable_draws(contenders), answer.arms)
    return answer, answer.failure <= risk + CAREFUL_SLACK


def answer_so_far(context: Context) -> tuple[np.ndarray, bool]:
    """The arms likeliest to succeed, and whether they have a real chance. Else they are the most useful."""
    hopeful, measured = best_answer(context)[0].hopeful, best_among(context, context.counts > 0)
    if not (hopeful or context.guarantee.evaluated_only):
        context = context.estimating(context.belief.unwidened())
    contenders = likeliest(
        context, NEGLECT * context.goal.delta, _MODEST_ARMS * (4 if hopeful else 1), measured
    )
    answer = selected(contenders, affordable_draws(contenders), None)
    if not hopeful:
        useful = context.guarantee.most_useful(answer.draws, answer.indices, contenders.indices(measured))
        answer = replace(answer, indices=useful)
    return answer.arms, hopeful


def _quick(context: Context, risk: float, start: np.ndarray | None) -> Answer:
    limit = min(max(_QUICK_ARMS, context.evaluations // 2), _MODEST_ARMS)
    return selected(likeliest(context, NEGLECT * min(risk, 0.01), limit), _QUICK_DRAWS, start)


def _plainly_fails(answer: Answer, risk: float) -> bool:
    if answer.failure > risk + min(risk + QUICK_SLACK[0], QUICK_SLACK[1]):
        return True
    if risk >= CAREFUL_SLACK:
        return False
    # So few draws cannot show so small a risk. Twice as wide, they show a fault that is well above it.
    commonest = answer.inflated(2.0).faults.double().mean(0).max()
    return bool(commonest > ndtr(0.75 * ndtri(risk) / 2))
