"""A table of arms as the numbers that a kernel needs."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
import torch

from botorch_vecopt.domains.base import Domain
from botorch_vecopt.domains.known import Known, finite, known_values
from botorch_vecopt.domains.table import append_rows, leaked, numbers_in, records
from botorch_vecopt.problem.constraints import Relation
from botorch_vecopt.problem.problem import Problem


def encode(
    pool: pd.DataFrame, targets: pd.DataFrame | None, problem: Problem, known: Known, device: torch.device
) -> Domain:
    """Encode the pool. A target that equals one of its rows is that arm, and no metric is a feature."""
    table, ranked = pool, np.arange(len(pool))
    if targets is not None:
        if not pool.shape[1]:
            raise ValueError("targets need a pool with features.")
        table = append_rows(pool, targets, "targets")
        groups = table.groupby(list(table), observed=True, sort=False, dropna=False).ngroup().to_numpy()
        ranked = np.unique(groups, return_index=True)[1][groups[len(pool) :]]
        apart = (ranked >= len(pool)) | pd.Series(ranked).duplicated().to_numpy()
        ranked[apart] = len(pool) + np.arange(apart.sum())
        table = table.iloc[np.concatenate([np.arange(len(pool)), len(pool) + np.flatnonzero(apart)])]
    values: list[np.ndarray] = []
    features: list[np.ndarray] = []
    categorical = []
    for name in sorted(
        set(table) - set(leaked(table, [*problem.metrics, *known])),
        key=lambda name: (isinstance(name, str), name),
    ):
        numbers, codes = _parts(table[name])
        if codes.any():
            categorical.append(len(values))
            values.append(codes.astype(float))
            features.append(values[-1])
        if len(np.unique(numbers[(active := ~np.isnan(numbers))])) > 1:
            for columns, scaled in ((values, _unit), (features, _even)):
                columns.append(np.full(len(table), 0.5))
                columns[-1][active] = scaled(numbers[active])
    arrays = (np.stack(parts or [np.zeros(len(table))], axis=1) for parts in (values, features))
    linear, curved = (torch.as_tensor(array, device=device) for array in arrays)
    domain = Domain(
        curved, linear, tuple(categorical), np.arange(len(pool)), ranked, bool(values), targets is not None
    )
    exact = [_known_column(table, name, known) for name in problem.known]
    return replace(
        domain,
        known=curved.new_tensor(np.stack(exact, axis=1)) if exact else None,
        barred=breaking(table, problem.filters),
    )


def _known_column(table: pd.DataFrame, name: str, known: Known) -> np.ndarray:
    if known[name] is not None:
        return known_values(known, [name], records(table))[:, 0]
    return finite(table[name].astype(object), name, "row {} of the pool".format)


def breaking(table: pd.DataFrame, filters: Sequence[Relation]) -> np.ndarray:
    """The rows that break a filter. One does not bind where a parameter that it names is no number."""
    broken = np.zeros(len(table), dtype=bool)
    for relation in filters:
        columns = [
            numbers_in(table[name].astype(object) if table[name].dtype == "category" else table[name])
            for name in relation.weights
        ]
        for name, column in zip(relation.weights, columns, strict=True):
            if np.isnan(column).all():
                raise ValueError(f"A constraint names the pool's column {name!r}, which holds no numbers.")
        terms = np.stack(columns, axis=1) * list(relation.weights.values())
        excess, rounding = terms.sum(1) - relation.bound, 1e-7 * np.abs(terms).sum(1)  # that of float32
        broken |= (np.abs(excess) if relation.equality else excess) > rounding
    return np.flatnonzero(broken)


def _parts(column: pd.Series) -> tuple[np.ndarray, np.ndarray]:
    """A column's ``K`` numbers, NaN where a cell is none, and ``K`` codes that tell all other cells apart."""
    if not isinstance(column.dtype, pd.CategoricalDtype):
        numbers = numbers_in(column)
    elif column.cat.ordered:
        numbers = column.cat.codes.where(column.notna()).to_numpy(float)
    else:
        codes, levels = pd.factorize(column, use_na_sentinel=False)
        # A label of each arm's own says nothing of the others.
        return np.full(len(column), np.nan), codes * (len(levels) < len(column))
    codes, others = np.zeros(len(column), dtype=int), np.isnan(numbers)
    codes[others] = pd.factorize(column[others], use_na_sentinel=False)[0] + (not others.all())
    return numbers, codes


def _unit(numbers: np.ndarray) -> np.ndarray:
    return (numbers - numbers.min()) / np.ptp(numbers)


def _even(numbers: np.ndarray) -> np.ndarray:
    """Scale to [0, 1], through the logarithm if that suits the numbers."""
    if np.abs(numbers).max() < min(100 * np.ptp(numbers), 1e38) and np.ptp(numbers) > 1e-30:
        numbers = numbers.astype(np.float32).astype(float)  # so that a float32 copy of a pool acts the same
    return _unit(np.log(numbers) if suits_log(np.unique(numbers)) else numbers)


def suits_log(levels: np.ndarray) -> bool:
    """Whether the logarithm spaces these rising numbers clearly more evenly."""
    if levels[0] <= 0 or len(levels) < 3:
        return False
    even = np.linspace(0, 1, len(levels))
    plain, logged = (np.abs(_unit(spacing) - even).max() for spacing in (levels, np.log(levels)))
    return bool(logged < plain - 0.1)
