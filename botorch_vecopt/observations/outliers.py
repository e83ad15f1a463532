"""Values that a normal law does not explain: arms beyond a cliff, and jumps among an arm's repeats."""

from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from botorch_vecopt import constants
from botorch_vecopt.observations.tally import Column, lower_medians


def tame_range(values: np.ndarray, resolution: float) -> tuple[float, float]:
    """The ends of the main cluster of ``values``. Beyond them lies a cliff, as before a crash code."""
    levels = np.unique(values[~np.isnan(values)])
    if len(levels) < 4:
        return (levels[0], levels[-1]) if len(levels) else (0.0, 0.0)
    span = max(len(levels) // 3, 2)
    low = int((levels[span:] - levels[:-span]).argmin())
    high = low + span
    gaps = np.diff(levels)
    for _ in range(2):  # Growing on one side can bridge a gap on the other.
        above = gaps[high:] > _cliff(levels[high:-1] - levels[low], resolution)
        high += int(np.append(above, True).argmax())
        below = gaps[:low] > _cliff(levels[high] - levels[1 : low + 1], resolution)
        low -= int(np.append(below[::-1], True).argmax())
    return levels[low], levels[high]


def _cliff(extent: np.ndarray | float, resolution: float) -> np.ndarray:
    return np.maximum(constants.CLIFF_EXTENTS * extent, constants.CLIFF_TOLERANCES * resolution)


class Outliers(NamedTuple):
    wild: np.ndarray  # n: the arms whose mean is set by values beyond a cliff from the others'
    diverged: np.ndarray  # n: those of them whose usual value lies there
    jumps: np.ndarray  # for each value: how far it lies from its arm's usual one if it is a jump, and else 0
    scale: np.ndarray  # n: the scatter that each arm's values were judged by
    unsure: np.ndarray  # n: the arms that jumped, with too few repeats to tell that from a large noise


def find_outliers(column: Column, stated: float, resolution: float) -> Outliers:
    """A value is a jump if its z-score, from its arm's median and the median scatter of repeats, is large.

    Both are robust, so the value is in effect held out of its own test.
    """
    size = len(column.counts)
    usual = _usual_values(column)
    low, high = tame_range(usual, resolution)
    beyond = np.fmax(low - usual, usual - high)
    slots, steps = column.steps()
    tame_steps = steps[beyond[slots] <= 0]
    # The median step of normal noise is 0.95 of its standard deviation.
    pooled = float(np.median(tame_steps)) if len(tame_steps) > 2 else np.sqrt(stated)
    cliff = _cliff(np.fmax(high - low, 2 * pooled), resolution)
    distance = column.values - usual[column.slots]
    diverged = beyond > cliff
    # One value beyond a cliff says nothing of the other arms. Two do, and are jumps like any others.
    far = (np.abs(distance) > cliff) & ~diverged[column.slots]
    wild = diverged | (column.total(far) > 0) if far.sum() == 1 else diverged
    if np.isnan(pooled) or not len(steps):
        none = np.zeros(size, dtype=bool)
        return Outliers(wild, diverged, np.zeros(len(column.values)), np.full(size, resolution), none)
    counts = np.bincount(slots, minlength=size)
    has_own = counts >= constants.OWN_SCATTER_STEPS
    # A jump makes two large steps, so an arm's own scatter is its median distance, which it moves less.
    own = lower_medians(column.slots, np.abs(distance), size) / ndtri(0.75)
    scale = np.maximum(has_own * own, pooled)
    # The median of few steps may be small by chance.
    scale *= 1 + constants.OWN_SCATTER_STEPS / np.where(has_own, counts, len(steps))
    scale = np.maximum(scale, max(resolution / 2, rounding_step(column.values)))
    z_scores = np.abs(distance) / np.fmax(scale[column.slots], column.errors)
    jumped = (z_scores > constants.JUMP) & ~wild[column.slots]
    return Outliers(wild, diverged, distance * jumped, scale, (column.total(jumped) > 0) & ~has_own)


def _usual_values(column: Column) -> np.ndarray:
    """``n``: each arm's median, or NaN. Of two middle values, it is the one nearer to the other arms'."""
    if column.counts.max(initial=0) <= 1:
        return column.first()
    lower, upper = column.middle_values()
    typical = np.nanmedian(np.append(lower, upper))
    return np.where(np.abs(lower - typical) <= np.abs(upper - typical), lower, upper)


def rounding_step(values: np.ndarray) -> float:
    """The step of the grid that ``values`` lie on, if they take few of its levels; else 0."""
    if len(np.unique(values[: 8 * constants.FEW_LEVELS])) > constants.FEW_LEVELS:
        return 0.0
    levels = np.unique(values)
    if not 2 <= len(levels) <= min(constants.FEW_LEVELS, 2 * len(values) // 3):
        return 0.0
    step = float(np.diff(levels).min())
    multiples = (levels - levels[0]) / step
    return step if np.allclose(multiples, multiples.round(), rtol=0, atol=1e-4) else 0.0
