"""A study's arms as the user sees them: the rows of a table, or the points of a space."""

import warnings
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
import torch

from botorch_vecopt.codec import Storable
from botorch_vecopt.domains.base import Domain
from botorch_vecopt.domains.encoding import breaking, table_domain
from botorch_vecopt.domains.growing import Facts, SpaceDomain, first_pool
from botorch_vecopt.domains.known import check_known
from botorch_vecopt.domains.search_space import SearchSpace, keys
from botorch_vecopt.domains.space import Space
from botorch_vecopt.domains.table import append_rows, leaked, read_table
from botorch_vecopt.question.question import Question


@dataclass(frozen=True, eq=False)
class TablePool(Storable):
    table: pd.DataFrame
    targets: pd.DataFrame | None

    @property
    def parameters(self) -> tuple[str, ...]:
        return tuple(name for name in self.table if isinstance(name, str))

    def domain(self, question: Question, device: torch.device) -> Domain:
        return table_domain(self.table, self.targets, question.problem, question.known, device)

    def domain_for_new(self, question: Question, earlier: Question | None, device: torch.device) -> Domain:
        """The `domain` for metrics or constraints that the user has just given."""
        _check_names(self.table, question)
        domain = self.domain(question, device)
        if breaking(self.table if self.targets is None else self.targets, question.problem.filters).all():
            raise ValueError("No arm meets the constraints on the pool's columns.")
        return domain

    def following(self, domain: Domain) -> Self:
        """The pool, once a run has made this of its domain."""
        return self

    def appended(self, rows: Any) -> tuple[Self, np.ndarray]:
        """The pool with these rows, and their positions."""
        table = append_rows(self.table, rows, "The new arms")
        return replace(self, table=table), np.arange(len(self.table), len(table))


@dataclass(frozen=True, eq=False)
class SpacePool(Storable):
    space: SearchSpace
    points: np.ndarray  # K × d
    sample: bool  # whether they are only some of the space's

    targets = None

    @cached_property
    def table(self) -> pd.DataFrame:
        return self.space.frame(self.points)

    @property
    def parameters(self) -> tuple[str, ...]:
        return tuple(self.space.names)

    def domain(self, question: Question, device: torch.device) -> SpaceDomain:
        facts = Facts(self.space.under(question.problem.filters), question.problem, question.known)
        return SpaceDomain.of(facts, self.points, self.sample)

    def domain_for_new(self, question: Question, earlier: Question | None, device: torch.device) -> Domain:
        """Under other filters, the pool gets the first points of the space that they leave."""
        _check_names(self.table, question)
        problem = question.problem
        pool = self
        if earlier is None or earlier.problem.filters != problem.filters:
            points, sample = first_pool(self.space.under(problem.filters), problem.seed)
            if not len(points):
                raise ValueError(f"No point meets the constraints on the parameters {self.space.names}.")
            pool = replace(self._joined(points)[0], sample=sample or self.sample)
        return pool.domain(question, device).with_feasible_points()

    def following(self, domain: Domain) -> Self:
        assert isinstance(domain, SpaceDomain)
        if domain.points is self.points:
            return self
        return replace(self, points=domain.points, sample=domain.sample)

    def appended(self, rows: Any) -> tuple[Self, np.ndarray]:
        """A row that the pool already has keeps its position."""
        table = pd.DataFrame([rows] if _is_one_row(rows) else rows, dtype=object)
        if set(table) != set(self.space.names):
            raise ValueError(
                f"The new arms must have the space's parameters, {self.space.names}; got {list(table)}."
            )
        return self._joined(self.space.read_inside(table.to_dict("records"), "Row {} is not in the space"))

    def _joined(self, points: np.ndarray) -> tuple[Self, np.ndarray]:
        joined = np.vstack([self.points, points])
        arms = pd.factorize(np.array(keys(joined), dtype=object))[0]
        first = np.unique(arms, return_index=True)[1]
        return replace(self, points=joined[first]), arms[len(self.points) :]


Pool = TablePool | SpacePool


def _is_one_row(rows: Any) -> bool:
    return isinstance(rows, dict | pd.Series) and all(np.ndim(value) == 0 for value in dict(rows).values())


def _check_names(table: pd.DataFrame, question: Question) -> None:
    check_known(question.known, list(table))
    if names := leaked(table, question.problem.measured):
        raise ValueError(
            f"The pool has columns named like the metrics {names}, which would leak the outcomes into the "
            f"model. Drop them from the pool or, if they are known in advance, pass known={names}."
        )


def read_pool(pool: Any, targets: Any) -> Pool:
    """A space has no points before `SpacePool.domain_for_new`."""
    if isinstance(pool, Space):
        if targets is not None:
            raise ValueError("targets need a table as the pool, not a Space.")
        return SpacePool(pool._space, np.empty((0, pool._space.width)), False)
    table = read_table(pool, "The pool")
    if (
        isinstance(pool, torch.Tensor | np.ndarray)
        and len(table) == 2
        and (table.iloc[0] < table.iloc[1]).all()
    ):
        pointer = (
            "The pool is 2 × d, like BoTorch's bounds. To search between them, pass "
            "Space({'x0': (low, high), ...}). If these really are two arms, pass them as a DataFrame."
        )
        if isinstance(pool, torch.Tensor) and table.shape[1] > 1:
            raise ValueError(pointer)
        warnings.warn(pointer, stacklevel=3)
    if targets is not None:
        targets = append_rows(table, targets, "targets")[len(table) :].reset_index(drop=True)
    return TablePool(table, targets)
