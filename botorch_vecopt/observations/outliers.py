"""Values that a normal law does not explain: wild ones, and jumps."""

from typing import NamedTuple

import numpy as np

from botorch_vecopt import constants
from botorch_vecopt.observations.tally import Column, lower_medians


def tame_range(values: np.ndarray, resolution: float) -> tuple[float, float]:
    """The ends of the main cluster of ``values``. Beyond them lies a cliff, as before a crash code."""
    levels = np.unique(values[~np.isnan(values)])
    if len(levels) < 4:
        return (levels[0], levels[-1]) if len(levels) else (0.0, 0.0)
    span = max(len(levels) // 3, 2)
    low = int((levels[span:] - levels[:-span]).argmin())
    high, gaps = low + span, np.diff(levels)
    farthest = constants.WILD_DISTANCE * max(levels[high] - levels[low], resolution)
    least, most = levels[low] - farthest, levels[high] + farthest
    for _ in range(2):  # Growing on one side can bridge a gap on the other.
        above = (gaps[high:] > _cliff(levels[high:-1] - levels[low], resolution)) | (
            levels[high + 1 :] > most
        )
        high += int(np.append(above, True).argmax())
        below = (gaps[:low] > _cliff(levels[high] - levels[1 : low + 1], resolution)) | (levels[:low] < least)
        low -= int(np.append(below[::-1], True).argmax())
    return levels[low], levels[high]


def _cliff(extent: np.ndarray | float, resolution: float) -> np.ndarray:
    return np.maximum(constants.CLIFF_EXTENTS * extent, constants.CLIFF_TOLERANCES * resolution)


def wild_values(column: Column, resolution: float) -> np.ndarray:
    """Which values lie beyond a cliff from the arms' main cluster, and far beyond the noise."""
    low, high = tame_range(column.first(), resolution)
    beyond = np.maximum(low - column.values, column.values - high)
    wild = beyond > _cliff(high - low, resolution)
    if wild.any():
        slots, steps = column.steps()
        usual = column.total(~wild)[slots] > 0
        wild &= beyond > _cliff(2 * np.median(steps[usual]), resolution) if usual.sum() > 2 else True
    return wild


class Jumps(NamedTuple):
    """Changes between repeats that are far beyond their arm's usual scatter."""

    size: np.ndarray  # n + 1: the jump that each arm, and last a new one, may make
    seen: int  # those of at least half the largest size
    unsure: np.ndarray  # n: the arms that jumped, with too few repeats to tell that from a large noise


def find_jumps(column: Column, tame: np.ndarray, resolution: float) -> Jumps:
    """The jumps at the ``n`` ``tame`` arms.

    An arm with less scatter than the one that jumped gets a smaller one.
    """
    size = len(column.counts)
    slots, steps = column.steps()
    slots, steps = slots[tame[slots]], steps[tame[slots]]
    none = Jumps(np.zeros(size + 1), 0, np.zeros(size, dtype=bool))
    if len(steps) < 3:
        return none
    # The median step of normal noise is 0.95 of its standard deviation.
    pooled, counts = max(float(np.median(steps)), 1e-6 * resolution), np.bincount(slots, minlength=size)
    own = counts * (counts >= constants.OWN_SCATTER_STEPS)
    usual = (own * lower_medians(slots, steps, size) + 2 * pooled) / (own + 2)
    # A scale from few steps may be too small by chance.
    doubt = 1 + 6 / np.where(own > 0, own, len(steps))
    jumped = steps > constants.JUMP * (usual * doubt)[slots]
    if not jumped.any():
        return none
    largest, relative = steps[jumped].max(), (steps / usual[slots])[jumped].max()
    count = (int((steps[jumped] > largest / 2).sum()) + 1) // 2  # A spike is a step up, and one down.
    unsure = (np.bincount(slots[jumped & (steps > largest / 2)], minlength=size) > 0) & (own == 0)
    return Jumps(np.minimum(largest, relative * np.append(usual, pooled)), count, unsure)


def rounding_step(values: np.ndarray) -> float:
    """The step of the grid that ``values`` lie on, if they take few of its levels; else 0."""
    if len(np.unique(values[: 8 * constants.FEW_LEVELS])) > constants.FEW_LEVELS:
        return 0.0
    levels = np.unique(values)
    if not 2 <= len(levels) <= min(constants.FEW_LEVELS, 2 * len(values) // 3):
        return 0.0
    multiples = (levels - levels[0]) / (step := float(np.diff(levels).min()))
    return step if np.allclose(multiples, multiples.round(), rtol=0, atol=1e-4) else 0.0
