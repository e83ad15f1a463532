"""Ax's search spaces and parameterizations, in our terms."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from ax.core.parameter import ChoiceParameter, DerivedParameter, FixedParameter, ParameterType, RangeParameter
from ax.core.search_space import SearchSpace as AxSearchSpace
from ax.exceptions.core import UnsupportedError

from botorch_vecopt.domains.axis import Axis, Conditions, Scale
from botorch_vecopt.domains.search_space import Parameters, SearchSpace
from botorch_vecopt.inputs.labels import same
from botorch_vecopt.problem.constraints import Constraint

_KINDS = RangeParameter, ChoiceParameter, FixedParameter, DerivedParameter


def space_of(search_space: AxSearchSpace) -> SearchSpace:
    """An axis for each parameter that is tuned."""
    if unknown := [each for each in search_space.parameters.values() if not isinstance(each, _KINDS)]:
        raise UnsupportedError(f"ParetoSetStrategy does not know parameters like {unknown[0]}.")
    axes = {name: _axis(each) for name, each in search_space.tunable_parameters.items()}
    if not axes:
        raise ValueError("The search space has no parameter to tune.")
    conditions = _conditions(search_space, axes)
    constraints = [
        Constraint.at_most(each.constraint_dict, each.bound, each.is_equality)
        for each in search_space.parameter_constraints
    ]
    return SearchSpace(
        tuple(replace(axis, conditions=conditions[name]) for name, axis in axes.items()), tuple(constraints)
    )


class Conversion:
    """Between Ax's parameterizations, which have fixed and derived parameters too, and ours."""

    def __init__(self, search_space: AxSearchSpace) -> None:
        self._space = search_space
        self._hierarchical = search_space.is_hierarchical
        self._backfill = search_space.backfill_values()
        others = search_space.nontunable_parameters.items()
        self._fixed = {name: each.value for name, each in others if isinstance(each, FixedParameter)}
        self._derived = {name: each for name, each in others if isinstance(each, DerivedParameter)}

    def complete(self, row: Parameters) -> Parameters:
        """One of ours as Ax's."""
        parameters = self._space.parameters
        values = {name: parameters[name].cast(value) for name, value in row.items()} | self._fixed
        for name, derived in self._derived.items():
            if set(derived.parameter_names_to_weights) <= set(values):
                values[name] = derived.compute(values)
        if self._hierarchical:
            values = self._space._cast_parameterization(values, check_all_parameters_present=False)
        return {name: values[name] for name in parameters if name in values}

    def read(self, row: Mapping[str, Any]) -> Parameters | None:
        """One of Ax's, which may be older than some parameters; or None if it has another fixed value."""
        values = self._backfill | {name: value for name, value in row.items() if value is not None}
        if all(same(values.get(name, value), value) for name, value in self._fixed.items()):
            return values
        return None

    def read_pool(self, rows: Sequence[Mapping[str, Any]]) -> list[Parameters]:
        if unknown := {name for row in rows for name in row} - set(self._space.parameters):
            raise ValueError(f"The pool has columns that are not in the search space: {sorted(unknown)}.")
        pool = []
        for number, row in enumerate(rows):
            if (values := self.read(row)) is None:
                raise ValueError(
                    f"Row {number} of the pool is not in the search space, which fixes {self._fixed}: {row}."
                )
            pool.append(values)
        return pool


def _axis(parameter: Any) -> Axis:
    name = parameter.name
    scale: Scale = "log" if parameter.log_scale else "linear"
    if isinstance(parameter, RangeParameter):
        digits = 0 if parameter.parameter_type == ParameterType.INT else parameter.digits
        scale = "logit" if parameter.logit_scale else scale
        axis = Axis(name, float(parameter.lower), float(parameter.upper), scale, digits)
    elif parameter.is_numeric and parameter.is_ordered:
        axis = Axis.of_choices(name, parameter.values, parameter.log_scale)
    else:
        axis = Axis.of_codes(name, parameter.values, parameter.is_ordered)
    if parameter.is_disabled:
        return replace(axis, pinned=axis.number(parameter.default_value))
    if parameter.is_fidelity or getattr(parameter, "is_task", False):
        return replace(axis, pinned=axis.number(parameter.target_value))
    return axis


def _conditions(search_space: AxSearchSpace, axes: dict[str, Axis]) -> dict[str, Conditions]:
    """For each parameter, what its ancestors in the hierarchy must be."""
    conditions: dict[str, Conditions] = dict.fromkeys(search_space.top_level_parameters, ())
    parents = list(conditions)
    for name in parents:
        if not search_space[name].is_hierarchical:
            continue
        for value, children in search_space[name].dependents.items():
            inherited = conditions[name]
            if name in axes:
                inherited += ((list(axes).index(name), (axes[name].number(value),)),)
            conditions |= dict.fromkeys(children, inherited)
            parents += children
    return conditions
