"""What may be asked, and the one builder of batches, which keeps to that."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np

Request = tuple[int, int | None]
"""An arm, and the one metric to measure there, or None for all."""


@dataclass(frozen=True)
class Allowance:
    """What may be asked of K arms, pending requests included."""

    permitted: np.ndarray  # K
    replicates: np.ndarray | None = None  # K × T: the evaluations that are left, if they are finite
    one_at_a_time: np.ndarray | None = None  # K: the arms that must not be evaluated twice at once
    unseen: np.ndarray | None = None  # K: the arms without a value, if the model's room for them is short
    new_arms: float = math.inf  # that room


class Batch:
    """Up to ``size`` requests, beside the ``pending`` ones. It takes nothing that the allowance does not."""

    def __init__(self, allowance: Allowance, pending: Iterable[Request], size: float = math.inf) -> None:
        self.requests: list[Request] = []
        self._size = size
        self._left = replace(
            allowance,
            permitted=allowance.permitted.copy(),
            replicates=None if allowance.replicates is None else allowance.replicates.copy(),
            unseen=None if allowance.unseen is None else allowance.unseen.copy(),
        )
        self._new_arms = allowance.new_arms
        for arm, metric in pending:
            self._spend(arm, metric, 1)

    @property
    def free(self) -> float:
        """How many more requests it takes."""
        return self._size - len(self.requests)

    def room(self, arms: np.ndarray, metric: int | None = None) -> np.ndarray:
        """How many more evaluations each of ``n`` arms may get, of one metric or of any."""
        left = self._left
        room = np.where(left.permitted[arms], self.free, 0)
        if left.replicates is not None:
            replicates = left.replicates[arms]
            room = np.minimum(room, replicates.max(-1) if metric is None else replicates[..., metric])
        if left.one_at_a_time is not None:
            room = np.where(left.one_at_a_time[arms], np.minimum(room, 1), room)
        if left.unseen is not None and self._new_arms <= 0:
            room = np.where(left.unseen[arms], 0, room)
        return room

    def add(self, arm: int, metric: int | None = None, repeats: int = 1) -> int:
        """Ask for as many of these ``repeats`` as there is room for, and say how many that is."""
        taken = int(min(repeats, float(self.room(np.asarray(arm), metric))))
        if taken <= 0:
            return 0
        self._spend(arm, metric, taken)
        self.requests += [(int(arm), metric)] * taken
        return taken

    def extend(self, requests: Iterable[Request]) -> bool:
        """Add those of the requests that there is room for, and say whether that is all."""
        taken = [self.add(arm, metric) for arm, metric in requests]
        return all(taken)

    def _spend(self, arm: int, metric: int | None, count: int) -> None:
        left = self._left
        if left.replicates is not None:
            left.replicates[arm, slice(None) if metric is None else metric] -= count
        if left.one_at_a_time is not None and left.one_at_a_time[arm] and metric is None:
            left.permitted[arm] = False
        if left.unseen is not None and left.unseen[arm]:
            left.unseen[arm] = False
            self._new_arms -= 1
