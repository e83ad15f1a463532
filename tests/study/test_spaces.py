import numpy as np
import pandas as pd
import pytest

from botorch_vecopt import Cone, Space, Study
from tests.helpers import run

MIXED = Space(
    {
        "rate": (1e-5, 1e-1, "log"),
        "width": (range(8, 513), "log"),
        "stride": range(0, 50, 10),
        "kind": ["a", "b", None, 3, True],
        "size": [16, 1, 4],
        "only": ["x"],
    },
    ["width >= 2*stride + 10"],
)
TRADEOFF = Cone.from_tradeoffs({(0, 1): (0.5, 2)})


def on(study, function):
    return lambda arms: np.array([function(**point) for point in study.parameterizations(arms)])


def mixed(rate, width, stride, kind, size, only):
    assert 1e-5 <= rate <= 0.1 and type(width) is int and 2 * stride + 10 <= width <= 512
    assert (
        stride in range(0, 50, 10)
        and kind in ["a", "b", None, 3, True]
        and size in (1, 4, 16)
        and only == "x"
    )
    return np.log(width) - (np.log10(rate) + 3) ** 2 + (kind is None), -width / 100 - stride / 50


def test_a_reloaded_space_proposes_the_same_and_its_pool_only_grows(tmp_path):
    def proposals(reload):
        study, pool = Study(MIXED, 2, 0.1, seed=0), pd.DataFrame()
        for _ in range(7):
            study.tell(arms := study.ask(3), on(study, mixed)(arms))
            if reload:
                assert study.result().to_frame()[list(study.pool)].equals(study.pool)
                study.save(tmp_path / "study")
                study = Study.load(tmp_path / "study")
            assert pool.empty or pool.equals(study.pool[: len(pool)])
            pool = study.pool
        return study.observations.join(pool)

    pd.testing.assert_frame_equal(asked := proposals(True), proposals(False))
    assert asked.index.max() >= 256 and asked["width"].dtype == int


def test_an_optimum_at_a_corner_is_found_exactly():
    study = Study(Space({f"x{k}": (0, 2) for k in range(8)}), 1, 0.05, noise_std=0, seed=0)
    run(study, lambda arms: study.pool.to_numpy()[arms] @ np.tile([1, -1], 4), q=1, until=22)
    assert study.pool.iloc[study.result().shortlist(1).arms[0]].tolist() == [2, 0] * 4


def test_a_mixture_sums_to_one_and_reaches_its_edge():
    study = Study(
        Space(dict.fromkeys("abcde", (0, 1)), ["a + b + c + d + e == 1"]), 1, 0.01, noise_std=0, seed=0
    )
    run(study, on(study, lambda a, b, c, d, e: [-((a - 0.3) ** 2) - c - d - 2 * e]), q=1, until=30)
    np.testing.assert_allclose(study.pool.sum(axis=1), 1)
    np.testing.assert_allclose(
        study.pool.iloc[study.result().shortlist(1).arms[0]], [0.3, 0.7, 0, 0, 0], atol=0.06
    )


def test_thresholds_that_few_points_meet_lead_to_both_ends_of_a_concave_front():
    def bowl(angle, **others):
        radius = 1 + sum((value - 0.4) ** 2 for value in others.values())
        return radius * np.cos(angle), radius * np.sin(angle)

    space = Space({"angle": (0, np.pi / 2)} | dict.fromkeys("abc", (0, 1)))
    study = Study(
        space, ["-p", "-q"], 0.02, TRADEOFF, constraints=["p <= 1.1", "q <= 1.1"], noise_std=0, seed=0
    )
    run(study, on(study, bowl), q=1, until=36)
    values = on(study, bowl)(study.result().shortlist(2).arms)
    assert (values @ [[1, 2], [2, 1]]).min(0).max() < 1.08


def test_a_small_space_is_listed_and_added_rows_keep_their_places():
    study = Study(Space({"a": range(3), "b": ["x", "y"]}), 2)
    assert len(study.pool) == 6 and study.pool.iloc[study.add_arms([{"b": "y ", "a": "2"}])[0]].tolist() == [
        2,
        "y",
    ]
    study = Study(Space({"a": (0, 1)}), 2)
    assert study.add_arms(pd.DataFrame({"a": [0.5, 1, 0.5]})).tolist() == [256, 257, 256]
    with pytest.raises(ValueError, match="Row 1 is not in the space"):
        study.add_arms(pd.DataFrame({"a": [0.2, 2]}))
    assert len(study.pool) == 258


@pytest.mark.parametrize(
    ("parameters", "constraints", "message"),
    [
        ({}, None, "dict with 1 to"),
        ({"a": (1, 0)}, None, "'a' must be"),
        ({"a": (0, np.inf)}, None, "'a' must be"),
        ({"a": ("x", "y")}, None, "list of choices"),
        ({"a": range(0)}, None, "'a' must be"),
        ({"a": (0, 1, "log")}, None, "above 0"),
        ({"a": [1, 1.0]}, None, "twice"),
        ({"a": [(1, 2)]}, None, "text, numbers"),
        ({"a": range(0, 10**9, 2)}, None, "100,000 choices"),
        ({"a": (0, 1)}, ["a + c <= 1"], "linear in"),
        ({"a": (0, 1), "b": (0, 1)}, ["a * b <= 1"], "linear in"),
        ({"a": ["x", "y"]}, ["a <= 1"], "not numbers"),
        ({"a": (0, 1)}, ["a >= 2"], "No point"),
    ],
)
def test_a_bad_space_names_its_fault(parameters, constraints, message):
    with pytest.raises(ValueError, match=message):
        Study(Space(parameters, constraints), 2)


@pytest.mark.parametrize(("high", "limit"), [(1e-9, 1e-9), (1, 1e-9), (1e12, 1e12), (1, 1e-4)])
def test_a_constraint_holds_on_any_scale(high, limit):
    study = Study(Space({"a": (0, high), "b": (0, high)}, [f"a + b <= {limit}"]), 2, 0.05, seed=0)
    for _ in range(4):
        arms = study.ask(4)
        study.tell(arms, study.pool.iloc[arms].to_numpy() / limit)
    shares = study.pool.sum(axis=1) / limit
    assert len(shares) >= 256 and shares.max() <= 1 + 1e-6
    assert shares[:256].mean() == pytest.approx(2 / 3, abs=0.07)


def test_whole_numbers_meet_a_constraint_exactly():
    space = Space({"a": range(10**8 - 2, 10**8 + 3)}, ["a <= 100000000"])
    assert Study(space, 1).pool["a"].max() == 10**8


@pytest.mark.parametrize("radius", [0.15, 0.02])
def test_a_known_constraint_that_few_points_meet_is_searched_for(radius):
    def distance(point):
        return float(np.linalg.norm(np.array(list(point.values())) - 0.7))

    space = Space(dict.fromkeys("abcde", (0, 1)))
    study = Study(space, ["gain"], known={"far": distance}, constraints=[f"far <= {radius}"], seed=0)
    points = study.parameterizations(study.ask(8))
    assert not study.done and len(points) == 8 and max(map(distance, points)) <= radius
