"""Users' arrays, tensors and DataFrames as float64 numbers."""

import datetime
import math
from collections.abc import Mapping, Sequence
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from botorch_vecopt.inputs.names import Name, position


def whole_number(value: Any, what: str, least: int) -> int:
    if isinstance(value, bool) or not isinstance(value, Real) or value % 1 != 0 or value < least:
        raise ValueError(f"{what} must be a whole number, at least {least}; got {value!r}.")
    return int(value)  # type: ignore[call-overload]


def is_number(value: Any) -> bool:
    return isinstance(value, float | int | Real) and not isinstance(value, bool) and math.isfinite(value)


def as_number(value: Any) -> float:
    """A number or its text as a float, and anything else as NaN."""
    if isinstance(value, Real):
        return float(value)
    return math.nan if value is None else float(pd.to_numeric(str(value), errors="coerce"))


def listed(given: Any) -> list[Any]:
    """A sequence, one text or None, as a list."""
    if given is None:
        return []
    return [given] if isinstance(given, str) else list(given)


def refuse_times(array: np.ndarray, what: str) -> None:
    """Durations and dates would be read in whatever unit they happen to be kept in."""
    kinds = datetime.timedelta | datetime.date | datetime.time | np.timedelta64 | np.datetime64
    in_cells = array.dtype == object and any(
        isinstance(cell, kinds) and not pd.isna(cell) for cell in array.ravel()
    )
    if in_cells or (array.dtype.kind in "mM" and not np.isnat(array).all()):
        raise ValueError(
            f"{what} must hold real numbers, but holds durations or dates. Convert them to a unit of your "
            "choice, as with .dt.total_seconds()."
        )


def as_numbers(values: Any, what: str) -> np.ndarray:
    """A float64 copy, with NaN for missing values. ``what`` names the argument in an error."""
    if isinstance(values, Tensor):
        values = values.detach().to("cpu", torch.float64).numpy()
    elif isinstance(values, list | tuple) and any(map(_is_wrapped, values)):
        values = [as_numbers(row, what) for row in values]
    elif isinstance(values, np.ma.MaskedArray):
        return np.where(np.ma.getmaskarray(values), np.nan, as_numbers(values.data, what))
    unreadable = f"{what} must hold real numbers, in rows of equal length"
    try:
        array = np.asarray(values)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{unreadable}: {error}") from None
    refuse_times(array, what)
    if array.dtype.kind == "c":
        raise ValueError(f"{unreadable}: it holds {array.dtype}")
    if array.dtype.kind in "OmM":
        array = np.where(pd.isna(array), np.nan, array.astype(object))
    try:
        return array.astype(float)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{unreadable}: {error}") from None


def _is_wrapped(value: Any) -> bool:
    return isinstance(value, Tensor | np.ma.MaskedArray)


def by_name(given: Any) -> Any:
    """A named tuple or a structured array as a dict. Anything else stays as it is."""
    if isinstance(given, tuple) and hasattr(given, "_fields"):
        return dict(zip(given._fields, given, strict=True))
    if isinstance(given, np.ndarray | np.void) and given.dtype.names:
        return {name: given[name] for name in given.dtype.names}
    return given


def is_mask(values: Any) -> bool:
    """Whether ``values`` are Booleans."""
    if isinstance(values, Tensor):
        return values.dtype == torch.bool
    if isinstance(values, list | tuple):
        return any(map(is_mask, values[:1]))
    return pd.api.types.infer_dtype(np.ravel(values)) == "boolean"


def as_positions(given: Any, size: int, what: str) -> np.ndarray:
    """Positions among ``size`` arms."""
    numbers = np.atleast_1d(as_numbers(given, what))
    if numbers.ndim != 1 or is_mask(given):
        raise ValueError(f"{what} must be a flat list of positions, not a table or a Boolean mask.")
    wrong = ~((numbers >= 0) & (numbers < size) & (numbers == np.floor(numbers)))
    if wrong.any():
        raise ValueError(
            f"Arm {numbers[wrong][0]:g} is out of range: positions are whole numbers from 0 to {size - 1}."
        )
    return numbers.astype(int)


def selected_rows(given: Any, count: int) -> np.ndarray:
    """``count``: the mask of the rows that ``iloc`` would select."""
    mask, given = np.zeros(count, dtype=bool), given.cpu() if isinstance(given, Tensor) else given
    index = given if isinstance(given, slice) else np.asarray(given)
    try:
        mask[index if isinstance(index, slice) or index.size else []] = True
    except IndexError, TypeError:
        raise ValueError(
            f"rows must be positions among the {count} rows, a slice or a mask; got {given!r}."
        ) from None
    return mask


def as_tensor(values: Any, what: str) -> Tensor:
    """A float64 tensor, on the caller's device if ``values`` is one."""
    if isinstance(values, Tensor):
        return values.detach().to(torch.float64)
    return torch.from_numpy(as_numbers(values, what))


def named_columns(frame: pd.DataFrame, names: Sequence[Name], what: str) -> np.ndarray:
    """The columns ``names`` of a DataFrame, in that order."""
    labels = list(frame.columns)
    if unclear := [name for name in names if labels.count(name) != 1]:
        raise ValueError(f"{what} needs exactly one column for each of {unclear}; it has {labels}.")
    columns = [as_numbers(frame[name], f"Column {name!r} of {what}") for name in names]
    return np.stack(columns, axis=1)


def per_name(given: Any, names: Sequence[Name], what: str) -> np.ndarray:
    """One non-negative number per name, from a number, a sequence or a dict. NaN where left out."""
    values = np.full(len(names), np.nan)
    if given is None:
        return values
    if isinstance(given := by_name(given), Mapping | pd.Series):
        places = [position(key, names, what) for key, _ in given.items()]
        numbers = as_numbers([value for _, value in given.items()], what)
    else:
        places, numbers = list(range(len(names))), as_numbers(given, what)
    if numbers.shape not in ((), (len(places),)):
        raise ValueError(f"{what} must be a number, or one number for each of {list(names)}; got {given}.")
    if not (np.isfinite(numbers) & (numbers >= 0)).all():
        raise ValueError(f"{what} must be finite and not negative; got {given}.")
    values[places] = numbers
    return values


def objective_tolerances(epsilon: np.ndarray) -> bool:
    """Whether the objectives' ε is positive. It must be zero for all of them or for none."""
    if (epsilon == 0).any() and not (epsilon == 0).all():
        raise ValueError(f"epsilon must be zero for all objectives or for none; got {epsilon.tolist()}.")
    return not (epsilon == 0).any()
