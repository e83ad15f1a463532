"""The one threshold for looking at the data many times."""

import math

import torch

from botorch_vecopt.constants import (
    EARLY_LOOKS,
    FLAT_COARSENESS,
    LATE_LOOK_POWER,
    LOOK_PRICE,
    NOISY_DIVISOR,
    TINY,
)
from botorch_vecopt.inference.context import Context
from botorch_vecopt.problem.goal import deviations


def allowed_risk(context: Context) -> float:
    """The posterior chance of failure at which any algorithm may stop: δ, over a price for the looks.

    A run that watches a near-tie gets a fresh chance to be fooled each time that its repeats grow by a factor
    of e, until its error is down to ε. Without noise there is no such watch.
    """
    goal, belief = context.goal, context.belief
    noise = deviations(belief.expected_noise(context.tensor(context.ranked)), goal.rows).amax(0)
    if not noise.any():
        return goal.delta
    coarseness = float((noise / torch.cat([goal.lead, goal.constraint_slack]).clamp_min(TINY)).max())
    # The looks that a run may take, and those that it has taken.
    horizon = 2 * math.log(max(coarseness / 2, FLAT_COARSENESS / 2 if belief.flat else 1))
    taken = min(math.log(max(context.counts.max(), 1)), horizon)
    price = LOOK_PRICE * min(horizon, EARLY_LOOKS) * max(1, taken / EARLY_LOOKS) ** LATE_LOOK_POWER
    return goal.delta / max(1 + price, NOISY_DIVISOR)
