"""Arms that are points of a search space, and the searches that add to them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from botorch_vecopt.constants import FIRST_POOL, JOINING_GAINS
from botorch_vecopt.domains.ascent import ascend
from botorch_vecopt.domains.base import Domain, Outlook
from botorch_vecopt.domains.known import Known, known_values
from botorch_vecopt.domains.search_space import SearchSpace, keys
from botorch_vecopt.order.pareto import blocks, nondominated
from botorch_vecopt.problem.draws import feasible_front
from botorch_vecopt.problem.goal import Goal, deviations
from botorch_vecopt.problem.improvement import Improvement

_SAMPLES, _ROUNDS, _MAX_ADDED = 512, 4, 32
_RAW_SAMPLES, _STARTS = 128, 5


def first_pool(space: SearchSpace, seed: int) -> tuple[np.ndarray, bool]:
    """The ``n × d`` points to start from, and whether they are only a sample of the space."""
    if (every := space.every()) is not None:
        return every, False
    return space.sample(FIRST_POOL, np.random.default_rng(seed)), True


@dataclass(frozen=True, eq=False, kw_only=True)
class SpaceDomain(Domain):
    """Points of a space. If they are only a ``sample`` of it, the pool grows as the run goes."""

    space: SearchSpace
    points: np.ndarray  # K × d
    sample: bool
    known_at: Callable[[np.ndarray], np.ndarray] | None = None  # ``n × d`` points to ``n × k`` known metrics

    @classmethod
    def of(cls, space: SearchSpace, points: np.ndarray, sample: bool, outside: int = 0) -> Self:
        """The first ``outside`` of the ``K × d`` points only inform the model."""
        features = torch.as_tensor(space.features(points), device="cpu")
        arms = np.arange(outside, len(points))
        return cls(
            features, features, space.categorical, arms, arms, space=space, points=points, sample=sample
        )

    def knowing(
        self,
        known: Known,
        names: Sequence[str],
        parameterizations: Callable[[np.ndarray], list[dict[str, Any]]],
    ) -> Self:
        """This domain, with the metrics ``names`` known at every point of the space."""
        if not names:
            return self
        known_at = partial(_known_at, known, names, parameterizations)
        return replace(self, known_at=known_at, known=self.features.new_tensor(known_at(self.points)))

    @property
    def grows(self) -> bool:
        return self.sample

    def _with(self, found: np.ndarray) -> Self:
        """This domain with those of the ``n × d`` points that it lacks, or else itself."""
        present = set(keys(self.points))
        new = [
            point for key, point in dict(zip(keys(found), found, strict=True)).items() if key not in present
        ]
        if not new:
            return self
        points = np.vstack([self.points, *new])
        features = self.features.new_tensor(self.space.features(points))
        arms, known = np.arange(self.candidates[0], len(points)), self._known(points[len(self) :])
        known = None if known is None or self.known is None else torch.cat([self.known, known])
        return replace(
            self,
            features=features,
            linear_features=features,
            candidates=arms,
            ranked=arms,
            points=points,
            known=known,
        )

    def _predicted(self, outlook: Outlook, points: np.ndarray) -> tuple[Tensor, Tensor, Tensor]:
        return outlook(self.features.new_tensor(self.space.features(points)), self._known(points))

    def _known(self, points: np.ndarray) -> Tensor | None:
        return None if self.known_at is None else self.features.new_tensor(self.known_at(points))

    def climbed(
        self, outlook: Outlook, improvement: Improvement, ranked: np.ndarray, generator: np.random.Generator
    ) -> Self:
        def criterion(points: np.ndarray) -> np.ndarray:
            mean, covariance, viable = self._predicted(outlook, points)
            return (improvement(mean, covariance) - 1e9 * ~viable).cpu().numpy()

        points = self.points[ranked[-2 * _RAW_SAMPLES :]]
        values = criterion(points)
        raw = np.vstack(
            [
                self.space.near(points[np.argsort(-values)[:_STARTS]], _RAW_SAMPLES, generator),
                self.space.scattered(_RAW_SAMPLES, generator),
            ]
        )
        points, values = np.vstack([points, raw]), np.append(values, criterion(raw) if len(raw) else [])
        found = ascend(self.space, criterion, self._starts(points, values))[0]
        mean, covariance, viable = self._predicted(outlook, found)
        return self._with(found[(improvement.worthwhile(mean, covariance) & viable).cpu().numpy()])

    def _starts(self, points: np.ndarray, values: np.ndarray) -> np.ndarray:
        """The best few of ``n × d`` points, no two of them close together."""
        features = self.space.features(points)
        picks: list[np.intp] = []
        while len(picks) < _STARTS and values.max() > -np.inf:
            picks.append(values.argmax())
            values = np.where(np.abs(features - features[picks[-1]]).max(1) < 0.15, -np.inf, values)
        return points[picks]

    def refined(
        self,
        outlook: Outlook,
        goal: Goal,
        ranked: np.ndarray,
        answer: np.ndarray | None,
        generator: np.random.Generator,
    ) -> Self:
        scores = self._scores(outlook, goal, self.points[ranked])
        found, found_scores = self._evolved(outlook, goal, self.points[ranked], scores, generator)
        fronts = [part[feasible_front(part, goal.num_facets)] for part in scores]
        if answer is not None:
            held = scores[0, torch.as_tensor(np.isin(ranked, answer), device=scores.device)]
            fronts[0] = held[nondominated(held[:, : goal.num_facets])] if len(held) else held
        gains = JOINING_GAINS if answer is None and goal.tolerance else (1.0, 1.0)
        picks = [_spread(goal, *parts) for parts in zip(found_scores, fronts, gains, strict=True)]
        return self._with(found[sorted({*picks[0], *picks[1]})])

    def _scores(self, outlook: Outlook, goal: Goal, points: np.ndarray) -> Tensor:
        """``2 × n × R``: the expected and the optimistic scores. Points that would fail are far behind."""
        mean, covariance, viable = self._predicted(outlook, points)
        expected = goal.scores(mean) - 1e9 * ~viable[:, None]
        return torch.stack([expected, expected + deviations(covariance, goal.rows)])

    def _evolved(
        self, outlook: Outlook, goal: Goal, points: np.ndarray, scores: Tensor, generator: np.random.Generator
    ) -> tuple[np.ndarray, Tensor]:
        """Evolve ``n × d`` points with ``2 × n × R`` scores towards the expected and the optimistic front."""
        for step in range(_ROUNDS + 1):
            new = (
                self.space.near(points, _SAMPLES, generator)
                if step
                else self.space.scattered(_SAMPLES, generator)
            )
            if len(new):
                points = np.vstack([points, new])
                scores = torch.cat([scores, self._scores(outlook, goal, new)], 1)
            best = feasible_front(scores, goal.num_facets).any(0)
            if not best.any():  # Nothing looks feasible yet: follow the least violation.
                best[scores[1, :, goal.num_facets :].amin(1).topk(min(8, len(points))).indices] = True
            points, scores = points[best.numpy()], scores[:, best]
        return points, scores


def _known_at(
    known: Known,
    names: Sequence[str],
    parameterizations: Callable[[np.ndarray], list[dict[str, Any]]],
    points: np.ndarray,
) -> np.ndarray:
    return known_values(known, names, parameterizations(points))


def _spread(goal: Goal, scores: Tensor, front: Tensor, gain: float) -> list[int]:
    """Of ``n × R`` scores, feasible ones that the ``F × R`` front misses by over ``gain``, worst first.

    A bound on each miss orders them, so that no solver is called for a pair of points.
    """
    distance, own, front = goal.geometry.distance, scores[:, : goal.num_facets], front[:, : goal.num_facets]

    def missed(points: Tensor, by: Tensor) -> Tensor:
        excess = (points[:, None] - by).clamp_min(0)
        return ((excess / distance.axis).amax(-1) * ~distance.at_most(excess, gain)).amin(1)

    gaps = own.new_full((len(own),), torch.inf)
    if len(front):
        gaps = torch.cat([missed(own[part], front) for part in blocks(len(own), front.numel())])
    gaps[(scores[:, goal.num_facets :] < 0).any(1)] = 0
    left = gaps.nonzero()[:, 0]
    picks: list[int] = []
    while len(picks) < _MAX_ADDED and len(left):
        picks.append(int(left[gaps[left].argmax()]))
        gaps[left] = gaps[left].minimum(((own[left] - own[picks[-1]]) / distance.axis).amax(1))
        left = left[gaps[left] > gain]
    return picks
