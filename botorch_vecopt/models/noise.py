"""The noise of one evaluation, as the replicates show it."""

import numpy as np
from scipy.special import gammaln, softmax

# Each arm's variance is drawn from a scaled inverse χ² law. These are its degrees of freedom, from "arms
# differ widely" to "all alike", with their prior weights, and its scale relative to the pooled variance.
_ALIKENESS = np.array([3.0, 5.0, 10.0, 30.0, 1000.0])[:, None]
_ALIKENESS_PRIOR = np.log([0.1, 0.1, 0.15, 0.15, 0.5])[:, None]
_SCALE_STEPS = np.concatenate([np.linspace(-3, 4, 22), np.linspace(-0.93, 0.93, 14)])
_TAIL = 2.3


def arm_variances(freedom: np.ndarray, squares: np.ndarray) -> np.ndarray:
    """A cautious noise variance for each arm and, last, for an arm never evaluated.

    Arms borrow from each other as far as their sums of ``squares`` look alike. The variance is that of
    the normal law whose tail matches the arm's Student-t law, so doubt about the noise counts as noise.
    """
    total, replicated = freedom.sum(), freedom > 0
    pooled = squares.sum() / total
    steps = np.sort(_SCALE_STEPS)
    # Near steps shrink with the estimate's error. Far ones remain, for arms that differ widely.
    logs = steps * np.where(np.abs(steps) < 1, min(1, 4 / np.sqrt(total)), 1)
    scale = np.exp(logs)[None]
    own, sums = freedom[replicated, None, None], squares[replicated, None, None] / pooled
    evidence = (
        gammaln((_ALIKENESS + own) / 2)
        - gammaln(_ALIKENESS / 2)
        + _ALIKENESS / 2 * np.log(_ALIKENESS * scale)
        - (_ALIKENESS + own) / 2 * np.log(_ALIKENESS * scale + sums)
    ).sum(0)
    weights = softmax(evidence + _ALIKENESS_PRIOR + np.log(np.gradient(logs)))
    sums = (weights * _ALIKENESS * scale).sum(1, keepdims=True)
    sums = sums + weights.sum(1, keepdims=True) * np.append(squares / pooled, 0)
    degrees = _ALIKENESS + np.append(freedom, 0)
    return pooled * (sums * np.expm1(_TAIL**2 / (degrees - 0.5))).sum(0) / _TAIL**2


def clear_correlation(covariance: np.ndarray, freedom: np.ndarray) -> np.ndarray:
    """The noise's correlation matrix, with zeros where the replicates show none beyond doubt."""
    deviation = np.sqrt(np.maximum(covariance.diagonal(), 1e-150))
    estimate = np.clip(covariance / np.outer(deviation, deviation), -0.99, 0.99)
    clear = (np.abs(np.arctanh(estimate)) * np.sqrt(np.maximum(freedom - 2, 0)) > 3) & (
        np.abs(estimate) > 0.15
    )
    np.fill_diagonal(clear, False)
    identity = np.eye(len(deviation))
    if not clear.any():
        return identity
    mixed = np.where(clear, estimate * freedom / (freedom + 2), 0)
    return identity + mixed * min(1, -0.99 / np.linalg.eigvalsh(mixed)[0])
