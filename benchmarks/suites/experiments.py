"""Unknown noise, gaps, constraints, failures, costs and parallel workers."""

import heapq

import numpy as np

from benchmarks.harness import Cell, Report, mean, share
from benchmarks.runs import advance, judge, measure, table_run
from benchmarks.suites.calibration import default_cell
from benchmarks.tables import load, made
from botorch_vecopt import Study, score

CASES = [
    "noise differs by arm, unknown",
    "noise differs by arm, sem given",
    "noise correlated at −0.8, unknown",
    "one objective deterministic, unknown",
    "a quarter of values missing",
    "a tenth of evaluations fail",
]


def messy_run(seed, table, case):
    data, generator = load(table), np.random.default_rng(seed)
    kind, deviation = CASES.index(case), np.full(data.values.shape, 0.1)
    if kind < 2:
        deviation *= 3 ** generator.uniform(-1, 1, (len(deviation), 1))
    deviation[:, 1] *= kind != 3
    noise = measure(0 * data.values, np.array([[1, -0.8], [-0.8, 1]]) if kind == 2 else 1, seed)
    study = Study(data.pool, 2, 0.1, noise_std=0.1 if kind > 3 else None, seed=seed)
    while not study.done:
        arms = study.ask(max(1, study.num_evaluations // 20))
        values = data.values[arms] + deviation[arms] * noise(arms)
        values[generator.random(values.shape) < 0.25 * (kind == 4)] = np.nan
        values[generator.random(len(arms)) < 0.1 * (kind == 5)] = np.nan
        study.tell(arms, values, deviation[arms] if kind == 1 else None)
    result = study.result()
    kept = np.setdiff1d(np.arange(len(data.values)), result.failed)
    right = score(data.values[kept], np.searchsorted(kept, result.pareto), 0.1).cover
    return {"evaluations": result.num_evaluations, "success": result.certified and right}


def constrained_run(seed):
    """Right means: feasible within ε, not beaten by a feasible arm, and covering the feasible front."""
    data = made("smooth", seed, objectives=3)
    study = Study(data.pool, ["a", "b"], 0.1, constraints=["c <= 0"], noise_std=0.1, seed=seed)
    advance(study, measure(data.values, 0.1, seed), 0.05)
    result, load_of = study.result(), data.values[:, 2]
    feasible, answer = data.values[load_of <= 0, :2], data.values[result.pareto, :2]
    beaten = (feasible[:, None] - answer).min(-1).max() > 0.1
    missed = np.linalg.norm((feasible[:, None] - answer).clip(0), axis=-1).min(1).max() > 0.1
    right = not (beaten or missed or load_of[result.pareto].max() > 0.1)
    return {"evaluations": result.num_evaluations, "success": result.certified and right}


def decoupled_run(seed, table, dear):
    data, costs = load(table), np.where(np.arange(2) == dear, 10, 1)
    study = Study(data.pool, 2, 0.1, noise_std=0.1, costs=costs, seed=seed)
    evaluate = measure(data.values, 0.1, seed)
    while not study.done:
        arms, metrics = np.array(study.ask_measurements(max(2, study.num_evaluations // 20))).T
        study.tell(arms, np.where(metrics[:, None] == np.arange(2), evaluate(arms), np.nan))
    return judge(study.result(), data.values, 0.1) | {"cost": study.observations.count() @ costs}


def asynchronous_run(seed, table, workers):
    """Evaluations take exponential times. Those still running at the stop are counted."""
    data, generator, running, now = load(table), np.random.default_rng(seed), [], 0.0
    study = Study(data.pool, data.values.shape[1], 0.1, noise_std=0.1, seed=seed)
    evaluate = measure(data.values, 0.1, seed)
    while running or not study.done:
        for arm in study.ask(workers - len(running)):
            heapq.heappush(running, (now + generator.exponential(), arm))
        now, arm = heapq.heappop(running)
        study.tell([arm], evaluate([arm]))
    return judge(study.result(), data.values, 0.1)


def _against(runs, plain):
    return [
        share(runs["success"]),
        mean(runs["evaluations"]),
        f"{runs['evaluations'].mean() / plain['evaluations'].mean():.2f}",
    ]


REPORTS = [
    Report(
        "experiments",
        ["Table", "Case", "Right", "Evaluations", "Ratio to the plain run"],
        [
            *(
                (
                    [table, "noise unknown"],
                    [Cell(table_run, 60, table=table, known=False), default_cell(table)],
                )
                for table in ("DB", "PK2")
            ),
            *(
                (["DB", case], [Cell(messy_run, 60, table="DB", case=case), default_cell("DB")])
                for case in CASES
            ),
            *(
                (
                    [table, "8 asynchronous workers"],
                    [Cell(asynchronous_run, runs, table=table, workers=8), default_cell(table)],
                )
                for table, runs in [("PK2", 20), ("VC", 8)]
            ),
        ],
        _against,
    ),
    Report(
        "constraints",
        ["Table", "Right", "Evaluations"],
        [(["smooth, with a noisy third metric bounded at its mean"], [Cell(constrained_run, 40)])],
        lambda runs: [share(runs["success"]), mean(runs["evaluations"])],
    ),
    Report(
        "costs",
        ["Table", "Dear objective", "Right", "Cost", "Ratio to the coupled cost"],
        [
            ([table, dear], [Cell(decoupled_run, 20, table=table, dear=dear), default_cell(table)])
            for table in ("DB", "PK2")
            for dear in (0, 1)
        ],
        lambda runs, plain: [
            share(runs["success"]),
            mean(runs["cost"]),
            f"{runs['cost'].mean() / 11 / plain['evaluations'].mean():.2f}",
        ],
    ),
]
