"""Non-dominated filters on facet values, where the cone's order is the componentwise one."""

import moocore
import numpy as np
import torch
from torch import Tensor

_MAX_PAIRWISE = 32


def facet_values(Y: Tensor, W: Tensor) -> Tensor:
    """``Y @ W.T`` for a ``K × D`` matrix, with values that differ only by rounding made equal.

    Outcomes that lie exactly on a stated trade-off would otherwise be ordered by their last bits.
    """
    Z = Y @ W.T
    mixed = (W != 0).sum(1) > 1
    if len(Y) < 2 or not mixed.any():
        return Z
    ranked, order = Z.sort(0)
    error = (2e-15 * mixed * (Y.abs() @ W.abs().T)).gather(0, order)
    rows = torch.arange(len(Y), device=Y.device)[:, None].expand_as(Z).clone()
    rows[1:] *= ranked.diff(dim=0) > error[1:]
    return Z.scatter(0, order, ranked.gather(0, rows.cummax(0).values))


def nondominated(Z: Tensor) -> Tensor:
    """Which rows of ``... × K × N`` no other row dominates. Equal rows are all kept."""
    count, facets = Z.shape[-2:]
    if count <= _MAX_PAIRWISE:
        holds = weakly_above(Z, Z)
        return ~(holds & ~holds.mT).any(-1)
    if facets == 2 and Z.ndim == 3:
        first, order = Z[..., 0].sort(descending=True)
        second = Z[..., 1].gather(1, order)
        best = second.cummax(1).values
        if not (first.diff() == 0).any():
            kept = torch.ones_like(order, dtype=torch.bool)
            kept[:, 1:] = second[:, 1:] > best[:, :-1]
            return kept.scatter(1, order, kept)
    tables = np.ascontiguousarray((-Z).cpu().numpy()).reshape(-1, count, facets)
    masks = np.stack([moocore.is_nondominated(table, keep_weakly=True) for table in tables])
    return torch.as_tensor(masks, device=Z.device).reshape(Z.shape[:-1])


def weakly_above(lower: Tensor, upper: Tensor, strictly: bool = False) -> Tensor:
    """``[..., i, j]``: is ``upper[..., j, :]`` at least (or above) ``lower[..., i, :]`` on every facet?"""
    compare = np.greater if strictly else np.greater_equal  # NumPy's are the faster ones on a CPU.
    uppers, lowers = (part.movedim(-1, 0).contiguous().cpu().numpy() for part in (upper, lower))
    holds = compare(uppers[0][..., None, :], lowers[0][..., None])
    for facet in range(1, len(uppers)):
        # Follow the few pairs that are left.
        if facet % 4 == 0 and 40 * np.count_nonzero(holds) < holds.size:
            *batch, rows, columns = left = np.unravel_index(np.flatnonzero(holds), holds.shape)
            highs, lows = (
                np.broadcast_to(
                    np.moveaxis(part[facet:], 0, -1), (*holds.shape[:-2], part.shape[-1], len(part) - facet)
                )
                for part in (uppers, lowers)
            )
            holds[left] = compare(highs[*batch, columns], lows[*batch, rows]).all(-1)
            break
        holds &= compare(uppers[facet][..., None, :], lowers[facet][..., None])
    return torch.as_tensor(holds, device=lower.device)


def any_last(mask: Tensor) -> Tensor:
    """``mask.any(-1)``, several times faster on a CPU."""
    return mask.view(torch.uint8).amax(-1).bool()


def blocks(count: int, cost_each: int) -> list[slice]:
    """Slices of ``range(count)`` small enough that ``cost_each`` numbers per row stay a few megabytes."""
    step = max(1, 2**21 // max(1, cost_each))
    return [slice(start, start + step) for start in range(0, max(count, 1), step)]
