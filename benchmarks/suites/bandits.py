"""Exact Pareto sets of independent and linear arms: the PSIPS paper's instances, and near-ties."""

import time
from typing import Any

import numpy as np

from benchmarks.harness import Cell, Report, mean, share
from benchmarks.runs import ALGORITHMS, advance, judge, measure
from benchmarks.tables import read
from botorch_vecopt import Study


def instance(name: str, parameter: float) -> tuple[Any, np.ndarray, np.ndarray]:
    """The pool, the means and the noise's covariance. ``parameter`` is a correlation, or a gap in σ."""
    if name == "tied pair":  # The second arm is dominated, barely.
        return 2, np.array([[parameter, 3], [0, 0]]), np.eye(2)
    if name == "tied front":  # Three close calls, two of them the other way round.
        return 4, np.array([[parameter, 0], [0, 3], [-3, 3 + parameter], [-parameter, 1.5]]), np.eye(2)
    table = read(f"psips/{name}")
    means = table.filter(regex="^y").to_numpy()
    if name == "noc_linear":
        return table.filter(regex="^x"), means, 0.5 * np.eye(2)
    if name == "cov_boost":
        return len(means), means, np.diag([0.70437039, 0.82845749, 1.53743137])
    return len(means), means, np.array([[1, parameter], [parameter, 1]])


def bandit_run(
    seed: int,
    name: str,
    algorithm: str = "Challenger",
    delta: float = 0.01,
    parameter: float = 0.0,
    share: float = 0.02,
    limit: int | None = None,
) -> dict[str, Any]:
    pool, means, noise = instance(name, parameter)
    settings = {"algorithm": ALGORITHMS[algorithm], "noise_cov": noise, "max_evaluations": limit}
    start, study = time.process_time(), Study(pool, len(noise), 0, delta=delta, seed=seed, **settings)
    advance(study, measure(means, noise, seed), share)
    seconds = time.process_time() - start
    found = judge(study.result(), means, 0)
    return found | {"seconds": seconds, "wrong": found["certified"] and not found["success"]}


# The PSIPS authors' mean evaluations at δ = 0.01.
_PUBLISHED = [
    ("cov_boost", 0, 38_700),
    ("correlation", -0.9, 431),
    ("correlation", 0, 971),
    ("correlation", 0.9, 1370),
]
_BOTH = ("Challenger", "PSIPS")
_TIES = [("tied pair", 0.05), ("tied front", 0.05), ("tied pair", 0.3), ("tied pair", 0)]

REPORTS = [
    Report(
        "bandits",
        ["Instance", "ρ", "PSIPS, published", "Our PSIPS", "Wrong", "Challenger", "Wrong"],
        [
            (
                [name, rho, f"{count:,}"],
                [
                    Cell(
                        bandit_run,
                        100,
                        name=name,
                        parameter=rho,
                        algorithm=each,
                    )
                    for each in _BOTH[::-1]
                ],
            )
            for name, rho, count in _PUBLISHED
        ],
        lambda *both: [text for runs in both for text in (mean(runs["evaluations"]), share(runs["wrong"]))],
    ),
    Report(
        "linear",
        ["Instance", "Right", "Evaluations"],
        [
            (
                ["NoC"],
                [Cell(bandit_run, 20, name="noc_linear", algorithm="PSIPS linear", delta=0.1, limit=10**6)],
            )
        ],
        lambda runs: [
            share(runs["certified"] & runs["success"]),
            mean(runs["evaluations"]),
        ],
    ),
    Report(
        "near-ties",
        ["Instance", "Gap in σ", "Challenger: wrong certificates", "PSIPS"],
        [
            (
                [name, gap],
                [
                    Cell(
                        bandit_run,
                        60,
                        name=name,
                        parameter=gap,
                        algorithm=each,
                        delta=0.1,
                        share=0.1,
                        limit=100_000,
                    )
                    for each in _BOTH
                ],
            )
            for name, gap in _TIES
        ],
        lambda *both: [share(runs["wrong"]) for runs in both],
    ),
]
