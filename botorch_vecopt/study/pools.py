"""A study's arms as the user sees them: the rows of a table, or the points of a space."""

import warnings
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
import torch

from botorch_vecopt.domains.base import Domain
from botorch_vecopt.domains.encoding import encode
from botorch_vecopt.domains.growing import SpaceDomain, first_pool
from botorch_vecopt.domains.known import Known, check_known
from botorch_vecopt.domains.search_space import keys
from botorch_vecopt.domains.space import Points, Space, space_from_dict, space_to_dict
from botorch_vecopt.domains.table import append_rows, leaked, read_table, table_from_dict, table_to_dict
from botorch_vecopt.problem.problem import Problem


@dataclass(frozen=True, eq=False)
class TablePool:
    table: pd.DataFrame
    targets: pd.DataFrame | None
    device: torch.device

    def under(self, problem: Problem) -> Self:
        """The pool for this problem's filters."""
        return self

    def domain(self, problem: Problem, known: Known) -> Domain:
        return encode(self.table, self.targets, problem, known, self.device)

    def following(self, domain: Domain) -> Self:
        """The pool, once a run has made this of its domain."""
        return self

    def appended(self, rows: Any) -> tuple[Self, np.ndarray]:
        """The pool with these rows, and their positions."""
        table = append_rows(self.table, rows, "The new arms")
        return replace(self, table=table), np.arange(len(self.table), len(table))

    def to_dict(self) -> dict[str, Any]:
        targets = None if self.targets is None else table_to_dict(self.targets)
        return {"pool": table_to_dict(self.table), "targets": targets}


@dataclass(frozen=True, eq=False)
class SpacePool:
    space: Space
    points: np.ndarray  # K × d
    sample: bool  # whether they are only some of the space's

    targets = None

    @cached_property
    def table(self) -> pd.DataFrame:
        return Points.of(self.space).frame(self.points)

    def under(self, problem: Problem) -> Self:
        points, sample = first_pool(Points.of(self.space, problem.filters).space, problem.seed)
        if not len(points):
            raise ValueError(f"No point meets the constraints on the {self.space}.")
        return replace(self._joined(points)[0], sample=sample or self.sample)

    def domain(self, problem: Problem, known: Known) -> Domain:
        convert = Points.of(self.space, problem.filters)
        domain = SpaceDomain.of(convert.space, self.points, self.sample).knowing(
            known, problem.known, convert.parameterizations
        )
        return replace(domain, barred=np.flatnonzero(~convert.space.contains(self.points)))

    def following(self, domain: Domain) -> Self:
        assert isinstance(domain, SpaceDomain)
        return self if len(domain) == len(self.points) else replace(self, points=domain.points)

    def appended(self, rows: Any) -> tuple[Self, np.ndarray]:
        """A row that the pool already has keeps its position."""
        convert = Points.of(self.space)
        table = pd.DataFrame([rows] if _is_one_row(rows) else rows, dtype=object)
        if set(table) != set(convert.axes):
            raise ValueError(
                f"The new arms must have the space's parameters, {list(convert.axes)}; got {list(table)}."
            )
        return self._joined(convert.pool_points(table.to_dict("records")))

    def _joined(self, points: np.ndarray) -> tuple[Self, np.ndarray]:
        joined = np.vstack([self.points, points])
        arms = pd.factorize(np.array(keys(joined), dtype=object))[0]
        return replace(self, points=joined[np.unique(arms, return_index=True)[1]]), arms[len(self.points) :]

    def to_dict(self) -> dict[str, Any]:
        return {"space": space_to_dict(self.space), "points": self.points, "sample": self.sample}


Pool = TablePool | SpacePool


def _is_one_row(rows: Any) -> bool:
    return isinstance(rows, dict | pd.Series) and all(np.ndim(value) == 0 for value in dict(rows).values())


def read_pool(pool: Any, targets: Any) -> Pool:
    """A space has no points until it is put `SpacePool.under` a problem."""
    if isinstance(pool, Space):
        if targets is not None:
            raise ValueError("targets need a table as the pool, not a Space.")
        return SpacePool(pool, np.empty((0, Points.of(pool).space.width)), False)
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
    return TablePool(table, targets, pool.device if isinstance(pool, torch.Tensor) else torch.device("cpu"))


def checked_domain(pool: Pool, problem: Problem, known: Known) -> Domain:
    """The pool's domain, for a question that the user has just put."""
    check_known(known, list(pool.table))
    if names := leaked(pool.table, problem.measured):
        raise ValueError(
            f"The pool has columns named like the metrics {names}, which would leak the outcomes into the "
            f"model. Drop them from the pool or, if they are known in advance, pass known={names}."
        )
    domain = pool.domain(problem, known)
    if domain.barred is not None and np.isin(domain.ranked, domain.barred).all():
        raise ValueError("No arm meets the constraints on the pool's columns.")
    return domain


def pool_from_dict(data: dict[str, Any], device: torch.device) -> Pool:
    if "space" in data:
        return SpacePool(space_from_dict(data["space"]), data["points"], data["sample"])
    return TablePool(
        table_from_dict(data["pool"]), data["targets"] and table_from_dict(data["targets"]), device
    )
