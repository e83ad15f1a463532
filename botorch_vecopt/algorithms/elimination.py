"""One round of PaVeBa's elimination, for every variant and every kind of region."""

from dataclasses import dataclass

import torch
from torch import Tensor

from botorch_vecopt.order.pareto import any_last, blocks, nondominated, weakly_above
from botorch_vecopt.regions.pairs import Pairs


@dataclass(frozen=True)
class Sets:
    """Boolean masks over the arms. An arm that is neither undecided nor accepted is discarded."""

    undecided: Tensor  # S
    accepted: Tensor  # P
    useful: Tensor  # U: accepted arms that may still decide another
    anchored: Tensor  # arms that stand for one discarded by slack, and so cannot go by slack themselves

    @classmethod
    def opened(cls, count: int, device: torch.device) -> Sets:
        none = torch.zeros(count, dtype=torch.bool, device=device)
        return cls(~none, none, none, none)

    @property
    def active(self) -> Tensor:
        return self.undecided | self.useful


def eliminate(
    pairs: Pairs, sets: Sets, lead: Tensor, slack: Tensor | None = None, anchor: bool = True
) -> Sets:
    """Lines 8 to 12 of Algorithm 1.

    Args:
        lead: εα, by which an arm must be able to lead another to keep it undecided.
        slack: By how much on each facet an arm may fall short of one that it discards.
        anchor: Whether to stop such discards from chaining.
    """
    undecided, anchored = sets.undecided.clone(), sets.anchored.clone()
    active = _where(sets.active)
    front = active[nondominated(pairs.low[active])]

    beaten, by = _first_above(pairs.high, _where(undecided), pairs.low, front, strictly=True)
    undecided[beaten] = False
    anchored[by[anchored[beaten]]] = True
    if slack is not None:
        _discard_by_slack(pairs, front, undecided, anchored, slack, anchor)

    rivals = _where(undecided | sets.useful)
    threatened = _paired(pairs, _where(undecided), rivals, lead, as_leader=False)
    accepted = sets.accepted | (undecided & ~threatened)
    useful = _paired(pairs, _where(accepted), _where(threatened), lead, as_leader=True)
    return Sets(threatened, accepted, useful, anchored)


def _where(mask: Tensor) -> Tensor:
    return mask.nonzero()[:, 0]


def _first_above(
    high: Tensor, arms: Tensor, low: Tensor, front: Tensor, strictly: bool
) -> tuple[Tensor, Tensor]:
    """Those of ``arms`` whose high point lies under the low point of an arm in ``front``, and such an arm."""
    beaten, by = [], []
    # A sample of a long front beats most of the arms that the whole of it does.
    for leaders in (
        (front[:: len(front) // 32], front[:: len(front) // 256], front) if len(front) > 512 else (front,)
    ):
        left, corners = [], low[leaders]
        for part in (arms[part] for part in blocks(len(arms), len(leaders))):
            above = weakly_above(high[part], corners)
            if strictly:
                some = any_last(above)
                above[some] &= ~weakly_above(corners, high[part[some]]).T
            found, which = above.max(1)
            beaten.append(part[found])
            by.append(leaders[which[found]])
            left.append(part[~found])
        arms = torch.cat(left)
    return torch.cat(beaten), torch.cat(by)


def _discard_by_slack(
    pairs: Pairs, front: Tensor, undecided: Tensor, anchored: Tensor, slack: Tensor, anchor: bool
) -> None:
    """Update the two masks in place. Arms of the front go one at a time, lest two discard each other."""
    high = pairs.high - slack
    above = weakly_above(high[front], pairs.low[front]).fill_diagonal_(False)
    staying = torch.ones_like(front, dtype=torch.bool)
    for place in _where(above.any(1) & undecided[front]).tolist():
        by = front[above[place] & staying]
        if len(by) and not anchored[front[place]]:
            staying[place] = undecided[front[place]] = False
            anchored[by[0]] |= anchor
    others = _where((undecided & ~anchored).index_fill(0, front, False))
    beaten, by = _first_above(high, others, pairs.low, front[staying] if anchor else front, strictly=False)
    undecided[beaten] = False
    anchored[by] |= anchor


def _paired(pairs: Pairs, arms: Tensor, others: Tensor, lead: Tensor, as_leader: bool) -> Tensor:
    """A mask of the ``arms`` that may be led by one of ``others``, or may lead one.

    The likeliest partners come first, and an arm drops out once it has one.
    """
    found = torch.zeros(len(pairs.low), dtype=torch.bool, device=arms.device)
    if not len(arms) or not len(others):
        return found

    def plausible(some: Tensor, partners: Tensor) -> Tensor:
        return pairs.plausible(partners, some, lead).T if as_leader else pairs.plausible(some, partners, lead)

    reach = -pairs.low[others] if as_leader else pairs.high[others]
    if len(arms) * len(others) > 2**16:
        # An arm with no partner among the extreme ones has none at all, unless it is one of them.
        extreme = others[nondominated(reach)]
        possible = torch.cat(
            [plausible(arms[part], extreme).any(1) for part in blocks(len(arms), len(extreme))]
        )
        arms = arms[possible | torch.isin(arms, extreme)]
    others = others[reach.sum(1).argsort(descending=True)]
    start = 0
    while len(arms) and start < len(others):
        size = max(min(4 * start, 2**21 // len(arms)), 2**12 // len(arms), 2)
        partners = others[start : start + size]
        i, j = plausible(arms, partners).nonzero().T
        x, y = (partners[j], arms[i]) if as_leader else (arms[i], partners[j])
        found[arms[i][pairs.may_lead(x, y, lead)]] = True
        arms, start = arms[~found[arms]], start + size
    return found
