"""A problem with other objectives or constraints, which keeps what was said of each metric."""

from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from botorch_vecopt.inputs.names import Name, parse_objectives
from botorch_vecopt.order.cone import Cone
from botorch_vecopt.problem.problem import Problem, check_choices, parse_epsilon, whole_number
from botorch_vecopt.problem.units import carried_units, stated_units


def settings_of(problem: Problem) -> dict[Name, dict[str, Any]]:
    """Each metric's ε and, if it is measured, its noise, bounds and cost."""
    found = {
        name: {"epsilon": epsilon} for name, epsilon in zip(problem.metrics, problem.epsilon, strict=True)
    }
    for index, name in enumerate(problem.measured):
        found[name]["variance"] = problem.noise.variance[index]
        for key, values in (("bounds", problem.noise.bounds), ("cost", problem.costs)):
            found[name] |= {} if values is None else {key: values[index]}
    return found


def with_settings(
    problem: Problem, cone: Cone | None, epsilon: Any, delta: Any, max_evaluations: Any
) -> Problem:
    """The problem with those of these settings that are not None."""
    problem = replace(problem, cone=cone or problem.cone, delta=problem.delta if delta is None else delta)
    check_choices(problem.cone, problem.delta, problem.guarantee)
    problem.cone.facets(problem.objectives, problem.signs)
    if epsilon is not None:
        problem = replace(
            problem, epsilon=parse_epsilon(epsilon, problem.metrics, len(problem.signs), problem.epsilon)
        )
    if max_evaluations is not None:
        problem = replace(problem, max_evaluations=whole_number(max_evaluations, "max_evaluations", 1))
    return problem


def with_metrics(
    old: Problem,
    objectives: Any,
    constraints: Any,
    cone: Cone | None,
    known: Collection[str],
    columns: Collection[Any],
    shelved: Mapping[Name, dict[str, Any]],
) -> Problem:
    """The problem with any other objectives and constraints.

    ``shelved`` has the settings of earlier metrics.
    """
    if objectives is None:
        signed = [
            "-" * bool(sign < 0) + str(name) for name, sign in zip(old.objectives, old.signs, strict=True)
        ]
        objectives = signed if isinstance(old.metrics[0], str) else len(signed)
    new = Problem.parse(
        objectives,
        cone=cone or _cone_for(old, parse_objectives(objectives)[0]),
        constraints=[*old.constraints, *old.filters] if constraints is None else constraints,
        known=known,
        columns=columns,
    )
    if not set(new.measured) & {*old.measured, *shelved}:
        raise ValueError(
            f"None of {new.measured} is among the study's metrics, {old.measured}. Start a new study."
        )
    return _carried_over(old, new, shelved)


def units_for(units: np.ndarray, old: Problem, new: Problem) -> np.ndarray:
    """The ``T`` units of the ``new`` problem, given those in use under the ``old``."""
    before = dict(zip(old.metrics, zip(units, stated_units(old), strict=True), strict=True))
    kept, stated = np.array([before.get(name, (np.nan, np.nan)) for name in new.metrics]).T
    return carried_units(kept, stated, stated_units(new))


def _carried_over(old: Problem, new: Problem, shelved: Mapping[Name, dict[str, Any]]) -> Problem:
    """``new``, which has only metrics and a cone yet, with the settings of ``old`` and the ``shelved``."""
    settings = {**shelved, **settings_of(old)}

    def each(names: list[Name], key: str, default: Any) -> np.ndarray:
        return np.array([settings.get(name, {}).get(key, default) for name in names], dtype=float)

    epsilon, correlation = each(new.metrics, "epsilon", np.nan), old.noise.correlation
    if correlation is not None:
        places = np.array([[name == other for other in old.measured] for name in new.measured])
        correlation = np.where(np.eye(len(places)), 1, places @ correlation @ places.T)
    bounds = each(new.measured, "bounds", (-np.inf, np.inf))
    return replace(
        new,
        epsilon=np.zeros_like(epsilon) if old.exact else np.where(epsilon > 0, epsilon, np.nan),
        noise=replace(
            old.noise,
            variance=each(new.measured, "variance", np.nan),
            correlation=correlation,
            bounds=bounds if np.isfinite(bounds).any() else None,
        ),
        # A new metric is taken to cost as much as the dearest.
        costs=None if old.costs is None else each(new.measured, "cost", old.costs.max()),
        delta=old.delta,
        guarantee=old.guarantee,
        max_evaluations=old.max_evaluations,
        seed=old.seed,
    )


def _cone_for(old: Problem, names: list[Name]) -> Cone | None:
    """The old cone for these objectives, or None for the orthant. One that goes by position cannot follow."""
    if names == old.objectives:
        return old.cone
    if np.array_equal(old.cone.facets(old.objectives, old.signs), np.eye(len(old.signs))):
        return None
    if not old.cone.named or not set(old.cone.named) <= set(names):
        raise ValueError(
            f"The cone is for the objectives {old.objectives}. Give one for {names} too: revise(cone=)."
        )
    return old.cone
