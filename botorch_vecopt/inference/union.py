"""A bound, without draws, on the chance that an answer is not the exact Pareto set."""

import torch
from torch import Tensor

from botorch_vecopt.constants import TINY
from botorch_vecopt.inference.contenders import Contenders

_MAX_PAIRS = 2**15


def risk_bound(contenders: Contenders, answer: Tensor) -> float:
    """The summed chances of events that, between them, cover every way for the ``A`` indices ``answer`` to be
    wrong.

    It is right if none of its arms dominates another, and each other arm is dominated by one of them. The
    sum is close to the truth when the arms are independent and the risk is small, which is where draws are
    dearest. It is 1 for a positive ε, for constraints, or for very many pairs.
    """
    goal, belief, count = contenders.context.goal, contenders.context.belief, len(contenders.arms)
    if goal.tolerance or goal.constrained or count > contenders.num_drawn or count * len(answer) > _MAX_PAIRS:
        return 1.0
    blocks = belief.cross(contenders.arms, contenders.arms[answer])
    shared = torch.einsum("msat,ns,nt->man", blocks, goal.rows, goal.rows)
    own = contenders.deviation.square()
    deviation = (own[:, None] + own[answer] - 2 * shared).clamp_min(TINY**2).sqrt()
    # The chance that each arm is at least level with each returned one, on each facet.
    level = torch.special.ndtr((contenders.mean[:, None] - contenders.mean[answer]) / deviation)
    level.masked_fill_((deviation < 10 * TINY) & (level > 0), 1)
    dominating = level[answer].amin(-1).fill_diagonal_(0)
    return float(dominating.sum() + level.sum(-1).amin(1).index_fill(0, answer, 0).sum()) + contenders.neglect
