"""The allowance for values that an arm may yet show: a jump seen at any arm, or a value at a bound.

After m values without an event of size J, its share of the arm's mean is about J / m times a standard
exponential number. That is matched by the positive half of a normal law with the deviation √2 J / m.
"""

from typing import NamedTuple

import numpy as np

from botorch_vecopt import constants
from botorch_vecopt.observations.outliers import Outliers
from botorch_vecopt.observations.tally import Column


class RareAllowance(NamedTuple):
    deviations: np.ndarray  # 2 × n: downwards and upwards
    support: np.ndarray  # n: the values, or their worth, that have limited it


def allowance(
    column: Column, outliers: Outliers, mean: np.ndarray, bounds: np.ndarray, resolution: float
) -> RareAllowance:
    """For arms with the ``n`` means ``mean``, of a metric with two ``bounds``."""
    counts = column.counts

    def support(events: int) -> np.ndarray:
        """The other arms' values count too, but one arm may have the event more often than they do."""
        return (
            counts + 2 * constants.UNSEEN_COUNT + len(column.values) / (constants.UNEVEN_JUMPS * (events + 1))
        )

    to_bounds = np.abs(np.nan_to_num(mean) - bounds[:, None])
    deviations = np.where(np.isinf(to_bounds), 0, to_bounds) / support(0)
    least_support = support(0)
    for side, sign in enumerate((-1, 1)):
        sizes = sign * outliers.jumps
        if not (sizes > 0).any():
            continue
        # An arm with less scatter than the one that jumped gets a smaller jump.
        size = np.minimum(sizes.max(), (sizes / outliers.scale[column.slots]).max() * outliers.scale)
        size = size.clip(max=constants.LARGEST_JUMP * resolution)
        own_support = support(int((sizes > sizes.max() / 2).sum()))
        least_support = np.minimum(least_support, own_support)
        deviations[side] = np.maximum(deviations[side], size / own_support)
        lone = counts == 1  # Such a value may itself be the jump.
        deviations[1 - side, lone] = np.maximum(deviations[1 - side], size / (2 * constants.TAIL))[lone]
    return RareAllowance(np.sqrt(constants.UNSEEN_COUNT) * deviations * (counts > 0), least_support)
