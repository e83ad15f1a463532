"""What the rows of a run add up to: counts for each arm, and the arms that keep failing."""

from collections import Counter
from dataclasses import dataclass
from functools import cached_property, reduce
from operator import or_
from typing import Self

import numpy as np

from botorch_vecopt.engine.failures import Failures
from botorch_vecopt.engine.rows import Status
from botorch_vecopt.observations.tally import Tally


@dataclass(frozen=True, eq=False)
class Ledger:
    """It follows from the rows alone. `after` works in time that follows the new rows, and the arms."""

    rows: np.ndarray
    distinct: dict[int, int]  # each arm that has a value, and its order of first sight
    counts: np.ndarray  # distinct × T: the values of each metric
    blocked: bool  # whether any row has a label
    # The omissions of each metric, and last the failures; or none while every row has been complete
    failures: tuple[Failures, ...]
    stops: Counter[int]  # each arm's evaluations that were stopped early, since its last value

    @classmethod
    def of(cls, rows: np.ndarray) -> Self:
        counts = np.zeros((0, rows["values"].shape[1]), dtype=int)
        return cls(rows[:0], {}, counts, False, (), Counter()).after(rows)

    def after(self, rows: np.ndarray) -> Self:
        """The ledger of ``rows``, which begin with this one's."""
        new = rows[len(self.rows) :]
        seen = ~np.isnan(new["values"])
        told = seen.any(1)
        arms = new["arm"][told].tolist()
        distinct = self.distinct
        if unseen := [arm for arm in dict.fromkeys(arms) if arm not in distinct]:
            distinct = distinct | {arm: len(distinct) + index for index, arm in enumerate(unseen)}
        counts = np.zeros((len(distinct), seen.shape[1]), dtype=int)
        counts[: len(self.counts)] = self.counts
        np.add.at(counts, np.array([distinct[arm] for arm in arms], dtype=int), seen[told])
        blocked = self.blocked or bool((new["block"] >= 0).any())
        failures = tuple(each.copy() for each in self.failures)
        stops = self.stops.copy()
        if failures:
            _follow(failures, stops, new, set(self.distinct))
        elif new["status"].any():
            failures = tuple(Failures() for _ in range(seen.shape[1] + 1))
            _follow(failures, stops, rows, set())
        return type(self)(rows, distinct, counts, blocked, failures, stops)

    @cached_property
    def tally(self) -> Tally:
        rows = self.rows
        arms = np.fromiter(self.distinct, dtype=int, count=len(self.distinct))
        blocks = rows["block"] if self.blocked else None
        return Tally(arms, self.counts, rows["arm"], rows["values"], rows["errors"], blocks)

    @property
    def strikes(self) -> Counter[int]:
        """How many separate streaks of failures count against each arm."""
        return reduce(or_, (each.strikes for each in self.failures), Counter())

    @cached_property
    def broken(self) -> set[int]:
        """The arms that always fail, or always lack a metric."""
        return set().union(*(each.broken for each in self.failures))

    @property
    def suspects(self) -> set[int]:
        """The arms on which only another arm's success can pass judgement."""
        return set().union(*(each.suspects for each in self.failures))

    @property
    def streak(self) -> Counter[int]:
        """Each arm's part in the most consecutive failures up to now."""
        return max((each.streak for each in self.failures), key=Counter.total, default=Counter())


def _follow(failures: tuple[Failures, ...], stops: Counter[int], rows: np.ndarray, valued: set[int]) -> None:
    """Update the first two in place. ``valued`` holds the arms that had a value before these rows.

    Stopping an arm that has no value counts against it, so that its region is avoided. Stopping one that has
    says nothing against its values.
    """
    *omissions, whole = failures
    gaps = np.isnan(rows["values"])
    # Consecutive rows without a gap count alike in any order, so those of one arm are taken at once.
    has_gap = gaps.any(1)
    stretches = 2 * has_gap.cumsum() - has_gap
    keys = stretches * (rows["arm"].max(initial=0) + 1) + rows["arm"]
    _, places, times = np.unique(keys, return_index=True, return_counts=True)
    each = (
        rows["arm"][places].tolist(),
        rows["status"][places].tolist(),
        gaps[places].tolist(),
        times.tolist(),
    )
    for arm, status, missing, count in zip(*each, strict=True):
        if status == Status.STOPPED:
            stops[arm] += 1
        if status == Status.FAILED or (status == Status.STOPPED and arm not in valued):
            whole.fail(arm)
        if all(missing):
            continue
        valued.add(arm)
        stops.pop(arm, None)
        whole.succeed(arm, count)
        for metric, gap in zip(omissions, missing, strict=True):
            if not gap:
                metric.succeed(arm, count)
            elif status == Status.INCOMPLETE:
                metric.fail(arm)
