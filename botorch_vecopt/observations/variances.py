"""Each arm's noise, pooled as far as the arms are alike.

An arm's variance is drawn from a scaled inverse χ² law, whose scale and degrees of freedom are averaged over.
Either all arms share one such law, or the arms of each level of one feature do.
"""

import numpy as np
from scipy.special import gammaln, logsumexp, softmax

from botorch_vecopt import constants

# The grid: the law's degrees of freedom, and the log of its scale over the pooled variance.
_FREEDOM, _FREEDOM_PRIOR = np.array(constants.ALIKENESS).T[..., None]
_LOG_SCALES = np.sort(np.concatenate([np.linspace(-9, 4, 40), np.linspace(-0.93, 0.93, 14)]))


def arm_variances(freedom: np.ndarray, squares: np.ndarray, levels: np.ndarray | None = None) -> np.ndarray:
    """``2 × (n + 1)``: the expected and the cautious noise variance of each arm and, last, of a new one.

    The cautious variance is that of the normal law whose tail matches the arm's Student-t law.

    Args:
        freedom: ``n``: the degrees of freedom of each arm's repeats.
        squares: ``n``: their sums of squares.
        levels: ``n × d``: the arms' levels of each feature.
    """
    pooled = squares.sum() / freedom.sum()
    # Near steps shrink with the estimate's error. Far ones remain, for arms that differ widely.
    near = np.abs(_LOG_SCALES) < 1
    log_scales = _LOG_SCALES * np.where(near, min(1, 4 / np.sqrt(freedom.sum())), 1)
    prior_squares = _FREEDOM * np.exp(log_scales)
    prior = _FREEDOM_PRIOR * np.gradient(log_scales)
    replicated = freedom > 0
    own = freedom[replicated, None, None]
    likelihoods = (
        gammaln((_FREEDOM + own) / 2)
        - gammaln(_FREEDOM / 2)
        + _FREEDOM / 2 * np.log(prior_squares)
        - (_FREEDOM + own) / 2 * np.log(prior_squares + squares[replicated, None, None] / pooled)
    )
    groupings = [np.zeros(len(freedom), dtype=int), *(() if levels is None else levels.T)]
    log_evidence = np.empty(len(groupings))
    # For each grouping, arm and degrees of freedom: the posterior weight, and that times the prior squares
    moments = np.empty((len(groupings), len(freedom), 2, len(_FREEDOM)))
    for index, groups in enumerate(groupings):
        members = np.unique(groups, return_inverse=True)[1]
        log_posterior = np.tile(np.log(prior / prior.sum()), (members.max() + 1, 1, 1))
        np.add.at(log_posterior, members[replicated], likelihoods)
        log_evidence[index] = logsumexp(log_posterior, axis=(1, 2)).sum()
        weights = softmax(log_posterior, axis=(1, 2))
        moments[index] = np.stack([weights.sum(2), (weights * prior_squares).sum(2)], axis=1)[members]
    log_evidence[1:] -= np.log(len(groupings))  # No feature mattering is as likely as any one doing so.
    averaged = np.vstack([np.tensordot(softmax(log_evidence), moments, 1), moments[0, :1]])
    sums = averaged[:, 1] + averaged[:, 0] * np.append(squares / pooled, 0)[:, None]
    degrees = _FREEDOM.T + np.append(freedom, 0)[:, None]
    tail = constants.TAIL**2
    expected = (sums / (degrees - 1)).sum(1)
    cautious = (sums * np.expm1(tail / (degrees - 0.5))).sum(1) / tail
    return pooled * np.stack([expected, np.maximum(cautious, expected)])
