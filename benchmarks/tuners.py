"""Runs on continuous problems: ours through each door, Optuna's GPSampler, and Ax's default strategy.

No one is told the noise. Each run returns the points tried, its estimated front, and its CPU seconds.
"""

import time
from contextlib import suppress

import moocore
import numpy as np
import optuna
import torch
from ax.api.client import Client
from ax.api.configs import RangeParameterConfig
from ax.exceptions.core import OptimizationComplete
from botorch.test_functions import synthetic

from benchmarks.landscapes import BUMPY, Landscape, landscape
from benchmarks.runs import advance
from botorch_vecopt import Space, Study
from botorch_vecopt import ax as ax_door
from botorch_vecopt import optuna as optuna_door


class _Bench:
    """Evaluates points, and keeps that time off the clock."""

    def __init__(self, problem: Landscape, seed: int) -> None:
        self.problem, self.generator, self.points = problem, np.random.default_rng(seed), []
        self.inputs = [f"x{k:02}" for k in range(problem.dim)]
        problem.measure(np.zeros(problem.dim), np.random.default_rng(0))
        self.limits = (
            dict(zip(problem.names, problem.reference.tolist(), strict=True)) if problem.thresholds else {}
        )
        self._start = time.process_time()

    def point(self, parameters) -> list[float]:
        return [float(parameters[name]) for name in self.inputs]

    def __call__(self, parameters) -> dict[str, float]:
        start = time.process_time()
        self.points.append(self.point(parameters))
        values = self.problem.measure(np.array(self.points[-1]), self.generator)
        self._start += time.process_time() - start
        return dict(zip(self.problem.names, values, strict=True))

    def report(self, front) -> dict:
        return {
            "problem": self.problem.name,
            "seconds": time.process_time() - self._start,
            "points": self.points,
            "front": list(map(self.point, front)),
        }


def _through_optuna(bench: _Bench, sampler, trials: int) -> optuna.Study:
    def objective(trial):
        values = bench({name: trial.suggest_float(name, 0, 1) for name in bench.inputs})
        for name, limit in bench.limits.items():
            trial.set_constraint(f"{name} over", values[name] - limit)
        return list(values.values())

    study = optuna.create_study(directions=["minimize"] * len(bench.problem.names), sampler=sampler)
    study.optimize(objective, trials)
    return study


def _through_ax(bench: _Bench, seed: int, trials: int, strategy=None, weighted: bool = False) -> Client:
    client, problem = Client(random_seed=seed), bench.problem
    client.configure_experiment([RangeParameterConfig(name, (0, 1), "float") for name in bench.inputs])
    limits = [f"{name} <= {limit}" for name, limit in bench.limits.items()]
    client.configure_optimization(
        "-total" if weighted else ", ".join(f"-{name}" for name in problem.names), limits
    )
    if strategy is not None:
        client.set_generation_strategy(strategy)
    with suppress(OptimizationComplete):
        for _ in range(trials):
            ((index, point),) = client.get_next_trials(1).items()
            values = bench(point)
            total = {"total": float(np.sum(list(values.values()) / problem.spread))}
            kept = {name: values[name] for name in bench.limits}
            client.complete_trial(index, total | kept if weighted else values)
    return client


def _study(bench: _Bench, trials: int, **settings) -> Study:
    space = Space(dict.fromkeys(bench.inputs, (0, 1)))
    limits = [f"{name} <= {limit}" for name, limit in bench.limits.items()]
    return Study(
        space,
        [f"-{name}" for name in bench.problem.names],
        constraints=limits,
        max_evaluations=trials,
        **settings,
    )


def rival_run(seed: int, problem: str, name: str) -> dict:
    bench = _Bench(landscape(problem), seed)
    if name == "GPSampler":
        study = _through_optuna(bench, optuna.samplers.GPSampler(seed=seed), 60)
        front = [trial.params for trial in study.best_trials]
    elif name == "Ax":
        front = [point for point, *_ in _through_ax(bench, seed, 60).get_pareto_frontier()]
    else:
        _through_ax(bench, seed, 40, weighted=True)
        front = []
    return bench.report(front) | {"name": name}


def own_run(
    seed: int,
    problem: str,
    trials: int = 40,
    cone: bool = True,
    door: str = "Study",
    guarantee: str = "cover",
) -> dict:
    """The front is that of the estimates over the pool, and the list has three points."""
    bench = _Bench(landscape(problem), seed)
    settings = {"cone": bench.problem.cone if cone else None, "guarantee": guarantee, "seed": seed}
    if door == "Optuna":
        result = optuna_door.get_result(
            _through_optuna(bench, optuna_door.ParetoSetSampler(**settings), trials)
        )
    elif door == "Ax":
        result = ax_door.get_result(_through_ax(bench, seed, trials, ax_door.ParetoSetStrategy(**settings)))
    else:
        study = _study(bench, trials, **settings)
        result = study.optimize(lambda arm: bench(study.pool.iloc[arm]), progress=False)
    frame = result.to_frame()
    front = frame[moocore.is_nondominated(frame[result.problem.objectives])]
    report = bench.report(front.to_dict("records"))
    return report | {"listed": list(map(bench.point, result.shortlist(3).to_frame().to_dict("records")))}


def certificate_run(seed: int, problem: str, offset: int = 0) -> dict:
    """The regret certificate at ε = 0.1 standard deviations, judged against the whole space."""
    seed += offset
    bench = _Bench(landscape(problem), seed)
    study = _study(
        bench, 240, cone=bench.problem.cone, epsilon=bench.problem.spread / 10, guarantee="regret", seed=seed
    )
    advance(study, lambda arms: list(map(bench, study.parameterizations(arms))), 0.1)
    result = study.result()
    listed = list(map(bench.point, study.parameterizations(result.pareto)))
    right = bool(listed) and bench.problem.regret(listed) <= 0.1
    return {"evaluations": result.num_evaluations, "certified": result.certified, "right": right}


def bumpy_run(seed: int, problem: str, offset: int = 0) -> dict:
    """Default settings, judged against the known optimum. Odd seeds have a noise of ε / 5."""
    seed += offset
    kind, arguments, epsilon = BUMPY[problem]
    function = getattr(synthetic, kind)(**arguments)
    space = Space({f"x{k}": tuple(ends) for k, ends in enumerate(function.bounds.T.tolist())})
    study = Study(space, ["-y"], epsilon, seed=seed)
    generator = np.random.default_rng(seed)

    def truth(arms):
        return function.evaluate_true(torch.tensor(study.pool.iloc[arms].to_numpy())).numpy()

    advance(study, lambda arms: generator.normal(truth(arms), epsilon / 5 * (seed % 2)), 0.1)
    result = study.result()
    right = bool(truth(result.pareto).max() <= function.optimal_value + epsilon)
    return {"evaluations": result.num_evaluations, "certified": result.certified, "right": right}
