"""Input is read as it is meant, or refused."""

from collections import namedtuple

import numpy as np
import pandas as pd
import pytest

from botorch_vecopt import PSIPS, Cone, Study, score
from botorch_vecopt.problem.constraints import parse_constraints
from botorch_vecopt.surrogates import process
from tests.helpers import arc, noisy, run

Swapped, Other = namedtuple("Swapped", "b a"), namedtuple("Other", "x y")


def told(arms, Y, objectives=("a", "b"), **options):
    study = Study(4, objectives, 0.1)
    study.tell(arms, Y, **options)
    return study


@pytest.mark.parametrize(
    "row",
    [
        pd.Series({"b": 2, "a": 1, "note": "x"}),
        Swapped(2, 1),
        [Swapped(2, 1)],
        [pd.Series({"b": 2, "a": 1})],
        np.array([(2, 1)], dtype=[("b", float), ("a", float)]),
        {"a": (1, 0.1), "b": 2, "curve": [1, 2, 3]},
        pd.DataFrame({"arm": [3], "b": [2], "a": [1]}),
        pd.Series([1, 2]),
    ],
    ids=lambda row: type(row).__name__,
)
def test_a_row_is_read_by_its_names(row):
    assert told([3], row).observations.to_numpy().tolist() == [[1, 2]]


def test_a_series_of_positions_is_read_by_them():
    assert told([3], pd.Series({1: 2, 0: 1}), 2).observations.to_numpy().tolist() == [[1, 2]]


def test_masked_values_are_not_measured():
    masked = np.ma.masked_equal([[1, -999], [3, 4]], -999)
    for Y in (masked, list(masked), {"a": masked[:, 0], "b": masked[:, 1]}):
        np.testing.assert_array_equal(told([0, 1], Y).observations, [[1, np.nan], [3, 4]])


@pytest.mark.parametrize("sem", [Swapped(2, 1), pd.Series({"b": 2, "a": 1}), {"b": 2, "a": 1}, [1, 2]])
def test_standard_errors_are_read_by_their_names(sem):
    assert told([0, 1], np.eye(2), sem=sem)._engine.records.errors.tolist() == [[1, 2]] * 2


@pytest.mark.parametrize(
    ("arms", "Y", "message"),
    [
        ([0, 1], pd.DataFrame({"arm": [1, 0], "a": 1, "b": 2}), "says that it is arm 1"),
        ([0, 1], {"arm": [1, 0], "a": [1, 1], "b": [2, 2]}, "says that it is arm 1"),
        ([0, 1], pd.DataFrame({"a": 1, "b": 2}, pd.Index([1, 0], name="arm")), "says that it is arm 1"),
        ([0], pd.Series({"x": 1, "y": 2}), "'a', 'b'"),
        ([0], Other(1, 2), "'a', 'b'"),
        ([0, 1], {"a": (1, 0.1), "b": (2, 0.2)}, r"\(mean, sem\)"),
        ([0, 1], {"a": pd.Series([1, 5]), "b": pd.Series([2, 9], [1, 0])}, "different orders"),
        ([0, 1], [{"a": 1, "b": 2}, {"a": 3, "B": 4}], "Row 1 of Y lacks"),
        ([True, False], np.eye(2), "mask"),
    ],
)
def test_contradictions_and_ambiguities_are_refused(arms, Y, message):
    with pytest.raises(ValueError, match=message):
        told(arms, Y)


def test_settings_in_a_named_tuple_are_read_by_name():
    assert Study(3, ["a", "b"], Swapped(2, 1)).result().epsilon.tolist() == [1, 2]


@pytest.mark.parametrize(
    ("texts", "weights"),
    [
        (["f1-score >= 0.8"], {"f1-score": 1}),
        (["by-product <= 1"], {"by-product": -1}),
        (["2theta - 2*Cu2+ (g/L) >= 1"], {"2theta": 1, "Cu2+ (g/L)": -2}),
        (["a+2*b>=1"], {"a": 1, "b": 2}),
        (["-a-1e-3*b >= 1"], {"a": -1, "b": -1e-3}),
        (["a-memory >= 1", "memory <= 3"], {"a": 1, "memory": -1}),
        (["a-memory >= 1"], {"a-memory": 1}),
        (["in - out + a >= 0"], {"in - out": 1, "a": 1}),
        (["P(x<3) >= 0.5"], {"P(x<3)": 1}),
    ],
)
def test_a_name_may_hold_anything(texts, weights):
    assert parse_constraints(texts, [], ["a", "b", "in - out"])[1][0].weights == weights


@pytest.mark.parametrize(
    "text", ["1 <= a <= 3", "a + 1 <= 3", "a <= b", "a + <= 3", "<= 3", "a == 3", "2*(a + b) <= 1"]
)
def test_what_is_no_bound_is_refused(text):
    with pytest.raises(ValueError, match="Cannot read"):
        parse_constraints([text], [], ["a", "b"])


@pytest.mark.parametrize("name", ["cost", "memory"])
def test_a_pool_column_with_a_metrics_name_is_refused(name):
    with pytest.raises(ValueError, match=f"'{name}'.*leak"):
        Study(pd.DataFrame({"x": [1, 2], name: [3, 4]}), ["y", "-cost"], constraints=["memory + y <= 1"])


@pytest.mark.parametrize("dtype", [object, "category"])
def test_labels_typed_in_other_ways_are_one_level(dtype):
    study = Study(pd.DataFrame({"c": pd.Series(["adam", "adam ", 8, "8", "1.1", "1.10"], dtype=dtype)}), 2)
    study.add_arms(pd.DataFrame({"c": [" adam", "8"]}))
    study.add_arms(pd.DataFrame({"c": [8.0]}))
    study.add_arms(pd.DataFrame({"c": ["1.10"]}))
    assert pd.factorize(study.pool["c"])[0].tolist() == [0, 0, 1, 1, 2, 3, 0, 1, 1, 3]


def test_labels_that_differ_in_case_are_named():
    study = Study(pd.DataFrame({"c": ["adam", "sgd"]}), 2)
    with pytest.warns(UserWarning, match="'adam' and 'Adam'"):
        study.add_arms(pd.DataFrame({"c": ["Adam"]}))


def test_a_mask_selects_and_scores_rows():
    table = pd.DataFrame({"a": [0, 1, 2], "b": [0, 2, 1]}, index=[7, 5, 6])
    mask = Cone.orthant(2).pareto_mask(table, ["a", "b"])
    assert table[mask].index.tolist() == [5, 6] and table.loc[~mask].index.tolist() == [7]
    for form in (mask, mask.numpy(), mask.tolist(), pd.Series(mask.numpy(), dtype="boolean")):
        assert score(table, form, 0.1) == score(table, [1, 2], 0.1)
    with pytest.raises(ValueError, match="out of range"):
        score(table, [-1], 0.1)


def test_intervals_still_cover_after_a_distant_arm_is_added():
    X = np.random.default_rng(0).random((150, 2))
    Y = np.sin(6 * X) + np.cos(5 * X[:, ::-1])
    study = Study(X, 2, 0.05, noise_std=0.02, seed=0)
    run(study, noisy(Y, 0.02), until=32)
    study.ask(1)
    study.add_arms([[40.0, 40.0]])
    frame = study.result().to_frame()[:150]
    assert ((frame["y0_low"] <= Y[:, 0]) & (Y[:, 0] <= frame["y0_high"])).mean() > 0.85


def test_psips_goes_on_at_the_limit_on_distinct_arms(monkeypatch):
    monkeypatch.setattr(process, "MAX_DISTINCT", 14)
    X, Y = arc(60)
    study = Study(X, 2, 0.01, algorithm=PSIPS(), noise_std=0.1, max_evaluations=120, seed=0)
    asked = run(study, noisy(Y, 0.1))
    assert len(asked) == 120 and len(set(asked)) == 14
