"""Least-distance problems: min ‖u‖ subject to Wu ≥ d, for many right-hand sides d."""

import math
from itertools import combinations

import numpy as np
import torch
from scipy.optimize import nnls
from torch import Tensor

_MAX_ACTIVE_SETS = 128
_ROWS_AT_ONCE = 8192
_ASCENT_STEPS = 64


def nearest_point(W: np.ndarray, d: np.ndarray) -> np.ndarray | None:
    """The shortest u with Wu ≥ d, or None if there is none (Lawson and Hanson's reduction to NNLS)."""
    size = d.max()
    if size <= 0:
        return np.zeros(W.shape[1])
    system = np.vstack([W.T, d / size])
    target = np.eye(len(system))[-1]
    weights, _ = nnls(system, target, maxiter=100 * len(W))
    if np.linalg.norm(system @ weights - target) < 1e-9:
        return None
    active = weights > 0
    return np.linalg.lstsq(W[active], d[active])[0]


class LeastDistance:
    """Solves the problem in batches for one ``N × D`` matrix with unit rows.

    The optimum has at most D active rows. With few facets every such set is tried at once; with many,
    bounds settle what they can and NNLS takes the rest.
    """

    def __init__(self, W: Tensor) -> None:
        self._W = W.cpu().numpy()
        facets, size = W.shape
        gram = self._W @ self._W.T
        self._orthogonal = bool(np.allclose(gram, np.eye(facets), rtol=0, atol=1e-14))
        self._inverses: Tensor | None = None
        lengths = range(1, size + 1)
        if not self._orthogonal and sum(math.comb(facets, k) for k in lengths) <= _MAX_ACTIVE_SETS:
            inverses = []
            for active in (np.ix_(rows, rows) for k in lengths for rows in combinations(range(facets), k)):
                if np.linalg.cond(gram[active]) < 1e13:
                    inverses.append(np.zeros_like(gram))
                    inverses[-1][active] = np.linalg.inv(gram[active])
            self._inverses = W.new_tensor(np.stack(inverses))
        inward = nearest_point(self._W, np.ones(facets))
        assert inward is not None, "a valid cone has an interior"
        #: The facet values of the unit vector that lies deepest in the cone.
        self.axis = W @ W.new_tensor(inward / np.linalg.norm(inward))
        self._gram = W.new_tensor(gram)

    @property
    def batched(self) -> bool:
        """Whether distances are solved together, and not one by one."""
        return self._orthogonal or self._inverses is not None

    def __call__(self, d: Tensor) -> Tensor:
        """The distances, ``... × N`` to ``...``."""
        if self._orthogonal:
            return torch.linalg.vector_norm(d.clamp_min(0), dim=-1)
        rows = d.reshape(-1, d.shape[-1])
        if self._inverses is None:
            points = np.array([nearest_point(self._W, row) for row in rows.cpu().numpy()])
            return d.new_tensor(points).reshape(*d.shape[:-1], self._W.shape[1]).norm(dim=-1)
        squares = []
        for part in rows.T.split(_ROWS_AT_ONCE, dim=1):
            multipliers = self._inverses @ part
            squares.append(((multipliers * part).sum(1) * (multipliers.amin(1) >= 0)).amax(0))
        return torch.cat(squares).clamp_min(0).sqrt().reshape(d.shape[:-1])

    def at_most(self, d: Tensor, limit: Tensor | float) -> Tensor:
        """Whether each distance is within ``limit``, solving only where two bounds disagree."""
        if self._orthogonal:
            return self(d) <= limit
        limit = torch.as_tensor(limit, dtype=d.dtype, device=d.device).expand(d.shape[:-1])
        within = (d / self.axis).amax(-1) <= limit
        unsettled = ~within & (d.amax(-1) <= limit)
        d, limit = d[unsettled], limit[unsettled]
        within[unsettled] = self(d) <= limit if self.batched else self._ascend(d, limit)
        return within

    def _ascend(self, d: Tensor, limit: Tensor) -> Tensor:
        """`at_most` for rows, by greedy coordinate ascent on the dual, with u = Wᵀλ.

        The dual's value bounds the distance from below, and u, moved along the axis until it is feasible,
        from above. NNLS takes the few rows that are still between the two at the end.
        """
        within, rows = torch.zeros_like(limit, dtype=torch.bool), torch.arange(len(d), device=d.device)
        multipliers, slack = torch.zeros_like(d), d.clone()
        for step in range(_ASCENT_STEPS):
            if not len(rows):
                break
            moves = slack.maximum(-multipliers)
            best = (moves * (2 * slack - moves)).argmax(1, keepdim=True)
            moves = moves.gather(1, best)
            multipliers.scatter_add_(1, best, moves)
            slack -= moves * self._gram[best[:, 0]]
            if step % 4 == 1:
                value, shift = (multipliers * d[rows]).sum(1), (slack / self.axis).amax(1).clamp_min(0)
                square, bound = value - (multipliers * slack).sum(1), limit[rows].square()
                within[rows] = near = square + shift * (shift + 2 * multipliers @ self.axis) <= bound
                left = ~near & (value.clamp_min(0).square() <= bound * square)
                rows, multipliers, slack = rows[left], multipliers[left], slack[left]
        within[rows] = self(d[rows]) <= limit[rows]
        return within
