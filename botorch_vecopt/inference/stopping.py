"""Testing an answer on fresh draws."""

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np
from scipy.special import betaincinv, ndtri
from torch import Tensor

from botorch_vecopt.constants import COUNTABLE, MONTE_CARLO_LEVEL, ONE_FAULT
from botorch_vecopt.inference.answer import Answer, all_contenders
from botorch_vecopt.inference.contenders import Contenders
from botorch_vecopt.inference.context import Context, Stream
from botorch_vecopt.inference.risk import allowed_risk, stated_confidence
from botorch_vecopt.inference.union import risk_bound
from botorch_vecopt.order.pareto import blocks


@dataclass(frozen=True)
class Stop:
    """An algorithm's final answer, and what it rests on."""

    answer: np.ndarray
    basis: Literal["theorem", "posterior", "heuristic"]
    confidence: float | None = None  # as measured for the stop, if it was


def certify(context: Context, answer: np.ndarray, margin: bool = True) -> Stop | None:
    """Test an answer. With ``margin``, an upper bound on its failure rate must be low enough.

    With noise, no one fault may be likelier than δ / 10: were it real, by a hair, the run would have many
    chances to overlook it. A risk too small to count is tested at a larger level on inflated draws, which is
    conservative where the means for which the answer is right form a convex set.
    """
    risk, delta = allowed_risk(context), context.goal.delta
    contenders = all_contenders(context, risk, answer)
    indices = contenders.indices(answer)
    share = min(ONE_FAULT * delta / risk, 1) if margin and risk < delta else 1
    if (bound := risk_bound(contenders, indices)) <= share * risk:
        return Stop(answer, "posterior", max(stated_confidence(bound, 1.0, risk, delta), 1 - delta))
    generator, budget = context.generator(Stream.TEST), draw_budget(contenders)
    level = max(risk - contenders.neglect, COUNTABLE / budget)
    inflation = float(ndtri(risk - contenders.neglect) / ndtri(level)) if level < 0.5 else 1.0
    draws, counts, size = 0, 0, 256
    while draws < budget:
        counts = counts + count_faults(contenders, indices, size, generator, inflation)
        draws += size
        size = min(draws, budget - draws)
        failures, commonest = counts[0], counts[1:].max()
        # Once the draws are spent, the largest of many tallies errs high enough without a margin.
        single = _upper_bound(commonest, draws) if size else commonest / draws
        total = _upper_bound(failures, draws) if size or margin else failures / draws
        if total <= level and single <= share * level:
            rate = failure_rate(contenders, failures, draws)
            return Stop(answer, "posterior", max(stated_confidence(rate, inflation, risk, delta), 1 - delta))
        if failures > level * draws + (0 if margin else 3 * math.sqrt(level * draws)):
            break
        if commonest > share * level * draws + 3 * math.sqrt(share * level * draws):
            break
    return None


def draw_budget(contenders: Contenders) -> int:
    return int(np.clip(2**20 // len(contenders.arms), 2048, 2**14))


def count_faults(
    contenders: Contenders, indices: Tensor, count: int, generator: np.random.Generator, inflation: float
) -> np.ndarray:
    """How many of ``count`` fresh draws refute the answer with these ``A`` indices, and then each fault's."""
    sizes = (len(range(count)[part]) for part in blocks(count, 2 * contenders.mean.numel()))
    answers = (Answer(contenders, contenders.draw(size, generator, inflation), indices) for size in sizes)
    return np.sum([[int(each.refuted.sum()), *each.faults.sum(0).tolist()] for each in answers], axis=0)


def failure_rate(contenders: Contenders, failures: int, draws: int) -> float:
    """The share of draws that fail, with the arms left out, and half a draw for what was too rare to show."""
    return (failures + 0.5 * bool(contenders.deviation.any())) / draws + contenders.neglect


def _upper_bound(count: int, draws: int) -> float:
    return float(betaincinv(count + 1, max(draws - count, 1), MONTE_CARLO_LEVEL))
