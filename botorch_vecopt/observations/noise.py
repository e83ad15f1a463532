"""The observation model: what one metric's values say of each arm's mean, and of its noise."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import chdtrc

from botorch_vecopt import constants
from botorch_vecopt.observations.outliers import find_outliers, rounding_step
from botorch_vecopt.observations.rare import allowance
from botorch_vecopt.observations.tally import Column, lower_medians
from botorch_vecopt.observations.variances import arm_variances


@dataclass(frozen=True)
class Reading:
    """What is known of one metric beside its values."""

    stated: float  # its noise variance, or NaN
    bounds: np.ndarray  # 2
    resolution: float  # the smallest difference that matters
    flag: bool = False  # whether 0 and 1 are a rate only once an arm has shown both
    levels: np.ndarray | None = None  # n × d: see `arm_variances`
    jumps_apart: bool = True  # whether jumps are taken out of the means and the noise, as a `shift`


@dataclass(frozen=True)
class Estimate:
    """One metric at n arms. The variances are of one evaluation, with a last entry for a new arm."""

    mean: np.ndarray  # n
    residuals: np.ndarray  # for each value; 0 at a wild arm, and for a jump that is taken apart
    weight: np.ndarray  # n: the evaluations that the mean is worth
    expected: np.ndarray  # n + 1: the best guess of the variance
    cautious: np.ndarray  # n + 1: that of a normal law whose tail allows for all doubt about the noise
    wild: np.ndarray  # n: see `Outliers`
    unsure: np.ndarray  # n: see `Outliers`
    shift: np.ndarray  # n: what an arm's jumps add to its mean
    shift_variance: np.ndarray  # n
    rare: np.ndarray  # 2 × n: the deviations of a `RareAllowance`, with that of the shift
    support: np.ndarray  # n: see `RareAllowance`
    freedom: int  # the repeats at the arms that are not wild
    source: str = "stated"  # or "errors", "repeats" or "rate": what the noise is known from
    doubtful: bool = False  # only exact repeats so far, but too few to call the metric deterministic
    contradicted: bool = False  # whether the repeats plainly vary more than was stated

    @classmethod
    def plain(
        cls, mean: np.ndarray, residuals: np.ndarray, weight: np.ndarray, variance: np.ndarray, freedom: int
    ) -> Estimate:
        """With no outliers, and no doubt about the noise."""
        zeros = np.zeros(len(mean))
        return cls(
            mean,
            residuals,
            weight,
            variance,
            variance,
            wild=zeros > 0,
            unsure=zeros > 0,
            shift=zeros,
            shift_variance=zeros,
            rare=np.zeros((2, len(mean))),
            support=zeros + 1,
            freedom=freedom,
        )


def estimate(column: Column, reading: Reading, kept: np.ndarray | float = 1.0) -> Estimate:
    """``kept`` is the share of each of the ``n`` arms' repeats that is left to measure the noise."""
    if _is_rate(column, reading):
        return _rate(column)
    outliers = find_outliers(column, reading.stated, reading.resolution)
    wild = outliers.wild
    apart = (outliers.jumps != 0) & reading.jumps_apart
    weights = row_weights(column, reading.stated) * ~apart
    mean, residuals = column.moments(weights)
    freedom = kept * np.maximum(column.counts - column.total(apart) - 1, 0)
    squares = kept * column.total(weights * residuals**2)
    usual_residuals = residuals * ~apart * ~wild[column.slots]
    zeros = np.zeros(len(mean) + 1)
    found = Estimate.plain(mean, usual_residuals, column.total(weights), zeros, int(freedom[~wild].sum()))
    found = replace(found, wild=wild, unsure=outliers.unsure)
    claims = weights * np.where(np.isnan(column.errors), reading.stated, column.errors**2)
    found = _with_noise(
        found, column, np.where(apart, np.nan, claims), freedom * ~wild, squares * ~wild, reading
    )
    jumped = bool(outliers.jumps.any())
    if jumped and found.source == "stated":
        found = replace(found, source="repeats", contradicted=True)
    if found.source != "stated":
        found = _with_rounding(found, column)
        deviations, support = allowance(column, outliers, mean, reading.bounds, reading.resolution)
        counts = np.maximum(column.counts, 1)
        variance = column.total(apart * residuals**2) / counts**2
        shift = column.total(apart * residuals) / counts
        rare = np.sqrt(deviations**2 + variance)
        found = replace(found, shift=shift, shift_variance=variance, rare=rare, support=support)
    # A diverged arm has a scale of its own. A metric that may jump is not exact, whatever it does in between.
    least = np.append(outliers.diverged * squares / np.maximum(freedom, 1), 0)
    least += found.rare.any() * (constants.LEAST_NOISE * reading.resolution) ** 2
    return replace(
        found, expected=np.maximum(found.expected, least), cautious=np.maximum(found.cautious, least)
    )


def _is_rate(column: Column, reading: Reading) -> bool:
    values = column.values
    if not len(values) or reading.stated == 0 or not ((values == 0) | (values == 1)).all():
        return False
    return not reading.flag or bool((values != column.first()[column.slots]).any())


def _rate(column: Column) -> Estimate:
    """Values of 0 and 1. The cautious variance is Agresti and Coull's, which follows a Beta law's tail."""
    mean, residuals = column.moments(np.ones(len(column.values)))
    ones = np.append(column.total(column.values), 0)
    counts = np.append(column.counts, 0)
    extra = constants.UNSEEN_COUNT
    pooled = (ones.sum() + 0.5) / (counts.sum() + 1)
    rates = (ones + 2 * extra * np.array([[pooled], [0.5]])) / (counts + 2 * extra)
    expected, cautious = np.maximum.accumulate(rates * (1 - rates))
    found = Estimate.plain(mean, residuals, column.counts, expected, int(np.maximum(counts - 1, 0).sum()))
    return replace(found, cautious=cautious, source="rate")


def row_weights(column: Column, stated: float) -> np.ndarray:
    """Equal weights, but for rows whose stated variance is far above the usual one.

    A standard error is an estimate, and often moves with its value, so weighting by it would bias the mean.
    """
    variances = np.where(np.isnan(column.errors), stated, column.errors**2)
    if np.isnan(column.errors).all() or not (positive := variances > 0).any():
        return np.ones(len(variances))
    own = lower_medians(column.slots[positive], variances[positive], len(column.counts))
    usual = np.maximum(own, np.quantile(variances[positive], 0.5, method="lower"))
    return 1 / np.fmax(variances / (constants.ROUGH_ROW * usual[column.slots]), 1)


def _with_noise(
    found: Estimate,
    column: Column,
    claims: np.ndarray,
    freedom: np.ndarray,
    squares: np.ndarray,
    reading: Reading,
) -> Estimate:
    """The noise from the rows' claimed variances, and the arms' repeats and sums of squares. Repeats win."""
    stated = reading.stated
    varies = squares.sum() > freedom.sum() * (1e-6 * reading.resolution) ** 2
    claimed = np.isfinite(claims) & ~found.wild[column.slots]
    rows = column.total(claimed)
    sums = column.total(np.where(claimed, claims, 0))
    checked = freedom * (rows > 0)
    promised = (checked * sums / np.maximum(rows, 1)).sum()
    shown = squares[rows > 0].sum() * varies
    ratio = shown / max(promised, constants.TINY**2)
    chance = chdtrc(checked.sum(), checked.sum() * ratio) if ratio > 1 else 1.0
    doubted, contradicted = (bool(chance < level) for level in constants.CONTRADICTION_LEVELS)
    found = replace(found, contradicted=contradicted)
    has_errors = bool(np.isfinite(column.errors).any())
    if not (has_errors or np.isnan(stated) or doubted):
        return replace(found, expected=found.expected + stated, cautious=found.cautious + stated)
    if has_errors and promised + sums.sum() > 0:
        pseudo = constants.GUESS_FREEDOM
        if doubted and promised:
            sums = sums * ratio
        expected, cautious = arm_variances(freedom + pseudo * rows, squares + pseudo * sums, reading.levels)
        return replace(found, expected=expected, cautious=cautious, source="repeats" if doubted else "errors")
    if varies:
        expected, cautious = np.fmax(arm_variances(freedom, squares, reading.levels), stated)
        return replace(found, expected=expected, cautious=cautious, source="repeats")
    if has_errors and np.isfinite(column.errors).all():  # Every standard error is 0.
        return replace(found, source="errors")
    return _without_scatter(found, column, reading.resolution)


def _without_scatter(found: Estimate, column: Column, resolution: float) -> Estimate:
    """No repeat has differed yet. A metric with few levels repeats by chance far more often."""
    tame = found.mean[~found.wild & (column.counts > 0)]
    if not len(tame):
        guess = found.expected + (constants.FIRST_NOISE * resolution) ** 2
        return replace(found, expected=guess, cautious=guess, source="repeats")
    coarse = np.ptp(tame) == 0 or rounding_step(tame) > resolution
    if found.freedom >= constants.EXACT_REPEATS[bool(coarse)]:
        return replace(found, source="repeats")
    guess = found.expected + (constants.FIRST_NOISE * max(tame.std(), resolution)) ** 2
    return replace(found, expected=guess, cautious=guess, source="repeats", doubtful=True)


def _with_rounding(found: Estimate, column: Column) -> Estimate:
    """On a coarse grid, an arm whose values have all been equal may yet show the next one."""
    if not found.residuals.any():
        return found
    step = rounding_step(column.values[~found.wild[column.slots]])
    counts = np.append(column.counts, 0)
    unseen = step**2 * constants.UNSEEN_COUNT / (counts + 2 * constants.UNSEEN_COUNT)
    expected = np.maximum(found.expected, step**2 / 12)
    return replace(found, expected=expected, cautious=np.maximum(found.cautious, expected) + unseen)


def clear_correlation(residuals: np.ndarray, freedom: np.ndarray) -> np.ndarray:
    """``T × T``: the noise's correlation, with zeros where the repeats show none beyond doubt.

    ``residuals`` is ``N × T`` with zeros for gaps, and ``freedom`` is ``T × T``.
    """
    covariance = residuals.T @ residuals / np.maximum(freedom, 1)
    deviation = np.sqrt(np.maximum(covariance.diagonal(), constants.TINY))
    found = np.clip(covariance / np.outer(deviation, deviation), -0.99, 0.99)
    errors, least = constants.CLEAR_CORRELATION
    clear = (np.abs(np.arctanh(found)) * np.sqrt(np.maximum(freedom - 2, 0)) > errors) & (
        np.abs(found) > least
    )
    np.fill_diagonal(clear, False)
    identity = np.eye(len(deviation))
    if not clear.any():
        return identity
    mixed = np.where(clear, found * freedom / (freedom + 2), 0)
    return identity + mixed * min(1, -0.99 / np.linalg.eigvalsh(mixed)[0])
