"""The observation model: what one metric's values say of each arm's mean, and of its noise."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import chdtrc, gammaln, softmax

from botorch_vecopt import constants
from botorch_vecopt.observations.outliers import find_jumps, rounding_step, wild_values
from botorch_vecopt.observations.tally import Column, lower_medians

# The grid of `arm_variances`: the law's degrees of freedom, and the log of its scale over the pooled
# variance.
_ALIKENESS, _ALIKENESS_PRIOR = np.array(constants.ALIKENESS).T[..., None]
_SCALE_STEPS = np.sort(np.concatenate([np.linspace(-9, 4, 40), np.linspace(-0.93, 0.93, 14)]))


@dataclass(frozen=True)
class Estimate:
    """One metric at n arms. The variances are of one evaluation, with a last entry for a new arm."""

    mean: np.ndarray  # n
    residuals: np.ndarray  # for each value; 0 at an arm that stands apart
    weight: np.ndarray  # n: the evaluations that the mean is worth
    expected: np.ndarray  # n + 1: the best guess of the variance
    cautious: np.ndarray  # n + 1: that of a normal law whose tail allows for all doubt about the noise
    apart: np.ndarray  # n: arms with a wild value, which say nothing of the others
    unsure: np.ndarray  # n: see `Jumps.unsure`
    freedom: int  # the repeats at the other arms
    source: str = "stated"  # or "errors", "repeats" or "rate": what the noise is known from
    doubtful: bool = False  # only exact repeats so far, but too few to call the metric deterministic
    contradicted: bool = False  # whether the repeats plainly vary more than was stated


def estimate(
    column: Column,
    stated: float,
    bounds: np.ndarray,
    resolution: float,
    kept: np.ndarray | float = 1.0,
    flag: bool = False,
) -> Estimate:
    """Read a metric, given its ``stated`` noise variance or NaN, and its two ``bounds``.

    ``kept`` is the share of each of the ``n`` arms' repeats that is left to measure the noise. Values of 0
    and 1 are a rate, but those of a ``flag`` only once an arm has shown both.
    """
    values = column.values
    binary = len(values) and stated != 0 and ((values == 0) | (values == 1)).all()
    if binary and (not flag or (values != column.first()[column.slots]).any()):
        return _rate(column)
    wild = wild_values(column, resolution)
    apart = column.total(wild) > 0
    errors = np.where(np.isnan(column.errors), stated, column.errors**2)
    weights = row_weights(column, stated)
    mean, residuals = column.moments(weights)
    freedom, squares = kept * np.maximum(column.counts - 1, 0), kept * column.total(weights * residuals**2)
    none = np.zeros(len(mean) + 1)
    found = Estimate(
        mean,
        residuals * ~apart[column.slots],
        column.total(weights),
        none,
        none,
        apart,
        none[1:] > 0,
        int(freedom[~apart].sum()),
    )
    found = _with_noise(
        found, column, weights * errors, stated, (freedom * ~apart, squares * ~apart), resolution
    )
    if found.source != "stated":
        intermittent = (apart & (column.total(~wild) > 0)).sum() > 1
        found = _with_unseen(
            found, column, bounds, resolution, constants.WILD_JUMP * resolution * intermittent
        )
    if apart.any():  # An arm whose values are all wild has a scale of its own.
        own = np.append((column.total(~wild) == 0) * squares / np.maximum(freedom, 1), 0)
        found = replace(
            found, expected=np.maximum(found.expected, own), cautious=np.maximum(found.cautious, own)
        )
    return found


def _rate(column: Column) -> Estimate:
    """Values of 0 and 1. The cautious variance is Agresti and Coull's, which follows a Beta law's tail."""
    mean, residuals = column.moments(np.ones(len(column.values)))
    ones = np.append(column.total(column.values), 0)
    counts = np.append(column.counts, 0)
    extra = constants.UNSEEN_COUNT
    pooled = (ones.sum() + 0.5) / (counts.sum() + 1)
    rates = (ones + 2 * extra * np.array([[pooled], [0.5]])) / (counts + 2 * extra)
    expected, cautious = np.maximum.accumulate(rates * (1 - rates))
    none, freedom = np.zeros(len(mean), dtype=bool), int(np.maximum(counts - 1, 0).sum())
    return Estimate(mean, residuals, column.counts, expected, cautious, none, none, freedom, "rate")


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
    stated: float,
    scatter: tuple[np.ndarray, np.ndarray],
    resolution: float,
) -> Estimate:
    """The noise from the rows' claimed variances, and the arms' repeats and sums of squares. Repeats win."""
    (freedom, squares), claimed = scatter, np.isfinite(claims) & ~found.apart[column.slots]
    varies = squares.sum() > freedom.sum() * (1e-6 * resolution) ** 2
    rows, sums = column.total(claimed), column.total(np.where(claimed, claims, 0))
    checked = freedom * (rows > 0)
    promised, shown = (checked * sums / np.maximum(rows, 1)).sum(), squares[rows > 0].sum() * varies
    ratio = shown / promised if promised else np.inf if shown else 0.0
    chance = chdtrc(checked.sum(), checked.sum() * ratio) if ratio > constants.UNDERSTATED else 1.0
    doubted, contradicted = (bool(chance < level) for level in constants.CONTRADICTION_LEVELS)
    found = replace(found, contradicted=contradicted)

    has_errors = bool(np.isfinite(column.errors).any())
    if not (has_errors or np.isnan(stated) or doubted or _far_out(found.residuals, stated, varies)):
        return replace(found, expected=found.expected + stated, cautious=found.cautious + stated)
    if has_errors and promised + sums.sum() > 0:
        pseudo = constants.ERROR_FREEDOM
        expected, cautious = arm_variances(
            freedom + pseudo * rows, squares + pseudo * sums * (ratio if doubted and promised else 1)
        )
        return replace(found, expected=expected, cautious=cautious, source="repeats" if doubted else "errors")
    if varies:
        expected, cautious = np.fmax(arm_variances(freedom, squares), stated)
        return replace(found, expected=expected, cautious=cautious, source="repeats")
    if has_errors and not np.isnan(claims).any():  # Every standard error is 0.
        return replace(found, source="errors")
    return _without_scatter(found, column, resolution)


def _far_out(residuals: np.ndarray, stated: float, varies: bool) -> bool:
    """Whether some value is a jump away from its arm's mean, under the stated noise."""
    return varies and bool(np.abs(residuals).max() > constants.JUMP * np.sqrt(stated))


def _without_scatter(found: Estimate, column: Column, resolution: float) -> Estimate:
    """No repeat has differed yet. A metric with few levels repeats by chance far more often."""
    tame = found.mean[~found.apart & (column.counts > 0)]
    coarse = np.ptp(tame) == 0 or rounding_step(tame) > resolution if len(tame) else False
    if found.freedom >= constants.EXACT_REPEATS[bool(coarse)]:
        return replace(found, source="repeats")
    guess = found.expected + (constants.FIRST_NOISE * max(tame.std() if len(tame) else 0, resolution)) ** 2
    return replace(found, expected=guess, cautious=guess, source="repeats", doubtful=bool(len(tame)))


def _with_unseen(
    found: Estimate, column: Column, bounds: np.ndarray, resolution: float, least_jump: float
) -> Estimate:
    """Allow for values that an arm has not shown yet: a jump seen at any arm, a step of rounding, or a bound.

    Each adds its square, times the chance of it at that arm, to the cautious variance.
    """
    counts, varied = np.append(column.counts, 0), bool(found.residuals.any())

    def chance(seen: int) -> np.ndarray:
        vouching = len(column.values) / (constants.UNEVEN_JUMPS * (seen + 1))
        return constants.UNSEEN_COUNT / (counts + 2 * constants.UNSEEN_COUNT + vouching)

    jumps = find_jumps(column, ~found.apart, resolution)
    step = rounding_step(column.values[~found.apart[column.slots]]) * varied
    to_bounds = np.abs(np.append(found.mean, np.nan)[:, None] - bounds)
    to_bound = np.nan_to_num(np.where(np.isinf(to_bounds), 0, to_bounds).max(1), nan=0)
    to_bound[counts == 0] = to_bound.max()
    size = np.maximum(jumps.size, least_jump)
    unseen = np.maximum.reduce(
        [size**2 * chance(jumps.seen), step**2 * chance(len(column.values)), to_bound**2 * chance(0)]
    )
    # A lone value may itself be the jump.
    unseen = np.where(counts <= 1, np.maximum(unseen, (size / constants.TAIL) ** 2), unseen)
    rounding = step**2 / 12
    return replace(
        found,
        expected=np.maximum(found.expected, rounding),
        cautious=np.maximum(found.cautious, rounding) + unseen,
        unsure=jumps.unsure,
    )


def arm_variances(freedom: np.ndarray, squares: np.ndarray) -> np.ndarray:
    """``2 × (n + 1)``: the expected and the cautious noise variance of each arm and, last, of a new one.

    Each arm's variance is drawn from a scaled inverse χ² law, whose own parameters are averaged over. So arms
    borrow from each other as far as their sums of ``squares`` look alike. The cautious variance is that of
    the normal law whose tail matches the arm's Student-t law, so doubt about the noise counts as noise.
    """
    total, replicated = freedom.sum(), freedom > 0
    pooled = squares.sum() / total
    # Near steps shrink with the estimate's error. Far ones remain, for arms that differ widely.
    logs = _SCALE_STEPS * np.where(np.abs(_SCALE_STEPS) < 1, min(1, 4 / np.sqrt(total)), 1)
    prior_squares = _ALIKENESS * np.exp(logs)
    own, sums = freedom[replicated, None, None], squares[replicated, None, None] / pooled
    likelihood = (
        gammaln((_ALIKENESS + own) / 2)
        - gammaln(_ALIKENESS / 2)
        + _ALIKENESS / 2 * np.log(prior_squares)
        - (_ALIKENESS + own) / 2 * np.log(prior_squares + sums)
    ).sum(0)
    weights = softmax(likelihood + np.log(_ALIKENESS_PRIOR) + np.log(np.gradient(logs)))
    sums = (weights * prior_squares).sum(1, keepdims=True)
    sums = sums + weights.sum(1, keepdims=True) * np.append(squares / pooled, 0)
    degrees, tail = _ALIKENESS + np.append(freedom, 0), constants.TAIL**2
    return pooled * np.stack(
        [(sums / (degrees - 1)).sum(0), (sums * np.expm1(tail / (degrees - 0.5))).sum(0) / tail]
    )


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
