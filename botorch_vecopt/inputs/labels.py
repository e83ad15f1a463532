"""The levels of a categorical column, however they were typed."""

import math
import re
import warnings
from collections.abc import Hashable, Iterable, Sequence
from numbers import Real
from typing import Any
from unicodedata import normalize

import numpy as np
import pandas as pd

Label = str | int | float

ROUNDING = 1e-6  # the relative difference that float32, or steps of 0.1 added up, can explain


def clean(value: Any) -> Label:
    """A cell as a plain number, or as text without the spaces around it."""
    value = value.item() if isinstance(value, np.generic) else value
    return value if isinstance(value, int | float) else str(value).strip()


def choice_key(value: Any) -> Hashable:
    """A form that is equal just for the same choice, also after JSON has made a tuple a list.

    True is not 1, and None is not NaN.
    """
    match value.item() if isinstance(value, np.generic) else value:
        case float(number):
            return ("NaN",) if math.isnan(number) else number
        case bool(flag):
            return "bool", flag
        case None | str() | int() as plain:
            return plain
        case list(items) | tuple(items):
            return "list", *map(choice_key, items)
        case dict(entries):
            return "dict", *sorted(
                ((str(name), choice_key(item)) for name, item in entries.items()), key=repr
            )
    return "object", repr(value)


def same(value: Any, level: Any) -> bool:
    """Whether they differ by no more than rounding, spaces, or a number being written as text."""
    if pd.api.types.is_list_like(value) or pd.api.types.is_list_like(level):
        return choice_key(value) == choice_key(level)
    if pd.isna(value) or pd.isna(level):
        return bool(pd.isna(value) and pd.isna(level))
    if isinstance(value, Real) or isinstance(level, Real):
        numbers = pd.to_numeric(np.array([clean(value), clean(level)], dtype=object), errors="coerce")
        if math.isclose(*numbers, rel_tol=ROUNDING):
            return True
    return normalize("NFKC", str(value).strip()) == normalize("NFKC", str(level).strip())


def merged(labels: Iterable[Any], what: str) -> tuple[np.ndarray, list[Label]]:
    """Each label's code, and the levels in order of first sight.

    A number and the text that spells it are one level. Two texts are one only if they are equal, so
    "1.1" and "1.10" stay apart.
    """
    cleaned = [clean(label) for label in labels]
    texts = [label for label in cleaned if isinstance(label, str)]
    values = pd.to_numeric(pd.Series(texts, dtype=object), errors="coerce").tolist()
    spelling = dict(zip(values[::-1], texts[::-1], strict=True))
    keys = [str(label) if isinstance(label, bool) else spelling.get(label, label) for label in cleaned]
    codes = pd.factorize(np.array(keys, dtype=object))[0]
    levels = [cleaned[first] for first in np.unique(codes, return_index=True)[1]]
    _warn_of_case(levels, what)
    return codes, levels


def _warn_of_case(levels: Sequence[Label], what: str) -> None:
    first: dict[str, Label] = {}
    for level in levels:
        if (other := first.setdefault(str(level).casefold(), level)) is not level:
            warnings.warn(
                f"{what} has the labels {other!r} and {level!r}, which differ only in case. "
                "They are kept apart.",
                stacklevel=2,
            )
            return


def block_label(value: Any) -> Label | None:
    """A label in the one form that it keeps through a file.

    3, 3.0 and "3" are one, as are a day and its text.
    """
    value = value.item() if hasattr(value, "ndim") and not isinstance(value, np.datetime64) else value
    value = pd.Timestamp(value) if isinstance(value, np.datetime64) else value
    if (pd.api.types.is_scalar(value) and pd.isna(value)) or (value := clean(value)) == "":
        return None
    if isinstance(value, str):
        return int(value) if re.fullmatch(r"0|-?[1-9][0-9]{0,17}", value) else value.removesuffix(" 00:00:00")
    return int(value) if value % 1 == 0 else value


def block_codes(given: Sequence[Any], labels: tuple[Label, ...]) -> tuple[np.ndarray, tuple[Label, ...]]:
    """Each row's index among ``labels``, or −1 if it has none; and the labels, with any new ones added."""
    if all(value is None for value in given):
        return np.full(len(given), -1), labels
    cells, distinct = pd.factorize(
        pd.Series([tuple(v) if isinstance(v, list) else v for v in given], dtype=object)
    )
    codes = dict(zip(labels, range(len(labels)), strict=True))
    found = [
        -1 if (label := block_label(value)) is None else codes.setdefault(label, len(codes))
        for value in distinct
    ]
    return np.array([*found, -1])[cells], tuple(codes)
