"""A search space in the user's terms: named parameters, and their values."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any, Self

import numpy as np
import pandas as pd

from botorch_vecopt.domains.base import MAX_FEATURES
from botorch_vecopt.domains.encoding import suits_log
from botorch_vecopt.domains.parameter import Parameter
from botorch_vecopt.domains.search_space import SearchSpace
from botorch_vecopt.inputs.labels import same
from botorch_vecopt.problem.constraints import Relation, listed, parse_relation

MAX_LEVELS = 100_000


@dataclass(frozen=True)
class Axis:
    """A `Parameter`, and the values that its numbers stand for."""

    parameter: Parameter
    choices: tuple[Any, ...] | None = None  # a value for each level
    name: str | None = None  # the parameter's, where it has one axis for each of several branches

    @classmethod
    def of_range(cls, low: float, high: float, log: bool, integer: bool) -> Self:
        if low == high:
            return cls.of_choices([low])
        return cls(Parameter(float(low), float(high), "log" if log else "linear", 0 if integer else None))

    @classmethod
    def of_choices(cls, choices: Sequence[Any], log: bool | None = None) -> Self:
        """Numbers are ordered, and by default get a log scale if that spaces them more evenly."""
        if not all(map(_is_number, choices)):
            codes = tuple(map(float, range(len(choices))))
            return cls(Parameter(0, codes[-1], levels=codes, ordered=False), tuple(choices))
        choices = sorted(set(choices))
        levels = tuple(map(float, choices))
        log = suits_log(np.array(levels)) if log is None else log
        return cls(
            Parameter(
                levels[0], levels[-1], "log" if log else "linear", levels=levels, ordered=len(levels) > 1
            ),
            tuple(choices),
        )

    @property
    def numeric(self) -> bool:
        return self.parameter.ordered or all(map(_is_number, self.choices or ()))

    def values(self, numbers: np.ndarray) -> list[Any]:
        """What ``n`` numbers stand for. NaN, an inactive parameter, gives None."""
        known = np.nan_to_num(numbers, nan=self.parameter.low)
        if self.choices is None:
            found = known.astype(int if self.parameter.digits == 0 else float).tolist()
        else:
            found = [self.choices[k] for k in np.searchsorted(self.parameter.levels or (), known)]
        return [None if gap else value for value, gap in zip(found, np.isnan(numbers).tolist(), strict=True)]

    def number(self, value: Any) -> float:
        """A value as a point holds it, or NaN if it has no place there."""
        if self.numeric:
            return as_number(value)
        choices = list(enumerate(self.choices or ()))
        exact = (code for code, choice in choices if type(choice) is type(value) and choice == value)
        return float(next(exact, next((code for code, choice in choices if same(value, choice)), math.nan)))


class Space:
    """Ranges and choices to search, in place of a pool.

    Args:
        parameters: By name: a float ``(low, high)`` or ``(low, high, "log")``; an integer ``range`` or
            ``(range, "log")``; or a list of choices. Choices that are all numbers are taken as ordered.
        constraints: Linear relations between numeric parameters, with ``<=``, ``>=`` or ``==``.

    Example:
        >>> mixture = {name: (0, 1) for name in ["water", "ethanol", "acetone"]}
        >>> space = Space(mixture | {"minutes": range(5, 61)}, ["water + ethanol + acetone == 1"])
    """

    def __init__(self, parameters: Mapping[str, Any], constraints: Sequence[str] | None = None) -> None:
        if not isinstance(parameters, Mapping) or not 1 <= len(parameters) <= MAX_FEATURES:
            raise ValueError(
                f"parameters must be a dict with 1 to {MAX_FEATURES:,} entries, such as {{'x': (0, 1)}}."
            )
        if unnamed := [name for name in parameters if not isinstance(name, str) or not name.strip()]:
            raise ValueError(f"A parameter's name must be text; got {unnamed[0]!r}.")
        self._axes = {name: _axis(name, given) for name, given in parameters.items()}
        self._relations: list[Relation] = []
        for text in listed(constraints):
            if (relation := parse_relation(text, list(self._axes))) is None:
                raise ValueError(
                    f"Cannot read the constraint {text!r}. It must be linear in {list(self._axes)}, "
                    "like 'a + 2*b <= 1' or 'a + b == 1'."
                )
            self._relations.append(relation)
        Points.of(self)

    def __repr__(self) -> str:
        constraints = f", with {len(self._relations)} constraints" if self._relations else ""
        return f"Space of {', '.join(self._axes)}{constraints}"


class Points:
    """Converts between parameterizations and the points of `space`."""

    def __init__(self, axes: Mapping[str, Axis], relations: Sequence[Relation]) -> None:
        for name in (name for relation in relations for name in relation.weights):
            if not axes[name].numeric:
                raise ValueError(f"A constraint names {name!r}, whose choices are not numbers.")
        self.axes, self._names = axes, [axis.name or key for key, axis in axes.items()]
        self.space = SearchSpace.of({name: axis.parameter for name, axis in axes.items()}, relations)

    @classmethod
    def of(cls, space: Space, relations: Sequence[Relation] = ()) -> Self:
        """For a user's space, under any further ``relations``."""
        return cls(space._axes, [*space._relations, *relations])

    def parameterizations(self, points: np.ndarray) -> list[dict[str, Any]]:
        """The active parameters of ``n × d`` points."""
        columns = [axis.values(column) for axis, column in zip(self.axes.values(), points.T, strict=True)]
        return [
            {name: value for name, value, gap in zip(self._names, row, gaps, strict=True) if not gap}
            for row, gaps in zip(zip(*columns, strict=True), np.isnan(points).tolist(), strict=True)
        ]

    def frame(self, points: np.ndarray) -> pd.DataFrame:
        """``n × d`` points as a table. A column that mixes kinds of value keeps each as it was given."""
        return pd.DataFrame(
            {
                name: pd.Series(
                    axis.values(column), dtype=object if len(set(map(type, axis.choices or ()))) > 1 else None
                )
                for (name, axis), column in zip(self.axes.items(), points.T, strict=True)
            }
        )

    def trial_points(self, rows: Sequence[Mapping[str, Any]]) -> tuple[np.ndarray, np.ndarray]:
        """The ``n × d`` points of parameterizations, maybe out of bounds, and which of them could be read."""
        numbers = [
            [axis.number(row.get(name)) for name, axis in zip(self._names, self.axes.values(), strict=True)]
            for row in rows
        ]
        return self.space.read(np.reshape(numbers, (-1, self.space.width)))

    def pool_points(self, rows: list[dict[str, Any]]) -> np.ndarray:
        """The ``n × d`` points of rows, which must lie in the space."""
        points, readable = self.trial_points(rows)
        if not (inside := readable & self.space.contains(points)).all():
            row = int(inside.argmin())
            names = np.array(self._names)[self.space.misfits(points[row, None])[0]].tolist()
            fault = f"its value of {names[0]!r} is not allowed" if names else "it breaks a constraint"
            raise ValueError(f"Row {row} is not in the space, since {fault}: {rows[row]}.")
        return points


def as_number(value: Any) -> float:
    """A number or its text as a float, and anything else as NaN."""
    if isinstance(value, Real):
        return float(value)
    return math.nan if value is None else float(pd.to_numeric(str(value), errors="coerce"))


def _is_number(value: Any) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool) and math.isfinite(value)


def _axis(name: str, given: Any) -> Axis:
    log = isinstance(given, tuple) and len(given) > 1 and isinstance(given[-1], str) and given[-1] == "log"
    ends = given[:-1] if log else given
    ends = ends[0] if log and len(ends) == 1 else ends
    if isinstance(ends, list | np.ndarray | pd.Series) and not log:
        return _choices(name, [value.item() if isinstance(value, np.generic) else value for value in ends])
    if isinstance(ends, range) and len(ends):
        low, high = sorted((ends[0], ends[-1]))
    elif isinstance(ends, tuple) and len(ends) == 2 and all(map(_is_number, ends)) and ends[0] < ends[1]:
        low, high = ends
    else:
        raise ValueError(
            f"Parameter {name!r} must be (low, high) or (low, high, 'log') with finite low < high, a range "
            f"that is not empty, (range, 'log'), or a list of choices; got {given!r}."
        )
    if log and low <= 0:
        raise ValueError(f"Parameter {name!r} has a log scale, so its values must be above 0; got {given!r}.")
    if isinstance(ends, range) and abs(ends.step) > 1:
        return _choices(name, ends, log)
    return Axis.of_range(low, high, log, isinstance(ends, range))


def _choices(name: str, choices: Sequence[Any], log: bool | None = None) -> Axis:
    if not 1 <= len(choices) <= MAX_LEVELS:
        raise ValueError(f"Parameter {name!r} must have 1 to {MAX_LEVELS:,} choices; got {len(choices):,}.")
    if odd := [
        value for value in choices if not isinstance(value, str | int | float | None) or value != value
    ]:
        raise ValueError(f"The choices of {name!r} must be text, numbers, Booleans or None; got {odd[0]!r}.")
    if len(choices) == 3 and choices[-1] == "log" and all(map(_is_number, choices[:2])):
        raise ValueError(
            f"Parameter {name!r} is a list, which means choices. For a range, write {tuple(choices)}."
        )
    if len({(isinstance(value, bool), value) for value in choices}) < len(choices):
        raise ValueError(f"Parameter {name!r} has one choice twice: {list(choices)}.")
    return Axis.of_choices(choices, log)


def space_to_dict(space: Space) -> dict[str, Any]:
    return {
        "parameters": [
            {"name": name, "choices": axis.choices, **vars(axis.parameter)}
            for name, axis in space._axes.items()
        ],
        "constraints": list(map(vars, space._relations)),
    }


def space_from_dict(data: dict[str, Any]) -> Space:
    space = Space.__new__(Space)
    space._axes, space._relations = {}, [Relation(**relation) for relation in data["constraints"]]
    for stored in data["parameters"]:
        fields: dict[str, Any] = {
            key: tuple(value) if isinstance(value, list) else value for key, value in stored.items()
        }
        name, choices = fields.pop("name"), fields.pop("choices")
        space._axes[name] = Axis(Parameter(**fields), choices)
    return space
