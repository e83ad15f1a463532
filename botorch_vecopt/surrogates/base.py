"""The interface between a run's data and a belief."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, ClassVar, Literal

import numpy as np
from torch import Tensor

from botorch_vecopt.domains.base import Domain
from botorch_vecopt.models.learning import Fit
from botorch_vecopt.observations.evidence import Evidence, fold
from botorch_vecopt.observations.tally import Tally
from botorch_vecopt.problem.problem import Problem
from botorch_vecopt.surrogates.beliefs.base import Belief

Form = Literal["independent", "linear", "smooth"]
"""How arms inform each other: not at all, through linear means, or as neighbours."""


Predictor = Callable[[Tensor], tuple[Tensor, Tensor]]
"""Maps ``n × d`` features to ``n × T`` means and ``n × T × T`` covariances."""


@dataclass(frozen=True)
class Needs:
    """What an algorithm needs of a belief over arms with features."""

    form: Form = "smooth"
    num_latents: int = 0  # the patterns that the metrics share; 0 if it has no use for their correlation


@dataclass(frozen=True)
class Data:
    """All that a surrogate may know. Here the T metrics are only those that are measured."""

    problem: Problem
    domain: Domain
    tally: Tally
    resolution: np.ndarray  # T: the smallest difference that matters in each metric
    directions: Tensor  # T: see `Goal.directions`
    left: np.ndarray | None = None  # K × T: the evaluations that each arm has left, if they are finite
    jumps_apart: bool = True  # see `Reading`
    models: dict[Any, Any] = field(default_factory=dict)  # what a surrogate has built from these very data

    @cached_property
    def evidence(self) -> Evidence:
        arms = self.tally.arms
        by_level = self.domain.has_features and np.isnan(self.problem.noise.variance).any()
        levels = self.domain.levels[arms] if by_level else None
        left = None if self.left is None else self.left[arms]
        return fold(self.tally, self.problem.noise, self.resolution, levels, left, self.jumps_apart)


class Surrogate(ABC):
    """Turns data into a belief. It keeps nothing: whatever it has learned is in the `Fit` that it returns."""

    form: ClassVar[Form]
    #: Whether the surrogate learns from the run's own results, and so needs an initial design and repeats.
    learns: ClassVar[bool] = True
    #: Whether it models the arms' usual values, to which their jumps are then added.
    jumps_apart: ClassVar[bool] = True

    @property
    def fingerprint(self) -> str:
        """A digest of what it knows apart from the run's results."""
        return ""

    def max_arms(self, num_metrics: int) -> float:
        """How many distinct evaluated arms it can take."""
        return math.inf

    def can_model(self, tally: Tally) -> bool:
        """Whether there is enough for any belief."""
        return bool(tally.counts.any(0).all())

    def fit(self, data: Data, previous: Fit | None, now: bool) -> Fit | None:
        """New hyperparameters if they are due, or ``now`` with any new data; else ``previous`` itself."""
        return None

    def evidence(self, data: Data, fit: Fit | None) -> Evidence:
        return data.evidence

    @abstractmethod
    def belief(self, data: Data, evidence: Evidence, fit: Fit | None) -> Belief:
        """The law of the metrics at all of the domain's arms."""

    def roughness(self, data: Data, fit: Fit | None) -> np.ndarray:
        """``2 × T``: the deviations of the arms' own effects, and of ripples that no search resolves."""
        return np.zeros((2, len(data.resolution)))

    def predictor(self, data: Data, evidence: Evidence, fit: Fit | None) -> Predictor:
        """Predictions beyond the domain's arms. Only a smooth surrogate is asked for them."""
        raise NotImplementedError
