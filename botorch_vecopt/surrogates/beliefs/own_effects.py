"""Beliefs in which each arm may depart from a model, by an effect of its own."""

import numpy as np
import torch
from scipy.special import softmax
from torch import Tensor

from botorch_vecopt.constants import STRATA, TINY
from botorch_vecopt.models.averaging import own_effect_grid, strata
from botorch_vecopt.observations.evidence import Evidence
from botorch_vecopt.surrogates.beliefs.adjusted import AdjustedBelief
from botorch_vecopt.surrogates.beliefs.base import Belief
from botorch_vecopt.surrogates.beliefs.mixture import MixtureBelief


def own_effect_belief(base: Belief, evidence: Evidence, own: np.ndarray, pinned: np.ndarray) -> Belief:
    """``base``, with an independent normal effect added to each arm, and updated by that arm's own mean.

    Args:
        own: ``T``: the effects' variances.
        pinned: ``n × T``: the evidence's entries that rest on their own measurements alone.
    """
    noise = evidence.typical().variance
    # The share of the way from the model to the measurement that the arm moves.
    gain = np.where(pinned, 1, evidence.seen * own / np.maximum(own + noise, TINY**2))

    def at_all_arms(measured: np.ndarray, elsewhere: np.ndarray | float) -> Tensor:
        values = np.full(base.mean.shape, elsewhere, dtype=float)
        values[evidence.arms] = measured
        return base.mean.new_tensor(values)

    return AdjustedBelief(
        base,
        kept=at_all_arms(1 - gain, 1),
        shift=at_all_arms(gain * np.nan_to_num(evidence.values), 0),
        own=at_all_arms(np.where(evidence.seen, gain * evidence.variance, own), own),
        evidence=evidence,
    )


def with_wild_arms(base: Belief, evidence: Evidence) -> Belief:
    """A model of the tame values, in which the arms with wild ones keep their raw means."""
    if not evidence.wild.any():
        return base
    return base.mapped(lambda part: own_effect_belief(part, evidence, 0 * evidence.spread, evidence.wild))


def with_own_effects(base: Belief, evidence: Evidence, resolution: np.ndarray, pinned: np.ndarray) -> Belief:
    """A user's model, averaged over how far the arms may depart from it.

    Its residuals say how far that is.
    """
    arms, typical = torch.as_tensor(evidence.arms, device=base.mean.device), evidence.typical()
    residuals = (evidence.values - base.mean[arms].cpu().numpy()) / evidence.spread
    explained = base.covariance[arms].diagonal(0, 1, 2).cpu().numpy()
    # A residual is smaller than the noise by what the model has taken from that arm's own values.
    noise = np.maximum(typical.variance - explained, typical.variance / 10) / evidence.spread**2
    found = []
    for t, used in enumerate((evidence.seen & ~evidence.wild).T):
        grid = own_effect_grid(resolution[t] / evidence.spread[t])
        total = grid[:, None] + noise[used, t]
        weights = softmax(-(residuals[used, t] ** 2 / total + np.log(total)).sum(1) / 2)
        found.append(strata(weights, np.arange(len(grid))) @ grid * evidence.spread[t] ** 2)
    own, members = np.stack(found, axis=1), base.components
    size = len(members)
    return MixtureBelief(
        [stratum * weight for stratum in STRATA for weight, _ in members],
        lambda index: own_effect_belief(members[index % size][1], evidence, own[index // size], pinned),
        lambda: own_effect_belief(base.typical(), typical, 0 * own[0], pinned),
        separable=False,
    )
