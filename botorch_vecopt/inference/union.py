"""A bound, without draws, on the chance that an answer is not the exact Pareto set."""

import torch
from torch import Tensor

from botorch_vecopt.constants import TINY
from botorch_vecopt.inference.contenders import Contenders
from botorch_vecopt.problem.goal import Goal
from botorch_vecopt.surrogates.beliefs.base import Belief

_MAX_PAIRS = 2**15


def risk_bound(contenders: Contenders, answer: Tensor) -> float:
    """A union bound over every way for the ``A`` indices ``answer`` to be wrong.

    It is right if none of its arms dominates another, and each other arm is dominated by one of them. The
    sum is close to the truth when the arms are independent and the risk is small, which is where draws are
    dearest. It is 1 for a positive ε, for constraints, for rare values, or for very many pairs.
    """
    goal, belief, count = contenders.context.goal, contenders.context.belief, len(contenders.arms)
    if contenders.context.rare is not None:
        return 1.0
    if goal.tolerance or goal.constrained or count > contenders.num_drawn or count * len(answer) > _MAX_PAIRS:
        return 1.0
    return contenders.neglect + sum(
        weight * _gaussian_bound(part, goal, contenders.arms, answer) for weight, part in belief.components
    )


def _gaussian_bound(belief: Belief, goal: Goal, arms: Tensor, answer: Tensor) -> float:
    """The bound for the ``A`` indices ``answer`` among ``M`` arms."""
    mean, own = goal.scores(belief.mean[arms]), belief.deviations(arms, goal.rows).square()
    shared = torch.einsum("msat,ns,nt->man", belief.cross(arms, arms[answer]), goal.rows, goal.rows)
    deviation = (own[:, None] + own[answer] - 2 * shared).clamp_min(TINY**2).sqrt()
    # The chance that each arm is at least level with each returned one, on each facet.
    level = torch.special.ndtr((mean[:, None] - mean[answer]) / deviation)
    level.masked_fill_((deviation < 10 * TINY) & (level > 0), 1)
    dominating = level[answer].amin(-1).fill_diagonal_(0)
    return float(dominating.sum() + level.sum(-1).amin(1).index_fill(0, answer, 0).sum())
