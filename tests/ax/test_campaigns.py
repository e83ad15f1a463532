import numpy as np
import pytest
from ax.api.client import Client
from ax.api.configs import RangeParameterConfig

from botorch_vecopt.ax import forecast, get_result
from tests.ax.loop import client_for, outcomes, returned, run


def test_a_known_metric_is_exact_and_is_assigned_again_after_loading(tmp_path):
    known = {"loss": lambda point: outcomes(point)["loss"]}
    client = client_for(known=known)
    run(client, lambda point: outcomes(point) | {"loss": 99.0}, rounds=3)
    client.save_to_json_file(tmp_path / "client.json")
    client = Client.load_from_json_file(tmp_path / "client.json")
    with pytest.raises(ValueError, match="give it again after loading"):
        client.get_next_trials(1)
    client._generation_strategy.known = known
    run(client)
    assert returned(get_result(client)) == [(a, 0) for a in range(8)]
    assert get_result(client).to_frame().eval("abs(loss_high - 0.2 * a - 0.3 * b)").max() < 1e-9


def test_a_trials_metadata_names_its_block():
    client, generator = client_for(noise_std=0.01), np.random.default_rng(0)
    for plate in range(8):
        offset = generator.normal(0, 1)
        for index, point in client.get_next_trials(6).items():
            client._experiment.trials[index].update_run_metadata({"block": plate})
            client.complete_trial(index, {name: value + offset for name, value in outcomes(point).items()})
        if get_result(client).certified:
            break
    assert returned(get_result(client)) == [(a, 0) for a in range(8)]


def test_folds_that_another_strategy_ran_are_judged_as_a_finite_set():
    client = Client()
    client.configure_experiment([RangeParameterConfig("a", (0, 3), "int")])
    client.configure_optimization("score")
    scores = np.random.default_rng(0).normal(size=(4, 3)) + np.array([9, -7, 3])
    for (a, fold), score in np.ndenumerate(scores):
        index = client.attach_trial({"a": a})
        client._experiment.trials[index].update_run_metadata({"fold": fold})
        client.complete_trial(index, {"score": score})
    result = get_result(client, epsilon=0.001, max_replicates=3, block="fold")
    assert result.certified and result.parameterizations == [{"a": scores.mean(1).argmax()}]
    assert not get_result(client, epsilon=0.001).certified
    limited = get_result(client, epsilon=0.001, max_replicates=3, block="fold", constraints=["a <= 1"])
    assert limited.parameterizations == [{"a": scores[:2].mean(1).argmax()}]
    assert forecast(client, epsilon=0.001, max_replicates=3, block="fold") == (0, 0)
