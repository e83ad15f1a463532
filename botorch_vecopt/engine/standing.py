"""The one status that each arm has."""

from enum import IntEnum
from functools import cache

import numpy as np


class Standing(IntEnum):
    """Whether an arm is ranked, whether it may be proposed, and why not."""

    OPEN = 0  # ranked, and may be proposed
    SPENT = 1  # ranked, but no evaluation of it is left, or the model has no room for it
    CLOSED = 2  # ranked, but may not be proposed again
    TARGET = 3  # ranked, but cannot be evaluated
    HELPER = 4  # may be proposed for what it says of the targets
    UNEXPLORED = 5  # on a branch that no trial has shown; it cannot be ranked until one has
    OUTSIDE = 6  # only informs the model
    SET_ASIDE = 7  # has failed for good
    CUT_OFF = 8  # lies among failures
    BARRED = 9  # breaks a constraint on what is known in advance
    EXCLUDED = 10  # left out by the user


def having(standing: np.ndarray, *kinds: Standing) -> np.ndarray:
    """``K``: the arms whose standing is one of these."""
    return _table(kinds).take(standing)


@cache
def _table(kinds: tuple[Standing, ...]) -> np.ndarray:
    return np.array([kind in kinds for kind in Standing])


RANKED = Standing.OPEN, Standing.SPENT, Standing.CLOSED, Standing.TARGET
AVAILABLE = Standing.OPEN, Standing.HELPER, Standing.UNEXPLORED
WITHHELD = Standing.BARRED, Standing.EXCLUDED
