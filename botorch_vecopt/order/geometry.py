"""The gaps and constants of a cone with known facets."""

from typing import NamedTuple

import numpy as np
from scipy.optimize import nnls
from torch import Tensor

from botorch_vecopt.order.distance import LeastDistance


class Complexity(NamedTuple):
    """The ordering complexity β. Where it is not ``exact``, ``value`` is an estimate from below."""

    value: float
    exact: bool


class Geometry:
    """The cone {v : Wv ≥ 0}, with unit rows. Its methods take facet values, ``Y @ W.T``."""

    def __init__(self, W: Tensor) -> None:
        self.W = W / W.norm(dim=1, keepdim=True)
        rows = self.W.cpu().numpy()
        #: α: the length of each row's projection on the cone.
        self.alpha = W.new_tensor([nnls(rows.T, -row, maxiter=100 * len(rows))[1] for row in rows])
        self.distance = LeastDistance(self.W)

    def lead(self, x: Tensor, y: Tensor) -> Tensor:
        """m(x, y): how far x must improve to escape domination by y."""
        return ((y - x) / self.alpha).amin(-1).clamp_min(0)

    def shortfall(self, x: Tensor, y: Tensor) -> Tensor:
        """M(x, y): how far y must improve to dominate x."""
        return self.distance((x - y).clamp_min(0))

    def complexity(self) -> Complexity:
        """β = max(β₁, β₂) of Ararat and Tekin (2023).

        β₂ is 1 / min α. β₁ equals it in the plane, and is 1 when the cone holds its own normals.
        Elsewhere β₁ is a supremum over directions, which a random search estimates.
        """
        second = 1 / float(self.alpha.min())
        if self.W.shape[1] <= 2 or second < 1 + 1e-12:
            return Complexity(second, exact=True)
        generator = np.random.default_rng(0)
        best, first = np.zeros(self.W.shape[1]), 0.0
        for step in 0.5 ** np.arange(8):
            directions = best + step * generator.standard_normal((512, len(best)))
            directions /= np.linalg.norm(directions, axis=1, keepdims=True)
            z = self.W.new_tensor(directions) @ self.W.T
            ratios = self.distance(z.clamp_min(0)) / self.distance(z).clamp_min(1e-9)
            if ratios.max() > first:
                best, first = directions[int(ratios.argmax())], float(ratios.max())
        return Complexity(max(first, second), exact=False)
