"""Checking what a user tells a study."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from botorch_vecopt.order.names import Name
from botorch_vecopt.order.tables import as_numbers, named_columns

_LARGEST = 1e60  # Squares and their ratios must stay finite.


def read_arms(arms: Any, size: int) -> np.ndarray:
    """Positions in a pool of ``size`` arms."""
    numbers = np.atleast_1d(as_numbers(arms, "arms"))
    if numbers.ndim != 1 or "bool" in str(getattr(arms, "dtype", "")):
        raise ValueError("arms must be a flat list of positions in the pool.")
    wrong = ~((numbers >= 0) & (numbers < size) & (numbers == np.floor(numbers)))
    if wrong.any():
        raise ValueError(
            f"Arm {numbers[wrong][0]:g} is out of range: positions are whole numbers from 0 to {size - 1}."
        )
    return numbers.astype(int)


def read_rows(given: Any, count: int, metrics: list[Name], what: str, partial: bool) -> np.ndarray:
    """``count × T`` values, NaN where not measured. With ``partial``, named columns may be left out."""
    if isinstance(given, pd.Series) and isinstance(metrics[0], str) and given.index.isin(metrics).any():
        given = given.to_dict()
    if isinstance(given, Mapping):
        given = pd.DataFrame({name: np.atleast_1d(_plain(values)) for name, values in given.items()})
    elif isinstance(given, list | tuple) and given and isinstance(given[0], Mapping):
        given = pd.DataFrame(list(given))
    if isinstance(given, pd.DataFrame) and (isinstance(metrics[0], str) or set(given) <= set(metrics)):
        if partial and set(given) <= set(metrics):
            given = given.reindex(columns=metrics)
        given = named_columns(given, metrics, what)
    values, shape = as_numbers(given, what), (count, len(metrics))
    if values.ndim < 2 and values.size == count * len(metrics) and min(shape) <= 1:
        values = values.reshape(shape)
    if values.shape != shape:
        raise ValueError(
            f"{what} must have shape {shape}, a row per arm and a column for each of {metrics}; "
            f"got {values.shape}."
        )
    if (np.abs(values) > _LARGEST).any():
        row, column = np.argwhere(np.abs(values) > _LARGEST)[0]
        raise ValueError(
            f"{what} is infinite (or beyond {_LARGEST:g}) for {metrics[column]!r} in row {row}. "
            "Use NaN for a value that was not measured."
        )
    return values


def _plain(values: Any) -> Any:
    return values.detach().cpu() if hasattr(values, "detach") else values


def read_errors(sem: Any, count: int, metrics: list[Name]) -> np.ndarray:
    """Standard errors, NaN where not given. One number, or one per metric, serves for every row."""
    if sem is None:
        return np.full((count, len(metrics)), np.nan)
    if isinstance(sem, Mapping):
        one_row = all(np.ndim(_plain(value)) == 0 for value in sem.values())
    elif isinstance(sem, pd.DataFrame | list | tuple) and np.ndim(sem) != 1:
        one_row = False
    else:
        sem = np.full(len(metrics), as_numbers(sem, "sem")) if np.ndim(_plain(sem)) == 0 else sem
        one_row = np.shape(sem) == (len(metrics),) and not (
            isinstance(sem, list) and isinstance(sem[0], Mapping)
        )
    errors = read_rows(sem, 1 if one_row else count, metrics, "sem", partial=True)
    if (errors < 0).any():
        raise ValueError("sem holds a negative standard error.")
    return np.broadcast_to(errors, (count, len(metrics))).copy()
