"""The risk at which a run may stop, and the confidence that is reported for it."""

import math

import torch
from scipy.special import ndtr, ndtri

from botorch_vecopt.constants import EARLY_LOOKS, LATE_LOOK_POWER, LOOK_PRICE, TINY
from botorch_vecopt.inference.context import Context
from botorch_vecopt.surrogates.beliefs.base import deviations


def allowed_risk(context: Context) -> float:
    """The posterior chance of failure at which a run may stop: δ without noise, and else half of it or less.

    The posterior is right on average over tables. One with an arm just beyond ε errs more often, the more so
    in a short run, whose risk rests on a few arms and on a model fitted to those same arms.
    Where ε is far below the noise, or the prior is flat, a run that watches a near-tie gets a fresh chance
    to be fooled each time that its data grow by a factor of e. The divisor pays for those chances.
    """
    goal, (_, deviation) = context.goal, context.scores
    noise = deviations(context.belief.noise(context.tensor(context.ranked)), goal.rows)
    if not noise.any():
        return goal.delta
    coarseness = float((noise.amax(0) / torch.cat([goal.lead, goal.constraint_slack]).clamp_min(TINY)).max())
    if context.belief.flat:
        coarseness = max(coarseness, 4.0)
    # The looks that a run may take, and those that it has taken.
    horizon = 2 * math.log(max(coarseness / 2, 1))
    narrowing = (noise / deviation.clamp_min(TINY)).masked_fill_(deviation == 0, 0).max()
    elapsed = min(2 * math.log(max(float(narrowing), 1)), horizon)
    divisor = 1 + LOOK_PRICE * min(horizon, EARLY_LOOKS) * max(1, elapsed / EARLY_LOOKS) ** LATE_LOOK_POWER
    return goal.delta / max(divisor, 2 + 80 / max(context.evaluations, 30))


def stated_confidence(rate: float, inflation: float, risk: float, delta: float) -> float:
    """The confidence to report for a failure rate, discounted as `allowed_risk` discounts δ."""
    if rate >= 0.5:
        return max(1 - rate, 0.0)
    reference = min(delta, 0.25)
    return float(ndtr(-ndtri(rate) * inflation * ndtri(reference) / ndtri(reference * risk / delta)))
