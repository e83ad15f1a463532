"""Reading what format versions 1 and 2 kept: the settings on the node, and the state on the newest run."""

import ast
import re
from typing import Any

import numpy as np
from ax.core.parameter import ChoiceParameter
from ax.generation_strategy.generation_strategy import GenerationStrategy

from botorch_vecopt.ax import pages
from botorch_vecopt.ax.points import Points
from botorch_vecopt.engine.state import RunState
from botorch_vecopt.trials.replay import Stored

_STATE = "botorch_vecopt.ax.state"


def upgrade(strategy: GenerationStrategy) -> None:
    """Copy an earlier version's settings, notes and state to pages, unless that has been done."""
    settings, version = pages.unpack("settings", strategy._curr.settings)
    if version >= 3 or pages.read(strategy, "settings"):
        return
    notes = {"objectives": settings.pop("objectives") or [], "constraints": [], "parameters": []}
    if stored := strategy._generator_runs and strategy._generator_runs[-1]._generator_state_after_gen:
        state = pages.unpack("state", stored[_STATE])[0]
        # The description of the run is the one place that has the constraints' weights.
        found = re.findall(r"Constraint\(weights=(\{.*?\}), bound=(.*?)\)", state["setting"])
        notes["constraints"] = [
            [list(ast.literal_eval(terms).items()), float(bound)] for terms, bound in found
        ]
        pages.write(
            strategy, "state", pages.pack("state", _upgraded_state(strategy, state, settings["seed"]))
        )
    pages.write(strategy, "settings", pages.pack("settings", settings))
    pages.write(strategy, "notes", pages.pack("notes", notes))


def _upgraded_state(strategy: GenerationStrategy, state: dict[str, Any], seed: int) -> dict[str, Any]:
    search_space = strategy.experiment.search_space
    points, pool = Points(search_space), None
    if state["setting"].startswith(f"[{search_space!r}"):
        pool = state["pool"].copy()
        for column, p in zip(pool.T, points.tunable, strict=True):
            if isinstance(p, ChoiceParameter) and p.is_numeric and p.is_ordered:  # These were positions.
                column[:] = np.interp(column, np.arange(len(p.values)), p.values)
        # Equalities and pinned parameters were not honoured, and a pool that breaks them is drawn anew.
        pool = pool if points.space.contains(pool).all() else None
    # The tolerances stay. The fit, the plan and any stop are worked out anew.
    kept = RunState(state["memory"]["units"], asked=state["memory"]["asked"], searched=state["searched"])
    return vars(Stored(repr(points.space), pool, seed, kept.to_dict(), _metrics(state["setting"])))


def _metrics(setting: str) -> list[Any]:
    found = re.search(r", (\[\[\(.*\)\]\]), array\(", setting)
    return [sorted(map(list, terms)) for terms in ast.literal_eval(found[1])] if found else []
