"""Users' arrays, tensors and DataFrames as float64 numbers."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from botorch_vecopt.order.names import Name, position


def as_numbers(values: Any, what: str) -> np.ndarray:
    """A float64 copy, with NaN for missing values. ``what`` names the argument in an error."""
    if isinstance(values, Tensor):
        values = values.detach().to("cpu", torch.float64).numpy()
    elif isinstance(values, list | tuple) and values and isinstance(values[0], Tensor):
        values = [as_numbers(row, what) for row in values]
    try:
        array = np.asarray(values)
        if array.dtype.kind in "cmM":
            raise TypeError(f"it holds {array.dtype}")
        return (np.where(pd.isna(array), np.nan, array) if array.dtype == object else array).astype(float)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{what} must hold real numbers, in rows of equal length: {error}") from None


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
    if isinstance(given, Mapping | pd.Series):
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
