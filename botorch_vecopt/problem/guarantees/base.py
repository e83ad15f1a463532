"""The interface between what is promised and everything that works towards it."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar

import torch
from torch import Tensor

from botorch_vecopt.constants import TINY
from botorch_vecopt.problem.draws import Draws
from botorch_vecopt.problem.goal import Goal


@dataclass(frozen=True)
class Contrasts:
    """C quantities ``row · (f(first) − f(second))`` whose rise makes a fault.

    Where ``first`` and ``second`` are one arm, the quantity is ``row · f(first)``: a constraint's.
    """

    first: Tensor  # C
    second: Tensor  # C
    rows: Tensor  # C × T
    frequency: Tensor  # C: how much of the draws' faults each accounts for
    margin: Tensor  # C: how far it must rise above its mean to make a fault
    deviation: Tensor  # C
    inflation: float  # of those draws

    @property
    def rarity(self) -> Tensor:
        """``C``: about minus the logarithm of the chance that it reaches its margin."""
        return (self.margin / self.deviation.clamp_min(TINY)).clamp(0, 30).square() / 2

    @property
    def weight(self) -> Tensor:
        """``C``: each one's share of the risk, undoing what inflation did for unlikely faults."""
        return torch.softmax(self.frequency.log() - self.rarity * (1 - self.inflation**-2), 0)

    def coefficients(self) -> tuple[Tensor, Tensor]:
        """The ``n`` arms named, and the ``n × T × C`` map from their metrics to the contrasts."""
        named, indices = torch.stack([self.first, self.second]).unique(return_inverse=True)
        each = torch.arange(len(self.rows), device=self.rows.device)
        coefficients = self.rows.new_zeros(len(named), self.rows.shape[1], len(self.rows))
        coefficients[indices[0], :, each] += self.rows
        coefficients[indices[1], :, each] -= self.rows * (self.first != self.second)[:, None]
        return named, coefficients


@dataclass(frozen=True)
class Guarantee(ABC):
    """Selects an answer, finds its faults in draws, and names their contrasts.

    An answer is a tensor of ``A`` indices among the draws' arms.
    """

    goal: Goal
    #: What a certificate says.
    claim: ClassVar[str]
    #: Whether it implies that the answer covers the Pareto set, and whether that holds only evaluated arms.
    covers: ClassVar[bool] = True
    evaluated_only: ClassVar[bool] = False

    @property
    def slack(self) -> Tensor | None:
        """``N``: by how much on each facet an arm may fall short of another, and still stand for it."""
        return None

    def threat(self, mean: Tensor, deviation: Tensor) -> Tensor | None:
        """``K``: how unlikely arms with ``K × R`` scores are to matter. None means as to be optimal."""
        return None

    @abstractmethod
    def select(self, draws: Draws, start: Tensor | None = None) -> Tensor:
        """An answer that succeeds in the most draws, found from ``start``."""

    def shorter(self, draws: Draws, answer: Tensor) -> list[Tensor]:
        """Answers that would be better than this one if they met the guarantee too, the best first."""
        return []

    def most_useful(self, draws: Draws, answer: Tensor, measured: Tensor) -> Tensor:
        """What to return when the answer is unlikely to be right as a whole.

        ``measured`` is the estimated front of the evaluated arms.
        """
        return answer

    @abstractmethod
    def faults(self, draws: Draws, answer: Tensor) -> Tensor:
        """``S × F``: which of its possible faults the answer has in each draw."""

    @abstractmethod
    def contrasts(self, draws: Draws, answer: Tensor, faults: Tensor, wanted: int) -> Contrasts:
        """What lies behind the ``S × F`` faults, from a sample of some hundreds or twice ``wanted``."""
