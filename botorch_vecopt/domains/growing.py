"""Arms that are points of a search space, and the searches that add to them."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from botorch_vecopt.constants import FIRST_POOL, JOINING_GAINS, SURE
from botorch_vecopt.domains.ascent import ascend
from botorch_vecopt.domains.axis import categorical, encode
from botorch_vecopt.domains.base import Domain, Outlook
from botorch_vecopt.domains.known import Known, known_constraints, known_values
from botorch_vecopt.domains.sampling import every_point, near, sample, scattered
from botorch_vecopt.domains.search_space import Parameters, SearchSpace, keys
from botorch_vecopt.order.pareto import blocks, nondominated
from botorch_vecopt.problem.draws import feasible_front
from botorch_vecopt.problem.goal import Goal, deviations
from botorch_vecopt.problem.improvement import Improvement
from botorch_vecopt.problem.problem import Problem

_SAMPLES, _ROUNDS, _MAX_ADDED = 512, 4, 32
_RAW_SAMPLES, _STARTS = 128, 5
_FEW_POINTS = FIRST_POOL // 8  # A pool with fewer that may be proposed gets more.
_FEASIBILITY_ROUNDS = 24


def first_pool(space: SearchSpace, seed: int) -> tuple[np.ndarray, bool]:
    """The ``n × d`` points to start from, and whether they are only a sample of the space."""
    if (points := every_point(space)) is not None:
        return points, False
    return sample(space, FIRST_POOL, np.random.default_rng(seed)), True


@dataclass(frozen=True)
class Facts:
    """What is known of any point of a space, without evaluating it."""

    space: SearchSpace
    problem: Problem
    known: Known
    exclude: Sequence[Mapping[str, Any]] = ()  # A point that has all values of one of these is left out.
    complete: Callable[[Parameters], Parameters] | None = None  # adds what a host derives from a point
    ran_as: Mapping[bytes, Parameters] = field(default_factory=dict)  # by point: what its trial was given

    def parameterizations(self, points: np.ndarray) -> list[Parameters]:
        rows = self.space.parameterizations(points)
        if self.complete is not None:
            rows = [self.complete(row) for row in rows]
        return [self.ran_as.get(key, row) for key, row in zip(keys(points), rows, strict=True)]

    def known_at(self, points: np.ndarray) -> np.ndarray:
        """``n × k``: the known metrics. They are NaN on a branch that no trial has shown."""
        if not self.problem.known:
            return np.empty((len(points), 0))
        guessed = np.array([self.space.inferred and key not in self.ran_as for key in keys(points)])
        return known_values(self.known, self.problem.known, self.parameterizations(points), guessed)

    def excluded(self, points: np.ndarray) -> np.ndarray:
        """``n``."""
        excluded = np.zeros(len(points), dtype=bool)
        for values in self.exclude:
            excluded |= self.space.having(values, points)
        return excluded


@dataclass(frozen=True, eq=False, kw_only=True)
class SpaceDomain(Domain):
    """Points of a space. If they are only a ``sample`` of it, the pool grows as the run goes."""

    facts: Facts
    points: np.ndarray  # K × d
    sample: bool

    @classmethod
    def of(
        cls, facts: Facts, points: np.ndarray, sample: bool, outside: int = 0, known: np.ndarray | None = None
    ) -> Self:
        """The first ``outside`` of the ``K × d`` points only inform the model."""
        space = facts.space
        features = torch.as_tensor(encode(space.axes, points), device="cpu")
        arms = np.arange(outside, len(points))
        known = facts.known_at(points) if known is None else known
        barred = ~space.system.met(points) | ~known_constraints(facts.problem).met(known)
        barred[:outside] = False
        return cls(
            features=features,
            linear_features=features,
            categorical=categorical(space.axes),
            candidates=arms,
            ranked=arms,
            known=features.new_tensor(np.nan_to_num(known)) if facts.problem.known else None,
            barred=barred,
            excluded=facts.excluded(points),
            unexplored=np.isnan(known).any(1),
            inferred=space.inferred,
            exact=space.exact,
            facts=facts,
            points=points,
            sample=sample,
        )

    @property
    def space(self) -> SearchSpace:
        return self.facts.space

    @property
    def grows(self) -> bool:
        return self.sample

    def _with(self, found: np.ndarray) -> Self:
        """This domain with those of the ``n × d`` points that it lacks, or else itself."""
        present = set(keys(self.points))
        distinct = dict(zip(keys(found), found, strict=True))
        new = np.array([point for key, point in distinct.items() if key not in present])
        if not len(new):
            return self
        known = None
        if self.known is not None:
            earlier = np.where(np.asarray(self.unexplored)[:, None], np.nan, self.known.numpy())
            known = np.vstack([earlier, self.facts.known_at(new)])
        outside = len(self) - len(self.candidates)
        return self.of(self.facts, np.vstack([self.points, new]), self.sample, outside, known)

    def with_feasible_points(self) -> Self:
        """This domain with more points, if few of its sample meet the constraints on known metrics.

        Random points are tried first, since they are spread evenly. The least violation is then followed.
        """
        system = known_constraints(self.facts.problem)
        wanted = _FEW_POINTS - int(np.count_nonzero(~np.asarray(self.barred)[self.candidates]))
        if not (self.sample and len(system.bounds)) or wanted <= 0:
            return self
        generator = np.random.default_rng([self.facts.problem.seed, len(self)])
        points = self.points[self.candidates]
        known = self.facts.known_at(points)
        scale = system.margins(known).std(0) + 1e-300
        found = points[:0]
        for step in range(_FEASIBILITY_ROUNDS):
            if step < _FEASIBILITY_ROUNDS // 3:
                new = scattered(self.space, _SAMPLES, generator)
            else:
                margins = np.where(np.isnan(known).any(1), -np.inf, (system.margins(known) / scale).min(1))
                leading = points[np.argsort(-margins)[: max(len(found), 2 * _STARTS)]]
                new = near(self.space, leading, _SAMPLES, generator)
            new_known = self.facts.known_at(new)
            points = np.vstack([points, new])
            known = np.vstack([known, new_known])
            feasible = system.met(new_known) & ~np.isnan(new_known).any(1)
            found = np.vstack([found, new[feasible]])
            if len(found) >= FIRST_POOL // 2:
                break
        return self._with(found[:FIRST_POOL])

    def holding(self, values: Mapping[str, Any]) -> np.ndarray:
        return self.space.holding(values).contains(self.points)

    def with_held_points(
        self, values: Mapping[str, Any], untried: np.ndarray, generator: np.random.Generator
    ) -> Self:
        if not self.sample or np.count_nonzero(self.holding(values) & untried) >= _FEW_POINTS // 4:
            return self
        held = self.space.holding(values)
        if any(np.isnan(axis.pinned) for axis in held.axes if axis.pinned is not None):
            return self
        found = sample(held, _FEW_POINTS, generator)
        return self._with(found[self.space.contains(found)])

    def _predicted(self, outlook: Outlook, points: np.ndarray) -> tuple[Tensor, Tensor, Tensor]:
        """The `Outlook` at ``n × d`` points. One that could not be ranked is not viable."""
        features = self.features.new_tensor(encode(self.space.axes, points))
        known = self.facts.known_at(points)
        mean, covariance, viable = outlook(
            features, None if self.known is None else features.new_tensor(np.nan_to_num(known))
        )
        unranked = np.isnan(known).any(1) | self.facts.excluded(points)
        return mean, covariance, viable & torch.as_tensor(~unranked, device=viable.device)

    def surveyed(self, outlook: Outlook, generator: np.random.Generator) -> tuple[Tensor, Tensor]:
        mean, covariance, viable = self._predicted(outlook, scattered(self.space, _SAMPLES, generator))
        return mean[viable], covariance[viable]

    def climbed(
        self,
        outlook: Outlook,
        improvement: Improvement,
        ranked: np.ndarray,
        generator: np.random.Generator,
        held: Mapping[str, Any] | None = None,
    ) -> Self:
        def criterion(points: np.ndarray) -> np.ndarray:
            mean, covariance, viable = self._predicted(outlook, points)
            return (improvement(mean, covariance) - 1e9 * ~viable).cpu().numpy()

        space = self.space.holding(held) if held else self.space
        points = self.points[ranked[-2 * _RAW_SAMPLES :]]
        values = criterion(points)
        leading = points[np.argsort(-values)[:_STARTS]]
        raw = np.vstack(
            [near(space, leading, _RAW_SAMPLES, generator), scattered(space, _RAW_SAMPLES, generator)]
        )
        if len(raw):
            points = np.vstack([points, raw])
            values = np.append(values, criterion(raw))
        found = ascend(space, criterion, self._starts(points, values))[0]
        mean, covariance, viable = self._predicted(outlook, found)
        worthwhile = improvement.worthwhile(mean, covariance) & viable
        return self._with(found[worthwhile.cpu().numpy()])

    def _starts(self, points: np.ndarray, values: np.ndarray) -> np.ndarray:
        """The best few of ``n × d`` points, no two of them close together."""
        features = encode(self.space.axes, points)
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
        # Before a stop, any point that has not been ruled out must join the pool and be judged with it.
        score = partial(self._scores, outlook, goal, 1.0 if answer is None else SURE)
        scores = score(self.points[ranked])
        found, found_scores = self._evolved(score, goal, self.points[ranked], scores, generator)
        fronts = [part[feasible_front(part, goal.num_facets)] for part in scores]
        if answer is not None:
            held = scores[0, torch.as_tensor(np.isin(ranked, answer), device=scores.device)]
            fronts[0] = held[nondominated(held[:, : goal.num_facets])] if len(held) else held
        gains = JOINING_GAINS if answer is None and goal.tolerance else (1.0, 1.0)
        picks = [_spread(goal, *parts) for parts in zip(found_scores, fronts, gains, strict=True)]
        return self._with(found[sorted({*picks[0], *picks[1]})])

    def _scores(self, outlook: Outlook, goal: Goal, reach: float, points: np.ndarray) -> Tensor:
        """``2 × n × R``: the expected scores, and those ``reach`` deviations higher.

        Points that would fail are far behind.
        """
        mean, covariance, viable = self._predicted(outlook, points)
        expected = goal.scores(mean) - 1e9 * ~viable[:, None]
        return torch.stack([expected, expected + reach * deviations(covariance, goal.rows)])

    def _evolved(
        self,
        score: Callable[[np.ndarray], Tensor],
        goal: Goal,
        points: np.ndarray,
        scores: Tensor,
        generator: np.random.Generator,
    ) -> tuple[np.ndarray, Tensor]:
        """Evolve ``n × d`` points with ``2 × n × R`` scores towards the expected and the optimistic front."""
        for step in range(_ROUNDS + 1):
            if step:
                new = near(self.space, points, _SAMPLES, generator)
            else:
                new = scattered(self.space, _SAMPLES, generator)
            if len(new):
                points = np.vstack([points, new])
                scores = torch.cat([scores, score(new)], 1)
            best = feasible_front(scores, goal.num_facets).any(0)
            if not best.any():  # Nothing looks feasible yet: follow the least violation.
                best[scores[1, :, goal.num_facets :].amin(1).topk(min(8, len(points))).indices] = True
            points = points[best.numpy()]
            scores = scores[:, best]
        return points, scores


def _spread(goal: Goal, scores: Tensor, front: Tensor, gain: float) -> list[int]:
    """Of ``n × R`` scores, feasible ones that the ``F × R`` front misses by over ``gain``, worst first.

    A bound on each miss orders them, so that no solver is called for a pair of points.
    """
    distance = goal.geometry.distance
    own = scores[:, : goal.num_facets]
    front = front[:, : goal.num_facets]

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
