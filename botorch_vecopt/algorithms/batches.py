"""Greedy batches by fantasy updates."""

from collections import Counter
from typing import Protocol

import numpy as np
import torch
from torch import Tensor

from botorch_vecopt.inference.allowance import Request
from botorch_vecopt.inference.context import Context
from botorch_vecopt.surrogates.beliefs.fantasy import Fantasy


class Criterion(Protocol):
    def gains(self, by_metric: bool) -> Tensor:
        """The worth of one more evaluation of each arm (``M``), or of each of its metrics (``M × T``)."""

    def update(self, index: int, repeats: int, loadings: Tensor, whiten: Tensor) -> None:
        """Follow a `Fantasy.condition`, given its ``M × T × r`` loadings and ``r × T`` whitening."""


class Trace:
    """The trace of each arm's covariance, in the goal's units."""

    def __init__(self, context: Context, fantasy: Fantasy) -> None:
        self._fantasy, self._weights = fantasy, context.goal.rows.square().sum(0)
        self._weights[: len(context.goal.scale)] = context.goal.scale.square()

    def gains(self, by_metric: bool) -> Tensor:
        variances = self._fantasy.covariance.diagonal(dim1=1, dim2=2) * self._weights
        return variances if by_metric else variances.sum(1)

    def update(self, index: int, repeats: int, loadings: Tensor, whiten: Tensor) -> None:
        pass


def fantasy_over(context: Context, arms: Tensor) -> Fantasy:
    """A fantasy that tracks ``n`` arms and the pending ones."""
    pending = arms.new_tensor([arm for arm, _ in context.pending])
    return Fantasy(context.belief, torch.cat([arms, pending]).unique(), context.offset)


def greedy_batch(
    context: Context, fantasy: Fantasy, criterion: Criterion, count: int, allowed: Tensor | None = None
) -> list[Request]:
    """Condition on what is pending, then on each best request in turn, among the ``n`` arms ``allowed``.

    An arm gets a twentieth more of its evaluations at once, since fewer would not change the next choice,
    and up to a quarter more in a large batch.
    """
    arms = fantasy.arms.cpu().numpy()
    for (arm, metric), repeats in Counter(context.pending).items():
        index = arms.tolist().index(arm)
        criterion.update(index, repeats, *fantasy.condition(index, metric, repeats))
    counts = context.counts[arms]
    noisy = fantasy.noise.flatten(1).any(1).cpu().numpy()
    wanted = context.informative(arms)
    if allowed is not None:
        wanted &= np.isin(arms, allowed.cpu().numpy())
    batch = context.batch(count)
    while batch.free:
        if context.costs is None:
            usable = context.tensor(wanted & (batch.room(arms) > 0)) & fantasy.open.any(1)
            gains = criterion.gains(False)[:, None].masked_fill(~usable[:, None], -1)
        else:
            room = np.stack([batch.room(arms, metric) for metric in range(len(context.costs))], axis=1)
            usable = context.tensor(wanted[:, None] & (room > 0)) & fantasy.open
            gains = (criterion.gains(True) / context.tensor(context.costs)).masked_fill(~usable, -1)
        if gains.max() < 0:
            break
        index, column = divmod(int(gains.argmax()), gains.shape[1])
        metric = None if context.costs is None else column
        repeats = 1
        if noisy[index]:
            repeats = max(min(max(counts[index] // 20, count // 6), counts[index] // 4), 1)
        repeats = batch.add(arms[index], metric, repeats)
        counts[index] += repeats
        if batch.free:
            criterion.update(index, repeats, *fantasy.condition(index, metric, repeats))
    return batch.requests


def largest_traces(context: Context, arms: Tensor, count: int) -> list[Request]:
    """The paper's batch: among ``n`` arms, the largest trace each time."""
    fantasy = fantasy_over(context, arms)
    return greedy_batch(context, fantasy, Trace(context, fantasy), count, arms)
