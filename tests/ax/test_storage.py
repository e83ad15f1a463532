import json
import sqlite3
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from ax.api.client import Client
from ax.api.configs import RangeParameterConfig, StorageConfig
from ax.api.protocols.metric import IMetric
from ax.api.protocols.runner import IRunner
from ax.core.map_metric import MapMetric
from ax.core.metric import Metric
from ax.core.trial_status import TrialStatus
from ax.storage.registry_bundle import RegistryBundle
from ax.storage.sqa_store.db import create_all_tables, get_engine, init_engine_and_session_factory

from botorch_vecopt import PSIPS, Cone, PaVeBaIH
from botorch_vecopt.ax import ParetoSetStrategy, get_result
from botorch_vecopt.engine import storage
from tests.ax.loop import PLANE, client_for, outcomes, returned, run

FIXTURE = Path(__file__).parents[1] / "fixtures" / "ax_v1.json"


class Runner(IRunner):
    def run_trial(self, trial_index, parameterization):
        return outcomes(parameterization)

    def poll_trial(self, trial_index, trial_metadata):
        return TrialStatus.COMPLETED


class Reported(IMetric):
    def fetch(self, trial_index, trial_metadata):
        return 0, trial_metadata[self.name]


def database(path, bundle=None):
    init_engine_and_session_factory(url=f"sqlite:///{path}", force_init=True)
    create_all_tables(get_engine())
    return StorageConfig(url=f"sqlite:///{path}", registry_bundle=bundle)


def automated(client):
    client.configure_runner(Runner())
    client.configure_metrics([Reported("gain"), Reported("loss")])
    return client


def tried(client):
    return [trial.arm.parameters for trial in client._experiment.trials.values()]


@pytest.mark.parametrize(
    "settings", [{"parameters": PLANE}, {"algorithm": PSIPS()}, {"algorithm": PaVeBaIH()}], ids=str
)
def test_json_between_every_two_batches_changes_no_proposal(settings, tmp_path):
    settings = settings | {"cone": Cone.from_angle(100), "epsilon": {"gain": 0.05}, "noise_std": 0.05}
    client, asked = client_for(**settings), []
    for _ in range(5):
        client.save_to_json_file(tmp_path / "ax.json")
        client = Client.load_from_json_file(tmp_path / "ax.json")
        asked += run(client, rounds=1)
    assert asked == run(client_for(**settings), rounds=5)


def test_a_new_process_resumes_from_sql_with_a_weighted_sum(tmp_path):
    settings = {"parameters": PLANE, "objective": "gain + 2*size, -loss"}
    stored, unbroken = client_for(storage=database(tmp_path / "ax.db"), **settings), client_for(**settings)
    for client in (stored, unbroken):
        run(client, lambda point: outcomes(point) | {"size": point["b"] / 4}, rounds=3)
    script = (
        "import json, sys, botorch_vecopt.ax; from ax.api.client import Client;"
        "from ax.api.configs import StorageConfig;"
        "client = Client.load_from_database('experiment', StorageConfig(url=sys.argv[1]));"
        "print(json.dumps(list(client.get_next_trials(3).values())))"
    )
    output = subprocess.run(
        [sys.executable, "-c", script, f"sqlite:///{tmp_path}/ax.db"], capture_output=True, text=True
    )
    assert output.returncode == 0, output.stderr
    assert json.loads(output.stdout.splitlines()[-1]) == list(unbroken.get_next_trials(3).values())


def test_run_trials_resumes_from_sql_and_ends_cleanly(tmp_path, monkeypatch):
    monkeypatch.setattr("ax.orchestration.orchestrator.sleep", lambda seconds: None)
    config = database(
        tmp_path / "ax.db", RegistryBundle(dict.fromkeys([Reported, Metric, MapMetric]), {Runner: None})
    )
    options = {"parallelism": 4, "initial_seconds_between_polls": 0}
    stored, unbroken = automated(client_for(storage=config)), automated(client_for())
    for client in (stored, unbroken):
        client.run_trials(12, **options)
    stored = Client.load_from_database("experiment", config)
    for client in (stored, unbroken):
        client.run_trials(500, **options)
    assert tried(stored) == tried(unbroken) and len(tried(stored)) <= 40
    assert set(stored.summarize()["trial_status"]) == {"COMPLETED"}
    assert get_result(Client.load_from_database("experiment", config)).certified


@pytest.mark.parametrize(("version", "trials"), [(1, 10), (2, 11), (3, 12), (4, 12), (5, 12)])
def test_a_snapshot_of_each_version_opens_and_goes_on(version, trials):
    client = Client.load_from_json_file(FIXTURE.with_name(f"ax_v{version}.json"))
    assert get_result(client).num_evaluations == trials and get_result(client).delta == 0.1
    run(client)
    assert returned(get_result(client)) == [(a, 0) for a in range(8)]


def test_newer_state_is_refused(monkeypatch):
    monkeypatch.setattr(storage, "VERSION", 0)
    with pytest.raises(ValueError, match="Upgrade"):
        Client.load_from_json_file(FIXTURE).get_next_trials(1)


@pytest.fixture(params=["json", "sql"])
def stored(request, tmp_path):
    """A storage config for a client, and a function that reloads it."""
    config = database(tmp_path / "ax.db") if request.param == "sql" else None

    def reloaded(client):
        if config:
            return Client.load_from_database("experiment", config)
        client.save_to_json_file(tmp_path / "ax.json")
        return Client.load_from_json_file(tmp_path / "ax.json")

    return config, reloaded


def noisy_outcomes(seed):
    generator = np.random.default_rng(seed)
    return lambda point: {name: generator.normal(value, 0.1) for name, value in outcomes(point).items()}


@pytest.mark.parametrize("seed", range(2))
def test_a_reloaded_noisy_run_gives_the_same_answer_and_proposals(stored, seed):
    config, reloaded = stored
    client = client_for(PLANE, storage=config, noise_std=None, seed=seed)
    run(client, noisy_outcomes(seed), rounds=8)
    twin = reloaded(client)
    assert get_result(twin).to_frame().equals(get_result(client).to_frame())
    unbroken = client_for(PLANE, noise_std=None, seed=seed)
    run(unbroken, noisy_outcomes(seed), rounds=8)
    assert twin.get_next_trials(4) == unbroken.get_next_trials(4)


@pytest.mark.parametrize("rounds", [0, 2])
@pytest.mark.parametrize(
    ("constraint", "count"),
    [("size + 2*other <= 4.7", 3), ("2*size <= 4.7", 3), ("2*other - size >= 0.5", 2)],
)
def test_a_weighted_constraint_survives_reloads_and_a_new_strategy(stored, constraint, count, rounds):
    def evaluate(point):
        return outcomes(point) | {"size": float(point["a"]), "other": 1.0}

    config, reloaded = stored
    client = client_for(storage=config, constraints=[constraint], epsilon=0.01)
    run(client, evaluate, rounds=rounds)
    before, client = get_result(client), reloaded(reloaded(client))
    assert get_result(client).epsilon.index.equals(before.epsilon.index)
    client.set_generation_strategy(ParetoSetStrategy(epsilon=0.01, noise_std=0))
    run(client := reloaded(client), evaluate)
    assert returned(get_result(client)) == [(a, 0) for a in range(count)]
    client.configure_optimization("gain, -loss", ["size <= 4.7"])
    run(client, evaluate)
    assert returned(get_result(reloaded(client))) == [(a, 0) for a in range(5)]


@pytest.mark.parametrize("unit", [1e-10, 1e-15])
def test_tiny_values_are_used_whole_and_named_if_storage_spoils_them(stored, unit):
    config, reloaded = stored
    client = client_for(storage=config, epsilon=unit / 100)
    run(client, lambda point: {name: unit * value for name, value in outcomes(point).items()})
    front = [(a, 0) for a in range(8)]
    assert returned(get_result(client)) == front
    if unit > 1e-13:
        assert returned(get_result(reloaded(client))) == front
    else:
        with pytest.raises(ValueError, match=r"too few decimals.*gain"):
            get_result(reloaded(client))


@pytest.mark.parametrize("own_pool", [False, True])
def test_every_column_stays_inside_its_declared_size(own_pool, tmp_path):
    names = ["a", "b", *(f"x{i}" for i in range(38))]
    pool = pd.DataFrame(np.random.default_rng(0).random((300, 40)), columns=names) if own_pool else None
    config = database(tmp_path / "ax.db")
    client = client_for([RangeParameterConfig(n, (0, 1), "float") for n in names], storage=config, pool=pool)
    run(client, rounds=2)
    with sqlite3.connect(tmp_path / "ax.db") as connection:
        assert len(connection.execute("select nodes from generation_strategy").fetchone()[0]) <= 4096
        rows = connection.execute("select * from generator_run_v2").fetchall()
    assert 50_000 < max(len(str(cell)) for row in rows for cell in row) <= 65_535
    assert (
        get_result(Client.load_from_database("experiment", config))
        .to_frame()
        .equals(get_result(client).to_frame())
    )


def test_a_version_2_snapshot_keeps_its_grown_pool_and_its_weighted_constraint():
    client = Client.load_from_json_file(FIXTURE.with_name("ax_v2_grown.json"))
    result = get_result(client)
    assert result.problem.constraints[0].weights == {"size": -1, "other": -2}
    assert result.num_evaluations == 12 and result.to_frame()["evaluations"].sum() == 12
    assert len(client._generation_strategy._stored().pool) > 256 and set(result.to_frame()["b"]) == {0, 1, 4}


def test_a_block_label_is_kept_whenever_it_is_set(stored):
    config, reloaded = stored
    client = client_for(storage=config)
    (completed, point), (running, _) = client.get_next_trials(2).items()
    client.complete_trial(completed, outcomes(point))
    client._experiment.trials[completed].update_run_metadata({"block": "Monday"})
    client._experiment.trials[running].update_run_metadata({"block": np.int64(7)})
    trials = reloaded(client)._experiment.trials
    assert [trials[index].run_metadata["block"] for index in (completed, running)] == ["Monday", 7]


def test_a_new_strategy_keeps_the_old_ones_settings_across_reloads(stored):
    config, reloaded = stored
    client = client_for(storage=config, delta=0.1, constraints=None, max_evaluations=4)
    run(client)
    client = reloaded(client)
    client.set_generation_strategy(ParetoSetStrategy(max_evaluations=9))
    client = reloaded(client)
    assert len(run(client)) == 5 and get_result(client).delta == 0.1
