"""Everything that was told or is awaited."""

from collections import Counter
from typing import Any

import numpy as np

from botorch_vecopt.algorithms.base import Request
from botorch_vecopt.models.tally import Tally

# An arm is set aside after this many failures in a row, or this many results in a row that lack one
# metric which was asked for.
_FAILURES, _OMISSIONS = 3, 12


class Ledger:
    """The rows told, in order; the pending requests; and the arms that keep failing."""

    def __init__(self, num_metrics: int) -> None:
        self.count = 0
        self.pending: list[Request] = []
        self.distinct: set[int] = set()
        self._arms, self._rows = np.empty(64, dtype=int), np.empty((64, 2, num_metrics))
        self._tally, self._tallied = Tally(num_metrics), 0
        self._streaks: dict[int, np.ndarray] = {}  # omissions of each metric, and then failures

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
    def tally(self) -> Tally:
        if self._tallied < self.count:
            # A copy takes the rows, so that an interrupt cannot leave them half counted.
            tally, new = self._tally.copy(), slice(self._tallied, self.count)
            tally.add(self.arms[new], self.values[new], self.errors[new])
            self._tally, self._tallied = tally, self.count
        return self._tally

    @property
    def set_aside(self) -> list[int]:
        streaks = self._streaks.items()
        return sorted(arm for arm, streak in streaks if streak[-1] >= _FAILURES or streak.max() >= _OMISSIONS)

    def record(self, arms: np.ndarray, values: np.ndarray, errors: np.ndarray) -> None:
        end = self.count + len(arms)
        if end > len(self._arms):
            self._arms = np.resize(self._arms, 2 * end)
            self._rows = np.resize(self._rows, (2 * end, *self._rows.shape[1:]))
        self._arms[self.count : end] = arms
        self._rows[self.count : end, 0], self._rows[self.count : end, 1] = values, errors
        missing = np.isnan(values)
        self.distinct.update(arms[~missing.all(1)].tolist())
        waiting = Counter(self.pending)
        single = any(metric is not None for _, metric in waiting)
        for arm, gaps, whole in zip(arms.tolist(), missing, (~missing.any(1)).tolist(), strict=True):
            answered = _answered(waiting, arm, gaps) if single else [(arm, None)] * (waiting[arm, None] > 0)
            for request in answered:
                waiting[request] -= 1
            if whole:
                self._streaks.pop(arm, None)
                continue
            streak = self._streaks.get(arm, np.zeros(len(gaps) + 1, dtype=int))
            omissions = (streak[:-1] + ((arm, None) in answered)) * gaps
            self._streaks[arm] = np.append(omissions, (streak[-1] + 1) * gaps.all())
        self._keep(waiting)
        self.count = end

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
        streaks = [[arm, *streak.tolist()] for arm, streak in self._streaks.items()]
        return {
            "arms": self.arms,
            "values": self.values,
            "errors": self.errors,
            "pending": self.pending,
            "streaks": streaks,
        }

    @classmethod
    def from_dict(cls, data: dict[str, Any]) -> "Ledger":
        ledger = cls(data["values"].shape[1])
        ledger.record(data["arms"], data["values"], data["errors"])
        ledger.pending = [(arm, metric) for arm, metric in data["pending"]]
        ledger._streaks = {arm: np.array(streak) for arm, *streak in data["streaks"]}
        return ledger


def _answered(waiting: Counter[Request], arm: int, gaps: np.ndarray) -> list[Request]:
    """The requests that a row settles: for its metrics, or else for the whole arm. A failure settles one."""
    singles: list[Request] = [(arm, metric) for metric in range(len(gaps)) if waiting[arm, metric] > 0]
    measured = [request for request in singles if not gaps[request[1]]]
    if waiting[arm, None] > 0 and not (measured and gaps.any()):
        return [(arm, None)]
    return singles[:1] if gaps.all() else measured
