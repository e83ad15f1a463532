"""Checking what a user tells a study."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from botorch_vecopt.inputs.names import Name
from botorch_vecopt.inputs.numbers import as_numbers, by_name, named_columns

_LARGEST = 1e60  # Squares and their ratios must stay finite.
_ARM = "arm"


class InfiniteValueError(ValueError):
    """A value is infinite, or too large to compute with."""


def read_outcomes(
    Y: Any, sem: Any, count: int, metrics: list[Name], partial: bool
) -> tuple[np.ndarray, np.ndarray]:
    """``count × T`` values and standard errors, NaN where not given.

    With ``partial``, named columns of ``Y`` may be left out.
    """
    if isinstance(Y, list | tuple) and not partial and isinstance(metrics[0], str):
        for number, row in enumerate(Y):
            if isinstance(row, Mapping) and (lacking := [name for name in metrics if name not in row]):
                others = [name for name in row if name not in metrics and not all(name in each for each in Y)]
                if others:  # A key that only some rows have, in place of a metric, is a slip.
                    raise ValueError(f"Row {number} of Y lacks {lacking}, and has {others} instead.")
    Y = _by_metric(Y, count, metrics)
    if isinstance(Y, Mapping) and (pairs := {name: Y[name] for name in metrics if _is_pair(Y.get(name))}):
        if count == 2:
            raise ValueError(
                f"Y has a tuple for {list(pairs)}, which could be two arms' values or a (mean, sem). "
                "Give the values as a list, and standard errors as sem=."
            )
        if count == 1 and sem is None:
            sem = {name: pair[1] for name, pair in pairs.items()}
            Y = {**Y, **{name: pair[0] for name, pair in pairs.items()}}
    return _read_rows(Y, count, metrics, "Y", partial), _read_errors(sem, count, metrics)


def check_pairing(given: Any, arms: np.ndarray, what: str) -> None:
    """Refuse rows that say that they belong to other arms than those that they are paired with."""
    given = _named(given)
    if isinstance(given, pd.DataFrame | Mapping | pd.Series) and _ARM in given:
        stated = pd.to_numeric(np.ravel(_plain(given[_ARM])), errors="coerce")
        contradicts = len(stated) == len(arms) and ((stated != arms) & ~pd.isna(stated)).any()
    elif isinstance(given, pd.DataFrame) and given.index.name == _ARM:
        # An index may hold labels of the user's own. The same positions in another order are no such thing.
        stated = pd.to_numeric(given.index, errors="coerce").to_numpy()
        contradicts = np.array_equal(np.sort(stated), np.sort(arms)) and (stated != arms).any()
    else:
        return
    if contradicts:
        row = int(((stated != arms) & ~pd.isna(stated)).argmax())
        raise ValueError(
            f"Row {row} of {what} says that it is arm {stated[row]:g}, but is paired with arm {arms[row]}. "
            f"Pass the rows' own {_ARM!r} values as arms."
        )


def _is_pair(value: Any) -> bool:
    return isinstance(value, tuple) and len(value) == 2


def _plain(values: Any) -> Any:
    return values.detach().cpu() if hasattr(values, "detach") else values


def _named(given: Any) -> Any:
    """A record as a dict, and several as a DataFrame. Anything without names stays as it is."""
    given = by_name(given)
    if isinstance(given, list | tuple) and given and isinstance(by_name(given[0]), Mapping | pd.Series):
        return pd.DataFrame([dict(by_name(row)) for row in given])
    return given


def _by_metric(given: Any, count: int, metrics: list[Name]) -> Any:
    """As `_named`. A Series is a record too, unless its labels cannot be those of metrics."""
    given = _named(given)
    if not isinstance(given, pd.Series):
        return given
    if len(metrics) == 1 and (count > 1 or given.name == metrics[0]):
        return given
    labelled = given.index.isin(metrics).all() or any(isinstance(label, str) for label in given.index)
    return given.to_frame().T if labelled else given


def _read_rows(given: Any, count: int, metrics: list[Name], what: str, partial: bool) -> np.ndarray:
    if isinstance(given, Mapping | pd.DataFrame):
        labels = [label for label in given if label in metrics or label != _ARM]
        positional = not isinstance(metrics[0], str) and not set(labels) & set(metrics)
        if isinstance(given, Mapping):
            given = _frame(given, labels, labels if positional else metrics, what)
        if positional:
            given = given[labels]
        else:
            if partial and set(labels) <= set(metrics):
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
        raise InfiniteValueError(
            f"{what} is infinite (or beyond {_LARGEST:g}) for {metrics[column]!r} in row {row}. "
            "Use NaN for a value that was not measured."
        )
    return values


def _frame(given: Mapping[Any, Any], labels: list[Any], read: list[Any], what: str) -> pd.DataFrame:
    """A dict's columns. Those not to be ``read`` keep only their names, so they may hold anything."""
    indexes = [
        given[label].index for label in labels if label in read and isinstance(given[label], pd.Series)
    ]
    if any(set(index) == set(indexes[0]) and not index.equals(indexes[0]) for index in indexes):
        raise ValueError(f"The Series in {what} have the same index in different orders. Align them first.")
    columns = {
        label: np.atleast_1d(as_numbers(given[label], f"{label!r} in {what}"))
        for label in labels
        if label in read
    }
    shapes = {label: column.shape for label, column in columns.items()}
    if len(set(shapes.values())) > 1 or any(len(shape) > 1 for shape in shapes.values()):
        raise ValueError(f"{what} must have one number per arm for each metric; got shapes {shapes}.")
    return pd.DataFrame(columns, columns=labels)


def _read_errors(sem: Any, count: int, metrics: list[Name]) -> np.ndarray:
    """One number, or one per metric, serves for every row."""
    if sem is None:
        return np.full((count, len(metrics)), np.nan)
    one_row = isinstance(sem, pd.Series)
    sem = _by_metric(sem, count, metrics)
    if isinstance(sem, Mapping):
        one_row = all(np.ndim(_plain(sem[name])) == 0 for name in metrics if name in sem)
    elif not isinstance(sem, pd.DataFrame):
        sem = as_numbers(sem, "sem")
        sem = np.full(len(metrics), sem) if sem.ndim == 0 else sem
        one_row = sem.shape == (len(metrics),)
    errors = _read_rows(sem, 1 if one_row else count, metrics, "sem", partial=True)
    if (errors < 0).any():
        raise ValueError("sem holds a negative standard error.")
    return np.broadcast_to(errors, (count, len(metrics))).copy()
