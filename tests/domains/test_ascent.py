import numpy as np
import pytest
from scipy.optimize import minimize

from botorch_vecopt.domains.ascent import ascend
from botorch_vecopt.domains.axis import Axis
from botorch_vecopt.domains.search_space import SearchSpace
from botorch_vecopt.problem.constraints import Constraint, parse_filter


@pytest.mark.parametrize("seed", range(5))
def test_the_ascent_reaches_what_a_bounded_solver_does(seed):
    generator = np.random.default_rng(seed)
    centre, weights = generator.uniform(-0.5, 1.5, 6), generator.uniform(0.1, 10, 6)

    def height(points):
        return -((points - centre) ** 2) @ weights

    values = ascend(SearchSpace((Axis("x", 0, 1),) * 6), height, generator.random((4, 6)))[1]
    assert values.max() == pytest.approx(
        -minimize(lambda x: -height(x), [0.5] * 6, bounds=[(0, 1)] * 6).fun, abs=0.02
    )


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("a+b==1", Constraint.at_most({"a": 1, "b": 1}, 1, True)),
        ("a >= 2*b - 1.5", Constraint.at_most({"a": -1, "b": 2}, 1.5)),
        ("-1 <= -a-b", Constraint.at_most({"a-b": 1}, 1)),
        ("a <= -1e-3", Constraint.at_most({"a": 1}, -1e-3)),
        *(
            (text, None)
            for text in ["a < 1", "a <= c", "0 <= a <= 1", "a <=", "1 <= 2", "a b <= 1", "ab <= 1"]
        ),
    ],
)
def test_relations(text, expected):
    assert parse_filter(text, ["a", "b", "a-b"]) == expected
