"""Greedy batches by fantasy updates."""

from collections import Counter
from typing import Protocol

import numpy as np
import torch
from torch import Tensor

from botorch_vecopt.inference.context import Context, Request
from botorch_vecopt.surrogates.beliefs.fantasy import Fantasy


class Criterion(Protocol):
    def gains(self, by_metric: bool) -> Tensor:
        """The worth of one more evaluation of each arm (``M``), or of each of its metrics (``M × T``)."""

    def update(self, index: int, loadings: Tensor, whiten: Tensor) -> None:
        """Follow a `Fantasy.condition`, given its ``M × T × r`` loadings and ``r × T`` whitening."""


class Trace:
    """The trace of each arm's covariance, in the goal's units."""

    def __init__(self, context: Context, fantasy: Fantasy) -> None:
        self._fantasy, self._weights = fantasy, context.goal.rows.square().sum(0)
        self._weights[: len(context.goal.scale)] = context.goal.scale.square()

    def gains(self, by_metric: bool) -> Tensor:
        variances = self._fantasy.covariance.diagonal(dim1=1, dim2=2) * self._weights
        return variances if by_metric else variances.sum(1)

    def update(self, index: int, loadings: Tensor, whiten: Tensor) -> None:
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
    arms = fantasy.arms.tolist()
    for (arm, metric), repeats in Counter(context.pending).items():
        index = arms.index(arm)
        criterion.update(index, *fantasy.condition(index, metric, repeats))
    counts, noisy = context.counts[arms], fantasy.noise.flatten(1).any(1).cpu().numpy()
    usable = context.tensor(context.available[arms] & ((counts == 0) | noisy))
    if allowed is not None:
        usable &= torch.isin(fantasy.arms, allowed)
    costs = None if context.costs is None else context.tensor(context.costs)
    room = np.full(len(arms), count) if context.room is None else context.room[arms]
    usable &= context.tensor(room > 0)
    requests: list[Request] = []
    while len(requests) < count:
        if costs is None:
            gains = criterion.gains(False).masked_fill(~(usable & fantasy.open.any(1)), -1)
        else:
            gains = (criterion.gains(True) / costs).masked_fill(~(usable[:, None] & fantasy.open), -1)
        if gains.max() < 0:
            break
        best = int(gains.argmax())
        index, metric = (best, None) if costs is None else divmod(best, len(costs))
        step = min(
            max(counts[index] // 20, count // 6), counts[index] // 4, count - len(requests), room[index]
        )
        repeats = max(1, int(step)) if noisy[index] else 1
        counts[index] += repeats
        room[index] -= repeats * (metric is None)
        if room[index] <= 0:
            usable[index] = False
        requests += [(arms[index], metric)] * repeats
        if len(requests) < count:
            criterion.update(index, *fantasy.condition(index, metric, repeats))
    return requests


def largest_traces(context: Context, arms: Tensor, count: int) -> list[Request]:
    """The paper's batch: among ``n`` arms, the largest trace each time."""
    fantasy = fantasy_over(context, arms)
    return greedy_batch(context, fantasy, Trace(context, fantasy), count, arms)
