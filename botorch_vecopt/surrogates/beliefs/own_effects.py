"""Beliefs in which each arm may depart from a model, by an effect of its own."""

import numpy as np
import torch
from scipy.special import softmax
from torch import Tensor

from botorch_vecopt.constants import STRATA, TINY
from botorch_vecopt.models.averaging import own_effect_grid, strata
from botorch_vecopt.models.evidence import Evidence
from botorch_vecopt.surrogates.beliefs.base import Belief, EvidenceBelief, Sampler, normals
from botorch_vecopt.surrogates.beliefs.mixture import MixtureBelief


class OwnEffectBelief(EvidenceBelief):
    """``base``, with an independent normal effect added to each arm, and updated by that arm's own mean.

    Args:
        own: ``T``: the effects' variances.
        pinned: ``n × T``: the evidence's entries that rest on their own measurements alone.
    """

    def __init__(self, base: Belief, evidence: Evidence, own: np.ndarray, pinned: np.ndarray) -> None:
        super().__init__(evidence, len(base.mean), base.mean)
        like, noise = base.mean, evidence.variance
        # The share of the way from the model to the measurement that the arm moves.
        gain = np.where(pinned, 1, evidence.seen * own / np.maximum(own + noise, TINY**2))
        self.flat = base.flat
        self._base = base
        self._kept = torch.ones_like(like)
        self._variance = like.new_tensor(own).repeat(len(like), 1)
        self._kept[self._arms] = like.new_tensor(1 - gain)
        self._variance[self._arms] = like.new_tensor(np.where(evidence.seen, gain * noise, own))
        self.mean = base.mean * self._kept
        self.mean[self._arms] += like.new_tensor(gain * np.nan_to_num(evidence.values))
        kept = self._kept[:, :, None] * self._kept[:, None, :]
        self.covariance = base.covariance * kept + torch.diag_embed(self._variance)

    def cross(self, rows: Tensor, columns: Tensor) -> Tensor:
        shared = self._base.cross(rows, columns) * self._kept[rows][:, :, None, None] * self._kept[columns]
        own = (
            torch.diag_embed(self._variance[rows])[:, :, None, :]
            * (rows[:, None] == columns)[:, None, :, None]
        )
        return shared + own

    def sampler(self, arms: Tensor) -> Sampler:
        base, kept, deviation = self._base.sampler(arms), self._kept[arms], self._variance[arms].sqrt()

        def draw(count: int, generator: np.random.Generator) -> Tensor:
            return base(count, generator) * kept + deviation * normals(kept, generator, count, *kept.shape)

        return draw


def with_arms_apart(base: Belief, evidence: Evidence) -> Belief:
    """A model of the tame values, in which the arms with wild ones keep their raw means."""
    if not evidence.apart.any():
        return base
    return base.mapped(lambda part: OwnEffectBelief(part, evidence, 0 * evidence.spread, evidence.apart))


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
    for t, used in enumerate((evidence.seen & ~evidence.apart).T):
        grid = own_effect_grid(resolution[t] / evidence.spread[t])
        total = grid[:, None] + noise[used, t]
        weights = softmax(-(residuals[used, t] ** 2 / total + np.log(total)).sum(1) / 2)
        found.append(strata(weights, np.arange(len(grid))) @ grid * evidence.spread[t] ** 2)
    own, members = np.stack(found, axis=1), base.components
    size = len(members)
    return MixtureBelief(
        [stratum * weight for stratum in STRATA for weight, _ in members],
        lambda index: OwnEffectBelief(members[index % size][1], evidence, own[index // size], pinned),
        lambda: OwnEffectBelief(base.typical(), typical, 0 * own[0], pinned),
        separable=False,
    )
