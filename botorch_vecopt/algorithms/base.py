"""What every algorithm receives and returns."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal

import numpy as np
import torch
from torch import Tensor

from botorch_vecopt.beliefs.base import Belief
from botorch_vecopt.order.goal import Goal

State = dict[str, Any]
"""Numbers and NumPy arrays only, so that it can be stored."""

Request = tuple[int, int | None]
"""An arm, and the one metric to measure there, or None for all."""

Basis = Literal["theorem", "posterior", "heuristic"]


@dataclass
class Situation:
    """A run at one moment. Arms are positions in the belief."""

    goal: Goal
    make_belief: Callable[[], Belief]
    ranked: np.ndarray  # the arms that an answer may hold
    available: np.ndarray  # Boolean over all arms: those that can be evaluated
    counts: np.ndarray  # complete evaluations of each arm
    pending: list[Request]
    evaluations: int
    seed: int
    may_stop: bool = True
    sample_means: bool = False  # the belief is of sample means with known noise, as PaVeBa's theorem needs
    costs: np.ndarray | None = None  # given when single metrics are to be asked for
    asked: int = 0  # requests so far, so that random proposals differ when the data do not

    @cached_property
    def belief(self) -> Belief:
        return self.make_belief()

    @cached_property
    def scores(self) -> tuple[Tensor, Tensor]:
        """The mean and the standard deviation of the ranked arms' scores."""
        ranked = self.tensor(self.ranked)
        return self.goal.scores(self.belief.mean[ranked]), self.goal.deviations(
            self.belief.covariance[ranked]
        )

    def unwidened(self) -> "Situation":
        belief = self.belief.unwidened()
        return self if belief is self.belief else replace(self, make_belief=lambda: belief)

    def tensor(self, array: Any) -> Tensor:
        return torch.as_tensor(array, device=self.goal.scale.device)

    def generator(self, *purpose: int) -> np.random.Generator:
        """Random numbers that depend on the run's progress alone, so that none need be stored."""
        return np.random.default_rng([self.seed, self.evaluations, *purpose])


@dataclass(frozen=True)
class Stop:
    """An algorithm's final answer, and what it rests on."""

    answer: np.ndarray
    basis: Basis
    confidence: float | None = None  # as measured for the stop, if it was


@dataclass(frozen=True)
class Review:
    """What an algorithm makes of the data. ``notes`` carry work over to `Algorithm.propose`."""

    state: State
    stop: Stop | None = None
    notes: Any = field(default=None, repr=False)
    distant: bool = False  # whether a stop is known to be some way off


@dataclass(frozen=True)
class Algorithm(ABC):
    """Immutable settings, with two pure steps."""

    @property
    def model(self) -> Literal["independent", "linear"] | int:
        """The belief for arms with features. A number counts a Gaussian process's shared kernels."""
        return 0

    def refusal(self, *, constraints: bool, costs: bool, targets: bool) -> str | None:
        """The first of these features in use that the algorithm lacks."""
        return "costs" if costs else None

    def lookahead(self, review: Review, situation: Situation) -> int:
        """How many evaluations to plan at a time. A fiftieth more data hardly changes the choice.

        Without a process to refit, nor does a seventh, as long as it passes over no chance to stop.
        """
        return situation.evaluations // (7 if review.distant and situation.belief.flat else 50)

    @abstractmethod
    def review(self, state: State, situation: Situation) -> Review:
        """Take in the data, and decide whether to stop. ``state`` is empty at first."""

    @abstractmethod
    def propose(self, review: Review, situation: Situation, count: int) -> tuple[State, list[Request]]:
        """Choose up to ``count`` evaluations, beside those pending."""
