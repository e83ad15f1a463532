"""Metrics that are known in advance: columns of the pool, or functions of an arm's parameters."""

from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

import numpy as np

from botorch_vecopt.inputs.numbers import as_numbers
from botorch_vecopt.problem.constraints import LinearSystem
from botorch_vecopt.problem.problem import Problem

Known = Mapping[str, Callable[[dict[Any, Any]], float] | None]
"""Each one's function, or None if it is the column or the parameter of that name."""


def check_known(known: Known, columns: Collection[Any]) -> None:
    if lacking := [name for name, source in known.items() if source is None and name not in columns]:
        raise ValueError(
            f"known names {lacking[0]!r}, which is not among {list(columns)}. If it is a function, give "
            f"known={{{lacking[0]!r}: function}}. A function is never saved, so give it again after loading."
        )


def known_values(
    known: Known, names: Sequence[str], rows: Sequence[dict[Any, Any]], guessed: np.ndarray | None = None
) -> np.ndarray:
    """``n × k``: these metrics at ``n`` parameterizations.

    A row that is ``guessed`` may lie on a branch that no trial has shown, and so lack parameters. It gets
    NaN where a metric needs one of those.
    """
    values = np.empty((len(rows), len(names)))
    for column, name in zip(values.T, names, strict=True):
        source = known[name]
        found: dict[int, Any] = {}
        for index, row in enumerate(rows):
            try:
                found[index] = row.get(name) if source is None else source(dict(row))
            except LookupError, TypeError:
                if guessed is None or not guessed[index]:
                    raise
        places = list(found)
        column[:] = np.nan
        column[places] = finite(list(found.values()), name, [rows[index] for index in places].__getitem__)
    return values


def finite(given: Any, name: str, describe: Callable[[int], Any]) -> np.ndarray:
    """``n`` values of a known metric, checked."""
    values = as_numbers(given, f"The known metric {name!r}")
    if values.ndim != 1:
        raise ValueError(f"The known metric {name!r} must be one number for each arm.")
    if len(wrong := np.flatnonzero(~np.isfinite(values))):
        raise ValueError(f"The known metric {name!r} is missing or infinite at {describe(int(wrong[0]))}.")
    return values


def known_constraints(problem: Problem) -> LinearSystem:
    """The constraints that name only known metrics, over the columns of `known_values`."""
    constraints = [each for each in problem.constraints if set(each.weights) <= set(problem.known)]
    return LinearSystem(constraints, problem.known)
