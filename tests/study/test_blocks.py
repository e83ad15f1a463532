import datetime
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest

from botorch_vecopt import PSIPS, Challenger, LMCModel, PaVeBa, PaVeBaDE, PaVeBaIH, Study, score
from tests.helpers import arc, noisy, run

X, Y = arc(24)


def on_plates(study, offset, seed=0, size=8):
    generator, plate = np.random.default_rng(seed), 0
    while not study.done:
        arms, plate = study.ask(size), plate + 1
        study.tell(
            arms,
            Y[arms] + generator.normal(0, 0.05, (len(arms), 2)) + generator.normal(0, offset, 2),
            block=plate,
        )
    return study.result()


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"pool": 24},
        {"noise_std": 0.05},
        {"model": LMCModel},
        {"algorithm": PSIPS()},
        {"algorithm": PaVeBaIH()},
        {"algorithm": PaVeBaDE()},
        {"algorithm": PaVeBa(), "noise_std": 0.05},
    ],
    ids=str,
)
def test_plate_offsets_ten_times_the_noise_are_seen_through(settings):
    result = on_plates(
        Study(**{"pool": X, "objectives": 2, "epsilon": 0.1, "seed": 0, "max_evaluations": 1000} | settings),
        0.5,
    )
    assert result.certified and "theorem" not in result.reason and score(Y, result.pareto, 0.1).cover


def test_batches_link_their_plates():
    study = Study(24, 2, 0.1, noise_std=0.05, seed=0)
    on_plates(study, 0.5)
    records = study.records()
    first = records.groupby("arm")["block"].transform("min")
    assert first[records["block"] == 4].nunique() > 1


@pytest.mark.parametrize("pool", [24, X], ids=["independent", "smooth"])
@pytest.mark.parametrize("block", ["Monday", range(60), [None] * 60])
def test_one_block_for_all_rows_or_for_each_changes_nothing(pool, block):
    arms, (plain, blocked) = np.arange(60) % 24, (Study(pool, 2, 0.1, seed=0) for _ in "ab")
    plain.tell(arms, values := noisy(Y, 0.1)(arms))
    blocked.tell(arms, values, block=block)
    pd.testing.assert_frame_equal(plain.result().to_frame(), blocked.result().to_frame())
    assert plain.ask(5).tolist() == blocked.ask(5).tolist()


def test_a_constraint_waits_for_enough_plates():
    """Three plates say little of the level, however well they rank the arms."""
    study, arms = (
        Study(3, ["a"], 0.1, constraints=["a <= 1.4"], noise_std=0.01, seed=0),
        np.tile([0, 1, 2], 4),
    )
    for plate, offset in enumerate([-0.5, 0.1, 0.4]):
        study.tell(arms, noisy(np.arange(3.0)[:, None] + offset, 0.01, plate)(arms), block=plate)
    assert not study.result().certified and study.result().to_frame().eval("a_high - a_low").min() > 0.8


def test_labels_are_the_same_however_they_are_typed(tmp_path):
    study, day = Study(2, 1), datetime.date(2020, 5, 17)
    for label in [3, 3.0, " 3", np.int8(3), day, pd.Timestamp(day), np.datetime64(day), "2020-05-17", np.nan]:
        study.tell([0], [1.0], block=label)
    study.save(tmp_path / "study")
    assert Study.load(tmp_path / "study").records()["block"].tolist() == [3] * 4 + ["2020-05-17"] * 4 + [None]
    with pytest.raises(ValueError, match="one for each of the 2 rows"):
        study.tell([0, 1], [1.0, 2.0], block=[1, 2, 3])


def examples(seed, size=80):
    generator = np.random.default_rng(seed)
    return (
        np.linspace(0, 0.6, 8)[:, None] + generator.normal(0, 1, size) + generator.normal(0, 0.2, (8, size))
    )


def test_pairing_saves_evaluations_and_no_example_is_run_twice():
    table, calls = examples(0, 400), []

    def evaluate(arm, example):
        calls.append((arm, example))
        return table[arm, example]

    with ThreadPoolExecutor(3) as executor:
        result = Study(8, 1, 0.05, max_replicates=400, seed=0).optimize(
            evaluate, executor, paired=True, progress=False
        )
    assert result.certified and score(table.mean(1)[:, None], result.pareto, 0.05).cover
    assert len(set(calls)) == len(calls) < 400
    unpaired = Study(8, 1, 0.05, max_replicates=400, seed=0, max_evaluations=2 * len(calls))
    run(unpaired, lambda arms: table[arms, unpaired.replicates(arms)])
    assert not unpaired.result().certified


@pytest.mark.parametrize("algorithm", [Challenger(), PSIPS(), PaVeBa(), PaVeBaIH()], ids=repr)
@pytest.mark.parametrize(
    ("size", "paired", "pool"), [(1, False, 8), (6, False, 8), (6, True, 8), (6, True, X[:8])]
)
def test_the_exact_best_of_a_finite_table_costs_no_more_than_its_cells(algorithm, size, paired, pool):
    table, study = examples(1, size), Study(pool, 1, 0, algorithm=algorithm, max_replicates=size, seed=0)
    while not study.done:
        numbers = study.replicates(arms := study.ask(5))
        assert len(arms)
        study.tell(arms, table[arms, numbers], block=numbers if paired else None)
    assert study.result().certified and study.result().pareto.tolist() == [table.mean(1).argmax()]
    with pytest.raises(ValueError, match=f"max_replicates is {size}"):
        study.tell([0] * size, [0.0] * size)


@pytest.mark.parametrize("levels", [[0, 1], [1, 2, 5, 3, 4, 2], [0.31, 1, 0.5, 0, 0.77, 0.2, 0.9, 0.13]])
@pytest.mark.parametrize("pool", [4, X[:4]], ids=["independent", "smooth"])
def test_models_that_agree_on_the_first_examples_are_not_taken_as_equal(levels, pool):
    study = Study(pool, 1, 0.02, seed=0)
    for example, level in enumerate(levels):
        study.tell(range(4), [float(level)] * 4, block=example)
    assert not study.done and study.result().confidence < 0.8


def test_plates_stay_full_up_to_the_certificate():
    study = Study(X[:16], 2, 0.3, seed=1)
    on_plates(study, 2.0, seed=1)
    assert set(study.records()["block"].value_counts()[:-1]) == {8} and study.result().certified


def test_examples_that_fail_or_lack_a_value_are_used_up_and_a_new_metric_goes_back():
    table, calls = examples(0, 10), []

    def evaluate(arm, example):
        calls.append((arm, example))
        if example == 3:
            raise RuntimeError("too long")
        return {
            "a": table[arm, example],
            "b": np.nan if example == 2 else -table[arm, example],
            "c": arm + example,
        }

    study = Study(3, ["a", "b"], 0.01, max_replicates=10, seed=0)
    study.optimize(evaluate, paired=True, progress=False)
    assert len(set(calls)) == len(calls) and max(example for _, example in calls) == 9
    count = len(calls)
    study.revise(objectives=["a", "c"])
    assert not len(study.optimize(evaluate, paired=True, progress=False).failed)
    assert study.num_evaluations <= 30 and calls[0] in calls[count:] and study.observations["c"].notna().any()


def test_overlapping_batches_get_other_numbers():
    study = Study(2, 1, 0.01, noise_std=1, seed=0)
    study.tell([0, 1], [0.0, 0.1], block=0)
    cells = []
    for _ in range(3):
        cells += zip(arms := study.ask(4), study.replicates(arms), strict=True)
    assert len(set(cells)) == 12 and min(number for _, number in cells) == 1
    with pytest.raises(ValueError, match="Leave noise_std out"):
        Study(2, 1, noise_std=0, max_replicates=5)
