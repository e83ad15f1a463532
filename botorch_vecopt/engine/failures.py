"""Telling an arm that keeps failing from an outage, in which everything fails."""

import copy
from collections import Counter
from typing import Self


class Failures:
    """Counts failures against arms, but only while others succeed.

    A streak of consecutive failures counts once a success ends it, unless it was an outage: nothing had
    succeeded before it, or it hit another arm that had just worked. An arm is set aside at ``limit`` failures
    since its last success, and has been *retried* once it fails in a later streak.
    """

    def __init__(self, limit: int) -> None:
        self._limit = limit
        self.streak: Counter[int] = Counter()
        self.streaks: Counter[int] = Counter()  # those that have counted against each arm, since its success
        self._counted: dict[int, int] = {}
        self._working: set[int] = set()  # arms whose latest evaluation succeeded
        self._witnesses: set[int] = set()  # those of them that the streak has hit

    def copy(self) -> Self:
        twin = copy.copy(self)
        vars(twin).update({name: copy.copy(value) for name, value in vars(self).items()})
        return twin

    def fail(self, arm: int) -> None:
        self.streak[arm] += 1
        if arm in self._working:
            self._working.remove(arm)
            self._witnesses.add(arm)

    def succeed(self, arm: int) -> None:
        if self.streak:
            self._end_streak()
        self._counted.pop(arm, None)
        self.streaks.pop(arm, None)
        self._working.add(arm)

    def _end_streak(self) -> None:
        for arm, count in self.streak.items():
            if self._witnesses <= {arm}:
                self.streaks[arm] += 1
                before = self._counted.get(arm, 0)
                added = count if self._working else 1
                self._counted[arm] = min(before + added, max(before + 1, self._limit))
        self.streak = Counter()
        self._witnesses = set()

    @property
    def set_aside(self) -> set[int]:
        return {arm for arm, count in self._counted.items() if count >= self._limit}

    @property
    def unretried(self) -> set[int]:
        return {arm for arm, count in self._counted.items() if count == self._limit}

    @property
    def suspects(self) -> set[int]:
        """The arms that have failed often enough, if only another would now succeed."""
        return {arm for arm, count in self.streak.items() if self._counted.get(arm, 0) + count >= self._limit}
