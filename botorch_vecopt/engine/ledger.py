"""Everything that was told or is awaited."""

from collections import Counter
from collections.abc import Iterable
from functools import reduce
from operator import or_
from typing import Any

import numpy as np

from botorch_vecopt.constants import FAILURES, OMISSIONS
from botorch_vecopt.engine.failures import Failures
from botorch_vecopt.inference.context import Request
from botorch_vecopt.observations.tally import Tally


class Ledger:
    """The rows told, in order; the pending requests; and the arms that keep failing."""

    def __init__(self, num_metrics: int) -> None:
        self.count = 0
        self.pending: list[Request] = []
        self.distinct: dict[int, int] = {}  # each arm that has a value, and its order of first sight
        #: Arms that must not be evaluated again, whatever their record.
        self.retired: set[int] = set()
        #: Arms that are not evaluated again, but stay ranked.
        self.closed: set[int] = set()
        #: Arms that the user has left out. Their data still count.
        self.excluded: set[int] = set()
        #: The arms that `Study.optimize` is running, and those that it ran when a process died.
        self.started: list[int] = []
        self.deaths: list[int] = []
        self._arms, self._rows = np.empty(64, dtype=int), np.empty((64, 2, num_metrics))
        self._blocks, self._blocked = np.empty(64, dtype=int), False
        self._void: set[int] = set()  # rows that are no failures, though none of their metrics is in use
        self._asked = bytearray()  # for each row, whether all of its metrics were asked for
        self._slots, self._counts = np.zeros(64, dtype=int), np.zeros((0, num_metrics), dtype=int)
        self._failures = [*(Failures(OMISSIONS) for _ in range(num_metrics)), Failures(FAILURES)]

    @classmethod
    def of(
        cls,
        arms: np.ndarray,
        values: np.ndarray,
        errors: np.ndarray,
        asked: bool,
        pending: np.ndarray,
        retired: Iterable[int] = (),
        blocks: np.ndarray | int = -1,
    ) -> "Ledger":
        """A ledger from a front door's own records. ``asked`` says whether a gap in a row is an omission."""
        ledger = cls(values.shape[1])
        ledger.retired, ledger.pending = set(retired), [(arm, None) for arm in pending.tolist()]
        ledger._append(arms, values, errors, [asked] * len(arms), blocks)
        return ledger

    @property
    def arms(self) -> np.ndarray:
        return self._arms[: self.count]

    @property
    def values(self) -> np.ndarray:
        return self._rows[: self.count, 0]

    @property
    def errors(self) -> np.ndarray:
        return self._rows[: self.count, 1]

    @property
    def blocks(self) -> np.ndarray:
        """Each row's code, or −1 if it has a block of its own."""
        return self._blocks[: self.count]

    @property
    def tally(self) -> Tally:
        arms = np.fromiter(self.distinct, dtype=int, count=len(self.distinct))
        return Tally(
            arms,
            self._counts,
            self._slots[: self.count],
            self.values,
            self.errors,
            self.blocks if self._blocked else None,
        )

    @property
    def failed(self) -> np.ndarray:
        """For each row, whether it has no value, or lacks one that was asked for."""
        if not (gaps := np.isnan(self.values)).any():
            return np.zeros(self.count, dtype=bool)
        failed = gaps.all(1) | (gaps.any(1) & np.array(self._asked, dtype=bool))
        failed[list(self._void)] = False
        return failed

    @property
    def spells(self) -> Counter[int]:
        """How many separate runs of failures count against each arm."""
        return reduce(or_, (failures.spells for failures in self._failures))

    @property
    def set_aside(self) -> list[int]:
        """The arms that keep failing, or keep lacking a metric."""
        return sorted(set().union(*(failures.set_aside for failures in self._failures)))

    @property
    def unretried(self) -> list[int]:
        """Those of them that have not failed again since."""
        retried = set().union(*(failures.set_aside - failures.unretried for failures in self._failures))
        return [arm for arm in self.set_aside if arm not in retried | self.retired]

    @property
    def suspects(self) -> set[int]:
        """The arms on which only another arm's success can pass judgement."""
        return set().union(*(failures.suspects for failures in self._failures))

    @property
    def spell(self) -> Counter[int]:
        """Each arm's failures in the longest run of them that is still unbroken."""
        return max((failures.spell for failures in self._failures), key=Counter.total)

    def record(
        self, arms: np.ndarray, values: np.ndarray, errors: np.ndarray, blocks: np.ndarray | int = -1
    ) -> None:
        """Add ``n`` rows, each with ``T`` values and standard errors, and settle the requests for them."""
        waiting, asked = Counter(self.pending), []
        single = any(metric is not None for _, metric in waiting)
        for arm, gaps in zip(arms.tolist(), np.isnan(values), strict=True):
            answered = _answered(waiting, arm, gaps) if single else [(arm, None)] * (waiting[arm, None] > 0)
            for request in answered:
                waiting[request] -= 1
            asked.append((arm, None) in answered)
        self._append(arms, values, errors, asked, blocks)
        self._keep(waiting)

    def _append(
        self,
        arms: np.ndarray,
        values: np.ndarray,
        errors: np.ndarray,
        asked: list[bool],
        blocks: np.ndarray | int,
    ) -> None:
        end = self.count + len(arms)
        if end > len(self._arms):
            self._arms, self._slots = np.resize(self._arms, 2 * end), np.resize(self._slots, 2 * end)
            self._blocks = np.resize(self._blocks, 2 * end)
            self._rows = np.resize(self._rows, (2 * end, *self._rows.shape[1:]))
        self._arms[self.count : end], self._blocks[self.count : end] = arms, blocks
        self._blocked |= bool((self._blocks[self.count : end] >= 0).any())
        self._rows[self.count : end, 0], self._rows[self.count : end, 1] = values, errors
        *omissions, failures = self._failures
        missing = np.isnan(values)
        # Among rows without a gap, only each arm's first changes anything here.
        rows = (
            range(len(arms))
            if missing.any() or len(arms) < 64
            else np.sort(np.unique(arms, return_index=True)[1]).tolist()
        )
        for row in rows:
            arm, gaps, whole = int(arms[row]), missing[row].tolist(), asked[row]
            if all(gaps):
                if arm not in self.retired and self.count + row not in self._void:
                    failures.fail(arm)
                continue
            self.distinct.setdefault(arm, len(self.distinct))
            failures.succeed(arm)
            for metric, gap in zip(omissions, gaps, strict=True):
                if not gap:
                    metric.succeed(arm)
                elif whole:
                    metric.fail(arm)
        slots = self._slots[self.count : end] = [self.distinct.get(arm, 0) for arm in arms.tolist()]
        if self.distinct:
            counts = np.zeros((len(self.distinct), values.shape[1]), dtype=int)
            counts[: len(self._counts)] = self._counts
            np.add.at(counts, slots, ~np.isnan(values))
            self._counts = counts
        self._asked.extend(asked)
        self.count = end

    def head(self, count: int) -> "Ledger":
        """A ledger with only the first ``count`` rows."""
        return self.edited(np.arange(self.count) < count)

    def edited(
        self, kept: np.ndarray, values: np.ndarray | None = None, errors: np.ndarray | None = None
    ) -> "Ledger":
        """A ledger with the rows in the mask ``kept``, and any other values and errors for all rows."""
        values, errors = (self.values, self.errors) if values is None or errors is None else (values, errors)
        ledger, asked = Ledger(values.shape[1]), np.array(self._asked, dtype=bool)[kept].tolist()
        ledger.retired = self.retired
        ledger.excluded = self.excluded
        ledger.pending = self.pending
        ledger.deaths = self.deaths
        ledger._void = set(np.flatnonzero(np.isin(np.flatnonzero(kept), list(self._void))).tolist())
        ledger._append(self.arms[kept], values[kept], errors[kept], asked, self.blocks[kept])
        return ledger

    def completed(self, rows: np.ndarray, values: np.ndarray, errors: np.ndarray) -> "Ledger":
        """A ledger with the gaps in ``n`` rows filled from ``n × T`` values, and their requests settled."""
        tables, gaps = np.stack([self.values, self.errors]), np.isnan(self.values[rows]) & ~np.isnan(values)
        tables[:, rows] = np.where(gaps, np.stack([values, errors]), tables[:, rows])
        ledger, (filled, metrics) = self.edited(np.ones(self.count, dtype=bool), *tables), gaps.nonzero()
        ledger._keep(
            Counter(self.pending)
            - Counter(zip(self.arms[rows[filled]].tolist(), metrics.tolist(), strict=True))
        )
        return ledger

    def with_metrics(self, values: np.ndarray, errors: np.ndarray) -> "Ledger":
        """A ledger of the same rows for other metrics.

        A gap in those is neither a failure nor an omission.
        """
        ledger = Ledger(values.shape[1])
        ledger.excluded, ledger.deaths = self.excluded, self.deaths
        ledger.pending = [request for request in self.pending if request[1] is None]
        ledger._void = self._void | set(
            np.flatnonzero(np.isnan(values).all(1) & ~np.isnan(self.values).all(1)).tolist()
        )
        ledger._append(self.arms, values, errors, [False] * self.count, self.blocks)
        return ledger

    def cancel(self, arms: np.ndarray) -> None:
        """Forget the oldest pending request of each of ``arms``."""
        pending = list(self.pending)
        for arm in arms.tolist():
            request = next((request for request in pending if request[0] == arm), None)
            if request is None:
                raise ValueError(f"Arm {arm} is not pending, or not that many times.")
            pending.remove(request)
        self.pending = pending

    def _keep(self, waiting: Counter[Request]) -> None:
        kept = []
        for request in reversed(self.pending):
            if waiting[request] > 0:
                waiting[request] -= 1
                kept.append(request)
        self.pending = kept[::-1]

    def to_dict(self) -> dict[str, Any]:
        return {
            "arms": self.arms,
            "values": self.values,
            "errors": self.errors,
            "asked": np.array(self._asked, dtype=bool),
            "blocks": self.blocks,
            "void": sorted(self._void),
            "excluded": sorted(self.excluded),
            "pending": self.pending,
            "started": self.started,
            "deaths": self.deaths,
        }

    @classmethod
    def from_dict(cls, data: dict[str, Any]) -> "Ledger":
        ledger = cls(data["values"].shape[1])
        ledger._void, ledger.excluded = set(data["void"]), set(data["excluded"])
        ledger._append(data["arms"], data["values"], data["errors"], data["asked"].tolist(), data["blocks"])
        ledger.pending = [(arm, metric) for arm, metric in data["pending"]]
        ledger.started, ledger.deaths = data["started"], data["deaths"]
        return ledger


def _answered(waiting: Counter[Request], arm: int, gaps: np.ndarray) -> list[Request]:
    """The requests that a row settles: for its metrics, or else for the whole arm. A failure settles one."""
    singles: list[Request] = [(arm, metric) for metric in range(len(gaps)) if waiting[arm, metric] > 0]
    measured = [request for request in singles if not gaps[request[1]]]
    if waiting[arm, None] > 0 and not (measured and gaps.any()):
        return [(arm, None)]
    return singles[:1] if gaps.all() else measured
