"""Failure as a rate: telling an arm that always fails from bad luck, and from an outage."""

import copy
import math
from collections import Counter
from typing import Self

from scipy.special import betaln

from botorch_vecopt import constants


class Failures:
    """An arm is either broken, or fails at a rate with a Beta prior about that of the whole run.

    Consecutive failures may all be one outage. So a *streak* counts as one *strike* against each of its arms,
    once a success has ended it.
    """

    def __init__(self) -> None:
        self.streak: Counter[int] = Counter()
        self.strikes: Counter[int] = Counter()  # since each arm's last success
        self._successes: Counter[int] = Counter()
        self._total = 0  # of the successes
        self._mishaps = 0  # the strikes against arms that have succeeded since

    def copy(self) -> Self:
        twin = copy.copy(self)
        vars(twin).update({name: copy.copy(value) for name, value in vars(self).items()})
        return twin

    def fail(self, arm: int) -> None:
        self.streak[arm] += 1

    def succeed(self, arm: int, times: int = 1) -> None:
        if self.streak:
            self.strikes.update(self.streak.keys())
            self.streak = Counter()
        self._mishaps += self.strikes.pop(arm, 0)
        self._successes[arm] += times
        self._total += times

    @property
    def rate(self) -> float:
        """How often an arm that can succeed fails."""
        return self._mishaps / max(self._mishaps + self._total, 1)

    def is_broken(self, arm: int, odds: float = constants.BROKEN_ODDS) -> bool:
        """Whether it is credible that the arm always fails, given the prior ``odds`` of that.

        Those fall with each success that it has had.
        """
        prior_failures, prior_successes, pooled = constants.FAILURE_PRIOR
        failures = prior_failures + pooled * self.rate
        successes = prior_successes + pooled * (1 - self.rate)
        bad_luck = math.exp(betaln(failures + self.strikes[arm], successes) - betaln(failures, successes))
        return bad_luck < constants.MISTAKEN_FAILURE * odds / (1 + self._successes[arm]) ** 2

    @property
    def broken(self) -> set[int]:
        return {arm for arm, strikes in self.strikes.items() if strikes > 1 and self.is_broken(arm)}

    @property
    def suspects(self) -> set[int]:
        """The arms whose further failures would say nothing, until another has succeeded."""
        return {
            arm
            for arm, count in self.streak.items()
            if count >= constants.FAILURES or not self._successes[arm]
        }
