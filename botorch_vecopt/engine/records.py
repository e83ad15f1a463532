"""What the user has told a run, and what it awaits. Nothing here changes in place."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from botorch_vecopt.codec import Storable
from botorch_vecopt.engine.ledger import Ledger
from botorch_vecopt.engine.rows import Status, extended, new_rows
from botorch_vecopt.inference.allowance import Request
from botorch_vecopt.inputs.labels import Label, block_codes
from botorch_vecopt.inputs.names import Name


@dataclass(frozen=True, eq=False)
class Records(Storable):
    """The evaluations that have ended, in order; the pending requests; and what was said of arms."""

    metrics: tuple[Name, ...]  # the T that the rows hold
    rows: np.ndarray  # N: see `new_rows`
    labels: tuple[Label, ...] = ()  # of the rows' blocks
    pending: tuple[Request, ...] = ()
    excluded: frozenset[int] = frozenset()  # neither proposed nor ranked; their data still count
    closed: frozenset[int] = frozenset()  # not proposed again, by the host's own rule
    # For each metric that is no longer asked about: ``n × 2`` values and standard errors of the first rows
    shelved: dict[Name, np.ndarray] = field(default_factory=dict)

    @classmethod
    def empty(cls, metrics: Sequence[Name]) -> Self:
        return cls(tuple(metrics), new_rows([], np.empty((0, len(metrics)))))

    @property
    def count(self) -> int:
        return len(self.rows)

    @property
    def arms(self) -> np.ndarray:
        return self.rows["arm"]

    @property
    def values(self) -> np.ndarray:
        return self.rows["values"]

    @property
    def errors(self) -> np.ndarray:
        return self.rows["errors"]

    @property
    def blocks(self) -> np.ndarray:
        return self.rows["block"]

    @property
    def status(self) -> np.ndarray:
        return self.rows["status"]

    @property
    def unsuccessful(self) -> np.ndarray:
        """``N``: the rows that lack a value that was asked for."""
        return self.status != Status.COMPLETED

    @cached_property
    def ledger(self) -> Ledger:
        return Ledger.of(self.rows)

    def _with(self, ledger: Ledger | None = None, **changes: Any) -> Self:
        """These records with other fields, and the ``ledger`` of their rows if that is at hand."""
        changed = replace(self, **changes)
        if ledger is None and "rows" not in changes:
            ledger = vars(self).get("ledger")
        if ledger is not None:
            vars(changed)["ledger"] = ledger
        return changed

    def awaiting(self, requests: Iterable[Request]) -> Self:
        """With these pending requests in the place of its own."""
        return self._with(pending=tuple(requests))

    def excluding(self, arms: Iterable[int]) -> Self:
        """With these arms left out, and no others."""
        return self._with(excluded=frozenset(arms))

    def cancelled(self, arms: Iterable[int]) -> Self:
        """Without the oldest pending request of each of ``arms``."""
        pending = list(self.pending)
        for arm in arms:
            request = next((request for request in pending if request[0] == arm), None)
            if request is None:
                raise ValueError(f"Arm {arm} is not pending, or not that many times.")
            pending.remove(request)
        return self.awaiting(pending)

    def told(
        self,
        arms: np.ndarray,
        values: np.ndarray,
        errors: np.ndarray | float,
        blocks: Sequence[Any] | None = None,
    ) -> Self:
        """With ``n`` more rows, of ``n × T`` values and ``n`` labels. They settle the requests for them."""
        waiting = Counter(self.pending)
        by_metric = any(metric is not None for _, metric in waiting)
        gaps = np.isnan(values)
        asked_whole = np.zeros(len(arms), dtype=bool)
        for row, arm in enumerate(arms.tolist() if waiting else ()):
            answered = _answered(waiting, arm, gaps[row]) if by_metric else [(arm, None)]
            for request in answered:
                if waiting[request] > 0:
                    waiting[request] -= 1
                    asked_whole[row] = request[1] is None
        codes, labels = block_codes(blocks or [None] * len(arms), self.labels)
        new = new_rows(arms, values, errors, codes, Status.of_values(values, asked_whole))
        rows = extended(self.rows, new)
        return self._with(self.ledger.after(rows), rows=rows, labels=labels, pending=self._newest(waiting))

    def _newest(self, waiting: Counter[Request]) -> tuple[Request, ...]:
        """The newest pending requests, as many of each as are ``waiting``."""
        kept = []
        for request in reversed(self.pending):
            if waiting[request] > 0:
                waiting[request] -= 1
                kept.append(request)
        return tuple(reversed(kept))

    def selected(self, kept: np.ndarray) -> Self:
        """With only the rows in the ``N`` mask ``kept``."""
        shelved = {name: own[kept[: len(own)]] for name, own in self.shelved.items()}
        return self._with(rows=self.rows[kept], shelved=shelved)

    def head(self, count: int) -> Self:
        """With only the first ``count`` rows."""
        return self.selected(np.arange(self.count) < count)

    def amended(self, places: np.ndarray, values: np.ndarray, errors: np.ndarray) -> Self:
        """With the rows at ``n`` places taking those of ``n × T`` values that are not NaN.

        A value that fills a gap settles any request for it.
        """
        rows = self.rows.copy()
        given = ~np.isnan(values)
        filled, metrics = (given & np.isnan(rows["values"][places])).nonzero()
        rows["values"][places] = np.where(given, values, rows["values"][places])
        rows["errors"][places] = np.where(given, errors, rows["errors"][places])
        rows["status"][places] = Status.of_values(rows["values"][places], self.unsuccessful[places])
        settled = Counter(zip(self.arms[places[filled]].tolist(), metrics.tolist(), strict=True))
        return self._with(rows=rows, pending=self._newest(Counter(self.pending) - settled))

    def reruns(self, first: int = 0) -> tuple[np.ndarray, np.ndarray]:
        """The rows from ``first`` on that ran an arm's example again for a metric that it lacked.

        Returns the places of the earlier rows, and their own.
        """
        seen = ~np.isnan(self.values)
        partial = np.flatnonzero(seen.any(1) & ~seen.all(1) & (self.blocks >= 0))
        cells = {(self.arms[row], self.blocks[row]): row for row in partial[::-1]}
        pairs = []
        for row in range(first, self.count if cells else 0):
            cell = self.arms[row], self.blocks[row]
            earlier = cells.get(cell, row)
            if earlier < row and (seen[row] & ~seen[earlier]).any() and (seen[row] & seen[earlier]).any():
                pairs.append((cells.pop(cell), row))
        earlier, later = np.array(pairs, dtype=int).reshape(-1, 2).T
        return earlier, later

    def merged(self, earlier: np.ndarray, later: np.ndarray) -> Self:
        """With the values of each of the rows ``later`` moved into one of the rows ``earlier``."""
        if not len(later):
            return self
        amended = self.amended(earlier, self.values[later], self.errors[later])
        return amended.selected(~np.isin(np.arange(self.count), later))

    def columns(self) -> dict[Name, np.ndarray]:
        """Each metric's ``n × 2`` values and standard errors in the first rows, in use or shelved."""
        in_use = np.stack([self.values.T, self.errors.T], axis=-1)
        return self.shelved | dict(zip(self.metrics, in_use, strict=True))

    def for_metrics(self, metrics: Sequence[Name]) -> Self:
        """The same evaluations with other metrics in use. A gap in those was never asked for."""
        if tuple(metrics) == self.metrics:
            return self
        columns = self.columns()
        table = np.full((self.count, len(metrics), 2), np.nan)
        for index, name in enumerate(metrics):
            if (own := columns.pop(name, None)) is not None:
                table[: len(own), index] = own
        status = np.where(self.status == Status.INCOMPLETE, Status.COMPLETED, self.status)
        return self._with(
            metrics=tuple(metrics),
            rows=new_rows(self.arms, table[..., 0], table[..., 1], self.blocks, status, self.rows["trial"]),
            pending=tuple(request for request in self.pending if request[1] is None),
            shelved=columns,
        )


def _answered(waiting: Counter[Request], arm: int, gaps: np.ndarray) -> list[Request]:
    """The requests that a row settles: for its metrics, or else for the whole arm. A failure settles one."""
    singles: list[Request] = [(arm, metric) for metric in range(len(gaps)) if waiting[arm, metric] > 0]
    measured = [request for request in singles if not gaps[request[1]]]
    if waiting[arm, None] > 0 and not (measured and gaps.any()):
        return [(arm, None)]
    return singles[:1] if gaps.all() else measured
