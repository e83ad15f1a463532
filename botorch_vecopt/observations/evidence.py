"""Replicates folded into one row per arm, with the noise of that row."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from botorch_vecopt.constants import FEW_WILD
from botorch_vecopt.observations.blocks import Offsets, with_blocks
from botorch_vecopt.observations.noise import Estimate, Reading, clear_correlation, estimate
from botorch_vecopt.observations.tally import Column, Tally


@dataclass(frozen=True)
class KnownNoise:
    """What the user said of one evaluation."""

    variance: np.ndarray  # T, NaN where unknown
    correlation: np.ndarray | None = None  # T × T
    bounds: np.ndarray | None = None  # T × 2: the range of the values, infinite where open
    max_replicates: int | None = None  # if given, an arm's true value is the mean of just so many
    flags: tuple[int, ...] = ()  # the metrics whose values of 0 and 1 say no and yes, and are no rate


@dataclass(frozen=True)
class Evidence:
    """What was seen at n distinct arms, for T metrics. See `Estimate` for the parts."""

    arms: np.ndarray  # n
    values: np.ndarray  # n × T means, NaN where never measured
    weight: np.ndarray  # n × T: the evaluations that each mean is worth
    single: np.ndarray  # (n + 1) × T cautious noise variances of one evaluation; last, at a new arm
    expected: np.ndarray  # (n + 1) × T: the best guesses of them
    correlation: np.ndarray  # T × T, of one evaluation's noise
    overlap: np.ndarray  # n × T × T: the part of that correlation which the means keep
    wild: np.ndarray  # n × T
    unsure: np.ndarray  # n
    shift: np.ndarray  # n × T
    shift_variance: np.ndarray  # n × T
    rare: np.ndarray  # 2 × n × T
    support: np.ndarray  # n × T
    source: np.ndarray  # T
    freedom: np.ndarray  # T
    doubtful: np.ndarray  # T
    contradicted: np.ndarray  # T
    centre: np.ndarray  # T
    spread: np.ndarray  # T: a positive scale of the values
    finite_correction: np.ndarray  # (n + 1) × T, or 1 × 1: the finite-population correction, 1 − m/n
    shared: np.ndarray | None  # T × n × r: blocks add LLᵀ to the noise of ``values``
    offset: np.ndarray  # T: the variance of a block's offset
    common: np.ndarray  # T: that of the average offset, by which all arms may be off alike
    paired: bool  # see `Offsets`

    @property
    def seen(self) -> np.ndarray:
        return ~np.isnan(self.values)

    @property
    def learned(self) -> np.ndarray:
        """``T``: where the noise is an estimate from the repeats alone."""
        return (self.source == "repeats") & self.expected.any(0)

    @property
    def variance(self) -> np.ndarray:
        """``n × T``: the noise of ``values``."""
        return self.seen * self.single[:-1] / np.maximum(self.weight, 1e-100)

    @property
    def covariance(self) -> np.ndarray:
        """``n × T × T``: the noise of ``values``."""
        return with_correlation(self.variance, self.correlation * self.overlap)

    @property
    def exact(self) -> np.ndarray:
        """``n × T``: the values that have no error."""
        exact = self.seen & (self.variance == 0)
        return exact if self.shared is None else exact & ~self.shared.any(2).T

    def unshared(self) -> Self:
        """For a model that takes no correlation between arms: independent noise that bounds the shared."""
        if self.shared is None:
            return self
        variance = self.variance + np.abs(self.shared @ self.shared.mT).sum(2).T
        weight = np.divide(self.single[:-1], variance, out=self.weight.astype(float), where=variance > 0)
        return replace(self, weight=weight, shared=None)

    @property
    def correlated(self) -> bool:
        return int(np.count_nonzero(self.correlation)) > len(self.correlation)

    @property
    def widening(self) -> np.ndarray:
        """``n × T``: the factor by which doubt about the noise widens each arm's error."""
        ratio = np.divide(self.single, self.expected, out=np.ones_like(self.single), where=self.expected > 0)
        return np.where(self.seen, np.sqrt(ratio[:-1]), 1)

    def typical(self) -> Self:
        """With the best guess of the noise, and no allowance for doubt about it."""
        return replace(self, single=self.expected)

    def scaled(self, factor: np.ndarray) -> Self:
        """With the learned noise times ``T`` factors: what a model of all the arms makes of it."""
        change = self.expected * np.where(self.learned, factor - 1, 0)
        return replace(self, expected=self.expected + change, single=self.single + change)

    def tamed(self, directions: np.ndarray) -> Self:
        """For a model of all arms together: wild means are left out, or drawn in to the edge of the others.

        One on the bad side of a metric's entry in ``directions`` says nothing of its neighbours, unless there
        are many. One on the good side does: they may be good too.
        """
        if not self.wild.any():
            return self
        tame = np.where(self.wild | ~self.seen, self.centre, self.values)
        low, high = tame.min(0), tame.max(0)
        extent = np.maximum(high - low, self.spread)
        values = self.values.clip(low - extent, high + extent)
        bad = self.wild & ((self.values - self.centre) * directions < 0)
        values[bad & (bad.sum(0) <= np.maximum(FEW_WILD * self.seen.sum(0), 2))] = np.nan
        rows = np.vstack([self.wild, self.wild[:1] & False])
        single, expected = (np.where(rows, part[-1], part) for part in (self.single, self.expected))
        return replace(self, values=values, single=single, expected=expected)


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
    tally: Tally,
    known: KnownNoise,
    resolution: np.ndarray,
    levels: np.ndarray | None = None,
    left: np.ndarray | None = None,
    jumps_apart: bool = True,
) -> Evidence:
    """Fold a tally.

    Args:
        resolution: ``T``: the smallest scale to assume for each metric.
        levels: ``n × d``: the arms' levels of each feature, by which their noise may differ.
        left: ``n × T``: the evaluations that each arm has left, if they are finite.
        jumps_apart: See `Reading`.
    """
    size = len(resolution)
    bounds = np.tile([-np.inf, np.inf], (size, 1)) if known.bounds is None else known.bounds
    found = []
    offsets: list[Offsets | None] = []
    for t in range(size):
        column = tally.column(t)
        reading = Reading(known.variance[t], bounds[t], resolution[t], t in known.flags, levels, jumps_apart)
        blocked = None
        if tally.blocks is not None:
            blocked = with_blocks(column, tally.blocks[~np.isnan(tally.values[:, t])], reading)
        found.append(estimate(column, reading) if blocked is None else blocked[0])
        offsets.append(None if blocked is None else blocked[1])
    evidence = _joined(tally, found, known.correlation, resolution)
    evidence = _with_offsets(evidence, offsets, known.max_replicates)
    if known.max_replicates is None:
        return evidence
    return _of_finite_set(evidence, tally, known.max_replicates - tally.counts if left is None else left)


def _of_finite_set(evidence: Evidence, tally: Tally, left: np.ndarray) -> Evidence:
    """The doubt is only about the ``n × T`` evaluations that are ``left``."""
    counts = tally.counts
    left = left.clip(0)
    values = evidence.values
    if evidence.shared is not None:  # With none left, an arm's mean is its own, whichever blocks it lacks.
        columns = [tally.column(t) for t in range(counts.shape[1])]
        sums = np.stack([column.total(column.values) for column in columns], axis=1)
        values = np.where((left == 0) & (counts > 0), sums / np.maximum(counts, 1), values)
    correction = np.where(counts > 0, left / np.maximum(left + counts, 1), 1)
    with np.errstate(divide="ignore"):
        weight = evidence.weight / correction
    return replace(
        evidence,
        values=values,
        weight=weight,
        shift_variance=evidence.shift_variance * correction,
        rare=evidence.rare * np.sqrt(correction),
        shared=None if evidence.shared is None else evidence.shared * np.sqrt(correction).T[..., None],
        finite_correction=np.vstack([correction, np.ones(counts.shape[1])]),
    )


def _with_offsets(evidence: Evidence, offsets: list[Offsets | None], max_replicates: int | None) -> Evidence:
    if not (found := {t: own for t, own in enumerate(offsets) if own is not None}):
        return evidence
    shared = np.zeros(
        (len(offsets), len(evidence.arms), max(own.loadings.shape[1] for own in found.values()))
    )
    offset, common = np.zeros((2, len(offsets)))
    for t, own in found.items():
        shared[t, :, : own.loadings.shape[1]], offset[t] = own.loadings, own.variance
        common[t] = own.variance * max(1 / own.count - own.paired / (max_replicates or np.inf), 0)
    paired = all(own.paired for own in found.values())
    return replace(evidence, shared=shared, offset=offset, common=common, paired=paired)


def fold_exactly(tally: Tally, resolution: np.ndarray) -> Evidence:
    """Fold a tally whose standard errors are exact, as BoTorch takes ``train_Yvar``."""
    return _joined(
        tally,
        [_weighted(tally.column(t)) for t in range(len(resolution))],
        np.eye(len(resolution)),
        resolution,
    )


def _weighted(column: Column) -> Estimate:
    variances = column.errors**2
    precisions = 1 / np.maximum(variances, 1e-200)
    mean, residuals = column.moments(precisions)
    usual = np.append(column.total(variances) / np.maximum(column.counts, 1), variances.mean())
    weight = np.maximum(usual[:-1], 1e-200) * column.total(precisions)
    return Estimate.plain(mean, residuals, weight, usual, 0)


def _joined(
    tally: Tally, found: list[Estimate], correlation: np.ndarray | None, resolution: np.ndarray
) -> Evidence:
    def each(name: str) -> np.ndarray:
        return np.stack([np.asarray(getattr(metric, name)) for metric in found], axis=-1)

    seen, shared = ~np.isnan(tally.values), _shared_rows(tally)
    if correlation is None:
        residuals = np.zeros(seen.T.shape)
        residuals[seen.T] = np.concatenate([metric.residuals for metric in found])
        correlation = clear_correlation(residuals.T, np.maximum(shared - 1, 0).sum(0))
    centre, spread = column_moments(np.where(each("wild"), np.nan, each("mean")))
    root = np.sqrt(np.maximum(tally.counts, 1))
    return Evidence(
        arms=tally.arms,
        values=each("mean"),
        weight=each("weight"),
        single=each("cautious"),
        expected=each("expected"),
        correlation=correlation,
        overlap=shared / (root[:, :, None] * root[:, None, :]),
        wild=each("wild"),
        shift=each("shift"),
        shift_variance=each("shift_variance"),
        rare=each("rare"),
        support=each("support"),
        unsure=np.any(each("unsure"), axis=1),
        source=each("source"),
        freedom=each("freedom"),
        doubtful=each("doubtful"),
        contradicted=each("contradicted"),
        centre=centre,
        spread=np.maximum.reduce([spread, resolution, np.sqrt(each("expected")[-1])]),
        finite_correction=np.ones((1, 1)),
        shared=None,
        offset=np.zeros(len(found)),
        common=np.zeros(len(found)),
        paired=False,
    )


def _shared_rows(tally: Tally) -> np.ndarray:
    """``n × T × T``: how many of an arm's rows hold both of two metrics."""
    seen, (n, T) = ~np.isnan(tally.values), tally.counts.shape
    complete = seen.all(1)
    shared = np.tile(np.bincount(tally.slots[complete], minlength=n)[:, None, None], (1, T, T))
    partial = ~complete & seen.any(1)
    np.add.at(shared, tally.slots[partial], seen[partial, :, None] & seen[partial, None, :])
    return shared
