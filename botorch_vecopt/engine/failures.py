"""Telling an arm that keeps failing from an outage, in which everything fails."""

from collections import Counter


class Failures:
    """Counts failures against arms, but only while others succeed.

    A *spell* is an unbroken run of failures. It counts once a success ends it, unless it was an outage:
    nothing had succeeded before it, or it hit another arm that had just worked. An arm is set aside at
    ``limit`` failures since its last success, and has been *retried* once it fails in a later spell.
    """

    def __init__(self, limit: int) -> None:
        self._limit = limit
        self.spell: Counter[int] = Counter()
        self._strikes: dict[int, int] = {}
        self.spells: Counter[int] = Counter()  # those that have counted against each arm, since its success
        self._working: set[int] = set()  # arms whose latest evaluation succeeded
        self._witnesses: set[int] = set()  # those of them that the spell has hit

    def fail(self, arm: int) -> None:
        self.spell[arm] += 1
        if arm in self._working:
            self._working.remove(arm)
            self._witnesses.add(arm)

    def succeed(self, arm: int) -> None:
        if self.spell:
            self._end_spell()
        self._strikes.pop(arm, None)
        self.spells.pop(arm, None)
        self._working.add(arm)

    def _end_spell(self) -> None:
        for arm, count in self.spell.items():
            if self._witnesses <= {arm}:
                self.spells[arm] += 1
                strikes = self._strikes.get(arm, 0)
                counted = count if self._working else 1
                self._strikes[arm] = min(strikes + counted, max(strikes + 1, self._limit))
        self.spell, self._witnesses = Counter(), set()

    @property
    def set_aside(self) -> set[int]:
        return {arm for arm, strikes in self._strikes.items() if strikes >= self._limit}

    @property
    def unretried(self) -> set[int]:
        return {arm for arm, strikes in self._strikes.items() if strikes == self._limit}

    @property
    def suspects(self) -> set[int]:
        """The arms that have failed often enough, if only another would now succeed."""
        return {arm for arm, count in self.spell.items() if self._strikes.get(arm, 0) + count >= self._limit}
