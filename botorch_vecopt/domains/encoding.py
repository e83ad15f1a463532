"""A table of arms as the numbers that a kernel needs."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
import torch

from botorch_vecopt.domains.base import Domain
from botorch_vecopt.domains.table import append_rows, leaked
from botorch_vecopt.order.names import Name


def encode(
    pool: pd.DataFrame, targets: pd.DataFrame | None, metrics: Sequence[Name], device: torch.device
) -> Domain:
    """Encode the pool. A target that equals one of its rows is that arm, and no metric is a feature."""
    table, ranked = pool, np.arange(len(pool))
    if targets is not None:
        if not pool.shape[1]:
            raise ValueError("targets need a pool with features.")
        table = append_rows(pool, targets, "targets")
        groups = table.groupby(list(table), observed=True, sort=False).ngroup().to_numpy()
        ranked = np.unique(groups, return_index=True)[1][groups[len(pool) :]]
        apart = (ranked >= len(pool)) | pd.Series(ranked).duplicated().to_numpy()
        ranked[apart] = len(pool) + np.arange(apart.sum())
        table = table.iloc[np.concatenate([np.arange(len(pool)), len(pool) + np.flatnonzero(apart)])]
    values: list[np.ndarray] = []
    features, categorical = [], []
    for name in sorted(
        set(table) - set(leaked(table, metrics)), key=lambda name: (isinstance(name, str), name)
    ):
        column = table[name]
        if isinstance(column.dtype, pd.CategoricalDtype):
            codes, levels = pd.factorize(column)
            if not column.cat.ordered:
                if 1 < len(levels) < len(table):  # A label of each arm's own says nothing of the others.
                    categorical.append(len(values))
                    values.append(codes.astype(float))
                    features.append(values[-1])
                continue
            column = column.cat.codes
        numbers = column.to_numpy(float)
        if np.ptp(numbers):
            values.append(_unit(numbers))
            features.append(_even(numbers))
    arrays = (np.stack(parts or [np.zeros(len(table))], axis=1) for parts in (values, features))
    linear, curved = (torch.as_tensor(array, device=device) for array in arrays)
    return Domain(
        curved, linear, tuple(categorical), np.arange(len(pool)), ranked, bool(values), targets is not None
    )


def _unit(numbers: np.ndarray) -> np.ndarray:
    return (numbers - numbers.min()) / np.ptp(numbers)


def _even(numbers: np.ndarray) -> np.ndarray:
    """Scale to [0, 1], through the logarithm if that spaces the distinct values clearly more evenly."""
    if np.abs(numbers).max() < min(100 * np.ptp(numbers), 1e38) and np.ptp(numbers) > 1e-30:
        numbers = numbers.astype(np.float32).astype(float)  # so that a float32 copy of a pool acts the same
    levels = np.unique(numbers)
    if levels[0] <= 0:
        return _unit(numbers)
    even = np.linspace(0, 1, len(levels))
    plain, logged = (np.abs(_unit(spacing) - even).max() for spacing in (levels, np.log(levels)))
    return _unit(np.log(numbers) if logged < plain - 0.1 else numbers)
