"""The user's table of arms: checked and extended."""

import warnings
from collections.abc import Sequence
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd

from botorch_vecopt.domains.base import check_size
from botorch_vecopt.inputs.labels import clean, merged
from botorch_vecopt.inputs.names import Name
from botorch_vecopt.inputs.numbers import as_numbers, by_name


def read_table(pool: Any, what: str) -> pd.DataFrame:
    """A checked copy with positions as its index.

    Each column is numeric, categorical, or *mixed*: of type object, with None or labels among its numbers.
    """
    table = _as_frame(pool, what)
    columns = {name: _read_column(column, f"Column {name!r} of {what}") for name, column in table.items()}
    return pd.DataFrame(columns, index=pd.RangeIndex(len(table)))


def _as_frame(pool: Any, what: str) -> pd.DataFrame:
    if isinstance(pool, Integral) and not isinstance(pool, bool):
        pool = pd.DataFrame(index=pd.RangeIndex(max(int(pool), 0)))
    elif _has_names(pool):
        pool = pd.DataFrame(pool)
    else:
        if len(np.shape(pool)) != 2:
            raise ValueError(f"{what} must be a DataFrame, a Space, a K × d array or a number of arms.")
        check_size(np.shape(pool), what)
        pool = pd.DataFrame(as_numbers(pool, what))
    check_size(pool.shape, what)
    names = [int(name) if isinstance(name, Integral) else str(name) for name in pool.columns]
    if len(set(names)) < len(names):
        raise ValueError(f"{what} has two columns of one name: {names}.")
    return pool.set_axis(names, axis=1)


def _has_names(rows: Any) -> bool:
    """Whether this is a DataFrame, or records with named fields."""
    first = rows[0] if isinstance(rows, list) and rows else None
    return isinstance(rows, pd.DataFrame) or isinstance(by_name(first), dict | pd.Series)


def records(table: pd.DataFrame) -> list[dict[Name, Any]]:
    """The rows as dicts of plain values. A missing one is None."""
    cells = table.astype(object)
    return cells.where(cells.notna(), None).to_dict("records") or [{} for _ in table.index]


def leaked(pool: pd.DataFrame, metrics: Sequence[Name]) -> list[str]:
    """The columns that bear a metric's name."""
    return [name for name in pool if isinstance(name, str) and name.strip() in metrics]


def _read_column(column: pd.Series, what: str) -> Any:
    if isinstance(column.dtype, pd.CategoricalDtype):
        codes, levels = merged(column.cat.categories, what)
        return pd.Categorical.from_codes(np.append(codes, -1)[column.cat.codes], levels, column.cat.ordered)
    if column.dtype.kind in "OUS" or (column.dtype.kind in "iub" and column.hasnans):
        cells = _cells(column)
        numbers, flags = pd.to_numeric(cells, errors="coerce"), cells.map(type).eq(bool).to_numpy()
        if numbers.isna().any() or flags.any() != flags.all():
            return _with_labels(cells, numbers.astype(float).mask(flags), what)
        column = numbers
    values = as_numbers(column, what)
    if np.isinf(values).any():
        raise ValueError(f"{what} has an infinite value in row {int(np.isinf(values).argmax())}.")
    if np.isnan(values).any():
        # pandas has made floats of integers beside a None.
        whole = (np.nan_to_num(values) % 1 == 0).all() and np.nanmax(np.abs(values), initial=0) < 2**53
        return _cells(pd.Series(values).astype("Int64")) if whole else values
    return column.to_numpy({"b": bool, "i": np.int64, "u": np.int64}.get(column.dtype.kind, float), copy=True)


def _cells(column: pd.Series) -> pd.Series:
    """Plain numbers, text without the spaces around it, and None for what is missing."""
    if column.dtype == object and pd.api.types.infer_dtype(column) != "string":  # True and 1 must stay apart.
        return pd.Series(
            [None if gap else clean(cell) for cell, gap in zip(column, column.isna(), strict=True)],
            dtype=object,
        )
    codes, distinct = pd.factorize(column)
    return pd.Series(np.array([*map(clean, distinct), None], dtype=object)[codes], dtype=object)


def numbers_in(column: pd.Series) -> np.ndarray:
    """A numeric or a mixed column's numbers, with NaN for its other cells."""
    if column.dtype != object:
        return column.to_numpy(float)
    return np.array([np.nan if isinstance(cell, str | bool | None) else cell for cell in column], dtype=float)


def _with_labels(cells: pd.Series, numbers: pd.Series, what: str) -> Any:
    """A column that is not all ``numbers``.

    It is mixed if some are, unless two texts spell one ("1.1", "1.10").
    """
    numeric = np.isfinite(numbers.to_numpy())
    spelled = numeric & cells.map(lambda cell: isinstance(cell, str)).to_numpy(bool)
    if not numeric.any() or cells[spelled].nunique() > numbers[spelled].nunique():
        return _categories(cells, [], what)
    mixed = cells.to_numpy(copy=True)
    mixed[spelled] = [clean(pd.to_numeric(text)) for text in cells[spelled]]
    mixed[~numeric] = [cell if isinstance(cell, bool | None) else str(cell) for cell in cells[~numeric]]
    counts = pd.Series([cell for cell in mixed if isinstance(cell, str)], dtype=object).value_counts()
    if (lone := list(counts.index[counts == 1])) and 2 * numeric.sum() > len(cells):
        warnings.warn(
            f"{what} has the text {lone[0]!r} once among numbers, at arm {int((mixed == lone[0]).argmax())}. "
            "It is taken as a level of its own. If it is a slip, correct it.",
            stacklevel=2,
        )
    return pd.Series(mixed, dtype=object)


def _categories(cells: pd.Series, known: Sequence[Any], what: str) -> pd.Categorical:
    """Cells as levels, which begin with those ``known``."""
    indices, labels = pd.factorize(cells)
    codes, levels = merged([*known, *labels], what)
    return pd.Categorical.from_codes(np.append(codes[len(known) :], -1)[indices], levels)


def append_rows(table: pd.DataFrame, rows: Any, what: str) -> pd.DataFrame:
    """``table`` followed by ``rows``, which must have the same columns."""
    named, rows = _has_names(rows), _as_frame(rows, what)
    if not named and rows.shape[1] == table.shape[1]:
        rows.columns = table.columns
    if set(rows) != set(table):
        raise ValueError(f"{what} must have the pool's columns, {list(table)}; got {list(rows)}.")
    check_size((len(table) + len(rows), table.shape[1]), "The pool")
    columns = {name: _appended(old, rows[name], f"Column {name!r} of {what}") for name, old in table.items()}
    return pd.DataFrame(columns, index=pd.RangeIndex(len(table) + len(rows)))


def _appended(old: pd.Series, new: pd.Series, what: str) -> Any:
    if not isinstance(old.dtype, pd.CategoricalDtype):
        if old.dtype != object and (numbers := _read_column(new, what)).dtype.kind != "O":
            return np.concatenate([old, numbers])
        return _read_column(pd.concat([old.astype(object), new.astype(object)]), what)
    known = list(old.cat.categories)
    joined = _categories(_cells(pd.concat([old.astype(object), new.astype(object)])), known, what)
    if old.cat.ordered and (unseen := list(joined.categories[len(known) :])):
        raise ValueError(f"{what} has levels with no place in the pool's order: {unseen}.")
    return joined.set_ordered(old.cat.ordered)
