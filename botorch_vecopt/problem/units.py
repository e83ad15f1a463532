"""Each metric's unit: its ε, or its scale where ε is 0. NaN marks one that the data have yet to fix."""

import numpy as np

from botorch_vecopt.constants import DEFAULT_EPSILON
from botorch_vecopt.observations.evidence import column_moments
from botorch_vecopt.observations.outliers import tame_range
from botorch_vecopt.problem.problem import Problem


def stated_units(problem: Problem) -> np.ndarray:
    """Each metric's ε. Where that is 0, its noise serves as its scale, if that is known."""
    units = np.where(problem.epsilon == 0, problem.widened(np.sqrt(problem.noise.variance)), problem.epsilon)
    return np.where(units > 0, units, np.nan)


def quartile_units(units: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Fix open units at a tenth of the values' interquartile range, where that is positive."""
    low, high = np.nanquantile(_tame(values), [0.25, 0.75], axis=0)
    return np.where(np.isnan(units) & (high > low), DEFAULT_EPSILON * (high - low), units)


def stand_in_units(units: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Fill open units, for now, with a tenth of the values' standard deviation."""
    if not np.isnan(units).any():
        return units
    # A rate that has only been 0, or only 1, is taken to vary by a tenth.
    rate = ((values == 0) | (values == 1) | np.isnan(values)).all(0)
    spread = np.maximum(column_moments(_tame(values))[1], 0.1 * rate)
    return np.where(np.isnan(units), np.where(spread > 0, DEFAULT_EPSILON * spread, 1), units)


def estimated_units(problem: Problem, estimates: np.ndarray) -> np.ndarray:
    """The units, with any open ones taken from a model's ``n × T`` estimates."""
    return stand_in_units(quartile_units(stated_units(problem), estimates), estimates)


def _tame(values: np.ndarray) -> np.ndarray:
    """``n × T`` values with NaN for those beyond a cliff, which must not set the scale."""
    low, high = np.array([tame_range(column, _core(column)) for column in values.T]).T
    return np.where((values < low) | (values > high), np.nan, values)


def _core(values: np.ndarray) -> float:
    """A first guess of a metric's unit, which up to half of its distinct values cannot spoil."""
    levels = np.unique(values[~np.isnan(values)])
    span = max(len(levels) // 2 - 1, 1)
    return DEFAULT_EPSILON * float((levels[span:] - levels[:-span]).min()) if len(levels) > 1 else 0.0
