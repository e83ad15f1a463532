import numpy as np
import pandas as pd
import pytest
from ax.api.configs import ChoiceParameterConfig, DerivedParameterConfig, RangeParameterConfig

from botorch_vecopt.ax import get_result
from tests.ax.loop import client_for, run

SPACES = {
    "mixed": [
        RangeParameterConfig("rate", (1e-5, 1e-1), "float", scaling="log"),
        RangeParameterConfig("width", (8, 4096), "int", scaling="log"),
        RangeParameterConfig("step", (0, 1), "float", step_size=0.25),
        ChoiceParameterConfig("kind", ["x", "y", "z"], "str", is_ordered=False),
        ChoiceParameterConfig("size", [1, 4, 16], "int", is_ordered=True),
        ChoiceParameterConfig("flag", [False, True], "bool"),
        ChoiceParameterConfig("fixed", ["only"], "str"),
        DerivedParameterConfig("twice", "2 * rate", "float"),
    ],
    "hierarchical": [
        ChoiceParameterConfig(
            "model", ["tree", "net"], "str", False, dependent_parameters={"tree": ["depth"], "net": ["rate"]}
        ),
        RangeParameterConfig("depth", (1, 9), "int"),
        RangeParameterConfig("rate", (0.0, 1.0), "float"),
    ],
    "constrained": [RangeParameterConfig(name, (0, 1), "float") for name in "pqr"],
}


@pytest.mark.parametrize("name", SPACES)
def test_every_proposal_is_in_the_space(name):
    def evaluate(point):
        total = sum(np.tanh(value) for value in point.values() if not isinstance(value, str | bool))
        return {"gain": float(np.sin(total)), "loss": float(total)}

    client = client_for(SPACES[name], limits=["p + q + r <= 0.3"] if name == "constrained" else None)
    asked = run(client, evaluate, q=6, rounds=4)
    assert len(asked) >= 18
    for point in asked + get_result(client).parameterizations:
        assert client._experiment.search_space.check_membership(point, raise_error=True)


def test_a_small_space_is_enumerated():
    assert len(get_result(client_for()).to_frame()) == 40
    assert len(get_result(client_for(limits=["a + b <= 2"])).to_frame()) == 6


def test_a_users_pool_is_kept_and_checked():
    pool = pd.DataFrame({"b": [0.0, 1.0, 0.0], "a": np.array([1, 1, 5], "int8")}, index=[9, 3, 4])
    client = client_for(pool=pool)
    assert sorted(tuple(point.values()) for point in run(client)) == [(1, 0), (1, 1), (5, 0)]
    assert get_result(client).pareto.tolist() == [0, 2]
    with pytest.raises(ValueError, match="Row 2 of the pool is not in the search space"):
        client_for(pool=pool * 2).get_next_trials(1)


def test_the_pool_grows_to_a_front_that_no_sample_holds():
    def evaluate(point):
        first, *rest = point.values()
        waste = 2 * sum((value - 0.3) ** 2 for value in rest)
        return {"gain": first - waste, "loss": first**2 + waste}

    client = client_for([RangeParameterConfig(f"x{i}", (0, 1), "float") for i in range(6)])
    run(client, evaluate, q=6)
    result = get_result(client)
    front = pd.DataFrame(map(evaluate, result.parameterizations))
    assert result.certified and "final pool" in result.reason
    for first in np.linspace(0, 1, 11):
        assert np.hypot((first - front["gain"]).clip(0), (front["loss"] - first**2).clip(0)).min() < 0.1
