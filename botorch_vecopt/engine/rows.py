"""One row for each evaluation that has ended."""

from enum import IntEnum
from functools import cache
from typing import Any

import numpy as np

_UNUSED = -1  # as the arm of a row that is only room to grow into


class Status(IntEnum):
    """How an evaluation ended. The numbers are stored."""

    COMPLETED = 0  # with all that was asked for
    INCOMPLETE = 1  # without one of the metrics that were asked for
    FAILED = 2
    STOPPED = 3  # early, since it looked poor
    ABANDONED = 4  # for a reason that says nothing of its arm

    @classmethod
    def of_values(cls, values: np.ndarray, asked_whole: np.ndarray | bool) -> np.ndarray:
        """``n``: for rows that ran to their end, with ``n × T`` values that are NaN where not measured."""
        gaps = np.isnan(values)
        status = np.where(gaps.any(1) & asked_whole, cls.INCOMPLETE, cls.COMPLETED)
        return np.where(gaps.all(1), cls.FAILED, status)


def new_rows(
    arms: Any,
    values: np.ndarray,
    errors: np.ndarray | float = np.nan,
    blocks: np.ndarray | int = -1,
    status: np.ndarray | Status = Status.COMPLETED,
    trials: np.ndarray | int = -1,
) -> np.ndarray:
    """A structured array of ``n`` rows.

    Args:
        values: ``n × T``, NaN where not measured.
        errors: Their standard errors, NaN where not given.
        blocks: Codes, or −1 for a row that has a block of its own.
        trials: The host's numbers for the rows, if they have any.
    """
    rows = np.zeros(len(values), _row_type(values.shape[1]))
    rows["arm"] = arms
    rows["values"] = values
    rows["errors"] = errors
    rows["block"] = blocks
    rows["status"] = status
    rows["trial"] = trials
    return rows


@cache
def _row_type(size: int) -> np.dtype:
    whole = [(name, "<i8") for name in ("arm", "block", "status", "trial")]
    return np.dtype([*whole, ("values", "<f8", (size,)), ("errors", "<f8", (size,))])


def extended(rows: np.ndarray, new: np.ndarray) -> np.ndarray:
    """``rows`` followed by ``new``, in time that follows the new ones.

    The result is the start of a larger array. Only the first to extend it finds the room behind it unused.
    """
    start = len(rows)
    end = start + len(new)
    room: Any = rows.base
    owned = isinstance(room, np.ndarray) and room.dtype == rows.dtype and room.ndim == 1
    if not (owned and end < len(room) and room["arm"][start] == _UNUSED):
        room = np.zeros(2 * end + 64, rows.dtype)
        room["arm"] = _UNUSED
        room[:start] = rows
    room[start:end] = new
    return room[:end]
