"""The order of a finite test set."""

from pathlib import Path

import numpy as np
import pytest

from benchmarks.cases import finished
from benchmarks.structured import failed_examples
from botorch_vecopt import Study


def orders(study, batches):
    found = {}
    for _ in range(batches):
        arms = study.ask(6)
        numbers = study.replicates(arms)
        study.tell(arms, np.sin(1.0 * numbers * (arms + 1)), block=numbers)
        for arm, number in zip(arms, numbers, strict=True):
            found.setdefault(arm, []).append(number)
    return list(found.values())


def test_all_arms_get_one_shuffled_order_which_a_saved_study_keeps(tmp_path):
    study = Study(3, 1, 0.001, max_replicates=1000, seed=0)
    found = orders(study, 15)
    longest = max(found, key=len)
    assert all(order == longest[: len(order)] for order in found)
    assert len(set(longest)) == len(longest) and np.mean(longest) == pytest.approx(500, abs=150)
    study.save(tmp_path / "study")
    assert orders(Study.load(tmp_path / "study"), 3) == orders(study, 3)


def test_a_study_of_version_4_goes_on_with_its_examples_as_numbered():
    study = Study.load(Path(__file__).parents[1] / "fixtures" / "examples_v4.npz")
    orders(study, 5)
    for _, blocks in study.records().groupby("arm")["block"]:
        assert blocks.tolist() == list(range(len(blocks)))
    assert study.num_evaluations == 45


@pytest.mark.parametrize("seed", range(2))
def test_a_set_with_failed_examples_is_certified_before_its_last_cell(seed):
    case = failed_examples(seed)
    found = finished(case, seed, 0.15)
    assert found["certified"] and found["failures"] and found["evaluations"] < case.examples.size


def test_an_arm_that_has_had_every_example_reads_as_its_mean_though_some_failed():
    generator = np.random.default_rng(0)
    scores = generator.normal(size=40) + generator.normal(0, 0.1, (3, 40))
    scores[generator.random(scores.shape) < 0.2] = np.nan
    arms, examples = np.indices(scores.shape).reshape(2, -1)
    study = Study(3, ["score"], 0.01, max_replicates=40, seed=0)
    study.tell(arms, scores.ravel(), block=examples)
    np.testing.assert_allclose(study.result().to_frame()["score"], np.nanmean(scores, axis=1))
