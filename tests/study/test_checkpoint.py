"""No save destroys a result."""

import os
from multiprocessing import get_context

import pytest

from botorch_vecopt import Study
from tests.helpers import arc, noisy

X, Y = arc(20)


def study(**settings):
    return Study(X, 2, 0.01, **{"noise_std": 0.1, "max_evaluations": 12} | settings)


def test_a_rerun_is_refused_and_told_how_to_resume(tmp_path):
    study().optimize(noisy(Y, 0.1), checkpoint=tmp_path / "study", progress=False)
    with pytest.raises(ValueError, match=r"12 results that this study lacks.*Study\.load"):
        study().optimize(pytest.fail, checkpoint=tmp_path / "study", progress=False)
    with pytest.raises(ValueError, match="overwrite=True"):
        study().save(tmp_path / "study")
    assert Study.load(tmp_path / "study").num_evaluations == 12 and os.listdir(tmp_path) == ["study"]
    study().save(tmp_path / "study", overwrite=True)
    assert Study.load(tmp_path / "study").num_evaluations == 0


def test_the_same_results_in_another_order_may_replace_a_file(tmp_path):
    for arms in ([0, 1], [2, 1, 0]):
        (told := study()).tell(arms, Y[arms])
        told.save(tmp_path / "study")
    assert Study.load(tmp_path / "study").num_evaluations == 3


def test_a_file_of_another_kind_is_left_alone(tmp_path):
    (tmp_path / "results.csv").write_text("a,b")
    with pytest.raises(ValueError, match="left as it is"):
        study().save(tmp_path / "results.csv")
    assert (tmp_path / "results.csv").read_text() == "a,b"


def test_a_run_whose_checkpoint_is_taken_over_stops_and_keeps_both_sets_of_results(tmp_path):
    def evaluate(arm):
        if ours.num_evaluations == 3:
            (other := Study.load(tmp_path / "study")).tell([19], [7, 7])
            other.save(tmp_path / "study")
        return Y[arm]

    with pytest.raises(ValueError, match="1 results that this study lacks"):
        (ours := study()).optimize(evaluate, checkpoint=tmp_path / "study", progress=False)
    (aside,) = tmp_path.glob("study-*")
    assert Study.load(tmp_path / "study").observations.iloc[-1].tolist() == [7, 7]
    assert Study.load(aside).observations.equals(ours.observations) and ours.num_evaluations == 4


def test_a_process_killed_during_a_save_leaves_the_old_file_and_its_litter_is_cleared(tmp_path):
    def die():
        os.fsync = lambda _: os._exit(9)
        Study(5, 2).save(tmp_path / "study")

    Study(3, 2).save(tmp_path / "study")
    (process := get_context("fork").Process(target=die)).start()
    process.join()
    assert process.exitcode == 9 and len(os.listdir(tmp_path)) > 1
    (loaded := Study.load(tmp_path / "study")).save(tmp_path / "study")
    assert len(loaded.pool) == 3 and os.listdir(tmp_path) == ["study"]
