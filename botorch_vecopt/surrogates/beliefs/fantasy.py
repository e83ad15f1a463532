"""Covariances after evaluations whose outcomes are not in yet."""

import torch
from torch import Tensor

from botorch_vecopt.constants import TINY
from botorch_vecopt.models.linalg import posterior_cholesky
from botorch_vecopt.surrogates.beliefs.base import Belief


class Fantasy:
    """The belief's covariance at ``M`` arms, under rank-T updates. It does not depend on the outcomes.

    If the evaluations will share a new block, ``offset`` holds its ``T`` variances. The covariance is then
    that of the arms plus the offset, so repeating a well-known arm pays for what it says of the block.
    """

    def __init__(self, belief: Belief, arms: Tensor, offset: Tensor | None = None) -> None:
        self._belief, self.arms = belief, arms
        self.covariance, self.noise = belief.covariance[arms], belief.noise(arms)
        #: ``M × T``: entries that one more evaluation could say something about.
        self.open = self.covariance.diagonal(dim1=1, dim2=2) > 0
        self._offset = 0 if offset is None else torch.diag(offset)
        self.covariance = self.covariance + self._offset
        self._scale = (self.covariance + self.noise).diagonal(dim1=1, dim2=2).amax(0) + TINY
        self._loadings, self._padding = self.covariance[..., :0], self._pad()

    def predictive(self) -> Tensor:
        """``M × T × T``: the covariance of one more evaluation of each arm."""
        return self.covariance + self.noise + self._padding

    def _pad(self) -> Tensor:
        """``M × T × T``: keeps a covariance invertible.

        Exact entries get so much that they count for nothing.
        """
        return torch.diag_embed(self._scale * (~self.open + 1e-9))

    def condition(self, index: int, metric: int | None = None, repeats: int = 1) -> tuple[Tensor, Tensor]:
        """Evaluate ``arms[index]``, in one metric or in all.

        Returns the ``M × T × r`` loadings L, such that the covariance fell by LLᵀ, and the ``r × T`` matrix
        that turns any quantity's covariance with this arm into its own loadings.
        """
        measured = slice(None) if metric is None else slice(metric, metric + 1)
        column = self._belief.cross(self.arms, self.arms[index : index + 1])[:, :, 0]
        column = column + self._offset - self._loadings @ self._loadings[index].T
        total = self.covariance[index] + self.noise[index] / repeats + self._padding[index]
        selection = torch.eye(len(total), dtype=total.dtype, device=total.device)[measured]
        whiten = torch.linalg.solve_triangular(
            posterior_cholesky(total[measured, measured]), selection, upper=False
        )
        loadings = column @ whiten.T
        self._loadings = torch.cat([self._loadings, loadings], dim=-1)
        self.covariance = self.covariance - loadings @ loadings.mT
        if not (noisy := self.noise[index].diagonal()[measured] > 0).all():
            self.open[index, measured] &= noisy
            self._padding = self._pad()
        return loadings, whiten
