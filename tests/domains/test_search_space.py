import itertools
from dataclasses import replace
from functools import partial

import numpy as np
import pytest

from botorch_vecopt.domains.axis import Axis
from botorch_vecopt.domains.sampling import every_point, near, sample
from botorch_vecopt.domains.search_space import SearchSpace, keys
from botorch_vecopt.problem.constraints import Constraint

Parameter = partial(Axis, None)


def space_of(axes, constraints):
    """Each constraint is its weights, the bound that they stay under, and maybe whether it is an equality."""
    axes = [replace(axis, name=str(column)) for column, axis in enumerate(axes)]
    names = [axis.name for axis in axes]
    limits = [Constraint.at_most(dict(zip(names, row, strict=True)), *rest) for row, *rest in constraints]
    return SearchSpace(tuple(axes), tuple(limits))


@pytest.mark.parametrize("seed", range(20))
def test_enumeration_agrees_with_a_filter_over_the_whole_grid(seed):
    generator = np.random.default_rng(seed)
    parameters = (
        Parameter(0, 2, levels=(0, 1, 2), ordered=False),
        Parameter(-2, 3, digits=0),
        Parameter(1, 8, levels=(1, 2, 8), conditions=((0, (1,)),) * (seed % 2)),
        Parameter(0, 2, digits=1, pinned=1.0 if seed % 5 == 0 else None),
    )
    constraints = tuple(
        ((0, *generator.integers(-2, 3, 3).tolist()), int(generator.integers(4)), equality)
        for equality in (False, seed % 3 == 0)
    )
    space = space_of(parameters, constraints)
    grid = np.array(list(itertools.product(*(parameter.every() for parameter in parameters))))
    grid = np.where(space.active(grid), grid, np.nan)
    assert sorted(keys(every_point(space))) == sorted(set(keys(grid[space.contains(grid)])))


@pytest.mark.parametrize(
    ("parameters", "constraints"),
    [
        ([Parameter(0, 1)] * 12, [((1,) * 12, 1, True)]),
        ([Parameter(0, 1)] * 3, [((1, 1, 1), 1), ((-1, -1, -1), -1)]),
        ([Parameter(0, 1, digits=2)] * 6, [((1,) * 6, 1, True), ((1, -1, 0, 0, 0, 0), 0)]),
        ([Parameter(0, 99, digits=0)] * 4, [((3, 5, 7, 2), 400, True)]),
        (
            [Parameter(0, 1), Parameter(0, 9, digits=0), Parameter(0, 1, pinned=0.5)] * 2,
            [((1,) * 6, 4, True)],
        ),
    ],
)
def test_samples_and_neighbours_meet_thin_constraints(parameters, constraints):
    space = space_of(parameters, constraints)
    generator = np.random.default_rng(0)
    points = sample(space, 128, generator)
    neighbours = near(space, points, 256, generator)
    assert len(points) == 128 and len(neighbours) > 32
    for weights, bound, *equality in constraints:
        excess = np.vstack([points, neighbours]) @ weights - bound
        assert (np.abs(excess) if equality else excess).max() < 1e-8
    assert space.contains(np.vstack([points, neighbours])).all()
