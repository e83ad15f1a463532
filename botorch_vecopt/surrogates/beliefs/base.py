"""The interface between models and algorithms."""

from abc import ABC, abstractmethod
from collections.abc import Callable

import numpy as np
import torch
from scipy.special import ndtri
from torch import Tensor

from botorch_vecopt.models.linalg import own_products, posterior_cholesky, unstack
from botorch_vecopt.observations.evidence import Evidence, with_correlation
from botorch_vecopt.problem.goal import deviations
from botorch_vecopt.regions.shapes import principal_axes

_MAX_JOINT, _ANCHORS = 1024, 320

Sampler = Callable[[int, np.random.Generator], Tensor]
"""Gives ``count × M × T`` joint deviations from the mean."""


class Belief(ABC):
    """A law over the T true metrics of K arms. The defaults here are those of a Gaussian one.

    Draws and tail bounds come from the whole law. `covariance` and `cross` serve only to plan evaluations.
    """

    mean: Tensor  # K × T
    covariance: Tensor  # K × T × T
    #: Whether the prior is flat, so that nothing in it accounts for near-ties.
    flat = False

    @abstractmethod
    def cross(self, rows: Tensor, columns: Tensor) -> Tensor:
        """The covariance between two lists of arms, ``rows × T × columns × T``."""

    @abstractmethod
    def noise(self, arms: Tensor) -> Tensor:
        """The noise of one more evaluation of each arm, ``arms × T × T``."""

    def expected_noise(self, arms: Tensor) -> Tensor:
        """`noise`, with no allowance for doubt about it."""
        return self.noise(arms)

    def deviations(self, arms: Tensor, rows: Tensor) -> Tensor:
        """``arms × R``: deviations of an ``R × T`` map, whose normal tails bound the belief's."""
        return deviations(self.covariance[arms], rows)

    def quantile(self, level: float) -> Tensor:
        """``K × T``: what each metric lies below with this probability."""
        return self.mean + ndtri(level) * self.covariance.diagonal(dim1=1, dim2=2).clamp_min(0).sqrt()

    @property
    def components(self) -> list[tuple[float, Belief]]:
        """The Gaussian laws that this one averages over, with their weights."""
        return [(1.0, self)]

    def mapped(self, change: Callable[[Belief], Belief]) -> Belief:
        """The law with each of those changed."""
        return change(self)

    def gaussian(self) -> Belief:
        """The Gaussian law that `covariance` and `cross` describe."""
        return self

    def unwidened(self) -> Belief:
        """The law without the allowances that a certificate needs. Estimates come from it."""
        return self.typical()

    def typical(self) -> Belief:
        """The law without allowance for what the data leave open. It guesses better, and promises nothing."""
        return self

    def blocks(self, rows: Tensor, columns: Tensor) -> Tensor:
        """`cross`, in the blocks of `models.linalg`."""
        return self.cross(rows, columns).flatten(2).flatten(0, 1)[None]

    def sampler(self, arms: Tensor) -> Sampler:
        """Joint draws over ``M`` distinct arms.

        Past some hundreds of arms, an even sample of them is drawn jointly. Each arm follows that draw, and
        the rest of its variance is drawn on its own, which errs towards more extreme fronts.
        """
        size = self.mean.shape[1]
        share = min(1, (2 / size) ** 0.5)  # With more metrics, fewer arms must do.
        if len(arms) <= share * _MAX_JOINT:
            return block_sampler(root(self.blocks(arms, arms)), size)
        anchors = arms[:: int(len(arms) / (share * _ANCHORS)) + 1]
        joint = self.blocks(anchors, anchors)
        factor = posterior_cholesky(joint + 1e-9 * torch.diag_embed(joint.diagonal(dim1=1, dim2=2)))
        parts = (self.blocks(part, anchors).mT for part in arms.split(_MAX_JOINT))
        loadings = torch.cat(
            [torch.linalg.solve_triangular(factor, part, upper=False).mT for part in parts], 1
        )
        shared = block_sampler(loadings, size)
        own = arm_sampler(principal_axes(self.covariance[arms] - own_products(loadings, size)))
        return lambda count, generator: shared(count, generator) + own(count, generator)

    def implied(self, arms: Tensor, given: Tensor, moves: Tensor) -> Tensor:
        """The ``arms × T × S`` expected deviations, where those of ``given`` are ``S × M × T`` ``moves``."""
        joint = self.cross(given, given).flatten(2).flatten(0, 1)
        joint = joint + torch.diag(1e-9 * joint.diagonal())
        return self.cross(arms, given).flatten(2) @ torch.cholesky_solve(
            moves.flatten(1).T, posterior_cholesky(joint)
        )


class EvidenceNoise:
    """The noise of one evaluation at each of K arms, as the evidence shows it. See `Belief.noise`."""

    def __init__(self, evidence: Evidence, num_arms: int, like: Tensor) -> None:
        self._evidence = evidence
        self._like = like
        self._arms = torch.as_tensor(evidence.arms, device=like.device)
        # Each arm's row of the evidence. The last row stands for an arm that was never measured.
        self._slots = self._arms.new_full((num_arms,), -1)
        self._slots[self._arms] = torch.arange(len(self._arms), device=like.device)

    def _noise_at(self, arms: Tensor, variances: np.ndarray) -> Tensor:
        covariances = with_correlation(variances, self._evidence.correlation)
        return self._like.new_tensor(covariances)[self._slots[arms]]

    def noise(self, arms: Tensor) -> Tensor:
        # Near the end of a finite set, each evaluation settles more than its own share.
        return self._noise_at(arms, self._evidence.single * self._evidence.finite_correction**2)

    def expected_noise(self, arms: Tensor) -> Tensor:
        return self._noise_at(arms, self._evidence.expected)


def normals(like: Tensor, generator: np.random.Generator, *shape: int) -> Tensor:
    """Standard normal numbers of this shape, on the device of ``like``."""
    return torch.as_tensor(generator.standard_normal(shape), device=like.device)


def root(covariance: Tensor) -> Tensor:
    """Factors of ``B × n × n`` covariances that leave an entry with no variance exactly at its mean."""
    return posterior_cholesky(covariance) * (covariance.diagonal(dim1=1, dim2=2) > 0)[..., None]


def arm_sampler(factors: Tensor) -> Sampler:
    """Draws of independent arms, from their ``M × T × T`` factors."""

    def draw(count: int, generator: np.random.Generator) -> Tensor:
        return (normals(factors, generator, len(factors), count, factors.shape[1]) @ factors.mT).transpose(
            0, 1
        )

    return draw


def block_sampler(factor: Tensor, num_metrics: int) -> Sampler:
    """Draws from the ``B × n × r`` factors of `linalg` blocks."""

    def draw(count: int, generator: np.random.Generator) -> Tensor:
        deviations = normals(factor, generator, len(factor), count, factor.shape[-1]) @ factor.mT
        return unstack(deviations.transpose(0, 1), num_metrics)

    return draw
