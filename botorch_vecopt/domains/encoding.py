"""A table of arms as axes and points, and so as a domain."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
import torch

from botorch_vecopt.domains.axis import Axis, categorical, encode, suits_log
from botorch_vecopt.domains.base import Domain
from botorch_vecopt.domains.known import Known, finite, known_constraints, known_values
from botorch_vecopt.domains.table import append_rows, leaked, numbers_in, records
from botorch_vecopt.problem.constraints import Constraint, LinearSystem
from botorch_vecopt.problem.problem import Problem


def table_domain(
    pool: pd.DataFrame, targets: pd.DataFrame | None, problem: Problem, known: Known, device: torch.device
) -> Domain:
    """The arms of a pool, and of any targets. No metric is a feature."""
    table, ranked = _with_targets(pool, targets)
    names = set(table) - set(leaked(table, [*problem.metrics, *known]))
    axes, points = _axes_of(table[sorted(names, key=lambda name: (isinstance(name, str), name))])
    curved_axes, curved_points = _on_even_scales(axes, points)

    def features(axes: list[Axis], points: np.ndarray) -> torch.Tensor:
        return torch.as_tensor(encode(axes, points) if axes else np.zeros((len(table), 1)), device=device)

    barred = breaking(table, problem.filters)
    exact = None
    if problem.known:
        values = np.stack([_known_column(table, name, known) for name in problem.known], axis=1)
        barred |= ~known_constraints(problem).met(values)
        exact = torch.as_tensor(values, device=device)
    return Domain(
        features=features(curved_axes, curved_points),
        linear_features=features(axes, points),
        categorical=categorical(axes),
        candidates=np.arange(len(pool)),
        ranked=ranked,
        has_features=bool(axes),
        has_targets=targets is not None,
        known=exact,
        barred=barred,
    )


def breaking(table: pd.DataFrame, filters: Sequence[Constraint]) -> np.ndarray:
    """``K``: the rows that break a filter. One does not bind where a parameter in it is no number."""
    names = list(dict.fromkeys(name for each in filters for name in each.weights))
    values = np.empty((len(table), len(names)))
    for column, name in zip(values.T, names, strict=True):
        cells = table[name]
        column[:] = numbers_in(cells.astype(object) if cells.dtype == "category" else cells)
        if np.isnan(column).all():
            raise ValueError(f"A constraint names the pool's column {name!r}, which holds no numbers.")
    return ~LinearSystem(filters, names).met(values)


def _with_targets(pool: pd.DataFrame, targets: pd.DataFrame | None) -> tuple[pd.DataFrame, np.ndarray]:
    """All arms, and those that are ranked. A target that equals a row of the pool is that arm."""
    if targets is None:
        return pool, np.arange(len(pool))
    if not pool.shape[1]:
        raise ValueError("targets need a pool with features.")
    table = append_rows(pool, targets, "targets")
    groups = table.groupby(list(table), observed=True, sort=False, dropna=False).ngroup().to_numpy()
    first_of_group = np.unique(groups, return_index=True)[1]
    ranked = first_of_group[groups[len(pool) :]]
    new = (ranked >= len(pool)) | pd.Series(ranked).duplicated().to_numpy()
    ranked[new] = len(pool) + np.arange(new.sum())
    rows = np.concatenate([np.arange(len(pool)), len(pool) + np.flatnonzero(new)])
    return table.iloc[rows], ranked


def _known_column(table: pd.DataFrame, name: str, known: Known) -> np.ndarray:
    if known[name] is not None:
        return known_values(known, [name], records(table))[:, 0]
    return finite(table[name].astype(object), name, "row {} of the pool".format)


def _axes_of(table: pd.DataFrame) -> tuple[list[Axis], np.ndarray]:
    """For each column, an axis for its labels and one for its numbers, if they vary; and the points."""
    axes = []
    columns = []
    for name, cells in table.items():
        numbers, codes = _parts(cells)
        if codes.any():
            axes.append(Axis(name, 0, float(codes.max()), coded=True, ordered=False))
            columns.append(codes)
        if np.fmax.reduce(numbers) > np.fmin.reduce(numbers):
            axes.append(Axis.spanning(name, numbers))
            columns.append(numbers)
    return axes, np.array(columns, dtype=float).reshape(len(axes), len(table)).T


def _parts(column: pd.Series) -> tuple[np.ndarray, np.ndarray]:
    """A column's ``K`` numbers, NaN where a cell is none, and ``K`` codes that tell all other cells apart."""
    if not isinstance(column.dtype, pd.CategoricalDtype):
        numbers = numbers_in(column)
    elif column.cat.ordered:
        numbers = column.cat.codes.where(column.notna()).to_numpy(float)
    else:
        codes, levels = pd.factorize(column, use_na_sentinel=False)
        if len(levels) == len(column):  # A label of each arm's own says nothing of the others.
            codes[:] = 0
        return np.full(len(column), np.nan), codes
    others = np.isnan(numbers)
    first_code = 0 if others.all() else 1  # 0 stands for a number, if there is one.
    codes = np.zeros(len(column), dtype=int)
    codes[others] = first_code + pd.factorize(column[others], use_na_sentinel=False)[0]
    return numbers, codes


def _on_even_scales(axes: list[Axis], points: np.ndarray) -> tuple[list[Axis], np.ndarray]:
    """The axes with a log scale where that suits their numbers, and the points for them."""
    axes = list(axes)
    points = points.copy()
    for column, axis in enumerate(axes):
        if not axis.ordered:
            continue
        numbers = points[:, column]
        extent = axis.high - axis.low
        if max(-axis.low, axis.high) < min(100 * extent, 1e38) and extent > 1e-30:
            numbers[:] = numbers.astype(np.float32)  # so that a float32 copy of a pool acts the same
        levels = np.unique(numbers[~np.isnan(numbers)])
        axes[column] = Axis.spanning(axis.name, numbers, "log" if suits_log(levels) else "linear")
    return axes, points
