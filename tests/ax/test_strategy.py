import numpy as np
import pandas as pd
import pytest
from ax.api.client import Client
from ax.core.analysis_card import ErrorAnalysisCard
from ax.exceptions.core import DataRequiredError, OptimizationComplete, UnsupportedError
from ax.service.ax_client import AxClient, ObjectiveProperties

from botorch_vecopt import Cone, PaVeBa
from botorch_vecopt.ax import ConfidenceAnalysis, FrontAnalysis, ParetoSetStrategy, get_result
from tests.ax.loop import GRID, client_for, outcomes, returned, run

FRONT = [(a, 0) for a in range(8)]


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({}, FRONT),
        (
            {"objective": "-loss, gain", "cone": Cone.from_tradeoffs({("gain", "loss"): (0.55, 0.8)})},
            FRONT[1:4],
        ),
        ({"constraints": ["loss <= 0.7"]}, FRONT[:4]),
        ({"constraints": ["size <= 2.5"]}, FRONT[:3]),
        ({"constraints": ["size + 2*other >= 4.7", "gain >= 1.5"]}, FRONT[3:]),
        ({"objective": "gain - 2*size, -loss"}, FRONT[:1]),
        ({"objective": "gain"}, FRONT[-1:]),
    ],
)
def test_objectives_and_constraints_come_from_the_experiment(settings, expected):
    client = client_for(**{"epsilon": 0.001} | settings)
    run(client, lambda point: outcomes(point) | {"size": float(point["a"]), "other": 1.0})
    result = get_result(client)
    assert result.certified and returned(result) == expected


def test_what_cannot_be_honoured_is_refused():
    with pytest.raises(UnsupportedError, match="relative"):
        client_for(constraints=["size <= 1.1 * baseline"]).get_next_trials(1)
    with pytest.raises(UnsupportedError, match="fix parameters"):
        client_for().get_next_trials(1, fixed_parameters={"a": 1})
    with pytest.raises(ValueError, match="Unknown name 'gian'"):
        client_for(epsilon={"gian": 1}).get_next_trials(1)
    with pytest.raises(ValueError, match="does not support constraints"):
        client_for(constraints=["size <= 1"], algorithm=PaVeBa()).get_next_trials(1)


def test_trials_as_they_are():
    client, huge = client_for(noise_std=None), {"gain": 99.0, "loss": -99.0}
    client.complete_trial(client.attach_trial({"a": 3, "b": 0}), outcomes({"a": 3, "b": 0}))
    (failed, _), (abandoned, _), (stopped, _), (partial, point), (running, _) = client.get_next_trials(
        5
    ).items()
    for index in (failed, abandoned, stopped, running):
        client.attach_data(index, huge, progression=1)
    client.mark_trial_failed(failed)
    client.mark_trial_abandoned(abandoned)
    client.mark_trial_early_stopped(stopped)
    client.attach_data(partial, {"gain": outcomes(point)["gain"]})
    client._experiment.trials[partial].mark_completed()

    def with_errors(point):
        return {name: (value, 0.01) for name, value in outcomes(point).items()}

    run(client, with_errors, rounds=3)
    assert get_result(client).to_frame()["gain"].max() < 5
    client.mark_trial_failed(running)
    run(client, with_errors)
    result = get_result(client)
    assert result.certified and returned(result) == FRONT
    assert 0 in result.trial_indices[3]


def test_a_correction_reopens_a_finished_run():
    client = client_for()
    run(client)
    result = get_result(client)
    arm, (trial,) = next(pair for pair in zip(result.pareto, result.trial_indices, strict=True) if pair[1])
    client.attach_data(trial, {"gain": 9.0, "loss": -9.0})
    run(client)
    assert get_result(client).pareto.tolist() == [arm]


def test_a_trial_outside_the_users_pool_informs_but_is_not_returned():
    client = client_for(pool=pd.DataFrame({"a": [1, 2], "b": [1, 1]}))
    client.complete_trial(client.attach_trial({"a": 2, "b": 0}), outcomes({"a": 2, "b": 0}))
    run(client)
    assert returned(get_result(client)) == [(1, 1), (2, 1)] and get_result(client).num_evaluations == 3


def test_a_short_batch_is_kept_and_then_it_waits_and_ends():
    client = client_for(max_evaluations=6)
    trials = client.get_next_trials(4) | client.get_next_trials(4)
    assert len(trials) == 6
    with pytest.raises(DataRequiredError):
        client.get_next_trials(1)
    for index, point in trials.items():
        client.complete_trial(index, outcomes(point))
    with pytest.raises(OptimizationComplete):
        client.get_next_trials(1)
    assert "budget" in get_result(client).reason


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_the_older_client():
    client = AxClient(ParetoSetStrategy(epsilon=0.05, noise_std=0, seed=0), verbose_logging=False)
    client.create_experiment(
        [{"name": p.name, "type": "range", "bounds": list(p.bounds)} for p in GRID],
        objectives={"gain": ObjectiveProperties(minimize=False), "loss": ObjectiveProperties(minimize=True)},
    )
    done = False
    while not done:
        trials, done = client.get_next_trials(4)
        for index, point in trials.items():
            client.complete_trial(index, outcomes(point))
    assert get_result(client).certified and returned(get_result(client)) == FRONT


def test_axs_reports_and_our_cards():
    client = client_for()
    run(client, q=6, rounds=3)
    assert client.predict([{"a": 3, "b": 1}])[0]["loss"][0] == pytest.approx(0.9, abs=0.1)
    assert client.get_pareto_frontier() and len(client.summarize()) == 18
    ours = client.compute_analyses([FrontAnalysis(), ConfidenceAnalysis()], display=False)
    cards = [leaf for card in client.compute_analyses(display=False) + ours for leaf in card.flatten()]
    assert len(cards) > 4 and [card.subtitle for card in cards if isinstance(card, ErrorAnalysisCard)] == []
    assert [card.get_figure().data[-1].name for card in ours] == ["returned", "arms in the answer"]


def test_any_experiment_can_be_judged():
    client, generator = Client(), np.random.default_rng(0)
    client.configure_experiment(GRID)
    client.configure_optimization("gain, -loss")
    for a, b in [(0, 0), (7, 0), (3, 3)] * 5:
        values = {
            name: value + generator.normal(0, 0.01) for name, value in outcomes({"a": a, "b": b}).items()
        }
        client.complete_trial(client.attach_trial({"a": a, "b": b}), values)
    result = get_result(client, epsilon=0.1, cone=Cone.from_tradeoffs({("gain", "loss"): (2, 4)}))
    assert result.certified and returned(result) == [(7, 0)] and result.trial_indices == [[1, 4, 7, 10, 13]]
