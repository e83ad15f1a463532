"""A local search for the set that has the fewest faults over many draws."""

from typing import NamedTuple

import torch
from torch import Tensor

_MAX_FLIPS = 200


class Links(NamedTuple):
    """``L`` triples: in this draw, this arm accounts for the optimum of this rank in the draw's front."""

    draw: Tensor
    rank: Tensor
    arm: Tensor


def local_search(chosen: Tensor, price: Tensor, bad: Tensor, links: Links, optima: Tensor) -> Tensor:
    """Flip arms in and out while that lowers the mean of log(1 + faults), plus the arms' prices.

    The logarithm still guides the search when no set succeeds in any draw.

    Args:
        chosen: ``A``: the set to start from, as a mask.
        price: ``A``: the cost of holding each arm.
        bad: ``S × A``: where holding an arm is a fault.
        links: Which arms account for which optima.
        optima: ``S × F``: the ranks that are filled in each draw's front.

    Returns:
        ``A``: the set found, as a mask.
    """
    (count, width), bad, chosen = optima.shape, bad.long(), chosen.clone()
    optimum_of, cell_of = links.draw * width + links.rank, links.draw * len(chosen) + links.arm
    cost = torch.arange(width + len(chosen) + 2, dtype=price.dtype, device=price.device).log1p()
    num_optima = optima.sum(1)
    for _ in range(_MAX_FLIPS):
        held = chosen[links.arm].long()
        cover = held.new_zeros(count * width).index_add_(0, optimum_of, held)
        faults = num_optima - (cover.view(count, width) > 0).sum(1) + (bad * chosen).sum(1)
        # The optima that an arm alone accounts for, or would if it were added.
        decisive = (cover[optimum_of] == held).long()
        alone = bad.new_zeros(bad.numel()).index_add_(0, cell_of, decisive).view_as(bad)
        sign = 1 - 2 * chosen.long()
        change = cost[faults[:, None] + sign * (bad - alone)].mean(0) - cost[faults].mean() + sign * price
        change, order = change.sort(stable=True)
        improving = int((change < -1e-12).sum())
        if not improving:
            break
        chosen[order[: 1 + improving // 16]] ^= True
    return chosen
