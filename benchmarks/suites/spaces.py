"""Continuous spaces, beside Optuna's GPSampler and Ax."""

import numpy as np
import pandas as pd

from benchmarks.harness import Cell, Report, figure, mean, share
from benchmarks.landscapes import BUMPY, HELD_OUT, TUNED_ON, landscape
from benchmarks.tuners import bumpy_run, certificate_run, own_run, rival_run

PROBLEMS, RIVALS, FLOOR = [*TUNED_ON, *HELD_OUT, "SVC"], ["GPSampler", "Ax", "Ax weighted"], 0.01
_FRESH = 2000  # The rules for a certificate were chosen on the seeds below this.
_CLOSE = {"Ackley": 50, "Shekel": 30}  # These are the likeliest to be wrong, so they get more runs.


def _regret(runs: pd.DataFrame, problem: str, trials: int | None = None, column: str = "points") -> float:
    return np.mean([max(landscape(problem).regret(points[:trials]), FLOOR) for points in runs[column]])


def _rows(own: dict, rivals: list[str]) -> list:
    """Ax's default takes over 20 minutes a run on four objectives."""
    return [
        (
            [problem],
            [
                Cell(own_run, 5, problem=problem, **own),
                *(
                    Cell(rival_run, 5, problem=problem, name=name)
                    for name in rivals
                    if (problem, name) != ("CarSideImpact", "Ax")
                ),
            ],
        )
        for problem in PROBLEMS
    ]


def _regrets(ours: pd.DataFrame, *theirs: pd.DataFrame) -> list[str]:
    problem, by_name = ours["problem"].iloc[0], {runs["name"].iloc[0]: runs for runs in theirs}
    found = [_regret(ours, problem, 30), _regret(ours, problem), _regret(ours, problem, column="listed")]
    rivals = [
        " / ".join(
            f"{_regret(by_name[name], problem, trials):.3f}"
            for trials in ((40,) if "weighted" in name else (40, 60))
        )
        if name in by_name
        else "–"
        for name in RIVALS
    ]
    return [*(f"{value:.3f}" for value in found), *rivals]


def _fronts(*all_runs: pd.DataFrame) -> list[str]:
    problem, missing = landscape(all_runs[0]["problem"].iloc[0]), ["–"] * (3 - len(all_runs))
    volumes = [f"{np.mean(list(map(problem.hypervolume, runs['front']))):.5g}" for runs in all_runs]
    return [*volumes, *missing, *(figure(runs["seconds"].mean()) for runs in all_runs), *missing]


REPORTS = [
    Report(
        "space regret",
        [
            "Problem",
            "Ours at 30",
            "At 40",
            "Our list of 3 at 40",
            "GPSampler at 40 / 60",
            "Ax at 40 / 60",
            "Ax weighted at 40",
        ],
        _rows({}, RIVALS),
        _regrets,
    ),
    Report(
        "space hypervolume",
        ["Problem", "Our hypervolume", "GPSampler's", "Ax's", "Our CPU s", "GPSampler's", "Ax's"],
        _rows({"trials": 60, "cone": False, "door": "Optuna"}, RIVALS[:2]),
        _fronts,
    ),
    Report(
        "space certificates",
        ["Problem", "Certified", "Of those, right for the whole space", "Evaluations"],
        [([problem], [Cell(certificate_run, 10, problem=problem, offset=_FRESH)]) for problem in PROBLEMS],
        lambda runs: [
            share(runs["certified"]),
            share(runs["right"][runs["certified"]]),
            mean(runs["evaluations"]),
        ],
    ),
    Report(
        "bumpy spaces",
        ["Problem", "Certified", "Wrong certificates", "Median evaluations"],
        [
            *(
                ([name], [Cell(bumpy_run, _CLOSE.get(name, 20), problem=name, offset=_FRESH)])
                for name in BUMPY
            ),
            (["ZDT3"], [Cell(certificate_run, 30, problem="ZDT3", offset=_FRESH)]),
        ],
        lambda runs: [
            share(runs["certified"]),
            share(runs["certified"] & ~runs["right"]),
            f"{runs['evaluations'].median():.0f}",
        ],
    ),
    Report(
        "space doors",
        ["40 trials under the cone", "Study, s", "Optuna, s", "Ax, s"],
        [
            (
                [f"{problem}, {size} objectives"],
                [Cell(own_run, 2, problem=problem, door=door) for door in ("Study", "Optuna", "Ax")],
            )
            for problem, size in (("DTLZ2", 2), ("CarSideImpact", 4))
        ],
        lambda *doors: [figure(runs["seconds"].mean()) for runs in doors],
    ),
]
