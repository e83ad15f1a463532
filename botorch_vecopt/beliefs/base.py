"""The interface between models and algorithms."""

from abc import ABC, abstractmethod
from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from botorch_vecopt.models.evidence import Evidence, with_correlation
from botorch_vecopt.models.prior import cholesky, unstack

Sampler = Callable[[int, np.random.Generator], Tensor]
"""Gives ``count × M × T`` joint deviations from the mean."""


class Belief(ABC):
    """A Gaussian law over the T true metrics of K arms."""

    mean: Tensor  # K × T
    covariance: Tensor  # K × T × T
    #: Whether the prior is flat, so that nothing in it accounts for near-ties.
    flat = False
    #: How many arms can be drawn jointly at a bearable cost.
    capacity = 2048

    @abstractmethod
    def cross(self, rows: Tensor, columns: Tensor) -> Tensor:
        """The covariance between two lists of arms, ``rows × T × columns × T``."""

    @abstractmethod
    def noise(self, arms: Tensor) -> Tensor:
        """The noise of one more evaluation of each arm, ``arms × T × T``."""

    def unwidened(self) -> "Belief":
        """The law without the allowance for the model's errors. It guesses better, and promises nothing."""
        return self

    def sampler(self, arms: Tensor) -> Sampler:
        """Joint draws over distinct ``arms``."""
        return block_sampler(self.cross(arms, arms).flatten(2).flatten(0, 1)[None], self.mean.shape[1])

    def implied(self, arms: Tensor, given: Tensor, moves: Tensor) -> Tensor:
        """The ``arms × T × S`` expected deviations, where those of ``given`` are ``S × M × T`` ``moves``."""
        joint = self.cross(given, given).flatten(2).flatten(0, 1)
        joint = joint + torch.diag(1e-9 * joint.diagonal())
        return self.cross(arms, given).flatten(2) @ torch.cholesky_solve(moves.flatten(1).T, cholesky(joint))


class EvidenceBelief(Belief):
    """A belief that takes its noise from the evidence."""

    def __init__(self, evidence: Evidence, num_arms: int, like: Tensor) -> None:
        self._arms = torch.as_tensor(evidence.arms, device=like.device)
        self._noise = like.new_tensor(with_correlation(evidence.single, evidence.correlation))
        self._slots = self._arms.new_full((num_arms,), -1)
        self._slots[self._arms] = torch.arange(len(self._arms), device=like.device)

    def noise(self, arms: Tensor) -> Tensor:
        return self._noise[self._slots[arms]]


def normals(like: Tensor, generator: np.random.Generator, *shape: int) -> Tensor:
    return torch.as_tensor(generator.standard_normal(shape), device=like.device)


def block_sampler(blocks: Tensor, num_metrics: int) -> Sampler:
    """Draws with these covariance blocks. An entry with no variance stays exactly at its mean."""
    factor = cholesky(blocks) * (blocks.diagonal(dim1=1, dim2=2) > 0)[..., None]

    def draw(count: int, generator: np.random.Generator) -> Tensor:
        deviations = normals(factor, generator, len(factor), count, factor.shape[-1]) @ factor.mT
        return unstack(deviations.transpose(0, 1), num_metrics)

    return draw
