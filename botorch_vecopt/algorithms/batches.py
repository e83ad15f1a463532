"""Greedy batches by fantasy updates."""

from collections import Counter
from typing import Protocol

import torch
from torch import Tensor

from botorch_vecopt.algorithms.base import Request, Situation
from botorch_vecopt.beliefs.fantasy import Fantasy


class Criterion(Protocol):
    def gains(self, by_metric: bool) -> Tensor:
        """The worth of one more evaluation of each arm (``M``), or of each of its metrics (``M × T``)."""

    def update(self, place: int, loadings: Tensor, whiten: Tensor) -> None:
        """Follow a `Fantasy.condition`."""


class Trace:
    """The trace of each arm's covariance, in the goal's units."""

    def __init__(self, situation: Situation, fantasy: Fantasy) -> None:
        self._fantasy, self._weights = fantasy, situation.goal.rows.square().sum(0)
        self._weights[: len(situation.goal.scale)] = situation.goal.scale.square()

    def gains(self, by_metric: bool) -> Tensor:
        variances = self._fantasy.covariance.diagonal(dim1=1, dim2=2) * self._weights
        return variances if by_metric else variances.sum(1)

    def update(self, place: int, loadings: Tensor, whiten: Tensor) -> None:
        pass


def fantasy_over(situation: Situation, arms: Tensor) -> Fantasy:
    """A fantasy that tracks ``arms`` and the pending ones."""
    pending = arms.new_tensor([arm for arm, _ in situation.pending])
    return Fantasy(situation.belief, torch.cat([arms, pending]).unique())


def greedy_batch(
    situation: Situation, fantasy: Fantasy, criterion: Criterion, count: int, allowed: Tensor | None = None
) -> list[Request]:
    """Condition on what is pending, then on each best request in turn.

    An arm gets a twentieth more of its evaluations at once, since fewer would not change the next choice,
    and up to a quarter more in a large batch.
    """
    arms = fantasy.arms.tolist()
    for (arm, metric), repeats in Counter(situation.pending).items():
        place = arms.index(arm)
        criterion.update(place, *fantasy.condition(place, metric, repeats))
    counts, noisy = situation.counts[arms], fantasy.noise.flatten(1).any(1).cpu().numpy()
    usable = situation.tensor(situation.available[arms] & ((counts == 0) | noisy))
    if allowed is not None:
        usable &= torch.isin(fantasy.arms, allowed)
    costs = None if situation.costs is None else situation.tensor(situation.costs)
    requests: list[Request] = []
    while len(requests) < count:
        if costs is None:
            gains = criterion.gains(False).masked_fill(~(usable & fantasy.open.any(1)), -1)
        else:
            gains = (criterion.gains(True) / costs).masked_fill(~(usable[:, None] & fantasy.open), -1)
        if gains.max() < 0:
            break
        best = int(gains.argmax())
        place, metric = (best, None) if costs is None else divmod(best, len(costs))
        step = min(max(counts[place] // 20, count // 6), counts[place] // 4, count - len(requests))
        repeats = max(1, int(step)) if noisy[place] else 1
        counts[place] += repeats
        requests += [(arms[place], metric)] * repeats
        if len(requests) < count:
            criterion.update(place, *fantasy.condition(place, metric, repeats))
    return requests


def largest_traces(situation: Situation, arms: Tensor, count: int) -> list[Request]:
    """The paper's batch: among ``arms``, the largest trace each time."""
    fantasy = fantasy_over(situation, arms)
    return greedy_batch(situation, fantasy, Trace(situation, fantasy), count, arms)
