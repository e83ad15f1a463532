"""Ax's features mean here what they mean under Ax's own strategies."""

import numpy as np
import pandas as pd
import pytest
from ax.api.client import Client
from ax.api.configs import ChoiceParameterConfig, RangeParameterConfig
from ax.core.arm import Arm
from ax.core.data import Data
from ax.core.parameter import ChoiceParameter, ParameterType, RangeParameter
from ax.core.search_space import SearchSpace
from ax.exceptions.core import UnsupportedError
from ax.service.ax_client import AxClient, ObjectiveProperties

from botorch_vecopt.ax import ParetoSetStrategy, get_result
from botorch_vecopt.ax.spaces import space_of
from botorch_vecopt.domains.axis import encode
from tests.ax.loop import GRID, PLANE, client_for, outcomes, returned, run

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")


def older_client(parameters, limits=None, **settings):
    strategy = ParetoSetStrategy(**{"epsilon": 0.05, "noise_std": 0, "seed": 0} | settings)
    client = AxClient(strategy, verbose_logging=False)
    client.create_experiment(
        parameters,
        objectives={"gain": ObjectiveProperties(minimize=False), "loss": ObjectiveProperties(minimize=True)},
        parameter_constraints=limits,
        immutable_search_space_and_opt_config=False,
    )
    return client


def advance(client, evaluate=outcomes, rounds=100):
    asked = []
    for _ in range(rounds):
        trials, done = client.get_next_trials(4)
        for index, point in trials.items():
            client.complete_trial(index, evaluate(point))
            asked.append(point)
        if done:
            break
    return asked


def ranges(names, high):
    return [{"name": name, "type": "range", "bounds": [0 * high, high]} for name in names]


@pytest.mark.parametrize(("high", "total"), [(4, 6), (1.0, 1), (500, 700)])
def test_an_equality_holds_for_every_proposal_and_answer(high, total):
    client = older_client(ranges("xyz", high), [f"x + y + z == {total}"])
    asked = advance(client, lambda p: {"gain": (p["x"] - p["y"]) / high, "loss": (p["x"] + p["z"]) / high})
    result = get_result(client)
    assert result.certified and len(result.to_frame()) >= 19
    np.testing.assert_allclose(pd.DataFrame(asked + result.parameterizations).sum(axis=1), total, atol=1e-8)


def test_a_thin_polytope_is_sampled_evenly():
    names = [f"x{i}" for i in range(9)]
    client = client_for(
        [RangeParameterConfig(n, (0, 1), "float") for n in names], limits=[" + ".join(names) + " <= 1"]
    )
    pool = get_result(client).to_frame()[names]
    assert len(pool) == 256 and (pool.sum(axis=1) <= 1 + 1e-8).all()
    assert pool.sum(axis=1).mean() == pytest.approx(0.9, abs=0.05)
    assert len(client.get_next_trials(3)) == 3


def test_disabled_and_added_parameters_are_honoured_across_a_reload(tmp_path):
    def evaluate(point):
        return {name: value + 0.5 * point.get("c", 1) for name, value in outcomes(point).items()}

    client = older_client(ranges("a", 7) + ranges("b", 4))
    before = advance(client, evaluate, rounds=3)
    client.disable_parameters({"b": 2})
    client.add_parameters([RangeParameterConfig("c", (0, 1), "int")], backfill_values={"c": 1})
    client.save_to_json_file(tmp_path / "ax.json")
    for each in (AxClient.load_from_json_file(tmp_path / "ax.json"), client):
        frame = get_result(each).to_frame()
        assert len(frame) == 16 and get_result(each).num_evaluations == 12
        assert frame.groupby("c")["evaluations"].sum().tolist() == [0, sum(p["b"] == 2 for p in before)]
        assert {point["b"] for point in advance(each, evaluate) + get_result(each).parameterizations} == {2}


@pytest.mark.parametrize("kind", ["is_fidelity", "is_task"])
def test_only_the_target_of_a_fidelity_or_task_is_proposed(kind):
    level = {
        "name": "b",
        "type": "choice",
        "values": [0, 1, 2],
        "is_ordered": True,
        kind: True,
        "target_value": 2,
    }
    client = older_client([*ranges("a", 7), level])
    client.complete_trial(client.attach_trial({"a": 3, "b": 0})[1], outcomes({"a": 3, "b": 0}))
    assert {point["b"] for point in advance(client) + get_result(client).parameterizations} == {2}


def test_the_clients_seed_fixes_the_proposals():
    def proposals(seed):
        return run(client_for(PLANE, client=Client(random_seed=seed), seed=None), rounds=3)

    assert proposals(1) == proposals(1) != proposals(2)


@pytest.mark.parametrize("end", ["mark_trial_abandoned", "mark_trial_early_stopped"])
@pytest.mark.parametrize("noise", [0, 0.05])
def test_an_abandoned_or_stopped_arm_is_never_suggested_again(end, noise):
    client, point = client_for(noise_std=noise), {"a": 3, "b": 0}
    client.attach_data(trial := client.attach_trial(point), outcomes(point), progression=1)
    getattr(client, end)(trial)
    assert point not in run(client)
    result = get_result(client)
    assert result.certified and (3, 0) not in returned(result) and len(result.failed) == 1


def test_stale_trials_are_no_evaluations():
    client = client_for()
    for _ in range(4):
        client._experiment.new_trial().add_arm(Arm({"a": 3, "b": 0})).mark_stale()
    asked = run(client)
    assert (3, 0) in returned(get_result(client)) and get_result(client).num_evaluations == len(asked)


def test_an_abandoned_arms_data_in_a_batch_are_not_used():
    client = client_for()
    trial = client._experiment.new_batch_trial().add_arms_and_weights([Arm({"a": 1, "b": b}) for b in (0, 4)])
    trial.mark_running(no_runner_required=True).mark_arm_abandoned("0_1")
    rows = [
        {
            "trial_index": 0,
            "arm_name": arm,
            "metric_name": name,
            "metric_signature": name,
            "mean": mean,
            "sem": 0.0,
        }
        for arm, values in {"0_0": outcomes({"a": 1, "b": 0}), "0_1": {"gain": 99, "loss": -99}}.items()
        for name, mean in values.items()
    ]
    client._experiment.attach_data(Data(df=pd.DataFrame(rows)))
    trial.mark_completed()
    assert {"a": 1, "b": 4} not in run(client)
    assert returned(get_result(client)) == [(a, 0) for a in range(8)]


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_an_attached_value_is_matched_to_its_step():
    client = client_for([RangeParameterConfig("a", (0, 1), "float", step_size=0.1), GRID[1]])
    client.complete_trial(client.attach_trial({"a": 0.3, "b": 0}), outcomes({"a": 0.3, "b": 0}))
    assert get_result(client).to_frame().query("evaluations > 0")["a"].tolist() == pytest.approx([0.3])


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_a_trial_with_another_value_of_a_fixed_parameter_is_not_taken_for_ours():
    client = client_for([*GRID, ChoiceParameterConfig("data", ["full"], "str")])
    client.complete_trial(client.attach_trial({"a": 1, "b": 4, "data": "toy"}), {"gain": 99, "loss": -99})
    assert get_result(client).num_evaluations == 0


def test_features_follow_each_parameters_own_scale():
    space = space_of(
        SearchSpace(
            [
                ChoiceParameter("a", ParameterType.INT, [0, 1, 10], is_ordered=True),
                ChoiceParameter("b", ParameterType.INT, [1, 10, 1000], is_ordered=True, log_scale=True),
                RangeParameter("c", ParameterType.FLOAT, 0.1, 0.9, logit_scale=True),
            ]
        )
    )
    np.testing.assert_allclose(encode(space.axes, np.array([[1, 10, 0.75]])), [[0.1, 1 / 3, 0.75]])


def test_a_grid_of_digits_is_enumerated():
    client = older_client([parameter | {"digits": 1} for parameter in ranges("xyz", 1.0)])
    assert len(get_result(client).to_frame()) == 1331


def test_one_changed_setting_leaves_the_others():
    client = client_for(epsilon={"gain": 0.07, "loss": 0.03}, noise_std={"gain": 0, "loss": 0})
    run(client)
    result = get_result(client, epsilon={"gain": 0.2}, noise_std={"gain": 0.001})
    assert result.epsilon.tolist() == [0.2, 0.03]
    assert result.to_frame().query("evaluations > 0").eval("loss_high - loss_low").max() == 0


def test_a_new_strategy_with_a_larger_budget_goes_on_from_the_grown_pool():
    client = client_for(PLANE, max_evaluations=16, epsilon=0.01)
    run(client)
    before = get_result(client).to_frame()[["a", "b"]]
    client.set_generation_strategy(ParetoSetStrategy(epsilon=0.01, noise_std=0, max_evaluations=24))
    assert len(before) > 256 and get_result(client).to_frame()[["a", "b"]][: len(before)].equals(before)
    assert len(run(client)) == 8


def test_a_pruning_target_is_refused():
    client = client_for()
    client.configure_optimization("gain, -loss", pruning_target_parameterization={"a": 0, "b": 0})
    with pytest.raises(UnsupportedError, match="pruning_target"):
        client.get_next_trials(1)


def test_an_abandoned_repeat_of_the_best_arm_leaves_it_the_best():
    client = client_for([RangeParameterConfig("a", (0, 2), "int")], "gain", noise_std=None, epsilon=0.5)
    generator = np.random.default_rng(0)
    for a in [0, 1, 2] * 5:
        client.complete_trial(client.attach_trial({"a": a}), {"gain": generator.normal(10 - 5 * a, 0.1)})
    client.mark_trial_abandoned(client.attach_trial({"a": 0}))
    assert run(client) == []
    assert get_result(client).certified and get_result(client).parameterizations == [{"a": 0}]


def test_a_new_strategy_mends_a_misspelt_name_and_keeps_the_rest():
    client = client_for(epsilon={"gian": 0.1}, delta=0.1)
    client.set_generation_strategy(ParetoSetStrategy(epsilon={"gain": 0.1}))
    assert len(client.get_next_trials(1)) == 1 and get_result(client).delta == 0.1


def test_an_excluded_choice_is_kept_out_of_a_search():
    client = client_for([*PLANE, ChoiceParameterConfig("c", ["u", "v"], "str", False)], exclude={"c": "u"})
    asked = run(client, lambda point: outcomes(point) | {"loss": point["a"] + (point["c"] == "v")}, rounds=6)
    assert {point["c"] for point in asked + get_result(client).parameterizations} == {"v"}
    with pytest.raises(ValueError, match="exclude names 'd'"):
        get_result(client, exclude={"d": 1})
