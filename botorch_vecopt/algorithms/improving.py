"""Choosing arms by their expected improvement, while a space's front is still far off."""

from dataclasses import replace

from torch import Tensor

from botorch_vecopt.algorithms.batches import fantasy_over, greedy_batch
from botorch_vecopt.inference.allowance import Request
from botorch_vecopt.inference.context import Context
from botorch_vecopt.problem.improvement import Improvement
from botorch_vecopt.surrogates.beliefs.fantasy import Fantasy

_MAX_CANDIDATES = 256


def improvable(context: Context) -> bool:
    """Whether one of the newest arms is worth evaluating for its own sake."""
    measured = context.ranked[context.counts[context.ranked] > 0]
    if context.prospects is None or not (len(measured) and len(context.prospects)):
        return False
    belief, arms = context.belief.typical(), context.prospects[-_MAX_CANDIDATES:]
    improvement = Improvement.over(context.goal, belief.mean[measured])
    return bool(improvement.worthwhile(belief.mean[arms], belief.covariance[arms]).any())


def improving_batch(context: Context, count: int) -> list[Request]:
    """Each pick takes the earlier ones as evaluated, with the values that are expected of them."""
    context = replace(context.estimating(belief := context.belief.typical()), offset=None)
    assert context.prospects is not None
    prospects = context.prospects[context.available[context.prospects]]
    if not len(prospects):
        return []
    arms = context.tensor(prospects[-max(_MAX_CANDIDATES, 4 * count) :])
    fantasy = fantasy_over(context, arms)
    improvement = Improvement.over(context.goal, belief.mean[context.taken])
    return greedy_batch(context, fantasy, _Gain(improvement, fantasy, belief.mean[fantasy.arms]), count, arms)


class _Gain:
    def __init__(self, improvement: Improvement, fantasy: Fantasy, mean: Tensor) -> None:
        self._improvement, self._fantasy, self._mean = improvement, fantasy, mean

    def gains(self, by_metric: bool) -> Tensor:
        logs = self._improvement(self._mean, self._fantasy.covariance)
        return logs.argsort().argsort().to(logs)  # Only their order matters, and a gain must not be negative.

    def update(self, index: int, repeats: int, loadings: Tensor, whiten: Tensor) -> None:
        self._improvement = self._improvement.expecting(self._mean[index, None])
