"""An Ax search space as a matrix of points.

A point has one column per tunable parameter: the value of a range, the position of a choice, or NaN where
a hierarchy switches the parameter off.
"""

import itertools
import math
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from ax.core.parameter import ChoiceParameter, DerivedParameter, FixedParameter, ParameterType, RangeParameter
from ax.core.search_space import SearchSpace
from scipy.stats import qmc

MAX_ENUMERATED = 10_000


class Points:
    """Converts between parameterizations, points and features."""

    def __init__(self, search_space: SearchSpace) -> None:
        self._space = search_space
        self._tunable = [
            p for p in search_space.parameters.values() if isinstance(p, RangeParameter | ChoiceParameter)
        ]
        if not self._tunable:
            raise ValueError("The search space has no parameter to tune.")
        self._column = {parameter.name: column for column, parameter in enumerate(self._tunable)}
        choice = np.array([isinstance(p, ChoiceParameter) for p in self._tunable])
        self._whole = choice | [p.parameter_type == ParameterType.INT for p in self._tunable]
        self._logged = ~choice & [getattr(p, "log_scale", False) for p in self._tunable]
        bounds = [
            (0, len(p.values) - 1) if isinstance(p, ChoiceParameter) else (p.lower, p.upper)
            for p in self._tunable
        ]
        self._low, self._high = np.array(bounds, dtype=float).T
        self._unordered = choice & [not getattr(p, "is_ordered", True) for p in self._tunable]
        self.categorical = tuple(np.flatnonzero(self._unordered).tolist())
        self.width = len(self._tunable)

    def _warped(self, points: np.ndarray) -> np.ndarray:
        return np.where(self._logged, np.log(np.maximum(points, 1e-300)), points)

    def _unit(self, points: np.ndarray, margin: np.ndarray | float) -> np.ndarray:
        low, high = self._warped(self._low - margin), self._warped(self._high + margin)
        return (self._warped(points) - low) / (high - low)

    def features(self, points: np.ndarray) -> np.ndarray:
        """The unit cube, on a log scale where the parameter has one; codes for unordered choices."""
        return np.where(
            self._unordered, np.nan_to_num(points, nan=-1), np.nan_to_num(self._unit(points, 0), nan=0.5)
        )

    def _from_unit(self, unit: np.ndarray) -> np.ndarray:
        """The valid points among those that the unit cube maps to. Whole numbers get equal shares of it."""
        low, high = self._warped(self._low - self._whole / 2), self._warped(self._high + self._whole / 2)
        points = low + unit.clip(0, 1) * (high - low)
        points[:, self._logged] = np.exp(points[:, self._logged])
        points = np.where(self._whole, points.round(), points).clip(self._low, self._high)
        for column, parameter in enumerate(self._tunable):
            if (digits := getattr(parameter, "digits", None)) is not None:
                points[:, column] = [round(value, digits) for value in points[:, column].tolist()]
        return self._valid(points)

    def _valid(self, points: np.ndarray) -> np.ndarray:
        """Switch off inactive parameters, and keep the distinct points that meet the constraints."""
        if self._space.is_hierarchical:
            active = np.zeros(points.shape, dtype=bool)
            stack = [
                (parameter, np.ones(len(points), dtype=bool))
                for parameter in self._space.top_level_parameters.values()
            ]
            while stack:
                parameter, rows = stack.pop()
                if (column := self._column.get(parameter.name)) is not None:
                    active[:, column] |= rows
                for value, children in (parameter.dependents if parameter.is_hierarchical else {}).items():
                    taken = (
                        rows
                        if column is None
                        else rows & (points[:, column] == parameter.values.index(value))
                    )
                    stack += [(self._space[child], taken) for child in children]
            points = np.where(active, points, np.nan)
        for constraint in self._space.parameter_constraints:
            total = sum(
                weight * self._numbers(points, name) for name, weight in constraint.constraint_dict.items()
            )
            points = points[~(total > constraint.bound + 1e-9)]
        return points[~pd.DataFrame(points).duplicated().to_numpy()]

    def _numbers(self, points: np.ndarray, name: str) -> np.ndarray:
        if isinstance(self._space[name], RangeParameter):
            return points[:, self._column[name]]
        return np.array([self.parameterization(point).get(name, np.nan) for point in points], dtype=float)

    @property
    def enumerable(self) -> bool:
        """Whether the space is finite and small."""
        sizes = (self._high - self._low + 1).tolist()
        return bool(self._whole.all()) and math.prod(sizes) <= MAX_ENUMERATED

    def every(self) -> np.ndarray:
        levels = [np.arange(low, high + 1) for low, high in zip(self._low, self._high, strict=True)]
        return self._valid(np.array(list(itertools.product(*levels))))

    def sample(self, count: int, generator: np.random.Generator) -> np.ndarray:
        """Up to ``count`` quasi-random points. Under tight constraints, a walk from them adds more."""
        sobol, points = qmc.Sobol(self.width, rng=generator), np.empty((0, self.width))
        size = 1 << (count - 1).bit_length()
        while len(points) < count and sobol.num_generated < 2**17:
            points = self._valid(
                np.concatenate([points, self._from_unit(sobol.random(max(size, sobol.num_generated)))])
            )
        for _ in range(8):
            if 0 < len(points) < count:
                points = self._valid(np.concatenate([points, self.near(points, count, generator)]))
        return points[:count]

    def near(self, points: np.ndarray, count: int, generator: np.random.Generator) -> np.ndarray:
        """Up to ``count`` valid neighbours of ``points``, at several distances. Some land on the bounds."""
        shape = count, self.width
        start, other = self._unit(points[generator.integers(len(points), size=(2, count))], self._whole / 2)
        moved = generator.random(shape) < generator.uniform(min(1 / self.width, 1), 1, (count, 1))
        steps = moved * generator.standard_normal(shape) * np.exp(generator.uniform(-4.5, -0.7, (count, 1)))
        towards = (
            (generator.random((count, 1)) < 0.3) * generator.random((count, 1)) * np.nan_to_num(other - start)
        )
        redrawn = np.isnan(start) | (self._whole & (generator.random(shape) < 0.5 / self.width))
        unit = np.where(self._unordered, start, start + steps + towards)
        return self._from_unit(np.where(redrawn, generator.random(shape), unit))

    def parameterization(self, point: np.ndarray) -> dict[str, Any]:
        values = {
            p.name: p.values[int(number)] if isinstance(p, ChoiceParameter) else p.cast(number)
            for p, number in zip(self._tunable, point.tolist(), strict=True)
            if not math.isnan(number)
        }
        return self._completed(values)

    def _completed(self, values: dict[str, Any]) -> dict[str, Any]:
        """Add the fixed and the derived parameters, and drop those that are switched off."""
        parameters = self._space.parameters
        values = {name: p.value for name, p in parameters.items() if isinstance(p, FixedParameter)} | values
        for name, parameter in parameters.items():
            if isinstance(parameter, DerivedParameter) and set(parameter.parameter_names_to_weights) <= set(
                values
            ):
                values.setdefault(name, parameter.compute(values))
        if self._space.is_hierarchical:
            values = self._space._cast_parameterization(values, check_all_parameters_present=False)
        return {name: values[name] for name in parameters if name in values}

    def point(self, parameters: Mapping[str, Any]) -> np.ndarray | None:
        """The point of a parameterization, which may lie out of bounds. None if it has an unknown choice."""
        if self._space.is_hierarchical:
            parameters = self._completed(dict(parameters))
        point = np.full(self.width, np.nan)
        for column, parameter in enumerate(self._tunable):
            if (value := parameters.get(parameter.name)) is None:
                continue
            if isinstance(parameter, ChoiceParameter) and value not in parameter.values:
                return None
            point[column] = parameter.values.index(value) if isinstance(parameter, ChoiceParameter) else value
        return point

    def holds(self, parameters: Mapping[str, Any]) -> bool:
        return self._space.check_membership(self._completed(dict(parameters)))

    def from_rows(self, rows: list[dict[str, Any]]) -> np.ndarray:
        """A user's pool, checked against the space."""
        points = []
        for number, row in enumerate(rows):
            try:
                if unknown := set(row) - set(self._space.parameters):
                    raise ValueError(f"the search space has no parameter {sorted(unknown)}")
                values = self._completed(
                    {name: _as_value(self._space[name], value) for name, value in row.items()}
                )
                self._space.check_membership(values, raise_error=True)
            except (ValueError, RuntimeError, TypeError) as error:
                raise ValueError(f"Row {number} of the pool is not in the search space: {error}") from None
            points.append(self.point(values))
        return np.array(points, dtype=float)


def _as_value(parameter: Any, value: Any) -> Any:
    """A DataFrame's cell as the parameter's own type, where nothing but rounding is lost by that."""
    if isinstance(value, str) or parameter.parameter_type == ParameterType.STRING:
        return value
    levels = parameter.values if isinstance(parameter, ChoiceParameter) else []
    if value not in levels and (
        close := [level for level in levels if math.isclose(level, value, rel_tol=1e-6)]
    ):
        return close[0]
    cast = parameter.python_type(value)
    return cast if cast == value else value


def keys(points: np.ndarray) -> list[bytes]:
    """Hashable forms, equal for equal points."""
    return [row.tobytes() for row in np.nan_to_num(points + 0.0, nan=np.inf)]
