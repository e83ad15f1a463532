"""A search space: its axes and constraints, and its points as parameters."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from hashlib import sha256
from itertools import product
from typing import Any, Self

import numpy as np
import pandas as pd

from botorch_vecopt.codec import Storable
from botorch_vecopt.domains.axis import Axis, by_axis
from botorch_vecopt.inputs.labels import choice_key
from botorch_vecopt.problem.constraints import Constraint, LinearSystem

Parameters = dict[str, Any]
"""One arm's values, by name."""


@dataclass(frozen=True, eq=False)
class SearchSpace(Storable):
    """Points are ``n × d`` arrays with a column for each axis.

    An ``inferred`` space is what trials have shown of a program. It may lack branches, and hold points that
    the program would not run as they stand.
    """

    axes: tuple[Axis, ...]
    constraints: tuple[Constraint, ...] = ()
    inferred: bool = False
    exact: bool = True  # whether each of its points can be run as it stands

    def __post_init__(self) -> None:
        named = {name for constraint in self.constraints for name in constraint.weights}
        if coded := [axis.name for axis in self.axes if axis.coded and axis.name in named]:
            raise ValueError(f"A constraint names {coded[0]!r}, whose choices are not numbers in order.")

    @cached_property
    def description(self) -> str:
        """Text that is equal for spaces with the same points."""
        axes = []
        for axis in self.axes:
            levels = sha256(np.array(axis.levels or ()).tobytes()).hexdigest()
            choices = choice_key(axis.choices) if axis.coded else None
            axes.append((replace(axis, levels=None, choices=None), levels, choices))
        return repr([axes, self.constraints])

    def __eq__(self, other: object) -> bool:
        return isinstance(other, SearchSpace) and self.description == other.description

    def __hash__(self) -> int:
        return hash(self.description)

    @property
    def width(self) -> int:
        return len(self.axes)

    @property
    def names(self) -> list[str]:
        return [axis.name for axis in self.axes]

    @cached_property
    def system(self) -> LinearSystem:
        """The constraints by column. One on a name with several axes stands once for each."""
        columns = defaultdict(list)
        for column, name in enumerate(self.names):
            columns[name].append(str(column))
        constraints = [
            replace(each, weights=dict(zip(chosen, each.weights.values(), strict=True)))
            for each in self.constraints
            for chosen in product(*(columns[name] for name in each.weights))
        ]
        return LinearSystem(constraints, [str(column) for column in range(self.width)])

    def under(self, constraints: Sequence[Constraint]) -> Self:
        """This space with further constraints."""
        return replace(self, constraints=(*self.constraints, *constraints)) if constraints else self

    def holding(self, values: Mapping[str, Any]) -> Self:
        """This space with some parameters pinned at these ``values``."""
        axes = list(self.axes)
        for column, axis in enumerate(axes):
            if axis.name in values:
                number = axis.unrounded(axis.numbers([values[axis.name]]))
                axes[column] = replace(axis, pinned=float(number[0]))
        return replace(self, axes=tuple(axes))

    def active(self, points: np.ndarray) -> np.ndarray:
        """``n × d``: where an axis's conditions hold."""
        active = np.ones(points.shape, dtype=bool)
        for column, axis in enumerate(self.axes):
            for parent, numbers in axis.conditions:
                active[:, column] &= np.isin(points[:, parent], numbers)
        return active

    def misfits(self, points: np.ndarray) -> np.ndarray:
        """``n × d``: the numbers that their axes do not allow."""
        return ~np.where(self.active(points), by_axis(Axis.allows, self.axes, points), np.isnan(points))

    def contains(self, points: np.ndarray) -> np.ndarray:
        """``n``: which points may be proposed."""
        return ~self.misfits(points).any(1) & self.system.met(points)

    def having(self, values: Mapping[str, Any], points: np.ndarray) -> np.ndarray:
        """``n``: the points that have all of these parameters' ``values``."""
        equal = by_axis(Axis.allows, self.holding(values).axes, points)
        names = np.array(self.names)
        having = np.ones(len(points), dtype=bool)
        for name in values:
            having &= equal[:, names == name].any(1)
        return having

    def parameterizations(self, points: np.ndarray) -> list[Parameters]:
        """The active parameters of ``n × d`` points."""
        names = self.names
        rows = zip(*self._columns(points), strict=True)
        return [
            {name: value for name, value, gap in zip(names, row, gaps, strict=True) if not gap}
            for row, gaps in zip(rows, np.isnan(points).tolist(), strict=True)
        ]

    def frame(self, points: np.ndarray) -> pd.DataFrame:
        """``n × d`` points as a table. A column that mixes kinds of value keeps each as it was given."""
        columns = {}
        for axis, values in zip(self.axes, self._columns(points), strict=True):
            mixed = len(set(map(type, axis.choices or ()))) > 1
            columns[axis.name] = pd.Series(values, dtype=object if mixed else None)
        return pd.DataFrame(columns)

    def _columns(self, points: np.ndarray) -> list[list[Any]]:
        return [axis.values(column) for axis, column in zip(self.axes, points.T, strict=True)]

    def read(self, rows: Sequence[Mapping[str, Any]]) -> tuple[np.ndarray, np.ndarray]:
        """The ``n × d`` points of parameterizations, maybe out of bounds, and which of them could be read.

        One cannot be read if it lacks a value, or has an unknown choice. In an inferred space, a parameter
        that a program never asked for made no difference to it, and so is taken at the middle of its axis.
        """
        points = np.empty((len(rows), self.width))
        for column, axis in zip(points.T, self.axes, strict=True):
            absent = axis.number(None)
            if self.inferred and np.isnan(absent):
                absent = axis.from_unit(np.array([0.5]))[0]
            present = [axis.name in row for row in rows]
            numbers = axis.numbers([row.get(axis.name) for row in rows])
            column[:] = axis.unrounded(np.where(present, numbers, absent))
        active = self.active(points)
        readable = ~(np.isnan(points) & active).any(1)
        return np.where(active, points, np.nan), readable

    def read_inside(self, rows: Sequence[Mapping[str, Any]], refusal: str) -> np.ndarray:
        """The ``n × d`` points of rows that must lie in the space. ``refusal`` takes a row's number."""
        points, readable = self.read(rows)
        inside = readable & self.contains(points)
        if inside.all():
            return points
        row = int(inside.argmin())
        misfits = np.flatnonzero(self.misfits(points[row, None])[0])
        cause = "it breaks a constraint"
        if len(misfits):
            cause = f"its value of {self.axes[misfits[0]].name!r} is not allowed"
        raise ValueError(f"{refusal.format(row)}, since {cause}: {rows[row]}.")


def keys(points: np.ndarray) -> list[bytes]:
    """Hashable forms of ``n × d`` points, equal for equal points."""
    return row_bytes(points).tolist()


def row_bytes(points: np.ndarray) -> np.ndarray:
    """``n``: each row as one value. The sum turns −0 into 0."""
    numbers = np.ascontiguousarray(np.nan_to_num(points + 0.0, nan=np.inf))
    return numbers.view(f"V{8 * points.shape[1]}")[:, 0]
