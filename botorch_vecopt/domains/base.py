"""The interface between a run and its arms."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from botorch_vecopt.constants import LEVELS
from botorch_vecopt.problem.goal import Goal
from botorch_vecopt.problem.improvement import Improvement

MAX_ARMS, MAX_FEATURES = 5_000_000, 1024

Outlook = Callable[[Tensor, Tensor | None], tuple[Tensor, Tensor, Tensor]]
"""Maps ``n × d`` features and any known metrics to ``n × T`` means, their covariances, and ``n`` viabilities.
"""


@dataclass(frozen=True, eq=False)
class Domain:
    """A fixed pool of K arms, as numbers.

    An arm that is neither a candidate nor ranked only informs the model.
    """

    features: Tensor  # K × d: each scaled to [0, 1], on a log scale where that suits it; or codes
    linear_features: Tensor  # K × d: the same, without log scales
    categorical: tuple[int, ...]  # the columns that hold codes
    candidates: np.ndarray  # the arms that can be evaluated
    ranked: np.ndarray  # the arms that an answer is about
    has_features: bool = True
    has_targets: bool = False  # whether the ranked arms were given apart from the candidates
    known: Tensor | None = None  # K × k: the metrics that are known in advance
    barred: np.ndarray | None = None  # K: the arms that break a constraint on what is known in advance
    excluded: np.ndarray | None = None  # K: those that the question leaves out
    unexplored: np.ndarray | None = None  # K: those on a branch that no trial has shown
    inferred: bool = False  # whether the arms are only those that a program's trials have shown
    exact: bool = True  # whether an arm that was never tried can be run as it stands

    def __len__(self) -> int:
        return len(self.features)

    @property
    def grows(self) -> bool:
        """Whether the arms are a sample of a larger space, where no one of them is likely to be optimal."""
        return False

    @cached_property
    def levels(self) -> np.ndarray:
        """``K × d``: each arm's level of each feature. One with many numeric values counts as a few bins."""
        features = self.features.cpu().numpy()
        most, shared, fewest = LEVELS
        bins = max(shared // max(features.shape[1], 1) ** 2, fewest)
        levels = np.empty(features.shape, dtype=int)
        for index, column in enumerate(features.T):
            codes, distinct = pd.factorize(column)
            if len(distinct) > most and index not in self.categorical:
                codes = (column * bins).astype(int).clip(0, bins - 1)
            levels[:, index] = codes
        return levels

    def holding(self, values: Mapping[str, Any]) -> np.ndarray:
        """``K``: the arms that have these parameters' ``values``, where those are active."""
        raise NotImplementedError

    def with_held_points(
        self, values: Mapping[str, Any], untried: np.ndarray, generator: np.random.Generator
    ) -> Self:
        """This domain with more arms `holding` these values, if few of the ``K`` ``untried`` do."""
        return self

    def surveyed(self, outlook: Outlook, generator: np.random.Generator) -> tuple[Tensor, Tensor]:
        """The ``n × T`` means and their covariances at random viable points of the domain's space."""
        raise NotImplementedError

    def climbed(
        self,
        outlook: Outlook,
        improvement: Improvement,
        ranked: np.ndarray,
        generator: np.random.Generator,
        held: Mapping[str, Any] | None = None,
    ) -> Self:
        """This domain with worthwhile maxima of the ``improvement`` appended, or else itself.

        The search starts from the arms ``ranked``, and keeps to any ``held`` values.
        """
        return self

    def refined(
        self,
        outlook: Outlook,
        goal: Goal,
        ranked: np.ndarray,
        answer: np.ndarray | None,
        generator: np.random.Generator,
    ) -> Self:
        """This domain with new arms appended that could improve the front of ``ranked``, or else itself.

        Given the ``answer`` that would end the run, only an improvement by a whole ε counts.
        """
        return self

    def one_hot(self, features: Tensor) -> Tensor:
        """``n × d`` features with each column of codes spread over the domain's levels."""
        parts = [
            (column[:, None] == self.features[:, index].unique()).to(column)
            if index in self.categorical
            else column[:, None]
            for index, column in enumerate(features.T)
        ]
        return torch.cat(parts, dim=1)


def check_size(shape: tuple[int, ...], what: str) -> None:
    if not shape[0]:
        raise ValueError(f"{what} is empty: it needs at least one arm.")
    if shape[0] > MAX_ARMS or shape[1] > MAX_FEATURES:
        raise ValueError(
            f"{what} may have {MAX_ARMS:,} arms and {MAX_FEATURES:,} features at most; got {tuple(shape)}."
        )
