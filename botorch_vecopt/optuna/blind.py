"""Random choices, for the parameters that no completed trial has shown."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from optuna.distributions import BaseDistribution, CategoricalDistribution

from botorch_vecopt.domains.search_space import Parameters
from botorch_vecopt.inputs.labels import same
from botorch_vecopt.inputs.numbers import as_number
from botorch_vecopt.optuna.spaces import nearest
from botorch_vecopt.problem.constraints import Constraint, LinearSystem, parse_filter

_DRAWS = 200


def random_row(
    pool: Sequence[Parameters],
    taken: Parameters,
    constraints: Sequence[str],
    exclude: Sequence[Parameters],
    generator: np.random.Generator,
) -> Parameters:
    """A row of the pool that may be proposed, with the values ``taken`` if there is one.

    The same generator gives the same row again once more of that row's values are taken.
    """
    rows = _allowed(pool, _filters(constraints, {name for row in pool for name in row}), exclude)
    if not rows:
        raise ValueError("No row of the pool meets the constraints on its columns, and is not excluded.")
    rows = rows[generator.integers(len(rows)) :] + rows
    return next((row for row in rows if all(same(row.get(name), taken[name]) for name in taken)), rows[0])


def random_value(
    name: str,
    distribution: BaseDistribution,
    draw: Callable[[], Any],
    taken: Parameters,
    constraints: Sequence[str],
    exclude: Sequence[Parameters],
) -> Any:
    """A ``draw`` that meets each constraint whose other parameters are ``taken``, or else the nearest."""
    filters = [each for each in _filters(constraints, {*taken, name}) if each.weights.get(name)]
    exclude = [values for values in exclude if name in values]
    if not (filters or exclude):
        return draw()

    def allowed(values: list[Any]) -> list[Any]:
        return [row[name] for row in _allowed([taken | {name: value} for value in values], filters, exclude)]

    options = [draw() for _ in range(_DRAWS)]
    if found := allowed(options):
        return found[0]
    if isinstance(distribution, CategoricalDistribution) or not filters:
        return options[0]
    edges = [nearest(_on_edge(each, name, taken), distribution) for each in filters]
    return (allowed(edges) or edges)[0]


def _filters(constraints: Sequence[str], parameters: set[str]) -> list[Constraint]:
    return [found for text in constraints if (found := parse_filter(text, parameters))]


def _allowed(
    rows: Sequence[Parameters], filters: Sequence[Constraint], exclude: Sequence[Parameters]
) -> list[Parameters]:
    names = list({name for each in filters for name in each.weights})
    numbers = np.array([[as_number(row.get(name)) for name in names] for row in rows])
    broken = ~LinearSystem(filters, names).met(numbers)

    def excluded(row: Parameters) -> bool:
        return any(all(name in row and same(row[name], each[name]) for name in each) for each in exclude)

    return [row for row, breaks in zip(rows, broken, strict=True) if not (breaks or excluded(row))]


def _on_edge(constraint: Constraint, name: str, taken: Parameters) -> float:
    """The value of ``name`` at which both sides are equal."""
    others = sum(weight * taken[other] for other, weight in constraint.weights.items() if other != name)
    return (constraint.bound - others) / constraint.weights[name]
