"""Objectives, storages and wrappers as people have them."""

import numpy as np
import optuna
import pandas as pd
import pytest
from optuna.distributions import IntDistribution
from optuna.samplers import PartialFixedSampler
from optuna.storages import InMemoryStorage
from optuna.trial import TrialState

from botorch_vecopt import Cone
from botorch_vecopt.engine import storage as packing
from botorch_vecopt.optuna import ParetoSetSampler, get_result
from botorch_vecopt.optuna.spaces import space_of
from tests.optuna.test_sampler import branching, grid, returned, single, study_for

pytestmark = pytest.mark.filterwarnings("ignore::optuna.exceptions.ExperimentalWarning")
FRONT = [(a, 0) for a in range(8)]


def test_points_that_a_fixed_parameter_kept_out_are_offered_later():
    study = study_for()
    sampler = study.sampler
    study.sampler = PartialFixedSampler({"b": 2}, sampler)
    study.optimize(grid, 25)
    assert {trial.params["a"] for trial in study.trials[:8]} == set(range(8))
    assert get_result(study).num_evaluations == 25
    study.sampler = sampler
    study.optimize(grid, 100)
    assert get_result(study).certified and returned(get_result(study)) == FRONT


def test_a_fixed_parameter_gets_the_best_point_beside_it():
    def objective(trial):
        return -((trial.suggest_float("x", 0, 1) - trial.suggest_float("y", 0, 1)) ** 2) + trial.params["y"]

    study = single(objective, 12, epsilon=1e-3, noise_std=0)
    study.sampler = PartialFixedSampler({"y": 0.3}, study.sampler)
    study.optimize(objective, 12)
    assert min(abs(trial.params["x"] - 0.3) for trial in study.trials[12:]) < 0.1


@pytest.mark.parametrize("seed", range(4))
def test_a_retried_trial_bans_no_point(seed):
    def objective(trial):
        a, b = trial.suggest_int("a", 0, 2), trial.suggest_int("b", 0, 2)
        return 20 if (a, b) == (2, 0) else 3 * a + b

    study = single(objective, 3, noise_std=0, seed=seed)
    for _ in range(3):  # as a heartbeat's callback does, for a trial that died between two suggestions
        retry = {"params": {"a": 0}, "distributions": {"a": IntDistribution(0, 2)}}
        study.add_trial(optuna.create_trial(state=TrialState.WAITING, **retry))
    study.optimize(objective, 40)
    assert get_result(study).certified and returned(get_result(study)) == [(2, 0)]


@pytest.mark.parametrize("before", [0, 12])
@pytest.mark.parametrize("given", ["x", "y"])
@pytest.mark.parametrize("kind", ["suggest_int", "suggest_float"])
def test_a_partly_enqueued_trial_meets_the_constraints(before, given, kind):
    def objective(trial):
        return sum(getattr(trial, kind)(name, 0, 5) for name in "xy") + 0.1 * trial.params["x"]

    study = single(objective, before, constraints=["x + y <= 5"], epsilon=1e-3)
    for value in (4, 5, 3, 4):
        study.enqueue_trial({given: value})
        study.optimize(objective, 1)
        assert study.trials[-1].params[given] == value
    assert all(sum(trial.params.values()) <= 5 + 1e-6 for trial in study.trials)


def test_one_sampler_keeps_two_studies_apart():
    first, second = study_for(constraints=["a <= 2"]), study_for(constraints=["a >= 6"], epsilon=0.03)
    first.optimize(grid, 4), second.optimize(grid, 4)
    first.sampler = second.sampler = ParetoSetSampler()
    for _ in range(2):
        first.optimize(grid, 20), second.optimize(grid, 20)
    assert returned(get_result(first)) == FRONT[:3] and returned(get_result(second)) == FRONT[6:]
    assert get_result(second).epsilon["gain"] == 0.03


def test_a_study_made_anew_under_the_same_name_starts_afresh(tmp_path):
    sampler, url, found = ParetoSetSampler(noise_std=0, seed=0), f"sqlite:///{tmp_path}/db", []
    for scale in (1, 1000):
        study = study_for(url, sampler)
        study.optimize(lambda trial, scale=scale: np.multiply(grid(trial), scale).tolist(), 12)
        found.append(get_result(study).epsilon["gain"])
        optuna.delete_study(study_name="s", storage=url)
    assert found[1] == pytest.approx(1000 * found[0], rel=0.01)


class Interrupted(InMemoryStorage):
    writes_left = np.inf

    def set_study_system_attr(self, *arguments):
        self.writes_left -= 1
        if self.writes_left == -1:
            raise KeyboardInterrupt
        super().set_study_system_attr(*arguments)


@pytest.mark.parametrize("writes", range(0, 24, 2))
def test_ctrl_c_between_two_pages_loses_no_setting(writes, monkeypatch):
    monkeypatch.setattr(packing, "PAGE", 400)
    storage = Interrupted()
    study = study_for(storage, constraints=["a <= 4"], epsilon={"gain": 0.03})
    study.optimize(grid, 10)
    before = get_result(study).epsilon
    study.sampler, storage.writes_left = ParetoSetSampler(delta=0.1), writes
    with pytest.raises(KeyboardInterrupt):
        study.optimize(grid, 20)
    study = optuna.load_study(study_name="s", storage=storage)
    assert get_result(study).epsilon.equals(before) and max(get_result(study).to_frame()["a"]) == 4


def test_settings_outlast_a_process_that_completed_no_trial():
    study = study_for(constraints=["a <= 2"])
    study.ask().suggest_int("a", 0, 7)
    study.sampler = ParetoSetSampler()
    study.optimize(grid, 40)
    assert returned(get_result(study)) == FRONT[:3] and get_result(study).epsilon["gain"] == 0.05


def test_settings_follow_an_objective_that_is_named_later():
    sampler = ParetoSetSampler(epsilon=[0.03, 0.04], cone=Cone.from_angle(120), noise_std=0)
    study = optuna.create_study(directions=["maximize", "minimize"], sampler=sampler)
    study.optimize(grid, 3)
    study.set_metric_names(["gain", "loss"])
    study.sampler = ParetoSetSampler()
    assert get_result(study).epsilon.to_dict() == {"gain": 0.03, "loss": 0.04}
    assert get_result(study).cone == Cone.from_angle(120)


@pytest.mark.parametrize(("direction", "best"), [("maximize", 4), ("minimize", 0)])
@pytest.mark.parametrize("name", ["-loss", "score == 1"])
def test_a_metrics_name_never_sets_its_direction(name, direction, best):
    sampler = ParetoSetSampler(epsilon={name: 0.1}, noise_std=0, seed=0)
    study = optuna.create_study(direction=direction, sampler=sampler)
    study.set_metric_names([name])
    study.optimize(lambda trial: trial.suggest_int("x", 0, 4), 20)
    assert returned(get_result(study)) == [(best,)]


@pytest.mark.parametrize("constraints", [None, ["memory <= 250"]])
def test_set_constraint_and_an_attribute_may_share_a_name(constraints):
    def objective(trial):
        x = trial.suggest_int("x", 0, 5)
        trial.set_user_attr("memory", 100 * x)
        if x >= 4:
            trial.set_constraint("memory", x - 4.5)
        return x

    result = get_result(single(objective, noise_std=0, constraints=constraints))
    assert result.certified and returned(result) == [(2 if constraints else 4,)]


def test_a_constraint_of_0_and_1_is_certified():
    def objective(trial):
        values = grid(trial)
        trial.set_constraint("large", float(trial.params["a"] > 4))
        return values

    study = study_for(noise_std=None)
    study.optimize(objective, 150)
    assert get_result(study).certified and returned(get_result(study)) == FRONT[:5]


def test_an_attribute_that_is_no_number_fails_only_its_own_trial():
    def objective(trial):
        trial.set_user_attr("size", "n/a" if trial.number == 3 else 1.5)
        return grid(trial)

    study = study_for(constraints=["size <= 2"])
    with pytest.warns(UserWarning, match="Trial 3 has 'n/a' for 'size'"):
        study.optimize(objective, 100)
    assert returned(get_result(study)) == FRONT


def test_a_trial_forced_on_a_finished_test_set_is_not_used():
    generator = np.random.default_rng(0)

    def objective(trial):
        return trial.suggest_int("x", 0, 1) * 1e-3 + generator.normal()

    study = single(objective, max_replicates=3, epsilon=1e-3)
    before = get_result(study).to_frame()
    study.optimize(objective, 1)
    assert get_result(study).to_frame().equals(before) and "is not used" in get_result(study).reason


@pytest.mark.filterwarnings("ignore:Choices for a categorical")
@pytest.mark.parametrize("sql", [False, True])
@pytest.mark.parametrize(
    "choices",
    [
        [[8], [8, 8], [16]],
        [(8,), (8, 8), (16,)],
        [{"n": 1}, {"n": 2}],
        [None, np.nan, 1.0],
        [np.nan, None, "a"],
    ],
    ids=str,
)
def test_every_kind_of_choice_is_tried(choices, sql, tmp_path):
    def objective(trial):
        return float(repr(trial.suggest_categorical("c", choices)) == repr(choices[1]))

    sampler = ParetoSetSampler(epsilon=0.1, noise_std=0, seed=0)
    storage = f"sqlite:///{tmp_path}/db" if sql else None
    study = optuna.create_study(direction="maximize", sampler=sampler, storage=storage)
    study.optimize(objective, 20)
    result = get_result(study)
    assert result.certified and len(study.trials) == len(choices)
    assert [study.trials[numbers[0]].value for numbers in result.trial_indices] == [1]


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("known", [False, True])
def test_only_points_that_can_run_are_returned(seed, known):
    def objective(trial):
        a = trial.suggest_float("a", 0, 1)
        return a, trial.suggest_float("b", 0, 1 - a)

    functions = {"values_1": lambda point: point["b"]} if known else None
    sampler = ParetoSetSampler(epsilon=0.1, noise_std=0, seed=seed, known=functions)
    study = optuna.create_study(directions=["maximize"] * 2, sampler=sampler)
    for _ in range(4):
        study.optimize(objective, 10)
        result = get_result(study)
        assert all(result.trial_indices)
        assert all(point["a"] + point["b"] <= 1 + 1e-9 for point in result.parameterizations)
        assert result.to_frame().query("pareto").eval("values_0 + values_1").max() <= 1 + 1e-9


@pytest.mark.parametrize("seed", range(4))
def test_a_known_size_on_a_conditional_space(seed):
    def size(point):
        return sum(point[f"width{layer}"] for layer in range(point["layers"]))

    def objective(trial):
        layers = trial.suggest_int("layers", 1, 3)
        widths = [trial.suggest_int(f"width{layer}", 8, 64) for layer in range(layers)]
        return layers + np.log(widths).mean() / 4, sum(widths)

    study = study_for(known={"loss": size}, epsilon={"gain": 0.1, "loss": 8}, seed=seed)
    for _ in range(3):
        study.optimize(objective, 6)
        result = get_result(study)
        assert all(len(point) == 1 + point["layers"] for point in result.parameterizations)
    assert max(point["layers"] for point in result.parameterizations) == 3


def test_a_known_function_that_is_wrong_raises():
    with pytest.raises(KeyError, match="tpyo"):
        study_for(known={"loss": lambda point: point["tpyo"]}).optimize(grid, 3)


def test_conditions_are_found_whatever_the_order_of_the_parameters():
    study = study_for(sampler=optuna.samplers.RandomSampler(0))
    study.optimize(branching, 30)
    trials = study.trials
    expected = space_of(trials)
    for trial in trials:
        trial.distributions = dict(reversed(trial.distributions.items()))
    found = space_of(trials)

    def parents(space):
        return {axis.name: {space.names[column] for column, _ in axis.conditions} for axis in space.axes}

    assert parents(found)["depth"] == parents(found)["rate"] == {"model"}
    assert parents(found)["width1"] == parents(expected)["width1"] == {"model", "layers"}
    assert space_of(trials, order=expected.names) == expected


def two_branches(trial):
    if trial.suggest_categorical("model", ["linear", "tree", "boost"]) == "linear":
        return 0.7, 1.0
    boosted = trial.params["model"] == "boost"
    depth = trial.suggest_int("depth", *((1, 4) if boosted else (2, 30)))
    return 0.7 + 0.02 * depth * (1 + boosted), depth * (1 + 2 * boosted)


@pytest.mark.parametrize(("constraints", "points"), [(None, 34), (["depth <= 8"], 12)])
def test_without_noise_no_point_of_a_conditional_space_runs_twice(constraints, points):
    study = study_for(epsilon=[0.005, 0.05], constraints=constraints)
    study.optimize(two_branches, 100)
    tried = [tuple(trial.params.values()) for trial in study.trials]
    assert get_result(study).certified and len(get_result(study).to_frame()) == points
    assert len(set(tried)) == len(tried)


def test_what_is_held_for_one_trial_is_free_in_the_next():
    def objective(trial):
        return sum(trial.suggest_float(name, 0, 1) for name in "abc")

    study = single(objective, 1)
    study.enqueue_trial({"a": 0.333})
    study.optimize(objective, 7)
    assert [trial.params["a"] for trial in study.trials].count(0.333) == 1


@pytest.mark.parametrize("first", [{"gain": 0.01, "loss": 0.2}, [0.01, 0.2], 0.01])
def test_settings_merge_by_metric_before_any_trial_has_completed(first):
    study = study_for(epsilon=first)
    study.ask().suggest_int("a", 0, 7)
    study.sampler = ParetoSetSampler(epsilon={"loss": 0.3})
    study.optimize(grid, 2)
    assert get_result(study).epsilon.tolist() == [0.01, 0.3]


@pytest.mark.parametrize("text", ["x + y == 1", "x + y <= 1"])
def test_a_constraint_may_name_parameters_of_a_branch_not_yet_taken(text):
    def objective(trial):
        if trial.suggest_categorical("kind", [*"abcde", "blend"]) != "blend":
            return 0
        return trial.suggest_float("x", 0, 1) + 0.5 * trial.suggest_float("y", 0, 1)

    study = single(objective, 0, constraints=[text], noise_std=0)
    for kind in "abcd":
        study.enqueue_trial({"kind": kind})
    study.optimize(objective, 20)
    assert get_result(study).shortlist(1).parameterizations[0]["x"] > 0.9
    assert max(trial.params.get("x", 0) + trial.params.get("y", 0) for trial in study.trials) < 1 + 1e-6


@pytest.mark.parametrize("settings", [{"pool": pd.DataFrame({"X": [1, 2, 3]})}, {"exclude": {"X": 3}}])
def test_a_misspelt_parameter_is_named(settings):
    with pytest.warns(UserWarning, match=r"\['X'\], which no trial has suggested"):
        study = single(lambda trial: trial.suggest_int("x", 0, 4), noise_std=0, **settings)
    assert "['X'], which no trial" in get_result(study).reason
