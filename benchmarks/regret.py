"""Short lists, their true regret, and the peers' lists.

Only `true_regret` and `measure` see the true values.
"""

import time
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from botorch.acquisition.logei import qLogNoisyExpectedImprovement
from botorch.acquisition.multi_objective.logei import qLogNoisyExpectedHypervolumeImprovement
from botorch.acquisition.objective import LinearMCObjective

from benchmarks.cases import Case
from benchmarks.families import FAMILIES, case_of
from benchmarks.peers import fitted
from benchmarks.runs import ALGORITHMS, advance
from benchmarks.tables import load
from botorch_vecopt import Cone, Shortlist, Study


def tradeoffs(objectives: int) -> Cone:
    """Each objective is worth 0.5 to 2 of the first."""
    return Cone.from_tradeoffs({(0, other): (0.5, 2) for other in range(1, objectives)})


def weightings(cone: Cone, epsilon: np.ndarray, count: int = 2000) -> np.ndarray:
    """``count × D`` weights on the raw objectives, under which a loss is in units of ε."""
    facets = cone.W.numpy() * epsilon
    shares = np.random.default_rng(0).dirichlet(np.ones(len(facets)), count)
    return shares @ (facets / np.abs(facets).sum(1, keepdims=True)) / epsilon


def true_regret(case: Case, arms: np.ndarray, estimates: np.ndarray) -> float:
    size = estimates.shape[1]
    weights = weightings(case.cone or Cone.orthant(size), case.epsilon[:size])
    sums = case.truth[:, :size] @ weights.T
    if not len(arms) or not case.feasible.any():
        return 0.0 if not (len(arms) or case.feasible.any()) else np.inf
    taken = arms[(estimates @ weights.T).argmax(0)]
    own = sums[taken, np.arange(len(weights))]
    if case.limit is not None:
        own = np.where(case.truth[taken, 2] <= case.limit + case.epsilon[2], own, sums[case.feasible].min(0))
    return float((sums[case.feasible].max(0) - own).clip(0).mean())


def case_named(name: str, seed: int, cone: str) -> Case:
    """A generated family's table, or a measured one under the protocol."""
    if name in FAMILIES:
        case = case_of(name, 1000 + seed)
        case.cone = Cone(tradeoffs(2).W.numpy() / case.epsilon[:2]) if cone == "trade-offs" else None
        return case
    table = load(name, seed)
    size, generator = table.values.shape[1], np.random.default_rng([seed, 19])
    order = tradeoffs(size) if cone == "trade-offs" else None
    tenths = np.full(size, 0.1)
    return Case(
        table.pool, table.values, tenths, tenths, generator, True, order, {"noise_std": 0.1}, objectives=size
    )


def _judged(case: Case, study: Study, listed: Shortlist) -> dict[str, float]:
    estimates = listed.to_frame()[study.metrics[: case.objectives]].to_numpy()
    return {
        "true": true_regret(case, listed.arms, estimates),
        "stated": listed.regret,
        "bound": listed.regret_bound,
    }


def list_run(
    seed: int,
    table: str,
    cone: str = "trade-offs",
    budgets: Sequence[int] = (30, 60, 120),
    guarantee: str = "regret",
) -> dict[str, Any]:
    """The list of three at each budget, or at the stop if that comes first."""
    case, found = case_named(table, seed, cone), {}
    study = case.study(seed, guarantee=guarantee)
    for budget in budgets:
        advance(study, case.measure, 0.05, budget)
        found |= {
            f"{name} at {budget}": value
            for name, value in _judged(case, study, study.result().shortlist(3)).items()
        }
    return found


def stop_run(
    seed: int, table: str, cone: str = "trade-offs", guarantee: str = "regret", algorithm: str = "Challenger"
) -> dict[str, Any]:
    case = case_named(table, seed, cone)
    study = case.study(seed, guarantee=guarantee, algorithm=ALGORITHMS[algorithm])
    advance(study, case.measure, 0.12, np.inf)
    result = study.result()
    estimates = result.to_frame()[study.metrics[: case.objectives]].to_numpy()[result.pareto]
    right = true_regret(case, result.pareto, estimates) <= 1 if guarantee == "regret" else None
    return {
        "evaluations": result.num_evaluations,
        "certified": result.certified,
        "right": right,
        "size": len(result.pareto),
    }


def forecast_run(
    seed: int, table: str, cone: str = "trade-offs", guarantee: str = "cover", at: int = 40
) -> dict[str, Any]:
    case = case_named(table, seed, cone)
    study = case.study(seed, guarantee=guarantee)
    advance(study, case.measure, 0.1, at if case.featured else max(at, len(case.X)))
    while not study.done and not study._engine.run.ready:
        advance(study, case.measure, 0.1, study.num_evaluations + 5)
    start, count, finished = time.process_time(), study.num_evaluations, study.done
    low, high = study.forecast()
    seconds = time.process_time() - start
    advance(study, case.measure, 0.1, np.inf)
    return {
        "low": count + low,
        "high": count + high,
        "stop": study.num_evaluations,
        "seconds": seconds,
        "finished": finished,
    }


def peer_run(
    seed: int, table: str, name: str, cone: str = "trade-offs", budget: int = 60, start: int = 10
) -> dict[str, Any]:
    """Refit, then take the pool's best point.

    The list is the three evaluated arms that its own model likes best.
    """
    torch.manual_seed(seed)
    case = case_named(table, seed, cone)
    X = load(table, seed).features
    generator = np.random.default_rng(seed)
    weights = weightings(case.cone or Cone.orthant(case.objectives), case.epsilon, 200)
    arms = generator.choice(len(X), start, replace=False)
    Y = case.measure(arms)[0]
    while True:
        model, seen = fitted(X[arms], Y), np.unique(arms)
        with torch.no_grad():
            means = model.posterior(X[seen]).mean
            if len(arms) == budget:
                break
            if name == "qLogNEHVI":
                acquisition = qLogNoisyExpectedHypervolumeImprovement(
                    model, means.median(0).values, X[seen], prune_baseline=True
                )
            else:
                objective = LinearMCObjective(torch.as_tensor(generator.choice(weights)))
                acquisition = qLogNoisyExpectedImprovement(model, X[seen], objective=objective)
            best = [int(torch.cat([acquisition(part[:, None]) for part in X.split(512)]).argmax())]
        arms, Y = np.r_[arms, best], np.r_[Y, case.measure(np.array(best))[0]]
    sums, listed = means.numpy() @ weights.T, []
    for step in range(9):  # Three greedy picks, and two rounds of swaps.
        listed = listed[step >= 3 :]
        listed.append(int(np.maximum(sums, sums[listed].max(0, initial=-np.inf)).mean(1).argmax()))
    return {"true at 60": true_regret(case, seen[listed], means.numpy()[listed])}


def probability_run(seed: int, table: str, noise: float, budget: int = 96) -> dict[str, Any]:
    """For bins of `pareto_probability`: the arms, their summed probability, and those that are optimal."""
    case = case_named(table, seed, "orthant")
    case.noise, case.settings = np.full(case.objectives, noise), {"noise_std": noise}
    study = case.study(seed)
    advance(study, case.measure, 0.15, budget)
    chance = study.result().to_frame()["pareto_probability"]
    optimal = Cone.orthant(case.objectives).pareto_mask(case.truth).numpy()
    bins = np.digitize(chance, PROBABILITY_EDGES[1:-1])
    return {
        name: np.bincount(bins, weights, len(PROBABILITY_EDGES) - 1).tolist()
        for name, weights in [("arms", None), ("stated", chance), ("optimal", optimal)]
    }


PROBABILITY_EDGES = 0, 0.01, 0.1, 0.3, 0.6, 0.9, 1
