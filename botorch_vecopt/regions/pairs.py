"""Discard and cover tests on batches of regions."""

from collections.abc import Sequence

import torch
from torch import Tensor

from botorch_vecopt.order.geometry import Geometry
from botorch_vecopt.order.pareto import weakly_above
from botorch_vecopt.regions.barrier import settle
from botorch_vecopt.regions.shapes import Balls, Boxes, Regions


def may_lead(x: Regions, y: Regions, geometry: Geometry, lead: Tensor) -> Tensor:
    """For aligned pairs: can a point of y exceed a point of x by ``lead`` on every facet?"""
    W = geometry.W
    offset = (y.centre - x.centre) @ W.T - lead
    if isinstance(x, Balls):
        return geometry.distance.at_most(-offset, x.size + y.size)
    possible = (offset + x.support(W) + y.support(W)).amin(1) >= 0
    if isinstance(x, Boxes) and ((W >= 0).all(0) | (W <= 0).all(0)).all():
        return possible  # One corner is the best on every facet.
    hard = (possible & (offset.amin(1) < 0)).nonzero()[:, 0]
    if len(hard):
        pieces = torch.cat([x[hard].pieces(), y[hard].pieces()], dim=1)
        possible[hard], unsettled = settle(offset[hard], W @ pieces)
        for pair in hard[unsettled, None]:
            from botorch_vecopt.regions import programs

            possible[pair] = programs.may_lead(x[pair], y[pair], W, lead)
    return possible


class Pairs:
    """The two tests between arms, by position.

    ``low`` and ``high`` bound the arms' facet values: y surely beats x when ``low[y] ≥ high[x]``.
    """

    def __init__(self, regions: Regions, geometry: Geometry) -> None:
        self.regions, self.geometry = regions, geometry
        self.low, self.high = regions.bounds(geometry.W)

    def plausible(self, x: Tensor, y: Tensor, lead: Tensor) -> Tensor:
        """``len(x) × len(y)``: the pairs that pass the cover test on each facet taken alone.

        An arm does not lead itself, nor one that is known to equal it.
        """
        passing = weakly_above(self.low[x] + lead, self.high[y]) & (x[:, None] != y)
        return passing if lead.any() else passing & ~weakly_above(self.high[y], self.low[x]).T

    def may_lead(self, x: Tensor, y: Tensor, lead: Tensor) -> Tensor:
        """The whole cover test, for aligned pairs of positions."""
        return may_lead(self.regions[x], self.regions[y], self.geometry, lead)


class IntersectedPairs(Pairs):
    """The same tests where an arm's region is the intersection of its regions so far (Algorithm 1)."""

    def __init__(self, histories: Sequence[Regions], geometry: Geometry) -> None:
        from botorch_vecopt.regions import programs

        self._programs, self.geometry = programs, geometry
        # An empty intersection proves that an earlier region missed the mean: the last one stands alone.
        self._histories = [
            history if len(history) == 1 or programs.share_a_point(history) else history[-1:]
            for history in histories
        ]
        self.low, self.high = map(torch.cat, zip(*map(self._bounds, self._histories), strict=True))

    def _bounds(self, history: Regions) -> tuple[Tensor, Tensor]:
        W = self.geometry.W
        if len(history) == 1:
            return history.bounds(W)
        origin = Balls(W.new_zeros(1, W.shape[1]), W.new_zeros(1))
        low = self._programs.worst_advantage(origin, history, W)
        high = -self._programs.worst_advantage(history, origin, W)
        return W.new_tensor(low)[None], W.new_tensor(high)[None]

    def may_lead(self, x: Tensor, y: Tensor, lead: Tensor) -> Tensor:
        pairs = [
            (self._histories[i], self._histories[j]) for i, j in zip(x.tolist(), y.tolist(), strict=True)
        ]
        answers = [
            bool(may_lead(a[-1:], b[-1:], self.geometry, lead))
            and (len(a) + len(b) == 2 or self._programs.may_lead(a, b, self.geometry.W, lead))
            for a, b in pairs
        ]
        return torch.tensor(answers, dtype=torch.bool, device=x.device)
