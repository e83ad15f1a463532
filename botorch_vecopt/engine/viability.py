"""Where evaluations fail for good: a nearest-neighbour model of success over the features."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from scipy.spatial import KDTree
from scipy.special import expit
from torch import Tensor

from botorch_vecopt import constants
from botorch_vecopt.domains.base import Domain
from botorch_vecopt.engine.records import Records
from botorch_vecopt.order.pareto import blocks

_LOOKOUTS = 16  # the nearest successes and failures that decide whether an arm is cut off


@dataclass(frozen=True)
class Viability:
    """The arms that have succeeded, and those that stand for a failing region."""

    domain: Domain
    succeeded: np.ndarray
    failing: np.ndarray
    broken: np.ndarray  # those of them that have failed often enough to be set aside

    @classmethod
    def of(cls, domain: Domain, records: Records, counts: np.ndarray, closed: np.ndarray) -> Self | None:
        """The model, once neighbours have failed.

        ``counts`` are the ``K`` complete evaluations, and the arms ``closed`` cannot be tried again.
        """
        ledger = records.ledger
        succeeded = np.flatnonzero(counts)
        failed = np.array([arm for arm in sorted(ledger.strikes) if not counts[arm]], dtype=int)
        if len(failed) < 2 or not len(succeeded) or not domain.has_features:
            return None
        points = _points(domain, np.concatenate([failed, succeeded]))
        neighbours = KDTree(points).query(points[: len(failed)], 3)[1]
        clustered = (neighbours < len(failed)).sum(1) > 1
        # Beside a neighbour that has only failed, an arm is as likely to be broken as not.
        credible = [
            arm in closed or any(each.is_broken(arm, 1) for each in ledger.failures)
            for arm in failed.tolist()
        ]
        broken = clustered & credible
        mishaps_are_rare = max(each.rate for each in ledger.failures) < constants.RARE_MISHAPS
        failing = failed[clustered if mishaps_are_rare else broken]
        return cls(domain, succeeded, failing, failed[broken]) if len(failing) else None

    @property
    def unconfirmed(self) -> list[int]:
        """An arm to try again, if a growing pool is avoiding failures of which none has been repeated."""
        return self.failing[:1].tolist() if self.domain.grows and not len(self.broken) else []

    def approach(self, arm: int, untried: np.ndarray) -> int:
        """The arm to evaluate in place of one among failures: one of the ``untried``, halfway to a success.

        If that fails too it cuts the first off, and else it narrows the edge. Either is cheaper than peeling
        the region from the outside.
        """
        point, good = _points(self.domain, np.array([arm])), self._tried[0]
        if not (len(untried) and self.nearer_to_failure(point)[0]):
            return arm
        nearest = good[np.linalg.norm(good - point, axis=1).argmin()]
        offsets = np.linalg.norm(_points(self.domain, untried) - (point + nearest) / 2, axis=1)
        return (
            int(untried[offsets.argmin()]) if offsets.min() < 0.49 * np.linalg.norm(point - nearest) else arm
        )

    def excluded(self) -> np.ndarray:
        """The arms that lie in a failing region, without having been shown to fail."""
        if not (len(self.broken) or self.domain.grows):  # Other points of a space can stand in for now.
            return self.broken
        arms = np.setdiff1d(np.arange(len(self.domain)), np.concatenate([self.succeeded, self.broken]))
        points = _points(self.domain, arms)
        return arms[self.nearer_to_failure(points) if self.domain.grows else self._cut_off(points)]

    @cached_property
    def _tried(self) -> tuple[np.ndarray, np.ndarray]:
        return _points(self.domain, self.succeeded), _points(self.domain, self.failing)

    def _cut_off(self, points: np.ndarray) -> np.ndarray:
        """``n``: the points among failures, with a failure between them and each success.

        The best arms often lie just outside of a failing region, so in a fixed pool no other is given up.
        """
        good, bad = self._tried
        if len(bad) < constants.FAILING_NEIGHBOURS:
            return np.zeros(len(points), dtype=bool)
        (to_good, goods), (to_bad, bads) = (
            KDTree(part).query(points, np.arange(min(_LOOKOUTS, len(part))) + 1) for part in (good, bad)
        )
        found = to_bad[:, constants.FAILING_NEIGHBOURS - 1] < to_good[:, 0]
        among = np.flatnonzero(found)
        for part in (among[part] for part in blocks(len(among), _LOOKOUTS**2 * points.shape[1])):
            # A failure lies between two points if it sees them at an obtuse angle.
            back = points[part, None] - bad[bads[part]]
            on = good[goods[part]][:, :, None] - bad[bads[part]][:, None]
            found[part] = ((back[:, None] * on).sum(-1) < -1e-9).any(-1).all(-1)
        return found

    def nearer_to_failure(self, points: np.ndarray, margin: float = constants.FAILURE_MARGIN) -> np.ndarray:
        """``n``: the points nearer to a failure than to a success, so that a search narrows the gap.

        Distances are stretched across the plane that best divides the two, since few features may matter.
        """
        (good, bad), across = self._tried, self._across
        to_good, to_bad = (
            KDTree(np.c_[part, part @ across]).query(np.c_[points, points @ across])[0]
            for part in (good, bad)
        )
        return to_bad < margin * to_good

    def safe(self, features: Tensor, margin: float) -> np.ndarray:
        """``n``: the ``n × d`` features that are not `nearer_to_failure`."""
        return ~self.nearer_to_failure(self.domain.one_hot(features).cpu().numpy(), margin)

    @cached_property
    def _across(self) -> np.ndarray:
        """``d``: the slope of a logistic regression of failure on the features, by Newton's method."""
        good, bad = self._tried
        X = np.c_[np.vstack([good, bad]) - 0.5, np.ones(len(good) + len(bad))]
        labels = np.arange(len(good) + len(bad)) >= len(good)
        slope, ridge = np.zeros(X.shape[1]), constants.FAILURE_SLOPE**-2
        for _ in range(12):
            chance = expit(X @ slope)
            curvature = X.T * (chance * (1 - chance)) @ X + ridge * np.eye(len(slope))
            slope -= np.linalg.solve(curvature, X.T @ (chance - labels) + ridge * slope)
        return slope[:-1] / 2


def _points(domain: Domain, arms: np.ndarray) -> np.ndarray:
    return domain.one_hot(domain.features[arms]).cpu().numpy()
