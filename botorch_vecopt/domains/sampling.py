"""Listing, sampling and moving the points of a search space, within its constraints."""

import contextlib
from functools import lru_cache

import numpy as np
import torch
from botorch.exceptions.errors import InfeasibilityError
from botorch.utils.sampling import HitAndRunPolytopeSampler
from scipy.stats import qmc

from botorch_vecopt.domains.axis import Axis, by_axis, categorical
from botorch_vecopt.domains.search_space import SearchSpace, row_bytes
from botorch_vecopt.problem.constraints import rounding

MAX_ENUMERATED = 10_000
_MAX_PARTIAL = 400_000  # points that an enumeration may hold before the constraints have thinned them
_MAX_REJECTED = 2**14


@lru_cache(maxsize=4)  # Ax and Optuna build an equal space at each call.
def every_point(space: SearchSpace) -> np.ndarray | None:
    """All points, or None if there are too many."""
    points = np.full((1, space.width), np.nan)
    decided = np.zeros(space.width, dtype=bool)
    for column in sorted(range(space.width), key=lambda column: len(space.axes[column].conditions)):
        axis = space.axes[column]
        active = space.active(points)[:, column]
        decided[column] = True
        if not active.any():
            continue
        if active.sum() * axis.size > _MAX_PARTIAL:
            return None
        points = points.repeat(np.where(active, int(axis.size), 1), axis=0)
        points[space.active(points)[:, column], column] = np.tile(axis.every(), active.sum())
        points = points[_may_be_met(space, points, decided)]
    points = points[space.system.met(points)]
    return points if len(points) <= MAX_ENUMERATED else None


def sample(space: SearchSpace, count: int, generator: np.random.Generator) -> np.ndarray:
    """Up to ``count`` distinct points, spread evenly."""
    sobol = qmc.Sobol(space.width, rng=generator)
    points = np.empty((0, space.width))
    size = 1 << (count - 1).bit_length()
    while len(points) < count and sobol.num_generated < _MAX_REJECTED:
        drawn = by_axis(Axis.from_unit, space.axes, sobol.random(max(size, sobol.num_generated)))
        points = _valid(space, np.concatenate([points, drawn]))
    if len(points) < count and space.constraints:
        # The constraints leave too little of the box, or none of its volume.
        inside = _repaired(space, _in_polytope(space, drawn[:count], generator))
        on_faces = _repaired(space, drawn[: 8 * count])
        points = _valid(space, np.concatenate([points, inside, on_faces]))
    return points[:count]


def scattered(space: SearchSpace, count: int, generator: np.random.Generator) -> np.ndarray:
    """Up to ``count`` random points. They cost less than a `sample`, and are less even."""
    drawn = by_axis(Axis.from_unit, space.axes, generator.random((count, space.width)))
    return _valid(space, _repaired(space, drawn))


def moved(space: SearchSpace, points: np.ndarray, steps: np.ndarray) -> np.ndarray:
    """``n × d`` points after steps on the unit cube, and back in the space. If that fails, a point stays."""
    unit = np.nan_to_num(by_axis(Axis.to_unit, space.axes, points))
    found = by_axis(Axis.from_unit, space.axes, unit + steps)
    found = _repaired(space, np.where((steps == 0) & ~np.isnan(points), points, found))
    found = np.where(space.active(found), found, np.nan)
    return np.where(space.system.broken(found).any(1, keepdims=True), points, found)


def near(space: SearchSpace, points: np.ndarray, count: int, generator: np.random.Generator) -> np.ndarray:
    """Up to ``count`` neighbours of ``n × d`` points, at several distances. Some land on the faces."""
    shape = count, space.width
    start, other = by_axis(Axis.to_unit, space.axes, points)[generator.integers(len(points), size=(2, count))]
    moving = generator.random(shape) < generator.uniform(min(1 / space.width, 1), 1, (count, 1))
    steps = moving * generator.standard_normal(shape) * np.exp(generator.uniform(-4.5, -0.7, (count, 1)))
    crossover = (generator.random((count, 1)) < 0.3) * generator.random((count, 1))
    unit = start + steps + crossover * np.nan_to_num(other - start)
    codes = categorical(space.axes)
    unit[:, codes] = start[:, codes]
    redrawn = np.isnan(start) | (_discrete(space) & (generator.random(shape) < 0.5 / space.width))
    found = by_axis(Axis.from_unit, space.axes, np.where(redrawn, generator.random(shape), unit))
    return _valid(space, _repaired(space, found))


def _discrete(space: SearchSpace) -> np.ndarray:
    return np.array([axis.discrete for axis in space.axes])


def _valid(space: SearchSpace, points: np.ndarray) -> np.ndarray:
    """Switch off inactive parameters, and keep the distinct points that meet the constraints."""
    points = np.where(space.active(points), points, np.nan)
    points = points[space.system.met(points)]
    first = np.unique(row_bytes(points), return_index=True)[1]
    return points[np.sort(first)]


def _box(space: SearchSpace) -> np.ndarray:
    """``2 × d``: the least and the greatest numbers that may be proposed."""
    ends = [(axis.low, axis.high) if axis.pinned is None else (axis.pinned,) * 2 for axis in space.axes]
    return np.array(ends, dtype=float).T


def _may_be_met(space: SearchSpace, points: np.ndarray, decided: np.ndarray) -> np.ndarray:
    """``n``: whether the columns not yet ``decided`` could still bring every sum within its bound."""
    system = space.system
    box = _box(space)
    ends = system.weights * ~decided * box[:, None]
    slack = rounding(box, system.weights).sum(0) + rounding(np.nan_to_num(points), system.weights)
    margins = system.margins(points)
    too_low = margins + ends.max(0).sum(1) < -slack
    too_high = (margins + ends.min(0).sum(1) > slack) & system.equality
    conditional = np.array([bool(axis.conditions) for axis in space.axes])
    binding = system.binding(np.where(decided, np.isnan(points), conditional))
    return ~((too_low | too_high) & binding).any(1)


def _tightened(space: SearchSpace) -> np.ndarray:
    """``2 × d``: the `_box`, less what any one constraint rules out."""
    system = space.system
    low, high = _box(space)
    for weights, bound in zip(system.weights, system.bounds, strict=True):
        best = np.where(weights > 0, high, low)
        with np.errstate(divide="ignore", invalid="ignore"):
            edge = best - max(weights @ best - bound, 0) / weights
        low = np.where(weights > 0, np.maximum(low, edge), low)
        high = np.where(weights < 0, np.minimum(high, edge), high)
    return np.stack([low, high])


def _in_polytope(space: SearchSpace, points: np.ndarray, generator: np.random.Generator) -> np.ndarray:
    """``points`` with their constrained columns drawn evenly from the polytope, off the grid.

    The sampler's tolerances are absolute, so it works on the unit cube of the tightened box.
    """
    system = space.system
    equality = system.equality
    low, high = _tightened(space)
    constrained = system.weights.any(0)
    free = constrained & (high > low)
    rows = -(system.weights * (high - low))[:, free]
    lengths = np.abs(rows).max(1, keepdims=True, initial=0)
    lengths[lengths == 0] = 1
    A = torch.tensor(rows / lengths)
    b = torch.tensor(system.margins(low[None]).T / lengths)
    points = np.where(constrained & ~free, low, points)
    # A polytope that is empty or a single point is left to `_repaired`.
    if np.linalg.matrix_rank(rows[equality]) < free.sum():
        with contextlib.suppress(InfeasibilityError):
            equal = torch.as_tensor(equality)
            sampler = HitAndRunPolytopeSampler(
                inequality_constraints=(A[~equal], b[~equal]),
                equality_constraints=(A[equal], b[equal]) if equality.any() else None,
                bounds=A.new_tensor([[0], [1]]).repeat(1, free.sum()),
                n_thinning=8,
                seed=int(generator.integers(2**31)),
            )
            points[:, free] = low[free] + (high - low)[free] * sampler.draw(len(points)).numpy()
    return points


def _repaired(space: SearchSpace, points: np.ndarray) -> np.ndarray:
    """``points`` moved onto the constraints that they break, and onto the grid. Some attempts fail.

    Each pass projects a point's free columns. It then holds those that left the box at its faces or, if
    none did, one discrete column at its nearest value, and the others make up for that in the next pass.
    """
    if not space.constraints:
        return points
    system = space.system
    low, high = _box(space)
    constrained = system.weights.any(0)
    binding = system.binding(~space.active(points))
    free = np.tile(constrained * (high - low), (len(points), 1))
    held = binding & system.equality
    for _ in range(int(constrained.sum()) + len(system.bounds) + 1):
        held = held | (binding & system.broken(points))
        inverse = np.linalg.pinv(held[:, :, None] * system.weights * free[:, None])
        points = points - free * (inverse @ (held * system.margins(points))[..., None])[..., 0]
        outside = (points < low) | (points > high)
        off_grid = _discrete(space) & (free > 0) & ~outside.any(1, keepdims=True)
        rounded = off_grid & (off_grid.cumsum(1) == 1)
        points = np.where(rounded, by_axis(Axis.nearest, space.axes, points), points).clip(low, high)
        free = free * ~(outside | rounded)
        if not (outside.any() or rounded.any() or (binding & ~held & system.broken(points)).any()):
            break
    return by_axis(Axis.nearest, space.axes, points)
