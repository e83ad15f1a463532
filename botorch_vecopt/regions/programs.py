"""The PaVeBa paper's Propositions 1, 2 and 5 as convex programs, one pair at a time.

They are the oracle for the batched tests, their last resort, and the solver for intersected regions.
An arm's region is the intersection of all the regions in the batch given for it.
"""

from typing import Any

import cvxpy as cp
import numpy as np
from torch import Tensor

from botorch_vecopt.regions.shapes import Regions


def _member(regions: Regions) -> tuple[Any, list[Any]]:
    """A variable, and the constraints that hold it inside every one of these regions."""
    point = cp.Variable(regions.centre.shape[1])
    constraints = []
    for centre, pieces in zip(regions.centre.cpu().numpy(), regions.pieces().cpu().numpy(), strict=True):
        moves = cp.Variable(pieces.shape[:2])
        constraints.append(cp.norm(moves, axis=1) <= 1)
        constraints.append(point == centre + sum(piece @ moves[k] for k, piece in enumerate(pieces)))
    return point, constraints


def _minimum(objective: Any, constraints: list[Any]) -> float:
    return float(cp.Problem(cp.Minimize(objective), constraints).solve(solver=cp.CLARABEL))


def worst_advantage(x: Regions, y: Regions, W: Tensor) -> np.ndarray:
    """Proposition 1: the least w_n·(ν − μ) for each facet. If none is negative, y surely beats x."""
    (mu, in_x), (nu, in_y) = _member(x), _member(y)
    return np.array([_minimum(row @ (nu - mu), in_x + in_y) for row in W.cpu().numpy()])


def may_lead(x: Regions, y: Regions, W: Tensor, lead: Tensor) -> bool:
    """Proposition 2 with ``lead`` = εα, and Proposition 5 with ``lead`` = 0: can W(ν − μ) ≥ lead hold?

    The feasibility problem is posed by its margin, which stays well-behaved on the boundary.
    """
    (mu, in_x), (nu, in_y) = _member(x), _member(y)
    return _minimum(cp.max(lead.cpu().numpy() - W.cpu().numpy() @ (nu - mu)), in_x + in_y) <= 1e-9


def share_a_point(regions: Regions) -> bool:
    """Whether the intersection is not empty."""
    return bool(np.isfinite(_minimum(0, _member(regions)[1])))
