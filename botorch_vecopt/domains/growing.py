"""Arms that are points of a search space, and the search that adds to them."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from torch import Tensor

from botorch_vecopt.constants import JOINING_GAINS
from botorch_vecopt.domains.base import Domain, Outlook
from botorch_vecopt.domains.space import SearchSpace, keys
from botorch_vecopt.order.pareto import blocks
from botorch_vecopt.problem.draws import feasible_front
from botorch_vecopt.problem.goal import Goal

_SAMPLES, _ROUNDS, _MAX_ADDED = 512, 4, 32


@dataclass(frozen=True, eq=False, kw_only=True)
class SpaceDomain(Domain):
    """Points of a space. If they are only a ``sample`` of it, the pool grows as the run goes."""

    space: SearchSpace
    points: np.ndarray  # K × d
    sample: bool

    @classmethod
    def of(cls, space: SearchSpace, points: np.ndarray, sample: bool, outside: int = 0) -> Self:
        """The first ``outside`` of the ``K × d`` points only inform the model."""
        features, arms = (
            torch.as_tensor(space.features(points), device="cpu"),
            np.arange(outside, len(points)),
        )
        return cls(
            features, features, space.categorical, arms, arms, space=space, points=points, sample=sample
        )

    @property
    def grows(self) -> bool:
        return self.sample

    def refined(
        self,
        outlook: Outlook,
        goal: Goal,
        ranked: np.ndarray,
        answer: np.ndarray | None,
        generator: np.random.Generator,
    ) -> Self:
        scores = outlook(self.space.features(self.points[ranked]))
        found, found_scores = self._search(outlook, goal.num_facets, self.points[ranked], scores, generator)
        fronts = [part[feasible_front(part, goal.num_facets)] for part in scores]
        if answer is not None:
            fronts[0] = scores[0, torch.as_tensor(np.isin(ranked, answer), device=scores.device)]
        gains = JOINING_GAINS if answer is None and goal.tolerance else (1.0, 1.0)
        picks = [_spread(goal, *parts) for parts in zip(found_scores, fronts, gains, strict=True)]
        found, known = found[sorted({*picks[0], *picks[1]})], set(keys(self.points))
        new = [point for point, key in zip(found, keys(found), strict=True) if key not in known]
        return self.of(self.space, np.vstack([self.points, *new]), True, self.candidates[0]) if new else self

    def _search(
        self,
        outlook: Outlook,
        facets: int,
        points: np.ndarray,
        scores: Tensor,
        generator: np.random.Generator,
    ) -> tuple[np.ndarray, Tensor]:
        """Evolve ``n × d`` points with ``2 × n × R`` scores towards the expected and the optimistic front."""
        for step in range(_ROUNDS + 1):
            new = (
                self.space.near(points, _SAMPLES, generator)
                if step
                else self.space.sample(_SAMPLES, generator)
            )
            points = np.concatenate([points, new])
            scores = torch.cat([scores, outlook(self.space.features(new))], dim=1)
            best = feasible_front(scores, facets).any(0)
            if not best.any():  # Nothing looks feasible yet: follow the least violation.
                best[scores[1, :, facets:].amin(1).topk(min(8, len(points))).indices] = True
            points, scores = points[best.numpy()], scores[:, best]
        return points, scores


def _spread(goal: Goal, scores: Tensor, front: Tensor, gain: float) -> list[int]:
    """Of ``n × R`` scores, feasible ones that the ``F × R`` front misses by over ``gain``, worst first."""
    geometry, own, front = goal.geometry, scores[:, : goal.num_facets], front[:, : goal.num_facets]
    gaps = own.new_full((len(own),), torch.inf)
    if len(front):
        gaps = torch.cat(
            [geometry.shortfall(own[s, None], front).amin(1) for s in blocks(len(own), front.numel())]
        )
    gaps[(scores[:, goal.num_facets :] < 0).any(1)] = 0
    picks: list[int] = []
    while len(picks) < _MAX_ADDED and gaps.max() > gain:
        picks.append(int(gaps.argmax()))
        gaps = gaps.minimum(geometry.shortfall(own, own[picks[-1]]))
    return picks
