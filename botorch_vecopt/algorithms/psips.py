"""Pareto set identification with posterior sampling (Kone, Jourdan and Kaufmann, 2025)."""

import math
from dataclasses import dataclass, replace

import numpy as np
import torch
from scipy.special import logsumexp, ndtri, softmax

from botorch_vecopt.algorithms.base import Algorithm, Decision, State
from botorch_vecopt.inference.allowance import Request
from botorch_vecopt.inference.answer import Answer, all_contenders, best_answer
from botorch_vecopt.inference.context import Context, Stream
from botorch_vecopt.inference.stopping import certify_shortest, count_failures, draw_budget
from botorch_vecopt.surrogates.base import Needs
from botorch_vecopt.surrogates.beliefs.fantasy import Fantasy

_MAX_CANDIDATES = 2048
_REFUTING = 16  # the draws that a gain is averaged over
_INFLATION = math.sqrt(2)  # 1 / √η, with the authors' η = ½


@dataclass(frozen=True)
class HedgeState(State):
    totals: np.ndarray | None = None  # each available arm's gains so far
    regret: float = 0.0  # AdaHedge's summed mixability gaps


@dataclass(frozen=True)
class PSIPS(Algorithm[HedgeState]):
    """A game between AdaHedge, which picks arms, and draws from the posterior in which the answer is wrong.

    It stops when M(t, δ) draws from the posterior, inflated by c(t, δ), all agree with the answer, and
    the package's own test of confidence does too.

    Args:
        linear: Take the means as linear in the pool's features, with an intercept.
    """

    linear: bool = False

    state_type = HedgeState

    @property
    def needs(self) -> Needs:
        return Needs("linear" if self.linear else "smooth")

    def lookahead(self, decision: Decision[HedgeState], context: Context) -> int:
        return super().lookahead(decision, context) // 2

    def decide(self, state: HedgeState, context: Context) -> Decision[HedgeState]:
        answer, promising = best_answer(context, state.arms, state.hopeful)
        passed = promising and context.fresh and _all_draws_agree(context, answer.arms)
        stop = certify_shortest(context, answer) if passed else None
        return Decision(replace(state, arms=answer.arms, hopeful=answer.hopeful), stop, answer, not promising)

    def propose(
        self, decision: Decision[HedgeState], context: Context, count: int
    ) -> tuple[HedgeState, list[Request]]:
        assert decision.answer is not None
        generator = context.generator(Stream.PROPOSAL, context.asked)
        arms = np.flatnonzero(context.available)
        totals = decision.state.totals
        regret = decision.state.regret
        if totals is None or len(totals) != len(arms):  # The game starts anew whenever its arms change.
            totals = np.zeros(len(arms))
            regret = 0.0
        gains = count * _gains(context, decision.answer, arms, generator)
        regret = regret + _mixability_gap(totals, regret, gains)
        totals = totals + gains
        exploration = 1 / max(context.evaluations, 1)
        weights = (1 - exploration) * _hedge(totals, regret) + exploration / len(arms)
        batch = context.batch(count)
        weights[~context.informative(arms) | (batch.room(arms) <= 0)] = 0
        if weights.any():
            noisy = bool(context.belief.noise(context.tensor(arms)).flatten(1).any(1).all())
            size = count if noisy else min(count, int(np.count_nonzero(weights)))
            picks = generator.choice(arms, size, replace=noisy, p=weights / weights.sum())
            batch.extend((arm, None) for arm in picks.tolist())
        return replace(decision.state, totals=totals, regret=regret), batch.requests


def _all_draws_agree(context: Context, answer: np.ndarray) -> bool:
    """The stopping rule, with the thresholds of the authors' experiments."""
    delta, time = context.goal.delta, max(context.evaluations, 2)
    draws = math.ceil(math.log(time / delta) / -math.log1p(-delta))
    inflation = math.sqrt(1 + math.log(max(math.log(time), 1)) / math.log(1 / delta))
    contenders = all_contenders(context, delta**2 / time, answer)
    # Trade draws for inflation, so that the time stays bounded.
    if draws > (budget := draw_budget(contenders)):
        draws, inflation = budget, inflation * float(ndtri(1 / draws) / ndtri(1 / budget))
    indices, generator, size = contenders.indices(answer), context.generator(Stream.TEST), 128
    while draws > 0:
        if count_failures(contenders, indices, min(size, draws), generator, inflation):
            return False
        draws, size = draws - size, 4 * size
    return True


def _gains(context: Context, answer: Answer, arms: np.ndarray, generator: np.random.Generator) -> np.ndarray:
    """‖μ̂ − λ‖² under the noise's precision at each arm, averaged over draws λ that refute the answer.

    If no inflated draw refutes it, the draws are stretched until some do, in a bounded number of steps.
    Under a process only the contending arms gain, if they can be evaluated, and only those on the draw's
    front or in the answer keep that stretch. Otherwise an arm's displacement is what their draw implies.
    """
    contenders, answer = answer.contenders, answer.inflated(_INFLATION).with_faults(_REFUTING // 2)
    draws, refutes = answer.draws, answer.refuted
    if not refutes.any():
        return np.zeros(len(arms))
    drawn, belief = contenders.arms[: contenders.num_drawn], contenders.context.belief.gaussian()
    errors = draws.metric_errors if draws.rare_errors is None else draws.metric_errors + draws.rare_errors
    moves = draws.inflation * errors[refutes][:_REFUTING]
    indices, contending = np.arange(len(arms)), np.flatnonzero(np.isin(arms, drawn.cpu().numpy()))
    if len(contending) == len(drawn) and not belief.flat:
        involved = draws.optimal[refutes][:_REFUTING].index_fill(1, answer.indices, True)[
            :, : len(drawn), None
        ]
        fantasy = Fantasy(belief, drawn)
        moves = moves.where(involved, moves * _INFLATION / draws.inflation)
        indices, shifts = np.searchsorted(arms, drawn.cpu().numpy()), moves.permute(1, 2, 0)
    else:
        if len(arms) > _MAX_CANDIDATES:
            indices = np.union1d(contending, generator.choice(indices, _MAX_CANDIDATES, replace=False))
        fantasy = Fantasy(belief, context.tensor(arms[indices]))
        shifts = belief.implied(fantasy.arms, drawn, moves)
    # Without noise the precision is infinite: the arm's own variance then keeps the gain finite.
    yardstick = fantasy.noise + 1e-3 * fantasy.predictive()
    gains = np.zeros(len(arms))
    gains[indices] = (torch.linalg.solve(yardstick, shifts) * shifts).sum(1).mean(1).cpu().numpy()
    return gains


def _rate(totals: np.ndarray, regret: float) -> float:
    return math.log(max(len(totals), 2)) / max(regret, 1e-100)


def _hedge(totals: np.ndarray, regret: float) -> np.ndarray:
    """AdaHedge's weights (de Rooij, van Erven, Grünwald and Koolen, 2014)."""
    return softmax(_rate(totals, regret) * (totals - totals.max()))


def _mixability_gap(totals: np.ndarray, regret: float, gains: np.ndarray) -> float:
    rate, centred = _rate(totals, regret), totals - totals.max()
    mixed = (logsumexp(rate * (centred + gains)) - logsumexp(rate * centred)) / rate
    return max(float(mixed - _hedge(totals, regret) @ gains), 0.0)
