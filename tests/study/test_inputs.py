import numpy as np
import pandas as pd
import pytest
import torch

from botorch_vecopt import Cone, Study
from tests.helpers import arc, run

X, Y = arc(30)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"pool": 0}, "empty"),
        ({"pool": X[:0]}, "empty"),
        ({"pool": 10**9}, "5,000,000 arms"),
        ({"pool": torch.tensor([[0.0, 0.0], [1.0, 2.0]])}, "bounds.*Space"),
        ({"pool": [[1.0], [np.inf]]}, "infinite"),
        ({"objectives": 33}, "1 to 32 objectives"),
        ({"objectives": ["a", "-a"]}, "twice"),
        ({"delta": 1}, "between 0 and 1"),
        ({"epsilon": {"c": 1}}, "Unknown name 'c'"),
        ({"epsilon": [0, 1]}, "all objectives or for none"),
        ({"epsilon": -1}, "negative"),
        ({"noise_cov": [[1, 2], [2, 1]]}, "positive semidefinite"),
        ({"noise_cov": np.eye(2), "noise_std": 1}, "not both"),
        ({"cone": Cone.orthant(3)}, "3 objectives"),
        ({"constraints": ["memory < 5"]}, "Cannot read"),
        ({"costs": {"a": 1}}, "each of"),
        ({"guarantee": "all"}, "one of .'cover', 'contain', 'regret'"),
        ({"algorithm": "PSIPS"}, "algorithm must be"),
    ],
)
def test_bad_settings_name_their_cause(settings, message):
    with pytest.raises(ValueError, match=message):
        Study(**{"pool": X, "objectives": ["a", "b"]} | settings)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda study: study.tell([0, 1], Y[:3]), "shape"),
        (lambda study: study.tell([0, 30], Y[:2]), "out of range"),
        (lambda study: study.tell([-1], Y[:1]), "out of range"),
        (lambda study: study.tell([0.5], Y[:1]), "whole numbers"),
        (lambda study: study.tell([0, 1], [[1, 1], [1, np.inf]]), "infinite"),
        (lambda study: study.tell([0], {"a": 1, "B": 2}), "'b'"),
        (lambda study: study.tell([0], [["x", 1]]), "real numbers"),
        (lambda study: study.tell([0], Y[:1], sem=-1), "negative"),
        (lambda study: study.cancel([*study.pending, *study.pending]), "not pending"),
        (lambda study: study.add_arms([[1, 2, 3]]), "columns"),
        (lambda study: study.revise(delta=0.1, epsilon=-1), "negative"),
        (lambda study: study.ask(0), "at least 1"),
        (lambda study: study.ask_measurements(), "costs"),
    ],
)
def test_bad_calls_change_nothing(call, message, tmp_path):
    study = Study(X, ["a", "b"], 0.1, seed=0)
    study.tell(study.ask(4)[:2], Y[:2])
    study.save(tmp_path / "before")
    with pytest.raises(ValueError, match=message):
        call(study)
    study.save(tmp_path / "after")
    assert (tmp_path / "before").read_bytes() == (tmp_path / "after").read_bytes()


def test_too_many_distinct_arms_are_refused_at_once():
    study = Study(np.arange(6000.0)[:, None], 2)
    with pytest.raises(ValueError, match="5,000 distinct"):
        study.tell(np.arange(6000), np.zeros((6000, 2)))
    assert study.num_evaluations == 0


def test_data_as_people_have_it_gives_the_same_run():
    level = (10 * X[:, 1]).astype(int)
    clean = pd.DataFrame({"a": X[:, 0], "b": level * 1.0, "c": np.where(level % 2, "odd", "even")})
    messy = clean.astype({"a": "float32", "b": "Int8", "c": "category"})[["c", "b", "a"]]
    messy.index = np.random.default_rng(0).permutation(30) + 100
    outcomes = pd.DataFrame({"note": "x", "q": Y[:, 1], "p": Y[:, 0].astype(object)}, index=messy.index)
    forms = [
        (clean, Y.__getitem__),
        (messy, lambda arms: outcomes.iloc[arms]),
        (clean, lambda arms: torch.tensor(Y[arms])),
    ]
    runs = [run(Study(pool, ["p", "q"], 0.1, noise_std=0.02, seed=0), evaluate) for pool, evaluate in forms]
    assert runs[0] == runs[1] == runs[2]


def test_columns_get_a_scale_that_suits_them():
    pool = pd.DataFrame(
        {"a rate": [1e-4, 1e-3, 1e-2, 1e-1], "b depth": [1, 2, 3, 4], "c kind": list("xyxz"), "d": 1}
    )
    space = Study(pool, 2)._engine.run.domain
    assert space.categorical == (2,)
    np.testing.assert_allclose(
        space.features.T, [np.arange(4) / 3, np.arange(4) / 3, [0, 1, 0, 2]], atol=1e-6
    )


def test_a_result_can_be_read_before_any_data():
    result = Study(X, ["a", "-b"]).result()
    assert not result.certified and result.confidence == 0 and not len(result.pareto)
    assert "not finished" in repr(result) and len(result.to_frame()) == 30
