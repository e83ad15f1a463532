"""A search space: its points, and how to list or sample them."""

import contextlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Self

import numpy as np
import torch
from botorch.exceptions.errors import InfeasibilityError
from botorch.utils.sampling import HitAndRunPolytopeSampler
from scipy.stats import qmc

from botorch_vecopt.domains.parameter import Parameter
from botorch_vecopt.inputs.labels import ROUNDING
from botorch_vecopt.problem.constraints import Relation

MAX_ENUMERATED = 10_000
_MAX_PARTIAL = 400_000  # points that an enumeration may hold before the constraints have thinned them
_MAX_REJECTED = 2**14
_TOLERANCE = 1e-8  # by which a constraint may be broken, as in Ax


@dataclass(frozen=True)
class LinearConstraint:
    """``weights @ point ≤ bound``, or equal to it. It does not bind where one of its terms is inactive."""

    weights: tuple[float, ...]
    bound: float
    equality: bool = False


@dataclass(frozen=True)
class SearchSpace:
    """Points are ``n × d`` arrays with a column per parameter, and NaN where that is inactive."""

    parameters: tuple[Parameter, ...]
    constraints: tuple[LinearConstraint, ...] = ()

    @classmethod
    def of(cls, parameters: Mapping[str, Parameter], relations: Sequence[Relation]) -> Self:
        constraints = (
            LinearConstraint(
                tuple(float(each.weights.get(name, 0)) for name in parameters),
                float(each.bound),
                each.equality,
            )
            for each in relations
        )
        return cls(tuple(parameters.values()), tuple(constraints))

    @property
    def width(self) -> int:
        return len(self.parameters)

    @property
    def categorical(self) -> tuple[int, ...]:
        return tuple(column for column, parameter in enumerate(self.parameters) if not parameter.ordered)

    def features(self, points: np.ndarray) -> np.ndarray:
        """``n × d``: see `Parameter.feature`."""
        return self._each("feature", points)

    def contains(self, points: np.ndarray) -> np.ndarray:
        """``n``: which points may be proposed."""
        return ~np.any(np.hstack([self.misfits(points), self._broken(points)]), axis=1)

    def misfits(self, points: np.ndarray) -> np.ndarray:
        """``n × d``: the values that their parameters do not allow."""
        return ~np.where(self.active(points), self._each("allows", points), np.isnan(points))

    def read(self, numbers: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """``n × d`` numbers as points, with rounding undone, and which of them lack no active parameter."""
        points = numbers.astype(float)
        for column, parameter in zip(points.T, self.parameters, strict=True):
            allowed = parameter.nearest(column).clip(parameter.low, parameter.high)
            close = np.isclose(column, allowed, ROUNDING, 1e-12 * (parameter.high - parameter.low))
            column[close] = allowed[close]
            if parameter.levels is not None:
                column[~close] = np.nan
        active = self.active(points)
        return np.where(active, points, np.nan), ~(np.isnan(points) & active).any(1)

    def active(self, points: np.ndarray) -> np.ndarray:
        """``n × d``: where a parameter's conditions hold."""
        active = np.ones(points.shape, dtype=bool)
        for column, parameter in enumerate(self.parameters):
            for parent, value in parameter.conditions:
                active[:, column] &= np.isin(points[:, parent], value)
        return active

    @lru_cache(maxsize=4)  # noqa: B019 (spaces are small values, and Ax builds an equal one at each call)
    def every(self) -> np.ndarray | None:
        """All points, or None if there are too many."""
        points = np.full((1, self.width), np.nan)
        decided = np.zeros(self.width, dtype=bool)
        for column in sorted(range(self.width), key=lambda column: len(self.parameters[column].conditions)):
            parameter, active = self.parameters[column], self.active(points)[:, column]
            decided[column] = True
            if not active.any():
                continue
            if active.sum() * parameter.size > _MAX_PARTIAL:
                return None
            points = points.repeat(np.where(active, int(parameter.size), 1), axis=0)
            points[self.active(points)[:, column], column] = np.tile(parameter.every(), active.sum())
            points = points[self._may_be_met(points, decided)]
        return points if len(points) <= MAX_ENUMERATED else None

    def sample(self, count: int, generator: np.random.Generator) -> np.ndarray:
        """Up to ``count`` distinct points, spread evenly."""
        sobol, points = qmc.Sobol(self.width, rng=generator), np.empty((0, self.width))
        size = 1 << (count - 1).bit_length()
        while len(points) < count and sobol.num_generated < _MAX_REJECTED:
            drawn = self._each("from_unit", sobol.random(max(size, sobol.num_generated)))
            points = self._valid(np.concatenate([points, drawn]))
        if len(points) < count and self.constraints:
            # The constraints leave too little of the box, or none of its volume.
            found = [points, self._repaired(self._in_polytope(drawn[:count], generator))]
            points = self._valid(np.concatenate([*found, self._repaired(drawn[: 8 * count])]))
        return points[:count]

    def scattered(self, count: int, generator: np.random.Generator) -> np.ndarray:
        """Up to ``count`` random points. They cost less than a `sample`, and are less even."""
        return self._valid(self._repaired(self._each("from_unit", generator.random((count, self.width)))))

    def moved(self, points: np.ndarray, steps: np.ndarray) -> np.ndarray:
        """``n × d`` points after steps on the unit cube, and back in the space.

        If that fails, a point stays.
        """
        found = self._each("from_unit", np.nan_to_num(self._each("to_unit", points)) + steps)
        found = self._repaired(np.where((steps == 0) & ~np.isnan(points), points, found))
        found = np.where(self.active(found), found, np.nan)
        return np.where(self._broken(found).any(1, keepdims=True), points, found)

    def near(self, points: np.ndarray, count: int, generator: np.random.Generator) -> np.ndarray:
        """Up to ``count`` neighbours of ``points``, at several distances. Some land on the faces."""
        shape = count, self.width
        discrete = np.array([parameter.discrete for parameter in self.parameters])
        start, other = self._each("to_unit", points)[generator.integers(len(points), size=(2, count))]
        moved = generator.random(shape) < generator.uniform(min(1 / self.width, 1), 1, (count, 1))
        steps = moved * generator.standard_normal(shape) * np.exp(generator.uniform(-4.5, -0.7, (count, 1)))
        share = (generator.random((count, 1)) < 0.3) * generator.random((count, 1))
        unit = start + steps + share * np.nan_to_num(other - start)
        unit[:, self.categorical] = start[:, self.categorical]
        redrawn = np.isnan(start) | (discrete & (generator.random(shape) < 0.5 / self.width))
        found = self._each("from_unit", np.where(redrawn, generator.random(shape), unit))
        return self._valid(self._repaired(found))

    def _each(self, method: str, points: np.ndarray) -> np.ndarray:
        """Apply each parameter's ``method`` to its column."""
        columns = zip(self.parameters, points.T, strict=True)
        return np.stack([getattr(parameter, method)(column) for parameter, column in columns], axis=1)

    def _valid(self, points: np.ndarray) -> np.ndarray:
        """Switch off inactive parameters, and keep the distinct points that meet the constraints."""
        points = np.where(self.active(points), points, np.nan)
        points = points[~self._broken(points).any(1)]
        return points[np.sort(np.unique(_hashed(points), return_index=True)[1])]

    @cached_property
    def _system(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The ``C × d`` weights, the ``C`` bounds, and which of them are equalities."""
        weights = np.array([limit.weights for limit in self.constraints], float).reshape(-1, self.width)
        bounds = np.array([limit.bound for limit in self.constraints], float)
        return weights, bounds, np.array([limit.equality for limit in self.constraints], dtype=bool)

    @cached_property
    def _box(self) -> np.ndarray:
        """``2 × d``: the least and the greatest values that may be proposed."""
        return np.array(
            [(p.low, p.high) if p.pinned is None else (p.pinned,) * 2 for p in self.parameters], float
        ).T

    def _binding(self, inactive: np.ndarray) -> np.ndarray:
        """``n × C``: the constraints with none of their terms among the ``n × d`` ``inactive``."""
        return inactive.astype(float) @ np.abs(self._system[0]).T == 0

    def _broken(self, points: np.ndarray) -> np.ndarray:
        """``n × C``: the constraints that each point breaks."""
        weights, bounds, equality = self._system
        excess = np.nan_to_num(points) @ weights.T - bounds
        return (np.where(equality, np.abs(excess), excess) > _TOLERANCE) & self._binding(np.isnan(points))

    def _may_be_met(self, points: np.ndarray, decided: np.ndarray) -> np.ndarray:
        """``n``: whether the columns not yet ``decided`` could still bring every sum within its bound."""
        weights, bounds, equality = self._system
        ends = weights * ~decided * self._box[:, None]
        excess = np.nan_to_num(points) @ weights.T - bounds
        over, under = excess + ends.min(0).sum(1) > _TOLERANCE, excess + ends.max(0).sum(1) < -_TOLERANCE
        conditional = np.array([bool(parameter.conditions) for parameter in self.parameters])
        binding = self._binding(np.where(decided, np.isnan(points), conditional))
        return ~((over | (under & equality)) & binding).any(1)

    def _in_polytope(self, points: np.ndarray, generator: np.random.Generator) -> np.ndarray:
        """``points`` with their constrained columns drawn evenly from the polytope, off the grid."""
        (weights, bounds, equality), (low, high) = self._system, self._box
        free, points = weights.any(0) & (high > low), points.copy()
        A, b = torch.tensor(weights[:, free]), torch.tensor(bounds - weights[:, ~free] @ low[~free])[:, None]
        # A polytope that is empty or a single point is left to `_repaired`.
        if np.linalg.matrix_rank(weights[equality][:, free]) < free.sum():
            with contextlib.suppress(InfeasibilityError):
                sampler = HitAndRunPolytopeSampler(
                    inequality_constraints=(A[~equality], b[~equality]),
                    equality_constraints=(A[equality], b[equality]) if equality.any() else None,
                    bounds=torch.tensor(self._box[:, free]),
                    n_thinning=8,
                    seed=int(generator.integers(2**31)),
                )
                points[:, free] = sampler.draw(len(points)).numpy()
        return points

    def _repaired(self, points: np.ndarray) -> np.ndarray:
        """``points`` moved onto the constraints that they break, and onto the grid. Some attempts fail.

        Each pass projects a point's free columns. It then holds those that left the box at its faces or, if
        none did, one discrete column at its nearest value, and the others make up for that in the next pass.
        """
        if not self.constraints:
            return points
        (weights, bounds, equality), (low, high) = self._system, self._box
        discrete = np.array([parameter.discrete for parameter in self.parameters])
        binding = self._binding(~self.active(points))
        free, held = np.tile(weights.any(0) * (high - low), (len(points), 1)), binding & equality
        for _ in range(int(weights.any(0).sum()) + len(weights) + 1):
            held = held | (binding & self._broken(points))
            inverse = np.linalg.pinv(held[:, :, None] * weights * free[:, None])
            points = points - free * (inverse @ (held * (points @ weights.T - bounds))[..., None])[..., 0]
            outside = (points < low) | (points > high)
            open_grid = discrete & (free > 0) & ~outside.any(1, keepdims=True)
            rounded = open_grid & (open_grid.cumsum(1) == 1)
            points = np.where(rounded, self._each("nearest", points), points).clip(low, high)
            free = free * ~(outside | rounded)
            if not (outside.any() or rounded.any() or (binding & ~held & self._broken(points)).any()):
                break
        return self._each("nearest", points)


def keys(points: np.ndarray) -> list[bytes]:
    """Hashable forms of ``n × d`` points, equal for equal points."""
    return _hashed(points).tolist()


def _hashed(points: np.ndarray) -> np.ndarray:
    """Each row's bytes. The sum turns −0 into 0."""
    return np.ascontiguousarray(np.nan_to_num(points + 0.0, nan=np.inf)).view(f"V{8 * points.shape[1]}")[:, 0]
