"""How good an answer is under the belief."""

import math
from dataclasses import dataclass, replace

import numpy as np
import torch
from scipy.special import ndtri
from torch import Tensor

from botorch_vecopt.constants import NEGLECT, TINY
from botorch_vecopt.inference.answer import Answer, affordable_draws, all_contenders, answer_so_far
from botorch_vecopt.inference.contenders import likeliest
from botorch_vecopt.inference.context import Context, Stream
from botorch_vecopt.inference.risk import allowed_risk
from botorch_vecopt.inference.stopping import failure_rate
from botorch_vecopt.order.geometry import Geometry
from botorch_vecopt.order.pareto import blocks, weakly_above
from botorch_vecopt.problem.draws import Draws
from botorch_vecopt.problem.goal import Goal
from botorch_vecopt.problem.guarantees.pareto import Contain

_MAX_ARMS, _OPTIMA_AT_ONCE = 1024, 8
_TAIL_DRAWS = 8  # beyond a quantile. A farther one is read from inflated draws.


@dataclass(frozen=True)
class Assessment:
    answer: Answer  # on fresh draws
    confidence: float
    tolerances: np.ndarray  # D: multiples of the goal's units at which "cover" holds with probability 1 − δ


def assess(context: Context, arms: np.ndarray | None) -> Assessment:
    """Assess these arms, or else the best answer, on draws that had no part in choosing it."""
    risk = allowed_risk(context)
    arms, hopeful = answer_so_far(context) if arms is None else (arms, True)
    # Far from a stop, the least likely of a great many contenders would change nothing.
    contenders = (
        all_contenders(context, risk, arms)
        if hopeful
        else likeliest(context, NEGLECT * risk, _MAX_ARMS, arms)
    )
    draws = contenders.draw(affordable_draws(contenders), context.generator(Stream.ASSESSMENT))
    answer = Answer(contenders, draws, contenders.indices(arms))
    rate = failure_rate(contenders, int(answer.refuted.sum()), len(draws))
    return Assessment(answer, max(1 - rate, 0.0), _tolerances(answer))


def chances(context: Context) -> np.ndarray:
    """``K``: each arm's probability of being Pareto-optimal.

    It is an estimate, so the belief is not widened.
    """
    context = replace(
        context.estimating(context.belief.unwidened()), guarantee=Contain(context.goal), eligible=None
    )
    contenders = likeliest(context, NEGLECT * context.goal.delta, 4 * _MAX_ARMS)
    found = np.zeros(len(context.counts))
    draws = contenders.draw(affordable_draws(contenders), context.generator(Stream.ASSESSMENT))
    found[contenders.arms.cpu().numpy()] = draws.chance.cpu().numpy()
    return found


def tail_draws(draws: Draws, delta: float) -> tuple[Draws, float]:
    """Draws, and the share of them that stands for δ."""
    level = max(delta, _TAIL_DRAWS / len(draws))
    return (draws.inflated(float(ndtri(delta) / ndtri(level))) if level > delta else draws), level


def _tolerances(answer: Answer) -> np.ndarray:
    """``D``: one factor on all units or, if better, factors that follow each objective's uncertainty."""
    goal = answer.contenders.context.goal
    size = len(goal.scale)
    draws, level = tail_draws(answer.draws, goal.delta)
    even = np.full(size, upper_quantile(needed_tolerance(goal, draws, answer.indices), level))
    if not 1 < even[0] < np.inf:
        return even
    errors = draws.metric_errors[..., :size].square().mean(0) * draws.chance[: draws.num_drawn, None]
    doubt = errors.sum(0).sqrt() * goal.scale.abs()
    shape = (doubt / doubt.max().clamp_min(TINY)).clamp_min(1 / even[0])
    # Other units rescale each facet, and leave the draws' fronts as they are.
    lengths = (goal.geometry.W * shape).norm(dim=1)
    reshaped = replace(goal, geometry=Geometry(goal.geometry.W * shape))
    shaped = shape.cpu().numpy() * upper_quantile(
        needed_tolerance(reshaped, draws, answer.indices, lengths), level
    )
    return min(even, shaped, key=lambda factors: np.log(factors.clip(1)).sum())


def upper_quantile(values: Tensor, level: float) -> float:
    """What a share ``level`` of ``S`` values exceed, with one standard error of the rank for their luck."""
    count = len(values)
    rank = math.ceil(count * (1 - level) + math.sqrt(count * level * (1 - level)))
    return float(values.kthvalue(min(rank, count)).values)


def needed_tolerance(goal: Goal, draws: Draws, answer: Tensor, lengths: Tensor | float = 1.0) -> Tensor:
    """``S``: for each draw, the smallest multiple of all tolerances at which the ``A`` arms cover it.

    The draws' facet values are first divided by the ``N`` ``lengths``.
    """
    optima, front = draws.front
    if not len(answer):
        return front.new_zeros(len(front)).masked_fill((optima >= 0).any(1), torch.inf)
    own, margins = draws.values[:, answer].tensor_split([goal.num_facets], dim=-1)
    parts = blocks(len(front), len(answer) * front.shape[1])
    needed = torch.cat(
        [_largest_gap(goal.geometry, front[part] / lengths, own[part] / lengths) for part in parts]
    )
    if goal.constrained:
        violation = ((-margins).clamp_min(0) / goal.constraint_slack.clamp_min(TINY**2)).amax((1, 2))
        needed = needed.maximum(violation.masked_fill(violation > 1e100, torch.inf))
    return needed


def _largest_gap(geometry: Geometry, front: Tensor, own: Tensor) -> Tensor:
    """``S``: the largest gap m or miss M between ``S × F × N`` optima and ``S × A × N`` returned arms.

    An optimum's nearest returned arm bounds its miss. Only those whose bound could be the largest are solved.
    """
    front = front.maximum(own.amin(1, keepdim=True))  # This changes no gap, and does away with the padding.
    nearest = (own.square().sum(-1)[:, None] - 2 * front @ own.mT).argmin(-1, keepdim=True)
    excess = (front - own.take_along_dim(nearest, 1)).clamp_min(0)
    bounds, order = _miss(geometry, excess).sort(descending=True)
    largest = front.new_zeros(len(front))
    for start in range(0, front.shape[1], _OPTIMA_AT_ONCE):
        if not len(draws := (bounds[:, start] > largest).nonzero()[:, 0]):
            break
        optima = front[draws[:, None], order[draws, start : start + _OPTIMA_AT_ONCE]]
        misses = _least_miss(geometry, (optima[:, :, None] - own[draws, None]).clamp_min_(0))
        largest[draws] = largest[draws].maximum(misses.amax(1))
    draws, beaten, leading = (
        weakly_above(own + largest[:, None, None] * geometry.alpha, front, True).nonzero().T
    )
    return largest.scatter_reduce(0, draws, geometry.lead(own[draws, beaten], front[draws, leading]), "amax")


def _miss(geometry: Geometry, excess: Tensor) -> Tensor:
    """``...``: M for ``... × N`` excesses. With many facets it is a bound, which errs on the safe side."""
    distance = geometry.distance
    return distance(excess) if distance.batched else (excess / distance.axis).amax(-1)


def _least_miss(geometry: Geometry, excess: Tensor) -> Tensor:
    """``...``: the least `_miss` of ``... × A × N`` excesses, solving only where two bounds leave it open."""
    upper = (excess / geometry.distance.axis).amax(-1)
    open_pairs = (excess / geometry.alpha).amax(-1) < upper.amin(-1, keepdim=True)
    upper[open_pairs] = _miss(geometry, excess[open_pairs])
    return upper.amin(-1)
