"""Small Ax experiments that several tests share."""

import numpy as np
from ax.api.client import Client
from ax.api.configs import RangeParameterConfig
from ax.exceptions.core import OptimizationComplete

from botorch_vecopt.ax import ParetoSetStrategy

GRID = [RangeParameterConfig("a", (0, 7), "int"), RangeParameterConfig("b", (0, 4), "int")]
PLANE = [RangeParameterConfig("a", (0, 7), "float"), RangeParameterConfig("b", (0, 4), "float")]


def outcomes(point):
    """The front is b = 0. Higher ``a`` buys gain with loss."""
    a, b = point["a"], point["b"]
    return {"gain": float(np.sqrt(a + 1) - 0.3 * b), "loss": 0.2 * a + 0.3 * b}


def client_for(
    parameters=GRID,
    objective="gain, -loss",
    constraints=None,
    limits=None,
    storage=None,
    client=None,
    **settings,
):
    client = client or Client(storage_config=storage)
    client.configure_experiment(parameters, limits, name="experiment")
    client.configure_optimization(objective, constraints)
    client.set_generation_strategy(
        ParetoSetStrategy(**{"epsilon": 0.05, "noise_std": 0, "seed": 0} | settings)
    )
    return client


def run(client, evaluate=outcomes, q=4, rounds=200):
    """Returns the parameterizations asked."""
    asked = []
    try:
        for _ in range(rounds):
            for index, point in client.get_next_trials(q).items():
                client.complete_trial(index, evaluate(point))
                asked.append(point)
    except OptimizationComplete:
        pass
    return asked


def returned(result):
    return sorted((point["a"], point["b"]) for point in result.parameterizations)
