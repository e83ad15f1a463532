"""Pareto set identification with posterior sampling (Kone, Jourdan and Kaufmann, 2025)."""

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np
import torch
from scipy.special import logsumexp, ndtri, softmax

from botorch_vecopt.algorithms.base import Algorithm, Request, Review, Situation, State
from botorch_vecopt.algorithms.confidence import (
    Guess,
    best_guess,
    careful_field,
    certify,
    count_faults,
    draw_budget,
)
from botorch_vecopt.algorithms.contrasts import refuting
from botorch_vecopt.algorithms.scenarios import Field
from botorch_vecopt.beliefs.fantasy import Fantasy

_MAX_CANDIDATES = 2048
_INFLATION = math.sqrt(2)  # 1 / √η, with the authors' η = ½


@dataclass(frozen=True)
class PSIPS(Algorithm):
    """A game between AdaHedge, which picks arms, and draws from the posterior in which the answer is wrong.

    It stops when M(t, δ) draws from the posterior, inflated by c(t, δ), all agree with the answer, and
    the package's own test of confidence does too.

    Args:
        linear: Take the means as linear in the pool's features, with an intercept.
    """

    linear: bool = False

    @property
    def model(self) -> Literal["linear"] | int:
        return "linear" if self.linear else 0

    def lookahead(self, review: Review, situation: Situation) -> int:
        return super().lookahead(review, situation) // 2

    def review(self, state: State, situation: Situation) -> Review:
        guess, promising = best_guess(situation, state)
        passed = promising and situation.may_stop and _all_draws_agree(situation, guess.arms)
        stop = certify(situation, guess.arms) if passed else None
        return Review(state | guess.state, stop, guess, distant=not promising)

    def propose(self, review: Review, situation: Situation, count: int) -> tuple[State, list[Request]]:
        generator, state = situation.generator(4, situation.asked), review.state
        arms = np.flatnonzero(situation.available)
        totals, regret = state.get("totals", ()), state.get("regret", 0.0)
        if len(totals) != len(arms):  # The game starts anew whenever its arms change.
            totals, regret = np.zeros(len(arms)), 0.0
        gains = count * _gains(situation, review.notes, arms, generator)
        totals, regret = totals + gains, regret + _mixability_gap(totals, regret, gains)
        exploration = 1 / max(situation.evaluations, 1)
        weights = (1 - exploration) * _hedge(totals, regret) + exploration / len(arms)

        # An arm without noise is evaluated once at most.
        once = ~situation.belief.noise(situation.tensor(arms)).flatten(1).any(1).cpu().numpy()
        if once.any():
            weights[
                once & ((situation.counts[arms] > 0) | np.isin(arms, [arm for arm, _ in situation.pending]))
            ] = 0
            count = min(count, int(np.count_nonzero(weights)))
        picks = (
            generator.choice(arms, count, replace=not once.any(), p=weights / weights.sum())
            if count
            else arms[:0]
        )
        return state | {"totals": totals, "regret": regret}, [(arm, None) for arm in picks.tolist()]


def _all_draws_agree(situation: Situation, answer: np.ndarray) -> bool:
    """The stopping rule, with the thresholds of the authors' experiments."""
    delta, time = situation.goal.delta, max(situation.evaluations, 2)
    draws = math.ceil(math.log(time / delta) / -math.log1p(-delta))
    inflation = math.sqrt(1 + math.log(max(math.log(time), 1)) / math.log(1 / delta))
    field = careful_field(situation, delta**2 / time, answer)
    if draws > (budget := draw_budget(field)):  # Trade draws for inflation, so that the time stays bounded.
        draws, inflation = budget, inflation * float(ndtri(1 / draws) / ndtri(1 / budget))
    places, generator, size = field.places(situation.tensor(answer)), situation.generator(1), 128
    while draws > 0:
        if count_faults(field, places, min(size, draws), generator, inflation).any():
            return False
        draws, size = draws - size, 4 * size
    return True


def _gains(
    situation: Situation, guess: Guess, arms: np.ndarray, generator: np.random.Generator
) -> np.ndarray:
    """‖μ̂ − λ‖² under the noise's precision at each arm, averaged over draws λ that refute the answer.

    If no inflated draw refutes it, the draws are stretched until some do, in a bounded number of steps.
    Under a process only the contending arms gain, if they can be evaluated, and only those on the draw's
    front or in the answer keep that stretch. Otherwise an arm's displacement is what their draw implies.
    """
    field: Field = guess.scenarios.field
    guess = refuting(guess.inflated(_INFLATION), 8)
    scenarios, refutes = guess.scenarios, guess.refuted
    if not refutes.any():
        return np.zeros(len(arms))
    drawn, belief = field.arms[: field.num_drawn], field.belief
    moves = scenarios.inflation * scenarios.moves[refutes][:16]
    places, contending = np.arange(len(arms)), np.flatnonzero(np.isin(arms, drawn.cpu().numpy()))
    if len(contending) == len(drawn) and not belief.flat:
        involved = scenarios.optimal[refutes][:16].index_fill(1, guess.places, True)[:, : len(drawn), None]
        fantasy = Fantasy(belief, drawn)
        moves = moves.where(involved, moves * _INFLATION / scenarios.inflation)
        places, shifts = np.searchsorted(arms, drawn.cpu().numpy()), moves.permute(1, 2, 0)
    else:
        if len(arms) > _MAX_CANDIDATES:
            places = np.union1d(contending, generator.choice(places, _MAX_CANDIDATES, replace=False))
        fantasy = Fantasy(belief, situation.tensor(arms[places]))
        shifts = belief.implied(fantasy.arms, drawn, moves)
    # Without noise the precision is infinite: the arm's own variance then keeps the gain finite.
    yardstick = fantasy.noise + 1e-3 * fantasy.predictive()
    gains = np.zeros(len(arms))
    gains[places] = (torch.linalg.solve(yardstick, shifts) * shifts).sum(1).mean(1).cpu().numpy()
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
