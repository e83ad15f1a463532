"""The CPU time of suggestions through each front door, after some earlier results."""

import time
from typing import Any

import numpy as np
import pandas as pd
from ax.api.client import Client
from ax.api.configs import RangeParameterConfig
from ax.exceptions.core import OptimizationComplete

from benchmarks.peers import fitted
from benchmarks.runs import ALGORITHMS, measure
from benchmarks.tables import load
from botorch_vecopt import ParetoSetSampling, Study
from botorch_vecopt.ax import ParetoSetStrategy


def _study(X, arms, evaluate, **settings):
    Y = evaluate(arms)
    study = Study(X, Y.shape[1], noise_std=0.1, **settings)
    study.tell(arms, Y)
    while True:
        start = time.process_time()
        if not len(arms := study.ask(1)):
            return
        study.tell(arms, evaluate(arms))
        yield time.process_time() - start


def _botorch(X, arms, evaluate, **settings):
    """Fitting the user's model is not counted."""
    Y = evaluate(arms)
    sampler = ParetoSetSampling(fitted(X[arms], Y), **settings)
    while True:
        start = time.process_time()
        if not len(points := sampler(X)):
            return
        yield time.process_time() - start
        new = (points == X).all(1).nonzero()[0].numpy()
        arms, Y = np.r_[arms, new], np.r_[Y, evaluate(new)]
        sampler.model = sampler.model.condition_on_observations(
            points, X.new_tensor(Y[-1:]), noise=0.01 + 0 * X.new_tensor(Y[-1:])
        )


def _ax(X, arms, evaluate, **settings):
    """Only ``get_next_trials`` is counted: ``complete_trial`` costs the same under any strategy."""
    pool, Y, client = pd.DataFrame(X.numpy()).add_prefix("x"), evaluate(arms), Client()
    names = [f"y{k}" for k in range(Y.shape[1])]
    client.configure_experiment([RangeParameterConfig(name, (0, 1), "float") for name in pool])
    client.configure_optimization(", ".join(names))
    client.set_generation_strategy(ParetoSetStrategy(pool=pool, noise_std=0.1, **settings))
    for point, values in zip(pool.iloc[arms].to_dict("records"), Y.tolist(), strict=True):
        client.complete_trial(client.attach_trial(point), dict(zip(names, values, strict=True)))
    while True:
        start = time.process_time()
        try:
            ((index, point),) = client.get_next_trials(1).items()
        except OptimizationComplete:
            return
        yield time.process_time() - start
        values = evaluate((pool == point).all(axis=1).argmax())
        client.complete_trial(index, dict(zip(names, values.tolist(), strict=True)))


DOORS = {"Study": _study, "BoTorch": _botorch, "Ax": _ax}


def door_run(
    seed: int, table: str, algorithm: str, door: str, earlier: int = 30, epsilon: float = 0.1
) -> dict[str, Any]:
    """The mean of 20 suggestions, after a first one that sets everything up."""
    data = load(table)
    arms = np.random.default_rng(seed).choice(len(data.values), earlier, replace=False)
    steps = DOORS[door](
        data.features,
        arms,
        measure(data.values, 0.1, seed),
        algorithm=ALGORITHMS[algorithm],
        epsilon=epsilon,
        seed=seed,
    )
    return {"seconds": np.mean([seconds for _, seconds in zip(range(21), steps, strict=False)][1:])}
