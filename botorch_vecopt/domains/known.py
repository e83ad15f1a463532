"""Metrics that are known in advance: columns of the pool, or functions of an arm's parameters."""

from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

import numpy as np

from botorch_vecopt.inputs.numbers import as_numbers
from botorch_vecopt.problem.constraints import listed

Known = dict[str, Callable[[dict[Any, Any]], float] | None]
"""Each one's function, or None if it is the column or the parameter of that name."""


def read_known(given: Any) -> Known:
    """A front door's ``known`` argument: names, or a dict of functions by name."""
    known = dict(given) if isinstance(given, Mapping) else dict.fromkeys(listed(given))
    if not all(
        isinstance(name, str) and (source is None or callable(source)) for name, source in known.items()
    ):
        raise ValueError(
            f"known must list columns of the pool, or be a dict of functions by name; got {given!r}."
        )
    return known


def check_known(known: Known, columns: Collection[Any]) -> None:
    if lacking := [name for name, source in known.items() if source is None and name not in columns]:
        raise ValueError(
            f"known names {lacking[0]!r}, which is not among {list(columns)}. If it is a function, give "
            f"known={{{lacking[0]!r}: function}}. Functions are never saved, so give it again after loading: "
            "to a new ParetoSetSampler, or as client._generation_strategy.known."
        )


def known_values(known: Known, names: Sequence[str], rows: Sequence[dict[Any, Any]]) -> np.ndarray:
    """``n × k``: these metrics at ``n`` parameterizations."""
    values = np.empty((len(rows), len(names)))
    for column, name in zip(values.T, names, strict=True):
        source = known[name]
        column[:] = finite(
            [source(dict(row)) if source else row.get(name) for row in rows], name, rows.__getitem__
        )
    return values


def finite(given: Any, name: str, describe: Callable[[int], Any]) -> np.ndarray:
    """``n`` values of a known metric, checked."""
    values = as_numbers(given, f"The known metric {name!r}")
    if values.ndim != 1:
        raise ValueError(f"The known metric {name!r} must be one number for each arm.")
    if len(wrong := np.flatnonzero(~np.isfinite(values))):
        raise ValueError(f"The known metric {name!r} is missing or infinite at {describe(wrong[0])}.")
    return values
