"""Linear bounds on metrics, read from text."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any

from botorch_vecopt.inputs.names import Name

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


@dataclass(frozen=True)
class Relation:
    """``Σ weights[name] × name ≤ bound``, or equal to it, between the parameters of an arm."""

    weights: dict[str, float]
    bound: float
    equality: bool = False


def listed(given: Any) -> list[Any]:
    return [given] if isinstance(given, str) else [] if given is None else list(given)


def split_constraints(given: Any, columns: Collection[str]) -> tuple[list[Relation], list[Any]]:
    """The relations that hold only these ``columns`` of the pool, and the other constraints as they were."""
    pairs = [
        (each if isinstance(each, Relation) else parse_relation(each, columns), each)
        for each in listed(given)
    ]
    return [relation for relation, _ in pairs if relation], [each for relation, each in pairs if not relation]


def parse_relation(text: Any, names: Collection[str]) -> Relation | None:
    """Read such as "a + b == 1" or "a <= 2*b + 1".

    It is None unless both sides are sums of these ``names``.
    """
    term = re.compile(
        rf"{_FACTOR}(?:(?P<name>{_any_of(names)})|(?P<number>{_NUMBER}))\s*(?P<relation>[<>=]=|(?=[-+]|$))"
    )
    weights: dict[str, float] = {}
    relations: list[str] = []
    constant, position = 0.0, 0
    while isinstance(text, str) and (match := term.match(text, position)):
        name, weight = _term(match)
        weight, position = -weight if relations else weight, match.end()
        if name:
            weights[name] = weights.get(name, 0) + weight
        else:
            constant += weight * float(match["number"])
        relations += [match["relation"]] * bool(match["relation"])
        if position == len(text) and len(relations) == 1 and weights and not match["relation"]:
            sign = -1 if relations == [">="] else 1
            return Relation(
                {name: sign * w for name, w in weights.items()}, -sign * constant, relations == ["=="]
            )
    return None


def parse_constraints(given: Any, objectives: Sequence[Name]) -> list[Constraint]:
    """Read bounds such as "memory <= 512" or "a + 2*b >= 1".

    A name may hold anything. + and − are operators with spaces on both sides, or between names that are
    known: the objectives, and the names that stand apart in any of the bounds.
    """
    texts = listed(given)
    declared = {str(name) for name in objectives}
    known = declared | {
        name for text in texts if not isinstance(text, Constraint) for name, _ in _read(text, declared)[0]
    }
    constraints = []
    for text in texts:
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
