"""Continuous spaces through Ax's Client, beside Ax's default strategy."""

import time
from contextlib import suppress

import moocore
import numpy as np
import torch
from ax.api.client import Client
from ax.api.configs import RangeParameterConfig
from ax.exceptions.core import OptimizationComplete
from botorch.test_functions import multi_objective
from scipy.stats import qmc

from benchmarks.harness import Cell, Report, figure, mean
from botorch_vecopt import Cone
from botorch_vecopt.ax import ParetoSetStrategy, get_result

PROBLEMS = {"BraninCurrin": {}, "VehicleSafety": {}, "DTLZ2": {"dim": 6}}


def ax_run(seed, problem, strategy, trials):
    """Both strategies get the reference point as thresholds, and neither is told the noise."""
    function = getattr(multi_objective, problem)(**PROBLEMS[problem])
    reference, (low, high) = function.ref_point.numpy(), function.bounds.numpy()
    names, generator = [f"y{k}" for k in range(len(reference))], np.random.default_rng(seed)

    def truth(points):
        rows = [[point[f"x{k}"] for k in range(len(low))] for point in points]
        return function.evaluate_true(torch.tensor(rows, dtype=torch.float64).view(-1, len(low))).numpy()

    spread = (
        function.evaluate_true(torch.tensor(qmc.scale(qmc.Sobol(len(low), rng=0).random(1024), low, high)))
        .std(0)
        .numpy()
    )
    rates = spread[1:] / spread[0]
    cone = Cone.from_tradeoffs(
        {("y0", name): (rate / 2, 2 * rate) for name, rate in zip(names[1:], rates, strict=True)}
    )
    client = Client(random_seed=seed)
    client.configure_experiment(
        [
            RangeParameterConfig(f"x{k}", tuple(ends), "float")
            for k, ends in enumerate(function.bounds.T.tolist())
        ]
    )
    thresholds = [f"{name} <= {bound}" for name, bound in zip(names, reference, strict=True)]
    client.configure_optimization(", ".join(f"-{name}" for name in names), thresholds)
    if strategy != "default":
        client.set_generation_strategy(
            ParetoSetStrategy(cone=cone if strategy == "cone" else None, seed=seed)
        )
    start = time.process_time()
    with suppress(OptimizationComplete):
        for _ in range(trials):
            ((index, point),) = client.get_next_trials(1).items()
            values = truth([point])[0] + generator.normal(0, 0.05 * spread)
            client.complete_trial(index, dict(zip(names, values.tolist(), strict=True)))
    if strategy == "default":
        answer = truth([point for point, *_ in client.get_pareto_frontier()])
    else:
        answer = truth(get_result(client).parameterizations)
    seconds = time.process_time() - start
    extremes = cone.bind(names).W.numpy() * spread
    weights = np.random.default_rng(0).dirichlet(np.ones(len(extremes)), 200) @ (
        extremes / extremes.sum(1, keepdims=True)
    )
    gains = (reference - np.vstack([answer, reference])) / spread
    return {
        "hypervolume": moocore.hypervolume(np.vstack([answer, reference]), ref=reference),
        "utility": (gains @ weights.T).max(0).mean(),
        "seconds": seconds,
    }


def _rows(strategy, trials):
    return [
        (
            [problem],
            [
                Cell(ax_run, 10, problem=problem, strategy=strategy, trials=trials),
                Cell(
                    ax_run,
                    2 if problem == "VehicleSafety" else 3,
                    problem=problem,
                    strategy="default",
                    trials=60,
                ),
            ],
        )
        for problem in PROBLEMS
    ]


REPORTS = [
    Report(
        "ax hypervolume",
        ["Problem", "Runs (ours, Ax)", "Our hypervolume", "Ax's", "Our CPU s", "Ax's"],
        _rows("orthant", 60),
        lambda *both: [
            ", ".join(str(len(runs)) for runs in both),
            *(mean(runs["hypervolume"], 3) for runs in both),
            *(figure(runs["seconds"].mean()) for runs in both),
        ],
    ),
    Report(
        "ax cone",
        ["Problem", "Our utility at 30 trials", "Ax's at 60"],
        _rows("cone", 30),
        lambda *both: [mean(runs["utility"], 3) for runs in both],
    ),
]
