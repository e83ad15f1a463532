"""Plates, known metrics and finite test sets."""

import time

import numpy as np
import pandas as pd

from benchmarks.cases import Case
from benchmarks.harness import Cell, Report, figure, mean, share
from benchmarks.regret import tradeoffs, true_regret
from benchmarks.runs import advance, judge, measure
from benchmarks.tables import load, read
from botorch_vecopt import Cone, Study


def plate_run(seed, table, offset, labelled=True, size=8):
    """Each batch is a plate. The noise, 0.1, is not given."""
    data, generator = load(table, seed), np.random.default_rng([seed, 23])
    study = Study(data.pool, 2, 0.1, max_evaluations=1200, seed=seed)
    evaluate = measure(data.values, 0.1, seed)
    while not study.done:
        arms = study.ask(size)
        study.tell(
            arms,
            evaluate(arms) + generator.normal(0, offset, 2),
            block=study.num_evaluations if labelled else None,
        )
    return judge(study.result(), data.values, 0.1)


def known_run(seed, known, cone, bounded):
    """The table has no noise."""
    data, names, order = load("edbo_yield_cost"), ["yield", "saving"], cone and tradeoffs(2)
    pool = data.pool.assign(saving=data.values[:, 1]) if known else data.pool
    bounds = {"yield": (data.values[:, 0].min(), data.values[:, 0].max())} if bounded else None  # 0 and 100
    study = Study(pool, names, 0.1, order, noise_std=0, bounds=bounds, known=names[1:] * known, seed=seed)
    advance(study, lambda arms: pd.DataFrame(data.values[arms], columns=names), 0.1)
    return judge(study.result(), data.values, 0.1, order)


def examples_run(seed, table, paired=True):
    """The arms that have all examples, which come in a random order."""
    frame = read(f"examples/{table}")
    names = list(frame.columns[: frame.columns.get_loc("example")])
    groups = [
        group.sort_values("example")[["score", "cost_usd"]].to_numpy() for _, group in frame.groupby(names)
    ]
    cells = np.array([rows for rows in groups if len(rows) == 200])[
        :, np.random.default_rng(seed).permutation(200)
    ]
    cone, epsilon = Cone.from_tradeoffs({(0, 1): (0.02, 0.2)}), np.array([0.05, 0.001])
    study = Study(
        len(cells), ["score", "-cost"], epsilon, cone, guarantee="regret", max_replicates=200, seed=seed
    )
    while not study.done:
        numbers = study.replicates(arms := study.ask(max(8, study.num_evaluations // 20)))
        study.tell(arms, cells[arms, numbers], block=numbers if paired else None)
    result, truth = study.result(), cells.mean(1) * [1, -1]
    case = Case(truth, truth, epsilon, np.zeros(2), np.random.default_rng(seed), False, cone)
    estimates = result.to_frame()[["score", "cost"]].to_numpy()[result.pareto] * [1, -1]
    return {
        "share": 100 * result.num_evaluations / cells[..., 0].size,
        "certified": result.certified,
        "success": true_regret(case, result.pareto, estimates) <= 1,
    }


def large_run(seed, arms, examples, repeats=1):
    generator = np.random.default_rng(seed)
    rows, blocks = np.mgrid[:arms, : examples * repeats].reshape(2, -1)
    values = (
        generator.normal(0, 0.02, (arms, 2))[rows] + generator.normal(size=(examples, 2))[blocks % examples]
    )
    study, seconds = Study(arms, 2, 0.001, max_evaluations=10**8, seed=seed), {}
    values += generator.normal(size=values.shape)
    for name, call in [
        ("tell", lambda: study.tell(rows, values, block=blocks % examples)),
        ("ask", lambda: study.ask(100)),
        ("result", study.result),
    ]:
        start = time.process_time()
        call()
        seconds[name] = time.process_time() - start
    return seconds


def _right(runs):
    return share(runs["success"][runs["certified"]])


REPORTS = [
    Report(
        "plates",
        ["Table", "Without offsets", "Right", "With offsets", "Right", "Ratio"],
        [
            (
                [table],
                [
                    Cell(plate_run, 40, table=table, offset=0, labelled=False),
                    Cell(plate_run, 40, table=table, offset=1),
                ],
            )
            for table in ("DB", "PK2", "BraninCurrin", "grainy")
        ],
        lambda plain, plates: [
            *(text for runs in (plain, plates) for text in (mean(runs["evaluations"]), _right(runs))),
            f"{plates['evaluations'].mean() / plain['evaluations'].mean():.2f}",
        ],
    ),
    Report(
        "known",
        ["Cone", "Yield's bounds given", "Cost measured", "Right", "Cost known", "Right"],
        [
            (
                [cone or "orthant", "yes" if bounded else "no"],
                [
                    Cell(known_run, 12 if bounded else 2, known=known, cone=cone, bounded=bounded)
                    for known in (False, True)
                ],
            )
            for bounded in (False, True)
            for cone in (None, "trade-offs")
        ],
        lambda *both: [text for runs in both for text in (mean(runs["evaluations"]), _right(runs))],
    ),
    Report(
        "test sets",
        ["Table", "Examples as blocks", "% of the cells", "At most", "Certified", "Right"],
        [
            (
                [table, "yes" if paired else "no"],
                [Cell(examples_run, 40 if paired else 10, table=table, paired=paired)],
            )
            for table in ("hotpotqa", "bfcl")
            for paired in (True, False)
        ],
        lambda runs: [
            mean(runs["share"], 1),
            f"{runs['share'].max():.1f}",
            share(runs["certified"]),
            _right(runs),
        ],
    ),
    Report(
        "many blocks",
        ["Arms", "Blocks", "Rows", "`tell`, s", "`ask`, s", "`result()`, s"],
        [
            (
                [arms, f"{examples:,}", f"{arms * examples * repeats:,}"],
                [Cell(large_run, 1, arms=arms, examples=examples, repeats=repeats)],
            )
            for arms, examples, repeats in [(100, 1000, 1), (100, 1000, 10), (100, 10_000, 1)]
        ],
        lambda runs: [figure(runs[name].mean()) for name in ("tell", "ask", "result")],
    ),
]
