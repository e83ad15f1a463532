"""The user's table of arms: checked, extended and stored."""

from collections.abc import Sequence
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd

from botorch_vecopt.domains.base import check_size
from botorch_vecopt.domains.labels import clean, merged
from botorch_vecopt.order.names import Name
from botorch_vecopt.order.tables import as_numbers, by_name


def read_table(pool: Any, what: str) -> pd.DataFrame:
    """A checked copy with positions as its index. Each column is numeric or categorical."""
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
            raise ValueError(f"{what} must be a DataFrame, a K × d array or a number of arms.")
        check_size(np.shape(pool), what)
        pool = pd.DataFrame(as_numbers(pool, what))
    check_size(pool.shape, what)
    names = [int(name) if isinstance(name, Integral) else str(name) for name in pool.columns]
    if len(set(names)) < len(names):
        raise ValueError(f"{what} has two columns of one name: {names}.")
    pool = pool.set_axis(names, axis=1)
    for name, column in pool.items():
        if (missing := column.isna().to_numpy()).any():
            raise ValueError(
                f"Column {name!r} of {what} has a missing value (NaN) in row {missing.argmax()}."
            )
    return pool


def _has_names(rows: Any) -> bool:
    """Whether this is a DataFrame, or records with named fields."""
    first = rows[0] if isinstance(rows, list) and rows else None
    return isinstance(rows, pd.DataFrame) or isinstance(by_name(first), dict | pd.Series)


def leaked(pool: pd.DataFrame, metrics: Sequence[Name]) -> list[str]:
    """The columns that bear a metric's name."""
    return [name for name in pool if isinstance(name, str) and name.strip() in metrics]


def _read_column(column: pd.Series, what: str) -> Any:
    if isinstance(column.dtype, pd.CategoricalDtype):
        codes, levels = merged(column.cat.categories, what)
        return pd.Categorical.from_codes(codes[column.cat.codes], levels, column.cat.ordered)
    if column.dtype.kind in "OUS":
        numbers = pd.to_numeric(column.map(clean).astype(object), errors="coerce")
        if numbers.isna().any():
            return _categories(column, [], what)
        column = numbers
    values = as_numbers(column, what)
    if not np.isfinite(values).all():
        raise ValueError(f"{what} has an infinite value in row {int(np.isinf(values).argmax())}.")
    return column.to_numpy({"b": bool, "i": np.int64, "u": np.int64}.get(column.dtype.kind, float), copy=True)


def _categories(column: pd.Series, known: Sequence[Any], what: str) -> pd.Categorical:
    """A column's labels as levels, which begin with those ``known``."""
    cells, labels = pd.factorize(column.astype(object).map(clean))
    codes, levels = merged([*known, *labels], what)
    return pd.Categorical.from_codes(codes[len(known) :][cells], levels)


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
        numbers = _read_column(new, what)
        return np.concatenate(
            [old, as_numbers(numbers, what) if isinstance(numbers, pd.Categorical) else numbers]
        )
    known = list(old.cat.categories)
    joined = _categories(pd.concat([old.astype(object), new.astype(object)]), known, what)
    if old.cat.ordered and (unseen := list(joined.categories[len(known) :])):
        raise ValueError(f"{what} has levels with no place in the pool's order: {unseen}.")
    return joined.set_ordered(old.cat.ordered)


def table_to_dict(table: pd.DataFrame) -> dict[str, Any]:
    columns = [
        {
            "name": name,
            "values": column.cat.codes.to_numpy(),
            "levels": column.cat.categories.tolist(),
            "ordered": column.cat.ordered,
        }
        if isinstance(column.dtype, pd.CategoricalDtype)
        else {"name": name, "values": column.to_numpy()}
        for name, column in table.items()
    ]
    return {"rows": len(table), "columns": columns}


def table_from_dict(data: dict[str, Any]) -> pd.DataFrame:
    columns = {
        column["name"]: pd.Categorical.from_codes(column["values"], column["levels"], column["ordered"])
        if "levels" in column
        else column["values"]
        for column in data["columns"]
    }
    return pd.DataFrame(columns, index=pd.RangeIndex(data["rows"]))
