"""A belief with a mean or an independent error added."""

from functools import partial

import numpy as np
import torch
from torch import Tensor

from botorch_vecopt.observations.evidence import Evidence
from botorch_vecopt.surrogates.beliefs.base import Belief, EvidenceNoise, Sampler, normals


class AdjustedBelief(Belief):
    """f′ = kept · f + shift + e + c, for f under ``base`` and independent normal errors e and c.

    Args:
        kept: ``K × T`` factors.
        shift: ``K × T``.
        own: ``K × T``: the variances of e, which each arm has to itself.
        common: ``T``: the variances of c, which all arms share.
        modelled: ``T``: the metrics that ``base`` describes, if not all. f is 0 in the others.
        evidence: Gives the noise of an evaluation, in place of ``base``.
    """

    def __init__(
        self,
        base: Belief,
        *,
        kept: Tensor | None = None,
        shift: Tensor | None = None,
        own: Tensor | None = None,
        common: Tensor | None = None,
        modelled: Tensor | None = None,
        evidence: Evidence | None = None,
    ) -> None:
        self._base = base
        self._kept = kept
        self._own = own
        self._common = common
        self._modelled = modelled
        self._noise = base if evidence is None else EvidenceNoise(evidence, len(base.mean), base.mean)
        self._adjust = partial(
            AdjustedBelief, kept=kept, shift=shift, own=own, common=common, modelled=modelled
        )
        self._changes_mean_only = own is None and common is None
        self.flat = base.flat

        self.mean = placed(base.mean, modelled, 1)
        self.covariance = placed(base.covariance, modelled, 1, 2)
        if kept is not None:
            self.mean = self.mean * kept
            self.covariance = self.covariance * (kept[:, :, None] * kept[:, None, :])
        if shift is not None:
            self.mean = self.mean + shift
        if own is not None:
            self.covariance = self.covariance + torch.diag_embed(own)
        if common is not None:
            self.covariance = self.covariance + torch.diag(common)

    def typical(self) -> Belief:
        if not self._changes_mean_only:
            return self
        typical = self._base.typical()
        return self if typical is self._base else self._adjust(typical)

    def cross(self, rows: Tensor, columns: Tensor) -> Tensor:
        cross = placed(self._base.cross(rows, columns), self._modelled, 1, 3)
        if self._kept is not None:
            cross = cross * self._kept[rows][:, :, None, None] * self._kept[columns]
        if self._own is not None:
            same_arm = rows[:, None] == columns
            cross = cross + torch.diag_embed(self._own[rows])[:, :, None, :] * same_arm[:, None, :, None]
        if self._common is not None:
            cross = cross + torch.diag(self._common)[:, None]
        return cross

    def noise(self, arms: Tensor) -> Tensor:
        return placed(self._noise.noise(arms), self._modelled, 1, 2)

    def expected_noise(self, arms: Tensor) -> Tensor:
        return placed(self._noise.expected_noise(arms), self._modelled, 1, 2)

    def sampler(self, arms: Tensor) -> Sampler:
        base = self._base.sampler(arms)

        def draw(count: int, generator: np.random.Generator) -> Tensor:
            errors = placed(base(count, generator), self._modelled, 2)
            if self._kept is not None:
                errors = errors * self._kept[arms]
            if self._own is not None:
                errors = errors + self._own[arms].sqrt() * normals(errors, generator, *errors.shape)
            if self._common is not None:
                errors = errors + self._common.sqrt() * normals(errors, generator, count, 1, errors.shape[2])
            return errors

        return draw


def placed(values: Tensor, mask: Tensor | None, *dims: int) -> Tensor:
    """``values`` with each of ``dims`` spread over the places in a ``T`` mask, and zeros elsewhere."""
    if mask is None:
        return values
    places = mask.nonzero()[:, 0]
    for dim in dims:
        shape = list(values.shape)
        shape[dim] = len(mask)
        values = values.new_zeros(shape).index_copy_(dim, places, values)
    return values


def with_known(belief: Belief, known: Tensor, measured: Tensor) -> Belief:
    """``belief`` for the metrics in the ``T`` mask ``measured``, and exact ``K × k`` values for the rest."""
    return belief.mapped(partial(AdjustedBelief, shift=placed(known, ~measured, 1), modelled=measured))


def with_offset(belief: Belief, variance: np.ndarray) -> Belief:
    """``belief`` with all arms off by one normal amount, of these ``T`` variances."""
    if not variance.any():
        return belief
    return belief.mapped(lambda part: AdjustedBelief(part, common=part.mean.new_tensor(variance)))


def with_jumps(belief: Belief, evidence: Evidence) -> Belief:
    """``belief`` about the arms' usual values, with what their jumps add to their means."""
    if not evidence.shift.any():
        return belief

    def shifted(part: Belief) -> Belief:
        shift = torch.zeros_like(part.mean)
        shift[evidence.arms] = shift.new_tensor(evidence.shift)
        return AdjustedBelief(part, shift=shift)

    return belief.mapped(shifted)
