"""One study on one table, and its score. Only `measure` and `judge` see the true values."""

import time
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from benchmarks.tables import cone_named, load
from botorch_vecopt import PSIPS, Challenger, Cone, PaVeBa, PaVeBaDE, PaVeBaIH, Result, Study, score

ALGORITHMS = {
    "Challenger": Challenger(),
    "PSIPS": PSIPS(),
    "PSIPS linear": PSIPS(linear=True),
    "PaVeBa": PaVeBa(),
    "PaVeBaIH": PaVeBaIH(),
    "PaVeBaDE": PaVeBaDE(),
    "PaVeBa paper": PaVeBa.paper(),
    "PaVeBaIH paper": PaVeBaIH.paper(),
    "PaVeBaDE paper": PaVeBaDE.paper(),
}
Measure = Callable[[np.ndarray], np.ndarray]


def measure(values: np.ndarray, noise: Any, seed: int) -> Measure:
    """Evaluations with Gaussian noise, given as a standard deviation or as a covariance matrix."""
    generator = np.random.default_rng([seed, 11])
    factor = np.linalg.cholesky(noise) if np.ndim(noise) == 2 else noise * np.eye(values.shape[1])
    return lambda arms: values[arms] + generator.standard_normal(values[arms].shape) @ factor.T


def advance(
    study: Study, evaluate: Measure, share: float = 0.0, until: float = np.inf, least: int = 1
) -> None:
    """Ask in batches of this ``share`` of the count so far, and of ``least`` arms at least.

    ``evaluate`` gives values, or values and their standard errors.
    """
    while study.num_evaluations < until and not study.done:
        count = study.num_evaluations
        arms = study.ask(min(max(least, int(share * count)), until - count))
        study.tell(arms, *(told if isinstance(told := evaluate(arms), tuple) else [told]))


def judge(result: Result, values: np.ndarray, epsilon: float, cone: Cone | None = None) -> dict[str, Any]:
    found = score(values, result.pareto, epsilon, cone)
    optimal = (cone or Cone.orthant(values.shape[1])).pareto_mask(values)
    return {
        "evaluations": result.num_evaluations,
        "certified": result.certified,
        "confidence": result.confidence,
        "success": found.cover,
        "contain": found.contain,
        "f1": found.f1,
        "size": len(result.pareto) / int(optimal.sum()),
        "achieved": float(result.achieved_epsilon.iloc[0]),
        "error": found.error * (epsilon or 1),
    }


def table_run(
    seed: int,
    table: str,
    algorithm: str = "Challenger",
    noise: float = 0.1,
    cone: str | int | None = None,
    epsilon: float = 0.1,
    delta: float = 0.05,
    guarantee: str = "cover",
    known: bool = True,
    share: float = 0.05,
    least: int = 1,
    budgets: Sequence[int] = (),
    limit: int | None = 6000,
) -> dict[str, Any]:
    """The protocol's run. The answer is also scored at each of ``budgets``, outside the timing."""
    data, order = load(table, seed), cone_named(cone)
    study = Study(
        data.pool,
        data.values.shape[1],
        epsilon,
        order,
        delta,
        algorithm=ALGORITHMS[algorithm],
        guarantee=guarantee,
        noise_std=noise if known else None,
        max_evaluations=limit,
        seed=seed,
    )
    evaluate, scores, seconds = measure(data.values, noise, seed), [], 0.0
    for budget in (*budgets, np.inf):
        start = time.process_time()
        advance(study, evaluate, share, budget, least)
        seconds += time.process_time() - start
        scores.append(judge(study.result(), data.values, epsilon, order))
    return scores.pop() | {"seconds": seconds, "early": scores}
