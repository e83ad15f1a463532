"""Replicates folded into one row per arm, with the noise of that row."""

from dataclasses import dataclass

import numpy as np

from botorch_vecopt.models.noise import arm_variances, clear_correlation
from botorch_vecopt.models.tally import Tally

# Exact repeats that make a metric deterministic. A two-valued one repeats by chance far more often.
_REPEATS, _REPEATS_IF_TWO_VALUED = 6, 40


@dataclass(frozen=True)
class KnownNoise:
    """What the user said of the noise: T variances, NaN where unknown, and maybe their correlation."""

    variance: np.ndarray
    correlation: np.ndarray | None = None


@dataclass(frozen=True)
class Evidence:
    """What was seen at n distinct arms, for T metrics."""

    arms: np.ndarray  # n
    values: np.ndarray  # n × T means, NaN where never measured
    variance: np.ndarray  # n × T noise variances of those means
    single: np.ndarray  # (n + 1) × T noise variances of one more evaluation; last, at a new arm
    correlation: np.ndarray  # T × T, of one evaluation's noise
    overlap: np.ndarray  # n × T × T: the part of that correlation which the means keep
    learned: np.ndarray  # n × T: where the noise is an estimate
    freedom: np.ndarray  # T: replicates behind that estimate
    doubtful: np.ndarray  # T: only exact repeats so far, but too few to call the metric deterministic
    centre: np.ndarray  # T
    spread: np.ndarray  # T: a positive scale of the values

    @property
    def seen(self) -> np.ndarray:
        return ~np.isnan(self.values)

    @property
    def correlated(self) -> bool:
        return int(np.count_nonzero(self.correlation)) > len(self.correlation)

    @property
    def covariance(self) -> np.ndarray:
        """``n × T × T``: the noise of ``values``."""
        return with_correlation(self.variance, self.correlation * self.overlap)


def with_correlation(variance: np.ndarray, correlation: np.ndarray) -> np.ndarray:
    deviation = np.sqrt(variance)
    return deviation[:, :, None] * deviation[:, None, :] * correlation


def column_moments(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each column's mean and standard deviation, NaN aside; zeros for a column with no values."""
    seen = ~np.isnan(values)
    count = np.maximum(seen.sum(0), 1)
    centre = np.where(seen, values, 0).sum(0) / count
    return centre, np.sqrt((np.where(seen, values - centre, 0) ** 2).sum(0) / count)


def fold(
    tally: Tally, known: KnownNoise, resolution: np.ndarray, factor: np.ndarray | float = 1.0
) -> Evidence:
    """Fold a tally.

    ``resolution`` is the smallest scale to assume for each metric. ``factor`` multiplies the variances
    that are learned: it is what a model, which also sees the scatter between arms, makes of them.
    """
    count, mean, squares = tally.plain()
    stated_count, precision, stated_mean, stated_variance = tally.stated()
    centre, spread = column_moments(tally.first + np.where(count > 0, mean, stated_mean))
    spread = np.maximum(spread, resolution)
    freedom = np.maximum(count - 1, 0)
    variance = np.tile(known.variance, (len(count) + 1, 1))
    learned, doubtful = np.isnan(known.variance), np.zeros(len(centre), dtype=bool)
    for metric in np.flatnonzero(learned):
        repeats = freedom[:, metric].sum()
        if squares[:, metric].sum() > repeats * (1e-9 * spread[metric]) ** 2:
            variance[:, metric] = arm_variances(freedom[:, metric], squares[:, metric])
            continue
        two_valued = len(np.unique(tally.first[count[:, metric] > 0, metric])) <= 2
        unsure = repeats < (_REPEATS_IF_TWO_VALUED if two_valued else _REPEATS)
        variance[:, metric] = (0.3 * spread[metric]) ** 2 * unsure
        learned[metric], doubtful[metric] = unsure, unsure and count[:, metric].any()
    variance *= np.where(learned, factor, 1)

    plain_precision = count / np.maximum(variance[:-1], 1e-200)
    total = np.maximum(plain_precision + precision, 1e-300)
    values = tally.first + plain_precision / total * mean + precision / total * stated_mean
    # While standard errors are being given, the next one is expected to be like them.
    typical = stated_variance.sum(0) / np.maximum(stated_count.sum(0), 1)
    own = np.where(stated_count > 0, stated_variance / np.maximum(stated_count, 1), typical)
    single = np.where(tally.stating, np.vstack([own, typical]), variance)
    root = np.sqrt(np.maximum(count + stated_count, 1))
    return Evidence(
        arms=tally.arms,
        values=values,
        variance=np.where((total < 1e150) & ~np.isnan(values), 1 / total, 0),
        single=single,
        correlation=clear_correlation(*tally.scatter()) if known.correlation is None else known.correlation,
        overlap=tally.shared / (root[:, :, None] * root[:, None, :]),
        learned=learned & (count > 0),
        freedom=freedom.sum(0),
        doubtful=doubtful,
        centre=centre,
        spread=np.maximum(spread, np.sqrt(single[-1])),
    )
