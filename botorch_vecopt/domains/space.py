"""A search space in the user's terms: named parameters, and their values."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from botorch_vecopt.domains.axis import MAX_LEVELS, Axis
from botorch_vecopt.domains.base import MAX_FEATURES
from botorch_vecopt.domains.search_space import SearchSpace
from botorch_vecopt.inputs.numbers import is_number, listed
from botorch_vecopt.problem.constraints import parse_filter


class Space:
    """Ranges and choices to search, in place of a pool.

    Args:
        parameters: By name: a float ``(low, high)`` or ``(low, high, "log")``; an integer ``range`` or
            ``(range, "log")``; or a list of choices. Choices that are all numbers are taken as ordered.
        constraints: Linear relations between numeric parameters, with ``<=``, ``>=`` or ``==``.

    Example:
        >>> mixture = {name: (0, 1) for name in ["water", "ethanol", "acetone"]}
        >>> space = Space(mixture | {"minutes": range(5, 61)}, ["water + ethanol + acetone == 1"])
    """

    def __init__(self, parameters: Mapping[str, Any], constraints: Sequence[str] | None = None) -> None:
        if not isinstance(parameters, Mapping) or not 1 <= len(parameters) <= MAX_FEATURES:
            raise ValueError(
                f"parameters must be a dict with 1 to {MAX_FEATURES:,} entries, such as {{'x': (0, 1)}}."
            )
        if unnamed := [name for name in parameters if not isinstance(name, str) or not name.strip()]:
            raise ValueError(f"A parameter's name must be text; got {unnamed[0]!r}.")
        axes = tuple(_axis(name, given) for name, given in parameters.items())
        filters = []
        for text in listed(constraints):
            if (constraint := parse_filter(text, parameters)) is None:
                raise ValueError(
                    f"Cannot read the constraint {text!r}. It must be linear in {list(parameters)}, "
                    "like 'a + 2*b <= 1' or 'a + b == 1'."
                )
            filters.append(constraint)
        self._space = SearchSpace(axes, tuple(filters))

    def __repr__(self) -> str:
        text = f"Space of {', '.join(self._space.names)}"
        if self._space.constraints:
            text += f", with {len(self._space.constraints)} constraints"
        return text


def _axis(name: str, given: Any) -> Axis:
    log = isinstance(given, tuple) and len(given) > 1 and isinstance(given[-1], str) and given[-1] == "log"
    ends = given[:-1] if log else given
    ends = ends[0] if log and len(ends) == 1 else ends
    if isinstance(ends, list | np.ndarray | pd.Series) and not log:
        return _choices(name, [value.item() if isinstance(value, np.generic) else value for value in ends])
    if isinstance(ends, range) and len(ends):
        low, high = sorted((ends[0], ends[-1]))
    elif isinstance(ends, tuple) and len(ends) == 2 and all(map(is_number, ends)) and ends[0] < ends[1]:
        low, high = ends
    else:
        raise ValueError(
            f"Parameter {name!r} must be (low, high) or (low, high, 'log') with finite low < high, a range "
            f"that is not empty, (range, 'log'), or a list of choices; got {given!r}."
        )
    if log and low <= 0:
        raise ValueError(f"Parameter {name!r} has a log scale, so its values must be above 0; got {given!r}.")
    if isinstance(ends, range) and abs(ends.step) > 1:
        return _choices(name, ends, log)
    return Axis.of_range(name, low, high, log, isinstance(ends, range))


def _choices(name: str, choices: Sequence[Any], log: bool | None = None) -> Axis:
    if not 1 <= len(choices) <= MAX_LEVELS:
        raise ValueError(f"Parameter {name!r} must have 1 to {MAX_LEVELS:,} choices; got {len(choices):,}.")
    if odd := [
        value for value in choices if not isinstance(value, str | int | float | None) or value != value
    ]:
        raise ValueError(f"The choices of {name!r} must be text, numbers, Booleans or None; got {odd[0]!r}.")
    if len(choices) == 3 and choices[-1] == "log" and all(map(is_number, choices[:2])):
        raise ValueError(
            f"Parameter {name!r} is a list, which means choices. For a range, write {tuple(choices)}."
        )
    if len({(isinstance(value, bool), value) for value in choices}) < len(choices):
        raise ValueError(f"Parameter {name!r} has one choice twice: {list(choices)}.")
    return Axis.of_choices(name, choices, log)
