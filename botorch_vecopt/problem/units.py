"""Each metric's unit: its ε, or its scale where ε is 0. NaN marks one that the data have yet to fix."""

import numpy as np

from botorch_vecopt.constants import DEFAULT_EPSILON
from botorch_vecopt.models.evidence import column_moments
from botorch_vecopt.problem.problem import Problem


def stated_units(problem: Problem) -> np.ndarray:
    """Each metric's ε. Where that is 0, its noise serves as its scale, if that is known."""
    units = np.where(problem.epsilon == 0, np.sqrt(problem.noise.variance), problem.epsilon)
    return np.where(units > 0, units, np.nan)


def carried_units(units: np.ndarray, stated_before: np.ndarray, stated: np.ndarray) -> np.ndarray:
    """The units under new settings: those now ``stated``, and else those that the data had fixed."""
    return np.where(np.isnan(stated) & np.isnan(stated_before), units, stated)


def quartile_units(units: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Fix open units at a tenth of the values' interquartile range, where that is positive."""
    low, high = np.nanquantile(values, [0.25, 0.75], axis=0)
    return np.where(np.isnan(units) & (high > low), DEFAULT_EPSILON * (high - low), units)


def stand_in_units(units: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Fill open units, for now, with a tenth of the values' standard deviation."""
    if not np.isnan(units).any():
        return units
    spread = column_moments(values)[1]
    return np.where(np.isnan(units), np.where(spread > 0, DEFAULT_EPSILON * spread, 1), units)


def estimated_units(problem: Problem, estimates: np.ndarray) -> np.ndarray:
    """The units, with any open ones taken from a model's ``n × T`` estimates."""
    return stand_in_units(quartile_units(stated_units(problem), estimates), estimates)
