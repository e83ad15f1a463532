"""One axis of a search space."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import numpy as np
from scipy.special import expit, logit

_WARPS: dict[str, tuple[Callable[..., np.ndarray], Callable[..., np.ndarray]]] = {
    "linear": (np.asarray, np.asarray),
    "log": (lambda values: np.log(np.maximum(values, 1e-300)), np.exp),
    "logit": (lambda values: logit(np.clip(values, 1e-300, 1 - 1e-16)), expit),
}


@dataclass(frozen=True)
class Parameter:
    """The numbers that one column of a point may hold. Each method maps ``n`` numbers to ``n`` others.

    Choices that are not numbers are coded 0, 1, 2 and so on.
    """

    low: float
    high: float
    scale: Literal["linear", "log", "logit"] = "linear"
    digits: int | None = None  # the decimals that a range is rounded to: 0 for integers
    levels: tuple[float, ...] | None = None  # in rising order, if only these are allowed
    ordered: bool = True
    pinned: float | None = None  # the one value that may be proposed; others still inform the model
    # It is inactive unless each of these columns has the value beside it, or one of them.
    conditions: tuple[tuple[int, float | tuple[float, ...]], ...] = ()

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
        return math.inf if self.digits is None else round((self.high - self.low) * 10.0**self.digits) + 1

    def every(self) -> np.ndarray:
        """All values that may be proposed."""
        if self.pinned is not None:
            return np.array([self.pinned])
        return self.nearest(np.array(self.levels or np.linspace(self.low, self.high, int(self.size))))

    def nearest(self, values: np.ndarray) -> np.ndarray:
        """The closest values on the parameter's grid, if it has one."""
        if self.levels is not None:
            levels = np.array(self.levels)
            return levels[np.searchsorted((levels[1:] + levels[:-1]) / 2, values)]
        return values if self.digits is None else values.round(self.digits)

    def allows(self, values: np.ndarray) -> np.ndarray:
        if self.pinned is not None:
            return values == self.pinned
        return (values >= self.low) & (values <= self.high) & (self.nearest(values) == values)

    def feature(self, values: np.ndarray) -> np.ndarray:
        """[0, 1] on the parameter's scale, or the codes of unordered choices. NaN means inactive."""
        if not self.ordered:
            return np.nan_to_num(values, nan=-1)
        low, high = self._warped_bounds(0)
        return np.nan_to_num((_WARPS[self.scale][0](values) - low) / (high - low), nan=0.5)

    def from_unit(self, unit: np.ndarray) -> np.ndarray:
        """The values that [0, 1] maps to. Levels and integers get equal shares of it."""
        if self.pinned is not None:
            return np.full_like(unit, self.pinned)
        if self.levels is not None:
            return np.array(self.levels, float)[
                (unit * len(self.levels)).astype(int).clip(0, len(self.levels) - 1)
            ]
        low, high = self._warped_bounds(self._margin)
        values = _WARPS[self.scale][1](low + unit.clip(0, 1) * (high - low))
        values = np.where(unit <= 0, self.low, np.where(unit >= 1, self.high, values))  # exactly on a face
        return self.nearest(values).clip(self.low, self.high)

    def to_unit(self, values: np.ndarray) -> np.ndarray:
        """The inverse of `from_unit`."""
        if self.levels is not None:
            return np.interp(values, self.levels, (np.arange(len(self.levels)) + 0.5) / len(self.levels))
        low, high = self._warped_bounds(self._margin)
        return (_WARPS[self.scale][0](values) - low) / (high - low)

    @property
    def _margin(self) -> float:
        return 0.0 if self.digits is None or self.scale == "logit" else 0.5 * 10.0**-self.digits

    def _warped_bounds(self, margin: float) -> np.ndarray:
        return _WARPS[self.scale][0](np.array([self.low - margin, self.high + margin]))
