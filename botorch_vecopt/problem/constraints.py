"""Linear bounds on metrics, read from text."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any

from botorch_vecopt.order.names import Name

_NUMBER = r"(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?"
_BOUND = re.compile(rf"\s*(.+?)\s*(<=|>=)\s*([-+]?{_NUMBER})\s*", re.DOTALL)
_FACTOR = rf"\s*(?P<sign>[-+]?)\s*(?:(?P<factor>{_NUMBER})\s*\*\s*)?"
_OPERATOR = r"(?=\s+[-+]\s|$)"  # With spaces on both sides, + and − end a name.

Terms = list[tuple[str, float]]
"""A weighted sum of named quantities."""


@dataclass(frozen=True)
class Constraint:
    """``Σ weights[name] × name ≥ bound``."""

    weights: dict[str, float]
    bound: float


def parse_constraints(given: Any, objectives: Sequence[Name]) -> list[Constraint]:
    """Read bounds such as "memory <= 512" or "a + 2*b >= 1".

    A name may hold anything. + and − are operators with spaces on both sides, or between names that are
    known: the objectives, and the names that stand apart in any of the bounds.
    """
    listed = [given] if isinstance(given, str) else [] if given is None else list(given)
    declared = {str(name) for name in objectives}
    known = declared | {
        name for text in listed if not isinstance(text, Constraint) for name, _ in _read(text, declared)[0]
    }
    constraints = []
    for text in listed:
        if isinstance(text, Constraint):
            constraints.append(text)
            continue
        terms, direction, bound = _read(text, declared, known)
        weights: dict[str, float] = {}
        for name, weight in terms:
            weights[name] = weights.get(name, 0) + direction * weight
        constraints.append(Constraint(weights, direction * bound))
    return constraints


def _read(text: Any, declared: set[str], known: Collection[str] = ()) -> tuple[Terms, float, float]:
    """A bound's terms, 1 for ≥ or −1 for ≤, and its number."""
    unreadable = ValueError(
        f"Cannot read the constraint {text!r}. Write it like 'memory <= 512' or 'a + 2*b >= 1'."
    )
    if not isinstance(text, str) or not (bound := _BOUND.fullmatch(text)):
        raise unreadable
    terms: Terms = []
    left, position = bound[1], 0
    spaced = re.compile(rf"{_FACTOR}(?P<name>{_any_of(declared)}|.+?){_OPERATOR}", re.DOTALL)
    while match := spaced.match(left, position):
        name, position = match["name"], match.end()
        if name not in declared and re.search(rf"^\W*{_NUMBER}$|^\W*$|[<>]=|\s[-+*<>=]$|^[-+*<>=]", name):
            raise unreadable
        if name not in declared and name.count("(") != name.count(")") and name != left:
            raise unreadable  # A bracketed sum is not expanded.
        joined = None if name in declared else _joined(match[0], set(known) - {name})
        terms += joined or [_term(match)]
    return terms, 1.0 if bound[2] == ">=" else -1.0, float(bound[3])


def _joined(text: str, known: set[str]) -> Terms | None:
    """The terms of ``text``, if it is nothing but a sum of ``known`` names."""
    pattern = re.compile(rf"{_FACTOR}(?P<name>{_any_of(known)})(?=\s*[-+]|$)")
    terms, position = [], 0
    while match := pattern.match(text, position):
        terms.append(_term(match))
        position = match.end()
    return terms if position == len(text) else None


def _any_of(names: Collection[str]) -> str:
    """A pattern that prefers the longest of ``names``."""
    return "|".join(map(re.escape, sorted(names, key=len, reverse=True))) or "(?!)"


def _term(match: re.Match[str]) -> tuple[str, float]:
    return match["name"], float(match["sign"] + (match["factor"] or "1"))
