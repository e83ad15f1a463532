import warnings

import numpy as np
import pandas as pd
import pytest

from botorch_vecopt import DEFAULT, Cone, Study, score
from tests.helpers import arc, noisy, run

X, Y = arc(30)
POOL, TRUTH = pd.DataFrame(X, columns=["a", "b"]), pd.DataFrame({"p": Y[:, 0], "q": Y[:, 1], "r": X[:, 1]})


def finished(study):
    run(study, lambda arms: TRUTH.iloc[arms])
    return study.result().pareto.tolist()


def test_excluded_arms_are_neither_asked_nor_ranked_but_inform(tmp_path):
    study = Study(POOL, ["p", "q"], 0.05, noise_std=0, seed=0)
    study.exclude(range(15))
    study.tell(range(15), Y[:15])
    assert np.abs(study.result().to_frame()["p"] - Y[:, 0]).max() < 0.3
    study.save(tmp_path / "study")
    study = Study.load(tmp_path / "study")
    assert (
        score(Y[15:], np.array(finished(study)) - 15, 0.05).cover
        and study.observations.index[15:].min() >= 15
    )
    assert (
        "15 of the arms are excluded" in study.result().reason and study.result().shortlist().arms.min() >= 15
    )
    study.include(range(15))
    assert score(Y, finished(study), 0.05).cover
    study.exclude(range(30))
    assert study.done and "no arm is left" in study.result().reason


@pytest.mark.parametrize("rows", [[5], 5, -11, slice(5, 6), np.arange(16) == 5])
def test_a_slip_is_pointed_out_and_once_retracted_leaves_no_trace(rows, tmp_path):
    (study, clean), values = (Study(POOL, 2, seed=0) for _ in "ab"), noisy(Y, 0.02)(np.arange(16))
    clean.tell(np.delete(np.arange(16), 5), np.delete(values, 5, 0))
    values[5, 1] = 36.3
    with pytest.warns(UserWarning, match=r"Row 5 of Y has 36.3 for 1.*retract\(\[5\]\)"):
        study.tell(range(16), values)
    study.done, study.save(tmp_path / "study")
    study.retract(rows)
    study.save(tmp_path / "study")
    pd.testing.assert_frame_equal(
        Study.load(tmp_path / "study").result().to_frame(), clean.result().to_frame()
    )


def test_ordinary_values_raise_no_warning_and_bad_rows_change_nothing():
    study = Study(POOL, 2, 0.1, seed=0)
    with warnings.catch_warnings(action="error"):
        count = len(run(study, noisy(Y, 0.1), q=1, until=30))
    for rows in ([count], [0.5], ["a"], [True]):
        with pytest.raises(ValueError, match="rows must be positions"):
            study.retract(rows)
    assert study.num_evaluations == count


def test_objectives_and_constraints_change_and_no_value_is_lost(tmp_path):
    study = Study(POOL, ["p", "q"], {"p": 0.05, "q": 0.04}, noise_std=0, seed=0)
    finished(study), study.save(tmp_path / "study")
    before = study.observations
    study.revise(objectives=["-p"], constraints=["a <= 0.5"])
    assert study.metrics == ["p"] and finished(study) == [TRUTH["p"][POOL["a"] <= 0.5].idxmin()]
    study.save(tmp_path / "study")
    study = Study.load(tmp_path / "study")
    study.revise(objectives=["q", "p"], constraints=["r <= 0.6"], epsilon={"r": 0.001})
    pd.testing.assert_frame_equal(study.observations[["p", "q"]][: len(before)], before)
    feasible = TRUTH.query("r <= 0.6").index
    assert score(Y[feasible], feasible.get_indexer(finished(study)), 0.05).cover and study.result().certified
    assert study.result().epsilon.tolist() == [0.04, 0.05, 0.001] and not len(study.result().failed)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"objectives": ["q", "p"]}, "Give one for"),
        ({"objectives": ["p", "a"], "cone": Cone.orthant(2)}, "known="),
        ({"objectives": ["s", "t"], "cone": Cone.orthant(2)}, "Start a new study"),
        ({"constraints": ["a >= 2"]}, "No arm"),
    ],
)
def test_a_bad_revision_changes_nothing(changes, message):
    study = Study(POOL, ["p", "q"], cone=Cone.from_tradeoffs({(0, 1): (2, 3)}))
    with pytest.raises(ValueError, match=message):
        study.revise(**changes)
    assert study.metrics == ["p", "q"] and len(study.ask(2)) == 2


@pytest.mark.filterwarnings("error")
def test_a_value_that_the_stated_noise_explains_is_no_slip():
    study = Study(2, 1, 0.1, noise_std=1)
    study.tell([0, 1] * 10, np.linspace(0, 1, 20)[:, None])
    study.tell([0], [[-3.0]])
    with pytest.warns(UserWarning, match="far beyond"):
        study.tell([1], [[30.0]])


@pytest.mark.parametrize("objective", ["pH == 7", "pH==7", "-size <= 512", "pH = 7", "a >= b", "yield > 90"])
def test_a_comparison_is_no_objective(objective):
    with pytest.raises(ValueError, match="constraints="):
        Study(POOL, [objective])
    with pytest.raises(ValueError, match="constraints="):
        Study(POOL, ["p"]).revise(objectives=["p", objective])


def test_a_name_may_hold_such_signs():
    names = ["P(x>5)", "recall@k=5", "share >10 um"]
    assert Study(POOL, names).metrics == names


def test_every_setting_can_be_revised_and_removed():
    settings = {
        "epsilon": 0.3,
        "cone": Cone.from_angle(100),
        "delta": 0.2,
        "guarantee": "regret",
        "noise_cov": [[1, 0.5], [0.5, 1]],
        "constraints": ["a <= 0.5"],
        "costs": [1, 2],
        "max_evaluations": 50,
        "bounds": {"p": (0, 9)},
        "max_replicates": 5,
    }

    def described(study):
        return repr(study.result().problem)

    study = Study(POOL, ["p", "q"], seed=0)
    plain = described(study)
    study.revise(**settings)
    assert described(study) == described(Study(POOL, ["p", "q"], seed=0, **settings)) != plain
    study.revise(**dict.fromkeys(settings, DEFAULT))
    assert described(study) == plain


def test_a_changed_value_of_a_rerun_example_is_pointed_out_and_can_be_saved(tmp_path):
    study = Study(2, ["p"], max_replicates=2)
    study.tell([0], [0.5], block=0)
    study.save(tmp_path / "study")
    study.revise(objectives=["p", "q"])
    with pytest.warns(UserWarning, match="gave 0.7 for 'p'. That replaces 0.5"):
        study.tell([0], [[0.7, 3]], block=0)
    study.save(tmp_path / "study")
    assert study.observations.to_numpy().tolist() == [[0.7, 3]]
