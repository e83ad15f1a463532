"""Linear constraints on metrics or parameters, and how they are read from text."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from botorch_vecopt.codec import Storable
from botorch_vecopt.inputs.names import NUMBER

_ROUNDING = 1e-7  # the relative error of float32
_FACTOR = rf"\s*(?P<sign>[-+]?)\s*(?:(?P<factor>{NUMBER})\s*\*\s*)?"
_SPACED_OPERATOR = r"(?=\s+[-+]\s|$)"  # With spaces on both sides, + and − end a name.
_NOT_A_NAME = re.compile(rf"^\W*{NUMBER}$|^\W*$|\s[-+*<>=]$|^[-+*<>=]")

Terms = list[tuple[str, float]]
"""A weighted sum of named quantities. A constant has the name ""."""


@dataclass(frozen=True)
class Constraint(Storable):
    """``Σ weights[name] × name ≥ bound``, or equal to it."""

    weights: dict[str, float]
    bound: float
    equality: bool = False

    @classmethod
    def at_most(cls, weights: dict[str, float], bound: float, equality: bool = False) -> Self:
        return cls({name: -float(weight) for name, weight in weights.items()}, -float(bound), equality)


class LinearSystem:
    """C constraints on the d quantities ``names``. One does not bind where a quantity in it is NaN."""

    def __init__(self, constraints: Sequence[Constraint], names: Sequence[Any]) -> None:
        rows = [[each.weights.get(name, 0) for name in names] for each in constraints]
        self.weights = np.array(rows, dtype=float).reshape(len(constraints), len(names))  # C × d
        self.bounds = np.array([each.bound for each in constraints], dtype=float)
        self.equality = np.array([each.equality for each in constraints], dtype=bool)

    def margins(self, values: np.ndarray) -> np.ndarray:
        """``n × C``: by how much the sums of ``n × d`` values exceed their bounds."""
        return np.nan_to_num(values) @ self.weights.T - self.bounds

    def binding(self, missing: np.ndarray) -> np.ndarray:
        """``n × C``: the constraints with none of their terms among the ``n × d`` ``missing``."""
        return missing.astype(float) @ np.abs(self.weights).T == 0

    def broken(self, values: np.ndarray) -> np.ndarray:
        """``n × C``: the constraints that ``n × d`` values break, by more than `rounding`."""
        margins = self.margins(values)
        shortfall = np.where(self.equality, np.abs(margins), -margins)
        return (shortfall > rounding(np.nan_to_num(values), self.weights)) & self.binding(np.isnan(values))

    def met(self, values: np.ndarray) -> np.ndarray:
        """``n``: the rows of ``n × d`` values that break none."""
        return np.asarray(~self.broken(values).any(1))


def rounding(values: Any, weights: Any) -> Any:
    """``n × C``: how far rounding may move the sums of ``n × d`` values under ``C × d`` weights.

    It is relative to the terms, so that units do not matter. Whole numbers are exact. Both may be tensors.
    """
    whole_terms = (abs(values) * (values % 1 == 0)) @ (abs(weights) * (weights % 1 == 0)).T
    return _ROUNDING * abs(abs(values) @ abs(weights).T - whole_terms)


def parse_constraints(
    given: Sequence[str | Constraint], parameters: Collection[str], metrics: Collection[str]
) -> tuple[list[Constraint], list[Constraint]]:
    """The constraints on ``parameters`` alone, and the bounds on metrics.

    A metric's name may hold anything. + and − are operators with spaces on both sides, or between names
    that are known: these ``metrics``, and the names that stand apart in any of the bounds.
    """
    filters = []
    others = []
    for each in given:
        found = each if isinstance(each, Constraint) else parse_filter(each, parameters)
        if found is not None and set(found.weights) <= set(parameters):
            filters.append(found)
        else:
            others.append(each)
    known = set(metrics)
    for each in others:
        known.update(_bound(each, metrics, ()).weights)
    return filters, [_bound(each, metrics, known) for each in others]


def parse_filter(text: Any, parameters: Collection[str]) -> Constraint | None:
    """Read such as "a + b == 1" or "a <= 2*b + 1", if it names nothing but these ``parameters``."""
    if (comparison := _comparison(text, parameters)) is None:
        return None
    left, operator, right = comparison
    left_terms = _sum_of(left, parameters)
    right_terms = _sum_of(right, parameters)
    if left_terms is None or right_terms is None:
        return None
    constraint = _constraint(left_terms, operator, right_terms)
    return constraint if constraint.weights else None


def _bound(text: Any, declared: Collection[str], known: Collection[str]) -> Constraint:
    """Read such as "memory <= 512" or "a + 2*b >= 1", whose names need not be ``declared``."""
    if isinstance(text, Constraint):
        return text
    if comparison := _comparison(text, declared):
        left, operator, right = comparison
        terms = _sum_of_any(left, declared, known)
        number = _sum_of(right, ())
        if terms and number and operator != "==":
            return _constraint(terms, operator, number)
    raise ValueError(f"Cannot read the constraint {text!r}. Write it like 'memory <= 512' or 'a + 2*b >= 1'.")


def _comparison(text: Any, names: Collection[str]) -> tuple[str, str, str] | None:
    """The two sides and the operator between them, if there is just one outside of these ``names``."""
    if not isinstance(text, str):
        return None
    tricky = [name for name in names if "=" in name]
    operators = [match for match in re.finditer(rf"{_any_of(tricky)}|([<>=]=)", text) if match[1]]
    if len(operators) != 1:
        return None
    (operator,) = operators
    return text[: operator.start()].strip(), operator[1], text[operator.end() :].strip()


def _constraint(left: Terms, operator: str, right: Terms) -> Constraint:
    weights: dict[str, float] = {}
    direction = 1.0 if operator == ">=" else -1.0
    for terms, sign in ((left, direction), (right, -direction)):
        for name, weight in terms:
            weights[name] = weights.get(name, 0) + sign * weight
    constant = weights.pop("", 0)
    return Constraint(weights, -constant, operator == "==")


def _sum_of(text: str, names: Collection[str]) -> Terms | None:
    """The terms of ``text``, if it is nothing but a sum of these ``names`` and of numbers."""
    pattern = re.compile(rf"{_FACTOR}(?:(?P<name>{_any_of(names)})|(?P<number>{NUMBER}))(?=\s*[-+]|$)")
    terms = []
    position = 0
    while match := pattern.match(text, position):
        terms.append((match["name"] or "", _weight(match) * float(match["number"] or 1)))
        position = match.end()
    return terms if terms and position == len(text) else None


def _sum_of_any(text: str, declared: Collection[str], known: Collection[str]) -> Terms | None:
    """The terms of ``text``, in which whatever stands between spaced operators is a name."""
    pattern = re.compile(rf"{_FACTOR}(?P<name>{_any_of(declared)}|.+?){_SPACED_OPERATOR}", re.DOTALL)
    terms: Terms = []
    position = 0
    while match := pattern.match(text, position):
        name = match["name"]
        position = match.end()
        if name in declared:
            terms.append((name, _weight(match)))
            continue
        in_brackets = name.count("(") != name.count(")") and name != text  # Such a sum is not expanded.
        if in_brackets or _NOT_A_NAME.search(name):
            return None
        joined = _sum_of(match[0], set(known) - {name})
        if joined and all(part for part, _ in joined):
            terms += joined
        else:
            terms.append((name, _weight(match)))
    return terms


def _any_of(names: Collection[str]) -> str:
    """A pattern that prefers the longest of ``names``."""
    return "|".join(map(re.escape, sorted(filter(None, names), key=len, reverse=True))) or "(?!)"


def _weight(match: re.Match[str]) -> float:
    return float(match["sign"] + (match["factor"] or "1"))
