import pickle
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import optuna
import pandas as pd
import pytest
from optuna.storages.journal import JournalFileBackend, JournalStorage
from optuna.trial import TrialState

from botorch_vecopt import Cone
from botorch_vecopt.optuna import ParetoSetSampler, forecast, get_result
from botorch_vecopt.optuna.spaces import space_of

pytestmark = pytest.mark.filterwarnings("ignore::optuna.exceptions.ExperimentalWarning")


def study_for(storage=None, sampler=None, **settings):
    sampler = sampler or ParetoSetSampler(**{"epsilon": 0.05, "noise_std": 0, "seed": 0} | settings)
    study = optuna.create_study(
        directions=["maximize", "minimize"], sampler=sampler, storage=storage, study_name="s"
    )
    study.set_metric_names(["gain", "loss"])
    return study


def grid(trial):
    """The front is b = 0."""
    a, b = trial.suggest_int("a", 0, 7), trial.suggest_int("b", 0, 4)
    return np.sqrt(a + 1) - 0.3 * b, 0.2 * a + 0.3 * b


def branching(trial):
    if trial.suggest_categorical("model", ["tree", "linear", "net"]) == "tree":
        return 0.1 * trial.suggest_int("depth", 1, 5), 0.5
    gain = 1 - 0.1 * (np.log10(trial.suggest_float("rate", 1e-4, 1, log=True)) + 2) ** 2
    if trial.params["model"] == "linear":
        return gain - 0.8, 0.9
    widths = [
        trial.suggest_float(f"width{k}", 0, 1, step=0.25) for k in range(trial.suggest_int("layers", 1, 2))
    ]
    return gain - sum(widths), 0.4


def returned(result):
    return sorted(tuple(point.values()) for point in result.parameterizations)


def test_it_stops_the_study_with_the_right_answer():
    study = study_for()
    study.optimize(grid, 200)
    result = get_result(study)
    assert result.certified and len(study.trials) <= 40 and returned(result) == [(a, 0) for a in range(8)]
    listed = result.shortlist(2)
    assert listed.parameterizations == [study.trials[numbers[0]].params for numbers in listed.trial_indices]
    assert forecast(study) == (0, 0)
    assert returned(get_result(study, cone=Cone.from_tradeoffs({("gain", "loss"): (5, 10)}))) == [(7, 0)]


def test_a_conditional_space_is_learned_and_searched():
    study = study_for(guarantee="regret")
    study.optimize(branching, 120)
    best = get_result(study).shortlist(1).parameterizations[0]
    assert (
        best["model"] == "net" and "depth" not in best and 3e-3 < best["rate"] < 3e-2 and best["width0"] == 0
    )
    axes = {axis.name: axis for axis in space_of(study.trials).axes}
    assert axes["rate"].conditions == ((0, (1, 2)),)


def test_a_branch_that_no_choice_explains_and_a_moving_range_are_not_asked_forever():
    def objective(trial):
        x = trial.suggest_float("x", 0.1, 1)
        y = trial.suggest_float("y", 0, x)
        return y + (trial.suggest_float("z", 0, 1) if x > 0.5 else 0), x

    study = study_for()
    study.optimize(objective, 30)
    assert len({tuple(trial.params.values()) for trial in study.trials}) > 25
    assert all(point["y"] <= point["x"] for point in get_result(study).shortlist().parameterizations)


@pytest.mark.parametrize("way", ["set_constraint", "attribute", "parameters"])
def test_constraints(way):
    def objective(trial):
        values = grid(trial)
        trial.set_user_attr("size", trial.params["a"])
        if way == "set_constraint":
            trial.set_constraint("large", trial.params["a"] - 4.5)
        return values

    study = study_for(constraints={"attribute": ["size <= 4.5"], "parameters": ["a + b <= 4"]}.get(way))
    study.optimize(objective, 200)
    assert returned(get_result(study)) == [(a, 0) for a in range(5)]


@pytest.mark.parametrize(
    ("constraint", "holds"),
    [
        ("heat <= 105", lambda p: p["heat"] <= 105),
        ("a + b <= 1", lambda p: p["a"] + p["b"] <= 1),
        ("a + b == 1", lambda p: p["a"] + p["b"] == pytest.approx(1)),
        ("b >= 0.9999", lambda p: p["b"] >= 0.9999),
    ],
)
@pytest.mark.parametrize("pooled", [False, True])
def test_trials_that_start_before_any_has_ended_meet_the_constraints(constraint, holds, pooled):
    rows = [(heat, a, b) for heat in (90, 105, 120) for a in (0, 0.5, 1) for b in (0, 0.5, 1)]
    pool = pd.DataFrame(rows, columns=["heat", "a", "b"]) if pooled else None
    study = study_for(constraints=[constraint], pool=pool)
    for trial in [study.ask() for _ in range(12)]:
        trial.suggest_categorical("heat", [90, 105, 120])
        trial.suggest_float("a", 0, 1)
        trial.suggest_float("b", 0, 1)
    assert all(holds(trial.params) for trial in study.trials)
    assert len({tuple(trial.params.values()) for trial in study.trials}) > 3


def test_a_metric_that_no_trial_reports_is_named():
    with pytest.raises(ValueError, match="'size', which no trial has reported"):
        study_for(constraints=["size <= 1"]).optimize(grid, 10)


def test_failed_pruned_and_enqueued_trials():
    def objective(trial):
        values = grid(trial)
        if trial.params == {"a": 3, "b": 0}:
            raise optuna.TrialPruned
        return (np.nan, np.nan) if trial.params == {"a": 5, "b": 0} else values

    study = study_for()
    study.enqueue_trial({"a": 7, "b": 4})
    study.enqueue_trial({"b": 0})
    study.enqueue_trial({"a": 3, "b": 0})
    study.optimize(objective, 200)
    result = get_result(study)
    assert study.trials[0].params == {"a": 7, "b": 4} and study.trials[1].params["b"] == 0
    assert result.certified and returned(result) == [(a, 0) for a in (0, 1, 2, 4, 6, 7)]
    assert len(study.get_trials(states=[TrialState.PRUNED])) <= 4


def test_running_trials_are_not_offered_twice():
    study = study_for()
    study.optimize(grid, 10)
    running = [study.ask() for _ in range(6)]
    for trial in running:
        trial.suggest_int("a", 0, 7)
    assert (
        len({grid(trial) for trial in running} | {tuple(trial.values) for trial in study.trials[:10]}) == 16
    )


def test_threads_and_a_pool():
    pool = pd.DataFrame({"a": [0, 2, 2, 7], "b": [0, 0, 3, 1]})
    study = study_for(pool=pool)
    study.optimize(grid, 50, n_jobs=3)
    assert {tuple(trial.params.values()) for trial in study.trials} == set(map(tuple, pool.to_numpy()))
    assert returned(get_result(study)) == [(0, 0), (2, 0), (7, 1)]


@pytest.mark.parametrize("kind", ["sqlite", "journal"])
def test_two_processes_share_a_storage_and_a_third_reads_the_answer(kind, tmp_path):
    def storage():
        return (
            f"sqlite:///{tmp_path}/db"
            if kind == "sqlite"
            else JournalStorage(JournalFileBackend(f"{tmp_path}/db"))
        )

    study_for(storage())
    opened = repr(storage()) if kind == "sqlite" else f"JournalStorage(JournalFileBackend('{tmp_path}/db'))"
    script = (
        "from tests.optuna.test_sampler import *; import time;"
        "sampler = ParetoSetSampler(epsilon=0.05, noise_std=0);"
        f"study = optuna.load_study(study_name='s', storage={opened}, sampler=sampler);"
        "study.optimize(grid, 100, callbacks=[lambda *_: time.sleep(float(sys.argv[1]))])"
    )
    # Workers that ask at the same instants get the same points, so these go at different paces.
    workers = [subprocess.Popen([sys.executable, "-c", script, pause]) for pause in ("0", "0.5")]
    assert [worker.wait() for worker in workers] == [0, 0]
    study = optuna.load_study(study_name="s", storage=storage())
    result = get_result(study)
    assert result.certified and len(study.trials) < 60 and returned(result) == [(a, 0) for a in range(8)]
    assert result.epsilon.tolist() == [0.05, 0.05]


def test_a_pickled_study_goes_on_the_same_and_reading_changes_nothing():
    study = study_for(noise_std=None, epsilon=None)
    study.optimize(branching, 14)
    twin = pickle.loads(pickle.dumps(study))
    get_result(twin)
    study.optimize(branching, 5), twin.optimize(branching, 5)
    assert [trial.params for trial in twin.trials] == [trial.params for trial in study.trials]


def test_another_samplers_study_is_judged():
    study = study_for(sampler=optuna.samplers.GridSampler({"a": range(8), "b": range(5)}))
    with pytest.raises(ValueError, match="no completed trial"):
        get_result(study)
    study.optimize(grid)
    result = get_result(study, epsilon=0.05, noise_std=0)
    assert result.certified and returned(result) == [(a, 0) for a in range(8)]


def single(objective, trials=60, pruner=None, **settings):
    sampler = ParetoSetSampler(**{"epsilon": 0.05, "seed": 0} | settings)
    study = optuna.create_study(direction="maximize", sampler=sampler, pruner=pruner)
    study.optimize(objective, trials)
    return study


def test_a_constraint_that_is_not_set_is_met():
    def objective(trial):
        kind, x = trial.suggest_categorical("kind", ["cpu", "gpu"]), trial.suggest_int("x", 0, 4)
        if kind == "gpu":
            trial.set_constraint("memory", x - 2.5)
        return x

    assert returned(get_result(single(objective))) == [("cpu", 4)]


def test_a_sampler_without_settings_takes_the_stored_ones():
    study = study_for(constraints=["a <= 4"], epsilon=0.03)
    study.optimize(grid, 12)
    study.sampler = ParetoSetSampler()
    study.optimize(grid, 60)
    assert (
        returned(get_result(study)) == [(a, 0) for a in range(5)]
        and get_result(study).epsilon["gain"] == 0.03
    )


def test_pruned_repeats_do_not_discard_a_completed_point():
    def objective(trial):
        if (x := trial.suggest_int("x", 0, 5)) == 5 and any(each.value == 5 for each in trial.study.trials):
            raise optuna.TrialPruned
        return x

    assert returned(get_result(single(objective, pruner=optuna.pruners.HyperbandPruner(1, 3)))) == [(5,)]


def test_a_range_that_follows_a_choice_is_searched_in_each_branch():
    def objective(trial):
        adam = trial.suggest_categorical("kind", ["adam", "sgd"]) == "adam"
        rate = np.log10(trial.suggest_float("rate", *((1e-5, 1e-3) if adam else (1e-2, 1)), log=True))
        return -((rate + 4) ** 2) if adam else -0.5 - (rate + 1) ** 2

    assert get_result(single(objective, 20)).shortlist(1).parameterizations == [
        {"kind": "adam", "rate": pytest.approx(1e-4, rel=0.4)}
    ]

    def nested(trial):
        return trial.suggest_int("b", 1, trial.suggest_int("a", 1, 4)) - trial.params["a"] / 2

    result = get_result(single(nested, noise_std=0))
    assert result.certified and returned(result) == [(4, 4)] and len(result.to_frame()) == 10


@pytest.mark.parametrize("conditional", [False, True])
def test_a_pool_with_missing_cells(conditional):
    def objective(trial):
        kind = trial.suggest_categorical("kind", ["linear", "tree"])
        return (
            0 if conditional and kind == "linear" else trial.suggest_categorical("depth", [None, 3, 5]) or 9
        )

    pool = pd.DataFrame(
        {"depth": [None, 3, 5], "kind": ["linear" if conditional else "tree", "tree", "tree"]}
    )
    study = single(objective, pool=pool, noise_std=0)
    assert len(study.trials) == 3 and returned(get_result(study)) == [("tree", 5 if conditional else None)]


def test_folds_as_blocks_of_a_finite_set_with_a_known_metric():
    def objective(trial):
        x = trial.suggest_int("x", 0, 3)
        fold = sum(other.params == trial.params for other in trial.study.trials[: trial.number])
        trial.set_user_attr("block", fold)
        return [0, 1, 0.5, 2][x] + [9, -7, 3][fold], 99

    study = study_for(known={"loss": lambda point: point["x"]}, max_replicates=3, noise_std=None)
    study.optimize(objective, 50)
    assert get_result(study).certified and returned(get_result(study)) == [(0,), (1,), (3,)]


@pytest.mark.parametrize("version", [4, 5])
def test_a_journal_of_each_version_opens_and_goes_on(version, tmp_path):
    path = shutil.copy(Path(__file__).parents[1] / "fixtures" / f"optuna_v{version}.log", tmp_path)
    study = optuna.load_study(
        study_name="s", storage=JournalStorage(JournalFileBackend(path)), sampler=ParetoSetSampler()
    )
    assert get_result(study).num_evaluations == 6 and get_result(study).delta == 0.1
    study.optimize(grid, 60)
    assert returned(get_result(study)) == [(a, 0) for a in range(8)]


def test_a_space_of_version_4_opens_with_all_of_its_settings(tmp_path):
    def objective(trial):
        a, b = trial.suggest_float("a", 0, 7), trial.suggest_float("b", 0, 4)
        trial.set_user_attr("size", a)
        return np.sqrt(a + 1) - 0.3 * b, 0.2 * a + 0.3 * b

    path = shutil.copy(Path(__file__).parents[1] / "fixtures" / "optuna_space_v4.log", tmp_path)
    study = optuna.load_study(study_name="s", storage=JournalStorage(JournalFileBackend(path)))
    for sampler in (ParetoSetSampler(), ParetoSetSampler(max_evaluations=50)):
        result = get_result(study)
        problem = result.problem
        assert result.epsilon.tolist() == pytest.approx([0.07, 0.03271084, 0.18579466])
        assert (problem.delta, problem.guarantee, problem.max_evaluations, problem.seed) == (
            0.1,
            "regret",
            90,
            3,
        )
        assert problem.cone == Cone.from_tradeoffs({("gain", "loss"): (0.5, 4)})
        assert problem.noise.bounds[0].tolist() == [-5, 5] and not problem.noise.variance.any()
        assert len(result.to_frame()) > 300 and result.to_frame().eval("a + b").max() <= 6 + 1e-6
        study.sampler = sampler
        study.optimize(objective, 2)
