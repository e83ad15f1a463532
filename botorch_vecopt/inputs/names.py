"""The names and directions of objectives."""

import re
from collections.abc import Sequence
from numbers import Integral

import numpy as np

Name = str | int

MAX_OBJECTIVES = 32
NUMBER = r"(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?"  # a pattern

_COMPARISON = re.compile(rf"(?:[<>=!]=|\s[<>=]\s)\s*[-+]?{NUMBER}\s*$|\s[<>=]=\s")


def parse_objectives(objectives: int | Sequence[str]) -> tuple[list[Name], np.ndarray]:
    """Split ``["accuracy", "-latency"]`` into names and signs. A count gives positions, all maximised."""
    if isinstance(objectives, str):
        raise ValueError(f"objectives must be a list of names or a count, not the string {objectives!r}.")
    count = int(objectives) if isinstance(objectives, Integral | int) else len(objectives)
    if not 1 <= count <= MAX_OBJECTIVES:
        raise ValueError(f"There must be 1 to {MAX_OBJECTIVES} objectives; got {count}.")
    if isinstance(objectives, Integral | int):
        return list(range(count)), np.ones(count)
    if not all(isinstance(entry, str) and entry.strip().removeprefix("-") for entry in objectives):
        raise ValueError(f"Objectives must be names such as 'accuracy' or '-latency'; got {objectives!r}.")
    entries = [entry.strip() for entry in objectives]
    if comparisons := list(filter(_COMPARISON.search, entries)):
        raise ValueError(
            f"The objective {comparisons[0]!r} is a comparison, but an objective is a name to maximise, or "
            "with '-' to minimise. Put limits in constraints=, as in ['pH >= 6.8', 'pH <= 7.2']."
        )
    names: list[Name] = [entry.removeprefix("-").strip() for entry in entries]
    if len(set(names)) < count:
        raise ValueError(f"An objective is named twice in {entries}.")
    return names, np.array([-1.0 if entry.startswith("-") else 1.0 for entry in entries])


def position(key: Name, names: Sequence[Name], where: str) -> int:
    """The position of a name, or a position itself. ``where`` says which argument held it."""
    if key in names:
        return list(names).index(key)
    if isinstance(key, Integral) and 0 <= int(key) < len(names):
        return int(key)
    raise ValueError(f"Unknown name {key!r} in {where}; the known names are {list(names)}.")
