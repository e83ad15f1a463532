"""Testing an answer on fresh draws."""

import math
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
from scipy.special import betaincinv, ndtr, ndtri
from torch import Tensor

from botorch_vecopt.codec import Storable
from botorch_vecopt.constants import COUNTABLE, MONTE_CARLO_LEVEL
from botorch_vecopt.inference.answer import Answer, all_contenders
from botorch_vecopt.inference.contenders import Contenders
from botorch_vecopt.inference.context import Context, Stream
from botorch_vecopt.inference.risk import allowed_risk
from botorch_vecopt.inference.union import risk_bound
from botorch_vecopt.order.pareto import blocks

_FIRST_DRAWS = 256


@dataclass(frozen=True)
class Stop(Storable):
    """An algorithm's final answer, and what it rests on."""

    answer: np.ndarray
    basis: Literal["theorem", "posterior", "heuristic"]
    confidence: float | None = None  # as measured for the stop, if it was


def certify_shortest(context: Context, answer: Answer) -> Stop | None:
    """Test an answer and, if it passes, the shorter ones that the guarantee would rather have."""
    if (stop := certify(context, answer.arms)) is None:
        return None
    shorter = (
        replace(answer, indices=each).arms for each in context.guarantee.shorter(answer.draws, answer.indices)
    )
    return next(filter(None, (certify(context, arms) for arms in shorter)), stop)


def certify(context: Context, answer: np.ndarray, margin: bool = True) -> Stop | None:
    """Test an answer. With ``margin``, an upper bound on its failure rate must be low enough.

    A risk too small to count is tested at a larger level on inflated draws, which is conservative where the
    means for which the answer is right form a convex set.
    """
    risk = allowed_risk(context)
    contenders = all_contenders(context, risk, answer)
    indices = contenders.indices(answer)
    if (bound := risk_bound(contenders, indices)) <= risk:
        return Stop(answer, "posterior", 1 - bound)
    generator, budget = context.generator(Stream.TEST), draw_budget(contenders)
    level = max(risk - contenders.neglect, COUNTABLE / budget)
    inflation = float(ndtri(risk - contenders.neglect) / ndtri(level)) if level < 0.5 else 1.0
    draws, failures, size = 0, 0, _FIRST_DRAWS
    while draws < budget:
        failures += count_failures(contenders, indices, size, generator, inflation)
        draws += size
        size = min(draws, budget - draws)
        if (_upper_bound(failures, draws) if size or margin else failures / draws) <= level:
            rate = failure_rate(contenders, failures, draws) - contenders.neglect
            return Stop(answer, "posterior", 1 - float(ndtr(ndtri(rate) * inflation)) - contenders.neglect)
        if failures > level * draws + (0 if margin else 3 * math.sqrt(level * draws)):
            break
    return None


def draw_budget(contenders: Contenders) -> int:
    return int(np.clip(2**20 // len(contenders.arms), 2048, 2**14))


def count_failures(
    contenders: Contenders, indices: Tensor, count: int, generator: np.random.Generator, inflation: float
) -> int:
    """How many of ``count`` fresh draws refute the answer with these ``A`` indices."""
    sizes = (len(range(count)[part]) for part in blocks(count, 2 * contenders.mean.numel()))
    answers = (Answer(contenders, contenders.draw(size, generator, inflation), indices) for size in sizes)
    return sum(int(each.refuted.sum()) for each in answers)


def failure_rate(contenders: Contenders, failures: int, draws: int) -> float:
    """The share of draws that fail, with the arms left out, and half a draw for what was too rare to show."""
    return (failures + 0.5 * bool(contenders.deviation.any())) / draws + contenders.neglect


def _upper_bound(count: int, draws: int) -> float:
    return float(betaincinv(count + 1, max(draws - count, 1), MONTE_CARLO_LEVEL))
