"""A short list of evaluated arms, and what it may lose."""

from dataclasses import dataclass, replace

import numpy as np
import torch

from botorch_vecopt.constants import NEGLECT
from botorch_vecopt.inference.answer import affordable_draws
from botorch_vecopt.inference.assessment import tail_draws, upper_quantile
from botorch_vecopt.inference.contenders import likeliest
from botorch_vecopt.inference.context import Context, Stream
from botorch_vecopt.problem.guarantees.regret import Regret

_MAX_CONTENDERS = 768


@dataclass(frozen=True)
class Listing:
    """A listed arms, the most useful first."""

    arms: np.ndarray  # A
    shares: np.ndarray  # A: of the weightings that take each
    feasibility: np.ndarray  # A: the chance that each meets the constraints, within their tolerances
    regret: float
    bound: float


def shortlist(context: Context, regret: Regret, size: int, arms: np.ndarray | None = None) -> Listing:
    """The best list of at most ``size`` arms, or else these ``arms``.

    The bound comes from the whole belief. The regret is an estimate, so it comes from the unwidened one.
    """
    context, risk = replace(context, guarantee=regret), NEGLECT * context.goal.delta
    contenders = likeliest(context, risk, _MAX_CONTENDERS, arms)
    draws = contenders.draw(affordable_draws(contenders), context.generator(Stream.REGRET))
    indices = regret.listed(draws, size) if arms is None else contenders.indices(arms)
    choices = regret.choices(draws, indices) if len(indices) else None
    stretched, level = tail_draws(draws.against(indices), context.goal.delta)
    bound = upper_quantile(regret.losses(stretched, choices).mean(1), level)
    listed = contenders.arms[indices].cpu().numpy()
    if choices is None:
        return Listing(listed, np.empty(0), np.empty(0), bound, bound)

    plain = likeliest(context.estimating(context.belief.unwidened()), risk, _MAX_CONTENDERS, listed)
    plain_draws = plain.draw(affordable_draws(plain) // 2, context.generator(Stream.REGRET))
    estimate = float(
        regret.losses(plain_draws, torch.searchsorted(plain.arms, contenders.arms[choices])).mean()
    )
    shares = (choices == indices[:, None]).double().mean(1).cpu().numpy()
    feasibility = regret.feasibility(draws)[:, indices].double().mean(0).cpu().numpy()
    order = np.argsort(-shares, kind="stable")
    return Listing(listed[order], shares[order], feasibility[order], estimate, max(bound, estimate))
