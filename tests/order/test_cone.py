import math

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
from scipy.optimize import linprog

from botorch_vecopt import Cone
from tests.helpers import random_cone

OUTCOMES = [[1, 0], [0, 1], [0.6, 0.6]]


@pytest.mark.parametrize("degrees", [10, 45, 90, 135, 170])
def test_angle_cone_has_the_papers_constants(degrees):
    cone, theta = Cone.from_angle(degrees), math.radians(degrees)
    expected = math.sin(theta) if degrees < 90 else 1
    assert float(cone.W[0] @ cone.W[1]) == pytest.approx(-math.cos(theta))
    assert cone.alpha.tolist() == pytest.approx([expected] * 2)
    assert cone.beta == (pytest.approx(1 / expected), True)


def test_beta_of_a_narrow_cone_in_space_is_named_an_estimate():
    cone = Cone([[1, -2, 4], [4, 1, -2], [-2, 4, 1]])
    assert not cone.beta.exact
    assert cone.beta.value >= 1 / cone.alpha.min()


@pytest.mark.parametrize(("size", "extra"), [(2, 0), (3, 0), (3, 3), (5, 0), (5, 9)])
def test_alpha_and_gaps_agree_with_their_convex_programs(size, extra):
    generator = np.random.default_rng(size + extra)
    cone = random_cone(generator, size, extra)
    W, u = cone.W.numpy(), cp.Variable(size)
    alpha = [cp.Problem(cp.Maximize(row @ u), [W @ u >= 0, cp.norm(u) <= 1]).solve() for row in W]
    assert cone.alpha.tolist() == pytest.approx(alpha, abs=1e-6)
    x, y = generator.standard_normal((2, 8, size))
    y[:4] += 3
    for a, b, small, large in zip(x, y, cone.m(x, y), cone.M(x, y), strict=True):
        reach = cp.Problem(cp.Minimize(cp.norm(u)), [W @ u >= 0, W @ (b + u - a) >= 0]).solve()
        assert float(large) == pytest.approx(reach, abs=1e-5)
        assert float(small) == pytest.approx(max(min(W @ (b - a) / alpha), 0), abs=1e-5)


def test_tradeoffs_decide_between_outcomes():
    assert Cone.orthant(2).pareto_mask(OUTCOMES).all()
    assert Cone.from_tradeoffs({(0, 1): (2, 4)}).pareto_mask(OUTCOMES).tolist() == [True, False, False]
    assert Cone.from_tradeoffs({(0, 1): (1, math.inf)}).pareto_mask(OUTCOMES).tolist() == [True, False, True]


@pytest.mark.parametrize("seed", range(5))
def test_tradeoff_cone_holds_what_every_accepted_weighting_prefers(seed):
    generator = np.random.default_rng(seed)
    weights = generator.uniform(0.5, 2, 4)
    pairs = [(0, 1), (1, 2), (2, 0), (3, 1)]
    ranges = {(a, b): weights[a] / weights[b] * generator.uniform([0.3, 1.2], [0.8, 3]) for a, b in pairs}
    W, axes = Cone.from_tradeoffs(ranges).W.numpy(), np.eye(4)
    limits = [
        row for (a, b), (lo, hi) in ranges.items() for row in (lo * axes[b] - axes[a], axes[a] - hi * axes[b])
    ]
    for change in generator.normal(0.3, 1, (20, 4)):
        worst = linprog(change, limits, np.zeros(len(limits)), np.ones((1, 4)), [1]).fun
        assert worst == pytest.approx((W @ change / W.sum(1)).min())


def test_names_signs_and_column_order():
    table = pd.DataFrame({"latency": [10, 11, 30], "note": list("abc"), "accuracy": [0.90, 0.92, 0.921]})
    cone = Cone.from_tradeoffs({("accuracy", "latency"): (200, 1000)})
    assert cone.pareto_mask(table, ["accuracy", "-latency"]).tolist() == [False, True, False]
    assert cone.pareto_mask(table, ["-latency", "accuracy"]).tolist() == [False, True, False]


def test_comparisons_use_raw_outcomes():
    cone = Cone.from_comparisons({"accuracy": 0.95, "latency": 20}, {"accuracy": 0.90, "latency": 10})
    table = pd.DataFrame({"accuracy": [0.95, 0.90, 0.90], "latency": [20, 10, 9]})
    assert cone.pareto_mask(table[:2], ["accuracy", "-latency"]).tolist() == [True, False]
    assert cone.pareto_mask(table, ["accuracy", "-latency"]).tolist() == [True, False, True]


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Cone([[1, 1], [2, 2]]), "holds a line"),
        (lambda: Cone([[1, 0, 0], [0, 1, 0]]), "holds a line"),
        (lambda: Cone([[1, 0], [-1, 0], [0, 1]]), "empty or flat"),
        (lambda: Cone([[1, 0], [0, 1], [-1, -1]]), "empty or flat"),
        (lambda: Cone([[1, np.nan], [0, 1]]), "finite"),
        (lambda: Cone(np.ones((300, 2))), "255 facets"),
        (lambda: Cone.from_angle(180), "between 0 and 180"),
        (lambda: Cone.from_tradeoffs({(0, 1): (4, 2)}), "low < high"),
        (lambda: Cone.from_tradeoffs({(0, 1): (2, 3), (1, 2): (2, 3), (0, 2): (1, 2)}), "contradict"),
        (lambda: Cone.from_comparisons([[0, 0]], [[1, 1]]).W, "contradict"),
        (lambda: Cone.from_tradeoffs({("a", "b"): (1, 2)}).bind(["a", "c"]), "Unknown name 'b'"),
        (lambda: Cone.orthant(2).pareto_mask([[1, np.nan]]), "NaN"),
    ],
)
def test_bad_cones_name_their_cause(make, message):
    with pytest.raises(ValueError, match=message):
        make()
