"""Ax's search spaces and parameterizations, as ours and their points."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from ax.core.parameter import ChoiceParameter, DerivedParameter, FixedParameter, ParameterType, RangeParameter
from ax.core.search_space import SearchSpace as AxSearchSpace
from ax.exceptions.core import UnsupportedError

from botorch_vecopt.domains.parameter import Parameter
from botorch_vecopt.domains.search_space import LinearConstraint, SearchSpace
from botorch_vecopt.domains.space import as_number
from botorch_vecopt.inputs.labels import same

_KINDS = RangeParameter, ChoiceParameter, FixedParameter, DerivedParameter


class Points:
    """Converts between parameterizations and the points of `space`."""

    def __init__(self, search_space: AxSearchSpace) -> None:
        self._ax = search_space
        if unknown := [p for p in search_space.parameters.values() if not isinstance(p, _KINDS)]:
            raise UnsupportedError(f"ParetoSetStrategy does not know parameters like {unknown[0]}.")
        self.tunable = list(search_space.tunable_parameters.values())
        if not self.tunable:
            raise ValueError("The search space has no parameter to tune.")
        self._hierarchical = search_space.is_hierarchical
        names = [parameter.name for parameter in self.tunable]
        constraints = tuple(
            LinearConstraint(
                tuple(float(limit.constraint_dict.get(name, 0)) for name in names),
                float(limit.bound),
                limit.is_equality,
            )
            for limit in search_space.parameter_constraints
        )
        conditions = _conditions(search_space, names)
        parameters = tuple(replace(_translated(p), conditions=conditions[p.name]) for p in self.tunable)
        self.space = SearchSpace(parameters, constraints)

    def parameterizations(self, points: np.ndarray) -> list[dict[str, Any]]:
        """The parameters of ``n × d`` points."""
        return list(map(self._parameterization, points))

    def _parameterization(self, point: np.ndarray) -> dict[str, Any]:
        """The values of a point's ``d`` numbers, with the fixed and the derived parameters."""
        values = {
            p.name: p.values[int(number)] if _coded(p) else p.cast(number)
            for p, number in zip(self.tunable, point.tolist(), strict=True)
            if not math.isnan(number)
        }
        parameters = self._ax.parameters
        for name, p in self._ax.nontunable_parameters.items():
            if isinstance(p, FixedParameter):
                values[name] = p.value
            elif set(p.parameter_names_to_weights) <= set(values):
                values[name] = p.compute(values)
        if self._hierarchical:
            values = self._ax._cast_parameterization(values, check_all_parameters_present=False)
        return {name: values[name] for name in parameters if name in values}

    def points(
        self, rows: Sequence[Mapping[str, Any]], defaults: Mapping[str, Any]
    ) -> tuple[np.ndarray, np.ndarray]:
        """The ``n × d`` points of parameterizations, maybe out of bounds, and which of them could be read.

        One cannot be read if it lacks a value, has an unknown choice, or has another value of a fixed one.
        """
        rows = [{**defaults, **{k: v for k, v in row.items() if v is not None}} for row in rows]
        numbers = [[_number(p, row.get(p.name)) for p in self.tunable] for row in rows]
        points, readable = self.space.read(np.reshape(numbers, (-1, self.space.width)))
        for name, p in self._ax.nontunable_parameters.items():
            if isinstance(p, FixedParameter):
                readable &= np.array([same(row.get(name, p.value), p.value) for row in rows], dtype=bool)
        return points, readable

    def trial_points(self, rows: Sequence[Mapping[str, Any]]) -> tuple[np.ndarray, np.ndarray]:
        """`points` for trials, which may be older than some parameters."""
        return self.points(rows, self._ax.backfill_values())

    def pool_points(self, rows: list[dict[str, Any]]) -> np.ndarray:
        """A user's pool, checked against the space, less the rows that a pinned parameter rules out."""
        if unknown := {name for row in rows for name in row} - set(self._ax.parameters):
            raise ValueError(f"The pool has columns that are not in the search space: {sorted(unknown)}.")
        pinned = {p.name: _pinned(p) for p in self.tunable if _pinned(p) is not None}
        points, readable = self.points(rows, self._ax.backfill_values() | pinned)
        unpinned = tuple(replace(parameter, pinned=None) for parameter in self.space.parameters)
        if not (inside := readable & replace(self.space, parameters=unpinned).contains(points)).all():
            row = int(inside.argmin())
            raise ValueError(f"Row {row} of the pool is not in the search space: {rows[row]} in {self._ax}.")
        if not (usable := self.space.contains(points)).any():
            raise ValueError(f"No row of the pool has the values that the search space asks for: {pinned}.")
        return points[usable]


def _coded(parameter: Any) -> bool:
    """Whether a point holds this parameter's position among its choices, and not its value."""
    return isinstance(parameter, ChoiceParameter) and not (parameter.is_numeric and parameter.is_ordered)


def _pinned(parameter: Any) -> Any:
    """A disabled parameter's default, or the target of a fidelity or a task."""
    if parameter.is_disabled:
        return parameter.default_value
    return parameter.target_value if parameter.is_fidelity or getattr(parameter, "is_task", False) else None


def _translated(parameter: Any) -> Parameter:
    pinned = None if _pinned(parameter) is None else _number(parameter, _pinned(parameter))
    if isinstance(parameter, RangeParameter):
        scale = "log" if parameter.log_scale else "logit" if parameter.logit_scale else "linear"
        digits = 0 if parameter.parameter_type == ParameterType.INT else parameter.digits
        return Parameter(float(parameter.lower), float(parameter.upper), scale, digits, pinned=pinned)  # type: ignore[arg-type]
    levels = tuple(
        sorted(map(float, range(len(parameter.values)) if _coded(parameter) else parameter.values))
    )
    return Parameter(
        levels[0],
        levels[-1],
        "log" if parameter.log_scale else "linear",
        levels=levels,
        ordered=parameter.is_ordered,
        pinned=pinned,
    )


def _conditions(search_space: AxSearchSpace, names: list[str]) -> dict[str, tuple[tuple[int, float], ...]]:
    """For each parameter, what its ancestors in the hierarchy must be."""
    conditions: dict[str, tuple[tuple[int, float], ...]] = dict.fromkeys(
        search_space.top_level_parameters, ()
    )
    parents = list(conditions)
    for name in parents:
        parent = search_space[name]
        for value, children in (parent.dependents if parent.is_hierarchical else {}).items():
            own = ((names.index(name), _number(parent, value)),) if name in names else ()
            conditions |= dict.fromkeys(children, conditions[name] + own)
            parents += children
    return conditions


def _number(parameter: Any, value: Any) -> float:
    """A value as a point holds it, or NaN if it has no place there."""
    if not _coded(parameter):
        return as_number(value)
    if value in parameter.values:
        return float(parameter.values.index(value))
    return next((float(code) for code, level in enumerate(parameter.values) if same(value, level)), math.nan)
