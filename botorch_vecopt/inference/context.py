"""A run at one moment, as inference and the algorithms see it."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from enum import IntEnum
from functools import cached_property
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from botorch_vecopt.inference.allowance import Allowance, Batch, Request
from botorch_vecopt.inference.rare import RareEvents
from botorch_vecopt.problem.goal import Goal
from botorch_vecopt.problem.guarantees import Guarantee
from botorch_vecopt.surrogates.beliefs.base import Belief


def _no_rare_events() -> None:
    return None


class Stream(IntEnum):
    """Independent streams of random numbers. An answer is chosen on the stream of its number of draws."""

    TEST = 1
    ASSESSMENT = 2
    HELPERS = 3
    PROPOSAL = 4
    SEARCH = 5
    REGRET = 6
    FORECAST = 7


@dataclass(frozen=True)
class Context:
    """The belief, the guarantee and the counts. Arms are positions among the belief's K."""

    guarantee: Guarantee
    make_belief: Callable[[], Belief]  # cached, and called only if a belief is needed
    ranked: np.ndarray  # the arms that an answer is judged against, and may hold
    available: np.ndarray  # K: which can be evaluated
    counts: np.ndarray  # K: complete evaluations
    pending: tuple[Request, ...]
    evaluations: int
    seed: int
    fresh: bool = True  # whether there are results that the algorithm has not seen
    # whether the belief is of sample means with known noise, as PaVeBa's theorem needs
    sample_means: Callable[[], bool] = bool
    costs: np.ndarray | None = None  # T: given when single metrics are to be asked for
    eligible: np.ndarray | None = None  # K: the arms that may be returned, if not all
    preferred: np.ndarray | None = None  # K: if given, any other arm is returned only where it is needed
    make_rare: Callable[[], RareEvents | None] = _no_rare_events  # cached, as the belief is
    asked: int = 0  # requests so far, so that random proposals differ when the data do not
    allowance: Allowance | None = None  # what may be asked, if that is not just the available arms
    offset: Tensor | None = None  # T: given when the batch will be a new block, as its offset's variances
    prospects: np.ndarray | None = None  # in a space: the untried arms that may be tried for their own sake

    @property
    def goal(self) -> Goal:
        return self.guarantee.goal

    @property
    def belief(self) -> Belief:
        return self.make_belief()

    @property
    def rare(self) -> RareEvents | None:
        """The allowance for rare values, which draws add to the belief."""
        return self.make_rare()

    @cached_property
    def scores(self) -> tuple[Tensor, Tensor]:
        """The ``ranked × R`` means and standard deviations of the scores."""
        ranked = self.tensor(self.ranked)
        deviations = self.belief.deviations(ranked, self.goal.rows)
        if self.rare is not None:
            deviations = torch.hypot(deviations, self.rare.deviations(ranked, self.goal.rows))
        return self.goal.scores(self.belief.mean[ranked]), deviations

    @property
    def taken(self) -> np.ndarray:
        """The ranked arms that are evaluated or pending."""
        taken = self.counts > 0
        taken[[arm for arm, _ in self.pending]] = True
        return self.ranked[taken[self.ranked]]

    def batch(self, size: int) -> Batch:
        """An empty batch for up to ``size`` requests."""
        return Batch(self.allowance or Allowance(self.available), self.pending, size)

    def informative(self, arms: np.ndarray) -> np.ndarray:
        """``n``: those of ``arms`` that are available, and noisy or else neither evaluated nor pending."""
        noisy = self.belief.noise(self.tensor(arms)).flatten(1).any(1).cpu().numpy()
        waiting = np.isin(arms, [arm for arm, metric in self.pending if metric is None])
        return self.available[arms] & (noisy | ((self.counts[arms] == 0) & ~waiting))

    def believing(self, belief: Belief) -> Self:
        return self if belief is self.belief else replace(self, make_belief=lambda: belief)

    def estimating(self, belief: Belief) -> Self:
        """With a belief that gives estimates, and so with no allowance for rare values."""
        context = self.believing(belief)
        return context if self.rare is None else replace(context, make_rare=_no_rare_events)

    def tensor(self, array: Any) -> Tensor:
        """``array``, of any shape, on the run's device."""
        return torch.as_tensor(array, device=self.goal.scale.device)

    def generator(self, *stream: int) -> np.random.Generator:
        """Random numbers that depend on the run's progress alone, so that none need be stored."""
        return np.random.default_rng([self.seed, self.evaluations, *map(int, stream)])
