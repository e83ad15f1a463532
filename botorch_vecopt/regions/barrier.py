"""The cover problem for many pairs at once, by a barrier method on its dual.

Is there a u in a sum of ellipsoids with b + Wu ≥ 0? There is not if and only if some λ in the simplex has
λᵀb + Σ_k ‖G_kᵀλ‖ < 0, with G_k = W F_k. Each iterate offers both such a λ and a point u, and a
pair is settled only by one of these two proofs.
"""

import torch
from torch import Tensor

_ITERATIONS = 120


def settle(b: Tensor, G: Tensor) -> tuple[Tensor, Tensor]:
    """For ``P × N`` offsets and ``P × pieces × N × D`` matrices: which are feasible, and which stay open."""
    count, facets = b.shape
    feasible = torch.zeros(count, dtype=torch.bool, device=b.device)
    unsettled = torch.ones_like(feasible)
    scale = b.abs().amax(1) + G.norm(dim=3).sum(1).amax(1) + 1e-150
    b, G = b / scale[:, None], G / scale[:, None, None, None]
    pairs = torch.arange(count, device=b.device)
    weights, barrier = torch.full_like(b, 1 / facets), b.new_full((count, 1), 0.02)
    for _ in range(_ITERATIONS):
        moves = G.mT @ weights[:, None, :, None]
        length = moves.norm(dim=2, keepdim=True)
        root = torch.hypot(length, barrier[..., None, None])
        smooth = barrier[..., None, None] + root
        # The smoothed problem's point in each unit ball, and its derivative by the weights.
        points = moves / smooth
        slopes = (G.mT - points @ (G @ moves).mT / root) / smooth
        gradient = b + (G @ points).sum(1)[..., 0] - barrier / weights
        hessian = (G @ slopes).sum(1) + torch.diag_embed(barrier / weights.square())
        solved = torch.linalg.solve_ex(hessian, torch.stack([gradient, torch.ones_like(b)], -1)).result
        descent, spread = solved.unbind(-1)
        step = spread * descent.sum(1, keepdim=True) / spread.sum(1, keepdim=True) - descent

        points = points + slopes @ step[:, None, :, None]
        points = points / points.norm(dim=2, keepdim=True).clamp_min(1)
        yes = (b + (G @ points).sum(1)[..., 0]).amin(1) >= 0
        going = ~yes & ~((b * weights).sum(1) + length.sum((1, 2, 3)) < 0)
        feasible[pairs[yes]] = True
        unsettled[pairs[~going]] = False
        if not going.any():
            break
        decrement = (-(step * gradient).sum(1, keepdim=True) / barrier).clamp_min(0).sqrt()
        # The objective is self-concordant, so this damped step needs no line search.
        weights = (weights + step / (1 + decrement)).clamp_min(1e-18)
        barrier = torch.where(decrement < 0.7, barrier / 5, barrier).clamp_min(1e-12)
        pairs, b, G, weights, barrier = (part[going] for part in (pairs, b, G, weights, barrier))
    return feasible, unsettled
