"""Random choices, for the parameters that no completed trial has shown."""

from collections.abc import Callable, Collection, Sequence
from typing import Any

import numpy as np
import pandas as pd
from optuna.distributions import BaseDistribution, CategoricalDistribution

from botorch_vecopt.domains.encoding import breaking
from botorch_vecopt.optuna.spaces import nearest
from botorch_vecopt.problem.constraints import Relation, split_constraints

_DRAWS = 200


def random_row(
    pool: list[dict[str, Any]], constraints: Sequence[str], generator: np.random.Generator
) -> dict[str, Any]:
    """A row of the pool that meets the constraints on its columns."""
    if not constraints:
        return pool[generator.integers(len(pool))]
    table = pd.DataFrame(pool)
    rows = _allowed(table, split_constraints(constraints, list(table))[0])
    if not len(rows):
        raise ValueError("No row of the pool meets the constraints on its columns.")
    return pool[generator.choice(rows)]


def random_value(
    name: str,
    distribution: BaseDistribution,
    draw: Callable[[], Any],
    taken: dict[str, Any],
    constraints: Sequence[str],
) -> Any:
    """A ``draw`` that meets each constraint whose other parameters are ``taken``, or else the nearest."""
    if not (relations := _naming(name, constraints, [*taken, name])):
        return draw()
    options = [draw() for _ in range(_DRAWS)]

    def allowed(values: list[Any]) -> list[Any]:
        table = pd.DataFrame([taken | {name: value} for value in values])
        return [values[row] for row in _allowed(table, relations)]

    if (found := allowed(options)) or isinstance(distribution, CategoricalDistribution):
        return (found or options)[0]
    edges = [nearest(_on_edge(relation, name, taken), distribution) for relation in relations]
    return (allowed(edges) or edges)[0]


def _naming(name: str, constraints: Sequence[str], parameters: Collection[str]) -> list[Relation]:
    return [each for each in split_constraints(constraints, parameters)[0] if each.weights.get(name)]


def _allowed(table: pd.DataFrame, relations: Sequence[Relation]) -> np.ndarray:
    return np.setdiff1d(np.arange(len(table)), breaking(table.astype(object), relations))


def _on_edge(relation: Relation, name: str, taken: dict[str, Any]) -> float:
    """The value of ``name`` at which both sides are equal."""
    others = sum(weight * taken[other] for other, weight in relation.weights.items() if other != name)
    return (relation.bound - others) / relation.weights[name]
