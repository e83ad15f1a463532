"""The confidence of an answer, and the rule for stopping on it."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from scipy.special import betaincinv, ndtr, ndtri
from torch import Tensor

from botorch_vecopt.algorithms.answer import choose, filled
from botorch_vecopt.algorithms.base import Review, Situation, State, Stop
from botorch_vecopt.algorithms.scenarios import Field, Scenarios
from botorch_vecopt.algorithms.union import risk_bound
from botorch_vecopt.order.pareto import blocks

_QUICK_ARMS, _QUICK_DRAWS = 160, 96
_MODEST_ARMS, _MAX_SCORES = 512, 2**15
_HOPELESS = 0.5  # the chance of failure above which an answer is not worth refining
_ONE_FAULT = 0.1  # the share of δ that a single fault may take
_NEGLECT = 0.02  # the share of the risk spent on arms that are not drawn


@dataclass(frozen=True)
class Guess:
    """An answer, as places in the field of the draws that chose it."""

    scenarios: Scenarios
    places: Tensor

    @property
    def arms(self) -> np.ndarray:
        return self.scenarios.field.arms[self.places].cpu().numpy()

    @cached_property
    def faults(self) -> tuple[Tensor, Tensor]:
        """In each draw: the returned arms that are bad, and the optima that are missed."""
        return self.scenarios.bad(self.places), self.scenarios.missed(self.places)

    @cached_property
    def refuted(self) -> Tensor:
        return self.faults[0].any(1) | self.faults[1].any(1)

    @property
    def tallies(self) -> Tensor:
        """For each of those faults, the draws that have it."""
        return torch.cat([part.sum(0) for part in self.faults])

    @property
    def failure(self) -> float:
        return float(self.refuted.double().mean())

    @property
    def hopeful(self) -> bool:
        return self.failure <= _HOPELESS

    @property
    def state(self) -> State:
        """What the next `best_guess` starts from."""
        return {"answer": self.arms, "hopeful": self.hopeful}

    def inflated(self, inflation: float) -> "Guess":
        return Guess(self.scenarios.inflated(inflation), self.places)


def allowed_risk(situation: Situation) -> float:
    """The posterior chance of failure at which a run may stop: δ without noise, and else half of it or less.

    The posterior is right on average over tables. One with an arm just beyond ε errs more often, the more so
    in a short run, whose risk rests on a few arms and on a model fitted to those same arms.
    Where ε is far below the noise, or the prior is flat, a run that watches a near-tie gets a fresh chance
    to be fooled each time that its data grow by a factor of e. The divisor pays for those chances.
    """
    goal, (_, deviation) = situation.goal, situation.scores
    noise = goal.deviations(situation.belief.noise(situation.tensor(situation.ranked)))
    replicates = (noise / deviation.clamp_min(1e-150)).masked_fill_(deviation == 0, 0).amax(0)
    indifference = torch.cat([goal.tolerance * goal.geometry.alpha, goal.constraint_slack]).clamp_min(1e-150)
    coarseness = noise.amax(0) / indifference
    if not noise.any():
        return goal.delta
    if situation.belief.flat:
        coarseness = coarseness.clamp_min(4.0)
    horizon = 2 * math.log(max(float(coarseness.max()) / 2, 1))
    elapsed = min(2 * math.log(max(float(replicates.max()), 1)), horizon)
    divisor = 1 + 10 * min(horizon, 5.5) * max(1, elapsed / 5.5) ** 2.5
    return goal.delta / max(divisor, 2 + 80 / max(situation.evaluations, 30))


def careful_field(
    situation: Situation, risk: float, answer: np.ndarray | None = None, modest: bool = False
) -> Field:
    also = None if answer is None else situation.tensor(answer)
    limit = 2 * _MODEST_ARMS if modest else max(_MAX_SCORES // len(situation.goal.rows), 2048)
    return Field(situation, _NEGLECT * risk, limit, bounded=True, also=also)


def guess(situation: Situation, field: Field, draws: int, start: np.ndarray | None) -> Guess:
    scenarios = field.draw(draws, situation.generator(draws))
    return Guess(
        scenarios, choose(scenarios, None if start is None else field.places(situation.tensor(start)))
    )


def _quick_guess(situation: Situation, risk: float, start: np.ndarray | None) -> Guess:
    limit = min(max(_QUICK_ARMS, situation.evaluations // 2), _MODEST_ARMS)
    field = Field(situation, _NEGLECT * min(risk, 0.01), limit, bounded=False)
    return guess(situation, field, _QUICK_DRAWS, start)


def _far_from(current: Guess, risk: float) -> bool:
    """Whether one fault alone is plainly likelier than a small ``risk``, as draws twice as wide show."""
    commonest = current.inflated(2.0).tallies.max() / len(current.scenarios)
    return bool(commonest > ndtr(0.75 * ndtri(risk) / 2))


def best_guess(situation: Situation, state: State) -> tuple[Guess, bool]:
    """An answer chosen with as much care as its prospects deserve, and whether it might pass a test.

    What the model itself doubts is settled before what only its widening does, which helps early answers.
    """
    delta, risk, exact = situation.goal.delta, allowed_risk(situation), not situation.goal.tolerance
    plain = situation if state.get("hopeful") else situation.unwidened()
    current = _quick_guess(plain, risk, state.get("answer"))
    if plain is not situation and current.failure <= max(_HOPELESS, 2 * delta):
        current = _quick_guess(situation, risk, current.arms)
    if current.failure > risk + min(risk + 0.025, 0.08) or (risk < 0.005 and _far_from(current, risk)):
        return current, False
    field = current.scenarios.field
    if not field.complete:
        field = careful_field(situation, risk)
    elif exact:
        return current, True
    current = guess(situation, field, _affordable_draws(field), current.arms)
    return current, current.failure <= risk + 0.005


def _stated(rate: float, inflation: float, risk: float, delta: float) -> float:
    """The confidence to report for a failure rate, discounted as `allowed_risk` discounts δ."""
    if rate >= 0.5:
        return max(1 - rate, 0.0)
    reference = min(delta, 0.25)
    return float(ndtr(-ndtri(rate) * inflation * ndtri(reference) / ndtri(reference * risk / delta)))


def draw_budget(field: Field) -> int:
    return int(np.clip(2**20 // len(field.arms), 2048, 2**14))


def count_faults(
    field: Field, places: Tensor, draws: int, generator: np.random.Generator, inflation: float
) -> np.ndarray:
    """How many fresh draws refute an answer, followed by `Guess.tallies` over them."""
    sizes = (len(range(draws)[part]) for part in blocks(draws, 2 * field.mean.numel()))
    guesses = (Guess(field.draw(size, generator, inflation), places) for size in sizes)
    return np.sum([[int(each.refuted.sum()), *each.tallies.tolist()] for each in guesses], axis=0)


def _upper_bound(count: int, draws: int) -> float:
    return float(betaincinv(count + 1, max(draws - count, 1), 0.95))


def certify(situation: Situation, answer: np.ndarray, margin: bool = True) -> Stop | None:
    """Test an answer on fresh draws. With ``margin``, a 95% bound on its failure rate must be low enough.

    With noise, no one fault may be likelier than δ / 10: were it real, by a hair, the run would have many
    chances to overlook it. A risk too small to count is tested at a larger level on inflated draws, which is
    conservative where the means for which the answer is right form a convex set.
    """
    risk, delta = allowed_risk(situation), situation.goal.delta
    field = careful_field(situation, risk, answer)
    places = field.places(situation.tensor(answer))
    share = min(_ONE_FAULT * delta / risk, 1) if margin and risk < delta else 1
    if (bound := risk_bound(field, places)) <= share * risk:
        return Stop(answer, "posterior", max(_stated(bound, 1.0, risk, delta), 1 - delta))
    generator, budget = situation.generator(1), draw_budget(field)
    level = max(risk - field.neglect, 40 / budget)
    inflation = float(ndtri(risk - field.neglect) / ndtri(level)) if level < 0.5 else 1.0
    draws, counts, size = 0, np.zeros(1 + len(places) + len(field.arms), dtype=int), 256
    while draws < budget:
        counts += count_faults(field, places, size, generator, inflation)
        draws += size
        size = min(draws, budget - draws)
        failures, commonest = counts[0], counts[1:].max()
        # Once the draws are spent, the largest of many tallies errs high enough without a margin.
        single = _upper_bound(commonest, draws) if size else commonest / draws
        total = _upper_bound(failures, draws) if size or margin else failures / draws
        if total <= level and single <= share * level:
            doubt = failures + field.neglect * draws + 0.5 * bool(field.deviation.any())
            return Stop(answer, "posterior", max(_stated(doubt / draws, inflation, risk, delta), 1 - delta))
        if failures > level * draws + (0 if margin else 3 * math.sqrt(level * draws)):
            break
        if commonest > share * level * draws + 3 * math.sqrt(share * level * draws):
            break
    return None


def stop_if_confident(situation: Situation, state: State) -> Review:
    """A review whose notes are the `best_guess`."""
    current, promising = best_guess(situation, state)
    stop = certify(situation, current.arms) if promising and situation.may_stop else None
    return Review(current.state, stop, current, distant=not promising)


@dataclass(frozen=True)
class Assessment:
    """How good an answer is under the belief."""

    guess: Guess  # on fresh draws
    confidence: float
    tolerance: float  # the multiple of the goal's units at which "cover" holds with probability 1 − δ


def _affordable_draws(field: Field) -> int:
    return int(np.clip(2**18 // len(field.arms), 256, 1024))


def _answer_so_far(situation: Situation) -> tuple[np.ndarray, bool]:
    """The set most likely to succeed, and whether it has a real chance. Else the unwidened law picks it."""
    current, _ = best_guess(situation, {})
    hopeful = current.hopeful
    situation, limit = (situation, 4 * _MODEST_ARMS) if hopeful else (situation.unwidened(), _MODEST_ARMS)
    field = Field(situation, _NEGLECT * situation.goal.delta, limit, bounded=False)
    current = guess(situation, field, _affordable_draws(field), None)
    if not hopeful:
        current = Guess(current.scenarios, filled(current.scenarios, current.places))
    return current.arms, hopeful


def assess(situation: Situation, answer: np.ndarray | None) -> Assessment:
    """Assess ``answer``, or else the best one, on draws that had no part in choosing it."""
    delta, risk = situation.goal.delta, allowed_risk(situation)
    answer, hopeful = _answer_so_far(situation) if answer is None else (answer, True)
    field = careful_field(situation, risk, answer, modest=not hopeful)
    places, count = field.places(situation.tensor(answer)), _affordable_draws(field)
    scenarios = field.draw(count, situation.generator(2))
    fresh = Guess(scenarios, places)
    doubt = int(fresh.refuted.sum()) + field.neglect * count + 0.5 * bool(field.deviation.any())
    level = max(delta, 8 / count)
    stretched = scenarios.inflated(float(ndtri(delta) / ndtri(level))) if level > delta else scenarios
    # One standard error of the quantile's rank is the margin for the draws' own luck.
    rank = min(math.ceil(count * (1 - level) + math.sqrt(count * level * (1 - level))), count)
    tolerance = float(_needed_tolerance(stretched, places).kthvalue(rank).values)
    return Assessment(fresh, _stated(doubt / count, 1.0, risk, delta), tolerance)


def _needed_tolerance(scenarios: Scenarios, answer: Tensor) -> Tensor:
    """For each draw, the smallest multiple of all tolerances at which the answer covers it."""
    goal, (places, front) = scenarios.goal, scenarios.front
    geometry, real = goal.geometry, places >= 0
    if not len(answer):
        return front.new_zeros(len(front)).masked_fill(real.any(1), torch.inf)
    values, needed = scenarios.values[:, answer], []
    for s in blocks(len(front), len(answer) * front[0].numel()):
        own = values[s, :, : goal.num_facets]
        excess = (front[s].permute(2, 0, 1)[..., None] - own.permute(2, 0, 1)[:, :, None]).clamp_min_(0)
        relative = excess / geometry.alpha[:, None, None, None]
        # M lies between the largest excess and the bound along the cone's axis. Solve only where it matters.
        lower, upper = relative.amax(0), (excess / geometry.distance.axis[:, None, None, None]).amax(0)
        best = upper.amin(2)
        floor = torch.maximum(lower.amin(2).amax(1), relative.amin(0).amax((1, 2)))
        if geometry.distance.batched:  # With many facets the bound stands, which errs on the safe side.
            open_pairs = (lower < best[..., None]) & (best > floor[:, None])[..., None]
            upper[open_pairs] = geometry.distance(excess[:, open_pairs].T)
        needed.append(upper.amin(2).amax(1).maximum(floor))
    result = torch.cat(needed)
    if goal.constrained:
        violation = (-values[..., goal.num_facets :]).clamp_min(0) / goal.constraint_slack.clamp_min(1e-300)
        result = result.maximum(violation.amax((1, 2)).masked_fill(violation.amax((1, 2)) > 1e100, torch.inf))
    return result
