"""Reading what format versions 1 to 4 kept. The fit, the plan and any stop are worked out anew."""

import ast
import re
from typing import Any

import numpy as np
from ax.generation_strategy.generation_strategy import GenerationStrategy

from botorch_vecopt.ax import pages
from botorch_vecopt.ax.objectives import name_of
from botorch_vecopt.ax.spaces import space_of
from botorch_vecopt.question.migration import old_arguments
from botorch_vecopt.trials.replay import Stored
from botorch_vecopt.trials.settings import Settings

_STATE = "botorch_vecopt.ax.state"


def read_settings(text: str) -> Settings:
    content, version = pages.unpack("settings", text)
    return content if version >= 5 else Settings().then(old_arguments(content))


def read_state(text: str) -> Stored:
    content, version = pages.unpack("state", text)
    return content if version >= 5 else _old_state(content)


def _old_state(data: dict[str, Any]) -> Stored:
    return Stored.of_old(
        data, [name_of([(name, weight) for name, weight in terms]) for terms in data["metrics"]]
    )


def move_to_pages(strategy: GenerationStrategy) -> None:
    """Versions 1 and 2 kept the settings on the node, and the state on the newest run."""
    arguments, version = pages.unpack("settings", strategy._curr.settings)
    if version >= 3 or pages.read(strategy, "settings"):
        return
    notes = {"objectives": arguments.pop("objectives") or [], "constraints": [], "parameters": []}
    if stored := strategy._generator_runs and strategy._generator_runs[-1]._generator_state_after_gen:
        state = pages.unpack("state", stored[_STATE])[0]
        # The description of the run is the one place that has the metrics, and the constraints' weights.
        description = state["setting"]
        found = re.findall(r"Constraint\(weights=(\{.*?\}), bound=(.*?)\)", description)
        notes["constraints"] = [
            [list(ast.literal_eval(terms).items()), float(bound)] for terms, bound in found
        ]
        metrics = re.search(r", (\[\[\(.*\)\]\]), array\(", description)
        data = {
            "metrics": ast.literal_eval(metrics[1]) if metrics else [],
            "state": state["memory"] | {"searched": state["searched"]},
            "seed": arguments["seed"],
            "pool": _old_pool(strategy, state),
        }
        pages.write(strategy, "state", pages.pack("state", _old_state(data)))
    pages.write(strategy, "settings", pages.pack("settings", Settings().then(old_arguments(arguments))))
    pages.write(strategy, "notes", pages.pack("notes", notes))


def _old_pool(strategy: GenerationStrategy, state: dict[str, Any]) -> np.ndarray | None:
    """Ordered numeric choices were kept as positions."""
    search_space = strategy.experiment.search_space
    if not state["setting"].startswith(f"[{search_space!r}"):
        return None
    pool = state["pool"].copy()
    for column, axis in zip(pool.T, space_of(search_space).axes, strict=True):
        if axis.levels is not None and not axis.coded:
            values = search_space[axis.name].values
            column[:] = np.interp(column, np.arange(len(values)), values)
    return pool
