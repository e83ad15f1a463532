"""One parameter: the values that it may take, the numbers that stand for them, and its feature."""

import math
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from functools import cached_property
from types import NoneType
from typing import Any, Literal, Self

import numpy as np
from scipy.special import expit, logit

from botorch_vecopt.codec import Storable
from botorch_vecopt.inputs.labels import ROUNDING, choice_key, same
from botorch_vecopt.inputs.numbers import as_number, is_number

MAX_LEVELS = 100_000

Scale = Literal["linear", "log", "logit"]
Conditions = tuple[tuple[int, tuple[float, ...]], ...]
"""Pairs of an axis's column and numbers. They hold where each of those axes has one of its numbers."""

_WARPS: dict[str, tuple[Callable[..., np.ndarray], Callable[..., np.ndarray]]] = {
    "linear": (np.asarray, np.asarray),
    "log": (lambda values: np.log(np.maximum(values, 1e-300)), np.exp),
    "logit": (lambda values: logit(np.clip(values, 1e-300, 1 - 1e-16)), expit),
}


@dataclass(frozen=True)
class Axis(Storable):
    """One column of the points. It holds the parameter's value, a choice's code, or NaN where inactive.

    Unless it says otherwise, a method maps ``n`` numbers to ``n`` others.
    """

    name: Any  # Several axes may have one name, if their conditions exclude each other.
    low: float
    high: float
    scale: Scale = "linear"
    digits: int | None = None  # the decimals that a range is rounded to: 0 for integers
    levels: tuple[float, ...] | None = None  # in rising order, if only these are allowed
    choices: tuple[Any, ...] | None = None  # the value that each level stands for
    coded: bool = False  # whether the levels are 0, 1, 2 and so on, and not the choices themselves
    ordered: bool = True
    pinned: float | None = None  # the one number that may be proposed; others still inform the model
    conditions: Conditions = ()  # It is inactive unless they hold.

    @classmethod
    def of_range(cls, name: str, low: float, high: float, log: bool, integer: bool) -> Self:
        if low == high:
            return cls.of_choices(name, [low])
        return cls(name, float(low), float(high), "log" if log else "linear", 0 if integer else None)

    @classmethod
    def of_choices(cls, name: str, choices: Sequence[Any], log: bool | None = None) -> Self:
        """Numbers are ordered, and by default get a log scale if that spaces them more evenly."""
        if not all(map(is_number, choices)):
            return cls.of_codes(name, choices, ordered=False)
        choices = tuple(sorted(set(choices)))
        levels = tuple(map(float, choices))
        if log is None:
            log = suits_log(np.array(levels))
        scale: Scale = "log" if log else "linear"
        return cls(
            name, levels[0], levels[-1], scale, levels=levels, choices=choices, ordered=len(levels) > 1
        )

    @classmethod
    def of_codes(cls, name: str, choices: Sequence[Any], ordered: bool) -> Self:
        codes = tuple(map(float, range(len(choices))))
        return cls(name, 0.0, codes[-1], levels=codes, choices=tuple(choices), coded=True, ordered=ordered)

    @classmethod
    def spanning(cls, name: Any, numbers: np.ndarray, scale: Scale = "linear") -> Self:
        """The range of a column's ``n`` numbers, which may hold NaN."""
        low = float(np.nanmin(numbers))
        high = float(np.nanmax(numbers))
        return cls(name, low, high if high > low else low + max(abs(low), 1), scale)

    @property
    def discrete(self) -> bool:
        return self.levels is not None or self.digits is not None

    @property
    def size(self) -> float:
        """How many values may be proposed."""
        if self.pinned is not None:
            return 1
        if self.levels is not None:
            return len(self.levels)
        if self.digits is None:
            return math.inf
        return round((self.high - self.low) * 10.0**self.digits) + 1

    def values(self, numbers: np.ndarray) -> list[Any]:
        """What ``n`` numbers stand for. NaN gives None."""
        active = np.nan_to_num(numbers, nan=self.low)
        if self.choices is None:
            found = active.astype(int if self.digits == 0 else float).tolist()
        else:
            found = [self.choices[index] for index in np.searchsorted(self.levels or (), active)]
        return [None if gap else value for value, gap in zip(found, np.isnan(numbers).tolist(), strict=True)]

    def number(self, value: Any) -> float:
        """The number that stands for one value, or NaN if there is none."""
        if not self.coded:
            return as_number(value)
        if (code := self._codes.get(choice_key(value))) is not None:
            return code
        alike = (code for code, choice in enumerate(self.choices or ()) if same(value, choice))
        return float(next(alike, math.nan))

    def numbers(self, values: Sequence[Any]) -> np.ndarray:
        """The `number` of each of ``n`` values."""
        if not self.coded and set(map(type, values)) <= {int, float, NoneType}:
            return np.array(values, dtype=float)
        return np.array([self.number(value) for value in values], dtype=float)

    @cached_property
    def _codes(self) -> dict[Hashable, float]:
        codes: dict[Hashable, float] = {}
        for code, choice in enumerate(self.choices or ()):
            codes.setdefault(choice_key(choice), float(code))
        return codes

    def unrounded(self, numbers: np.ndarray) -> np.ndarray:
        """Numbers within rounding of an allowed one become that. Where there are levels, others are NaN."""
        allowed = self.nearest(numbers).clip(self.low, self.high)
        close = np.isclose(numbers, allowed, ROUNDING, 1e-12 * (self.high - self.low))
        return np.where(close, allowed, numbers if self.levels is None else np.nan)

    def every(self) -> np.ndarray:
        """All numbers that may be proposed."""
        if self.pinned is not None:
            return np.array([self.pinned])
        return self.nearest(np.array(self.levels or np.linspace(self.low, self.high, int(self.size))))

    def nearest(self, numbers: np.ndarray) -> np.ndarray:
        """The closest numbers on the grid, if there is one."""
        if self.levels is not None:
            levels = np.array(self.levels)
            return levels[np.searchsorted((levels[1:] + levels[:-1]) / 2, numbers)]
        return numbers if self.digits is None else numbers.round(self.digits)

    def allows(self, numbers: np.ndarray) -> np.ndarray:
        if self.pinned is not None:
            return numbers == self.pinned
        return (numbers >= self.low) & (numbers <= self.high) & (self.nearest(numbers) == numbers)

    def feature(self, numbers: np.ndarray) -> np.ndarray:
        """What a model sees: [0, 1] on the axis's scale, or the codes of unordered choices."""
        if not self.ordered:
            return np.nan_to_num(numbers, nan=-1)
        low, high = self._warped_bounds(0)
        return np.nan_to_num((_WARPS[self.scale][0](numbers) - low) / (high - low), nan=0.5)

    def from_unit(self, unit: np.ndarray) -> np.ndarray:
        """The numbers that [0, 1] maps to. Levels and integers get equal shares of it."""
        if self.pinned is not None:
            return np.full_like(unit, self.pinned)
        if self.levels is not None:
            indices = (unit * len(self.levels)).astype(int).clip(0, len(self.levels) - 1)
            return np.array(self.levels, float)[indices]
        low, high = self._warped_bounds(self._margin)
        numbers = _WARPS[self.scale][1](low + unit.clip(0, 1) * (high - low))
        numbers = np.where(unit <= 0, self.low, np.where(unit >= 1, self.high, numbers))  # exactly on a face
        return self.nearest(numbers).clip(self.low, self.high)

    def to_unit(self, numbers: np.ndarray) -> np.ndarray:
        """The inverse of `from_unit`."""
        if self.levels is not None:
            return np.interp(numbers, self.levels, (np.arange(len(self.levels)) + 0.5) / len(self.levels))
        low, high = self._warped_bounds(self._margin)
        return (_WARPS[self.scale][0](numbers) - low) / (high - low)

    @property
    def _margin(self) -> float:
        return 0.0 if self.digits is None or self.scale == "logit" else 0.5 * 10.0**-self.digits

    def _warped_bounds(self, margin: float) -> np.ndarray:
        return _WARPS[self.scale][0](np.array([self.low - margin, self.high + margin]))


def by_axis(
    method: Callable[[Axis, np.ndarray], np.ndarray], axes: Sequence[Axis], points: np.ndarray
) -> np.ndarray:
    """``n × d``: a method of each axis, applied to its column of ``n × d`` points."""
    return np.stack([method(axis, column) for axis, column in zip(axes, points.T, strict=True)], axis=1)


def encode(axes: Sequence[Axis], points: np.ndarray) -> np.ndarray:
    """The ``n × d`` features of ``n × d`` points."""
    return by_axis(Axis.feature, axes, points)


def categorical(axes: Sequence[Axis]) -> tuple[int, ...]:
    """The columns whose features are codes."""
    return tuple(column for column, axis in enumerate(axes) if not axis.ordered)


def suits_log(levels: np.ndarray) -> bool:
    """Whether the logarithm spaces these rising numbers clearly more evenly."""
    if levels[0] <= 0 or len(levels) < 3:
        return False

    def unevenness(scale: Scale) -> float:
        features = Axis.spanning(None, levels, scale).feature(levels)
        return float(np.abs(features - np.linspace(0, 1, len(levels))).max())

    return unevenness("log") < unevenness("linear") - 0.1
