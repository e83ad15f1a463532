import numpy as np
import pytest
import torch

from botorch_vecopt.order.geometry import Geometry
from botorch_vecopt.regions import programs
from botorch_vecopt.regions.pairs import IntersectedPairs, may_lead
from botorch_vecopt.regions.shapes import Balls, Boxes, Ellipsoids
from tests.helpers import random_cone, tensor

SHAPES = pytest.mark.parametrize("shape", [Balls, Boxes, Ellipsoids])
CONES = pytest.mark.parametrize(("size", "extra"), [(2, 0), (3, 2), (4, 0), (5, 5)])


def regions(shape, generator, count, size):
    factors = generator.normal(0, 0.4, (count, size, size))
    factors[0, :, 1:] = 0  # a flat ellipsoid
    sizes = {
        Balls: generator.random(count),
        Boxes: generator.random((count, size)),
        Ellipsoids: factors @ factors.mT,
    }
    return shape(tensor(generator.standard_normal((count, size))), tensor(sizes[shape]))


@SHAPES
@CONES
def test_discarding_agrees_with_proposition_1(shape, size, extra):
    generator = np.random.default_rng(size)
    W = random_cone(generator, size, extra).W
    x, y = (regions(shape, generator, 2, size) for _ in range(2))
    for pair, fast in enumerate(y.bounds(W)[0] - x.bounds(W)[1]):
        slow = programs.worst_advantage(x[pair : pair + 1], y[pair : pair + 1], W)
        np.testing.assert_allclose(fast, slow, atol=1e-5)


@SHAPES
@CONES
@pytest.mark.parametrize("epsilon", [0, 0.3])
def test_covering_agrees_with_propositions_2_and_5_up_to_the_boundary(
    shape, size, extra, epsilon, monkeypatch
):
    generator = np.random.default_rng(size)
    geometry = Geometry(random_cone(generator, size, extra).W)
    x, y = (regions(shape, generator, 4, size) for _ in range(2))
    lead, oracle = epsilon * geometry.alpha, programs.may_lead
    monkeypatch.setattr(programs, "may_lead", lambda *_: pytest.fail("the batch left a pair to the solver"))

    def moved(steps):
        return shape(y.centre + steps[:, None], y.size)

    low, high = tensor([-50] * 4), tensor([50] * 4)
    for _ in range(21):
        middle = (low + high) / 2
        possible = may_lead(x, moved(middle), geometry, lead)
        low, high = torch.where(possible, low, middle), torch.where(possible, middle, high)
    for pair in torch.arange(4)[:, None]:
        assert oracle(x[pair], moved(high + 1e-5)[pair], geometry.W, lead)
        assert not oracle(x[pair], moved(low - 1e-5)[pair], geometry.W, lead)


def test_an_intersection_decides_what_its_last_ball_cannot():
    geometry = Geometry(torch.eye(2, dtype=torch.float64))
    lens, last = Balls(tensor([[-0.8, -0.8], [0, 0]]), tensor([0.5, 1])), Balls(tensor([[0, 0]]), tensor([1]))
    other, first, second = Balls(tensor([[0.2, 0.2]]), tensor([0.1])), torch.tensor([0]), torch.tensor([1])
    assert IntersectedPairs([last, other], geometry).may_lead(second, first, tensor([0, 0]))
    pairs = IntersectedPairs([lens, other], geometry)
    assert not pairs.may_lead(second, first, tensor([0, 0]))
    assert (pairs.low[1] > pairs.high[0]).all()
