"""The cover problem for many pairs at once, by a barrier method on its dual.

Is there a u in a sum of ellipsoids with b + Wu ≥ 0? There is not if and only if some λ in the simplex has
λᵀb + Σ_k √(λᵀA_kλ) < 0, with A_k = W F_k F_kᵀ Wᵀ. Each iterate offers both such a λ and a point u, and a
pair is settled only by one of these two proofs.
"""

import torch
from torch import Tensor

_ITERATIONS = 120


def settle(b: Tensor, A: Tensor) -> tuple[Tensor, Tensor]:
    """For ``P × N`` offsets and ``P × pieces × N × N`` matrices: which are feasible, and which stay open."""
    count, facets = b.shape
    feasible = torch.zeros(count, dtype=torch.bool, device=b.device)
    unsettled = torch.ones_like(feasible)
    scale = b.abs().amax(1) + A.diagonal(dim1=2, dim2=3).sum(1).amax(1).sqrt() + 1e-150
    b, A = b / scale[:, None], A / scale.square()[:, None, None, None]
    pairs = torch.arange(count, device=b.device)
    weights, barrier = torch.full_like(b, 1 / facets), b.new_full((count, 1), 0.02)
    for _ in range(_ITERATIONS):
        pulls = (A @ weights[:, None, :, None]).squeeze(-1)
        squares = (pulls * weights[:, None]).sum(-1).clamp_min(0)
        root = (barrier.square() + squares).sqrt()
        smooth = barrier + root
        witness = b + (pulls / smooth[..., None]).sum(1)
        exact = b + (pulls / squares.sqrt().clamp_min(1e-150)[..., None]).sum(1)
        yes = (witness.amin(1) >= 0) | (exact.amin(1) >= 0)
        going = ~yes & ~((exact * weights).sum(1) < 0)
        feasible[pairs[yes]] = True
        unsettled[pairs[~going]] = False
        if not going.any():
            break
        pairs, b, A, weights, barrier, pulls, root, smooth, witness = (
            part[going] for part in (pairs, b, A, weights, barrier, pulls, root, smooth, witness)
        )
        bends = (pulls / (smooth.square() * root)[..., None]).mT @ pulls
        hessian = (A / smooth[..., None, None]).sum(1) - bends + torch.diag_embed(barrier / weights.square())
        gradient = witness - barrier / weights
        solved = torch.linalg.solve_ex(hessian, torch.stack([gradient, torch.ones_like(b)], -1)).result
        descent, spread = solved.unbind(-1)
        step = spread * descent.sum(1, keepdim=True) / spread.sum(1, keepdim=True) - descent
        decrement = (-(step * gradient).sum(1, keepdim=True) / barrier).clamp_min(0).sqrt()
        # The objective is self-concordant, so this damped step needs no line search.
        weights = (weights + step / (1 + decrement)).clamp_min(1e-18)
        barrier = torch.where(decrement < 0.7, barrier / 5, barrier).clamp_min(1e-12)
    return feasible, unsettled
