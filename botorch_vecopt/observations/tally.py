"""The rows told, grouped by arm."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd


@dataclass(frozen=True)
class Tally:
    """N rows of T metrics at n distinct arms, which stand in order of first sight."""

    arms: np.ndarray  # n
    counts: np.ndarray  # n × T: how many values each metric has
    row_arms: np.ndarray  # N
    values: np.ndarray  # N × T, NaN where not measured
    errors: np.ndarray  # N × T standard errors, NaN where not given
    blocks: np.ndarray | None = None  # N codes, −1 for a row that has a block of its own

    @classmethod
    def of(
        cls, arms: np.ndarray, values: np.ndarray, errors: np.ndarray, blocks: np.ndarray | None = None
    ) -> Self:
        told = ~np.isnan(values).all(1)
        slots, distinct = pd.factorize(arms[told])
        counts = [np.bincount(slots[seen], minlength=len(distinct)) for seen in ~np.isnan(values[told]).T]
        blocks = None if blocks is None else blocks[told]
        return cls(distinct, np.stack(counts, axis=1), arms[told], values[told], errors[told], blocks)

    @cached_property
    def slots(self) -> np.ndarray:
        """``N``: each row's index among the n arms. It is any number where the row has no value."""
        slot_of = np.zeros(self.row_arms.max(initial=0) + 1, dtype=int)
        slot_of[self.arms] = np.arange(len(self.arms))
        return slot_of[self.row_arms]

    def column(self, metric: int) -> Column:
        seen = np.flatnonzero(~np.isnan(self.values[:, metric]))
        return Column(
            self.counts[:, metric], self.slots[seen], self.values[seen, metric], self.errors[seen, metric]
        )


@dataclass(frozen=True)
class Column:
    """The values of one metric."""

    counts: np.ndarray  # n
    slots: np.ndarray
    values: np.ndarray
    errors: np.ndarray

    def total(self, numbers: np.ndarray) -> np.ndarray:
        """Each arm's sum of one number per value."""
        return np.bincount(self.slots, numbers, len(self.counts))

    def first(self, among: np.ndarray | slice = slice(None)) -> np.ndarray:
        """Each arm's first value ``among`` these, or NaN."""
        first = np.full(len(self.counts), np.nan)
        first[self.slots[among][::-1]] = self.values[among][::-1]
        return first

    def middle_values(self) -> tuple[np.ndarray, np.ndarray]:
        """Each arm's lower and upper median, or NaN."""
        ordered = np.append(_sorted_within(self.slots, self.values, len(self.counts)), np.nan)
        starts = self.counts.cumsum() - self.counts
        lower = np.where(self.counts > 0, starts + (self.counts - 1) // 2, -1)
        upper = np.where(self.counts > 0, starts + self.counts // 2, -1)
        return ordered[lower], ordered[upper]

    def moments(self, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each arm's weighted mean, and each value's deviation from it.

        Exact repeats deviate by exactly 0.
        """
        first = self.first(weights > 0)
        shifted = self.values - first[self.slots]
        shift = self.total(weights * shifted) / np.maximum(self.total(weights), 1e-300)
        return first + shift, shifted - shift[self.slots]

    def steps(self) -> tuple[np.ndarray, np.ndarray]:
        """The arm and the size of each change between two successive values of one arm."""
        order = np.argsort(self.slots, kind="stable")
        within = np.diff(self.slots[order]) == 0
        return self.slots[order][1:][within], np.abs(np.diff(self.values[order]))[within]


def lower_medians(groups: np.ndarray, numbers: np.ndarray, size: int) -> np.ndarray:
    """The lower median of the numbers in each of ``size`` groups, or 0 for an empty one."""
    counts = np.bincount(groups, minlength=size)
    ordered = np.append(_sorted_within(groups, numbers, size), 0)
    return np.where(counts > 0, ordered[counts.cumsum() - counts + (counts - 1) // 2], 0)


def _sorted_within(groups: np.ndarray, numbers: np.ndarray, size: int) -> np.ndarray:
    """The numbers by group, and rising within each."""
    order = numbers.argsort()
    # Small integers get a radix sort, which makes this several times faster than `np.lexsort`.
    return numbers[order[groups[order].astype(np.min_scalar_type(size)).argsort(kind="stable")]]
