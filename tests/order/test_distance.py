import numpy as np
import pytest
import torch

from botorch_vecopt.order.geometry import Geometry
from tests.helpers import random_cone, tensor


@pytest.mark.parametrize(("size", "extra"), [(3, 17), (6, 14), (4, 6)])
@pytest.mark.parametrize("margin", [0.3, 1e-2, 1e-6])
def test_bounds_under_many_facets_decide_as_the_exact_distances_do(size, extra, margin):
    generator = np.random.default_rng(size)
    geometry = Geometry(random_cone(generator, size, extra).W)
    excess = (tensor(generator.standard_normal((300, size)) + 0.5) @ geometry.W.T).clamp_min(0)
    exact = geometry.distance(excess)
    limit = exact * tensor(1 + margin * generator.choice([-1, 1], 300))
    assert not geometry.distance.batched
    assert torch.equal(geometry.distance.at_most(excess, limit), exact <= limit)
