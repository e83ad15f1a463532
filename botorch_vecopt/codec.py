"""Dataclasses as JSON and arrays, and back. Reading imports nothing, and builds only `Storable` classes."""

from collections.abc import Callable
from dataclasses import fields
from typing import Any, ClassVar

import numpy as np
import pandas as pd


class Storable:
    """A dataclass that is stored as its name and its fields."""

    _classes: ClassVar[dict[str, type[Storable]]] = {}

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        Storable._classes[cls._stored_name()] = cls

    @classmethod
    def _stored_name(cls) -> str:
        if cls.__module__.startswith(f"{__package__}."):
            return cls.__name__
        return f"{cls.__module__}.{cls.__qualname__}"

    @classmethod
    def _restored(cls, values: dict[str, Any]) -> Storable:
        return cls(**values)


class UnknownClassError(LookupError):
    """What was stored holds a class of the user's that has not been defined."""


def restored(name: str, values: dict[str, Any]) -> Any:
    """An instance of the `Storable` class of this name."""
    if name not in Storable._classes:
        raise UnknownClassError(f"This run uses {name}. Import or define it first.")
    return Storable._classes[name]._restored(values)


def encoded(value: Any, place: Callable[[np.ndarray], str]) -> Any:
    """``value`` as JSON's types. ``place`` keeps an array, and gives its name.

    What JSON lacks becomes a dict with a key that starts with "$".
    """

    def encode(value: Any) -> Any:
        match value:
            case np.generic():
                return value.item()
            case None | str() | int() | float():
                return value
            case list():
                return [encode(item) for item in value]
            case tuple():
                return {"$tuple": encode(list(value))}
            case frozenset():
                return {"$set": encode(sorted(value))}
            case dict() if all(isinstance(key, str) and not key.startswith("$") for key in value):
                return {key: encode(item) for key, item in value.items()}
            case dict():
                return {"$pairs": encode([list(pair) for pair in value.items()])}
            case np.ndarray():
                return {"$array": place(value)}
            case pd.DataFrame():
                columns = [_column_as_dict(name, column) for name, column in value.items()]
                return {"$table": encode({"rows": len(value), "columns": columns})}
            case Storable():
                names = [field.name for field in fields(value) if field.init]  # type: ignore[arg-type]
                return {"$class": value._stored_name()} | encode(
                    {name: getattr(value, name) for name in names}
                )
        raise TypeError(f"Cannot save {value!r}.")

    return encode(value)


def decoded(item: dict[str, Any], array: Callable[[str], np.ndarray]) -> Any:
    """The ``object_hook`` that undoes `encoded`. ``array`` gives the one of a name."""
    match item:
        case {"$tuple": items}:
            return tuple(items)
        case {"$set": items}:
            return frozenset(items)
        case {"$pairs": pairs}:
            return dict(pairs)
        case {"$array": name}:
            return array(name)
        case {"$table": table}:
            return table_from(table)
        case {"$class": name, **values}:
            return restored(name, values)
    return item


def table_from(table: dict[str, Any]) -> pd.DataFrame:
    columns = {column["name"]: _column_from(column) for column in table["columns"]}
    return pd.DataFrame(columns, index=pd.RangeIndex(table["rows"]))


def _column_as_dict(name: Any, column: pd.Series) -> dict[str, Any]:
    if isinstance(column.dtype, pd.CategoricalDtype):
        return {
            "name": name,
            "values": column.cat.codes.to_numpy(),
            "levels": column.cat.categories.tolist(),
            "ordered": column.cat.ordered,
        }
    if column.dtype == object:
        return {"name": name, "cells": column.tolist()}
    return {"name": name, "values": column.to_numpy()}


def _column_from(column: dict[str, Any]) -> Any:
    if "levels" in column:
        return pd.Categorical.from_codes(column["values"], column["levels"], column["ordered"])
    if "cells" in column:
        return pd.Series(column["cells"], dtype=object)
    return column["values"]
