import os
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from multiprocessing import get_context

import numpy as np
import pytest
from distributed import Client, LocalCluster

from botorch_vecopt import Study, score
from tests.helpers import arc

X, Y = arc(40)


def study():
    return Study(X, ["a", "b"], 0.1, noise_std=0, seed=0)


def test_exceptions_are_failures_and_progress_is_shown(tmp_path, capsys):
    def evaluate(arm):
        if arm == 1:
            raise RuntimeError("out of memory")
        return {"a": (Y[arm, 0], 0.0), "b": Y[arm, 1]}

    result = Study(5, ["a", "b"], 0.1, noise_std=0).optimize(evaluate, checkpoint=tmp_path / "study")
    assert result.certified and result.failed.tolist() == [1]
    assert Study.load(tmp_path / "study").num_evaluations == result.num_evaluations
    assert "confidence=" in capsys.readouterr().err


def test_a_slow_evaluation_holds_nothing_up():
    calls, released, waited = [], threading.Event(), []

    def evaluate(arm):
        calls.append(arm)
        if len(calls) == 1:
            waited.append(released.wait(60))
        elif len(calls) >= 15:
            released.set()
        return Y[arm]

    with ThreadPoolExecutor(3) as executor:
        result = study().optimize(evaluate, executor, progress=False)
    assert waited == [True] and result.certified and result.num_evaluations == len(calls)


@pytest.fixture
def terminal():
    """A process started in the background ignores Ctrl-C."""
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, previous)


def test_ctrl_c_keeps_every_result(tmp_path, terminal):
    calls, interrupted = [], study()

    def evaluate(arm):
        calls.append(arm)
        if arm == calls[min(len(calls), 6) - 1] and len(calls) >= 6:
            os.kill(os.getpid(), signal.SIGINT)
        return Y[arm]

    with ThreadPoolExecutor(3) as executor, pytest.raises(KeyboardInterrupt):
        interrupted.optimize(evaluate, executor, checkpoint=tmp_path / "study", progress=False)
    resumed = Study.load(tmp_path / "study")
    assert sorted(resumed.observations.index) == sorted(calls) and not len(resumed.pending)
    assert resumed.optimize(Y.__getitem__, progress=False).certified


def test_a_dask_worker_dies_midway(tmp_path):
    values, folder = Y, str(tmp_path)

    def evaluate(arm):
        if len(os.listdir(folder)) >= 10:
            try:
                os.mkdir(f"{folder}/killed")
                os.kill(os.getpid(), signal.SIGKILL)
            except FileExistsError:
                pass
        os.makedirs(f"{folder}/{arm}", exist_ok=True)
        return values[arm]

    settings = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with LocalCluster(**settings) as cluster, Client(cluster) as client:
        result = study().optimize(evaluate, client.get_executor(pure=False), progress=False)
    assert (tmp_path / "killed").exists()
    assert result.certified and score(Y, result.pareto, 0.1).cover


INTERRUPTED = """
import os, signal, sys, time
from pathlib import Path

def evaluate(arm):
    folder = Path(sys.argv[2])
    (folder / f"started-{arm}").touch()
    while not (folder / "go").exists():
        time.sleep(0.02)
    return [arm, -arm]

if __name__ == "__main__":
    from concurrent.futures import ProcessPoolExecutor
    from multiprocessing import get_context
    from distributed import Client
    from botorch_vecopt import Study

    signal.signal(signal.SIGINT, signal.default_int_handler)
    if sys.argv[1] == "dask":
        client = Client(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None)
        executor = client.get_executor()
    else:
        executor = ProcessPoolExecutor(2, get_context("spawn"))
    Study(9, 2, 0.1).optimize(evaluate, executor, checkpoint=f"{sys.argv[2]}/study", progress=False)
"""


@pytest.mark.parametrize("kind", ["spawn", "dask"])
def test_a_terminals_ctrl_c_keeps_the_results_of_other_processes(kind, tmp_path, terminal):
    (tmp_path / "script.py").write_text(INTERRUPTED)
    command = [sys.executable, tmp_path / "script.py", kind, tmp_path]
    with subprocess.Popen(command, start_new_session=True, stderr=subprocess.PIPE, text=True) as process:
        while len(list(tmp_path.glob("started-*"))) < 2 and process.poll() is None:
            time.sleep(0.05)
        os.killpg(process.pid, signal.SIGINT)
        assert any("Waiting for 2" in line for line in process.stderr)
        (tmp_path / "go").touch()
        process.communicate(timeout=120)
    assert sorted(Study.load(tmp_path / "study").observations[0]) == [0, 1]


def test_dasks_default_executor_serves_no_repeat_from_its_cache():
    def evaluate(arm):
        return np.random.default_rng().normal(size=2)

    study = Study(2, 2, 0.01, max_evaluations=24)
    settings = {"processes": False, "n_workers": 1, "threads_per_worker": 6, "dashboard_address": None}
    with Client(host="127.0.0.1", protocol="tcp", **settings) as client:
        study.optimize(evaluate, client.get_executor(), progress=False)
    assert study.observations[0].nunique() == 24


def _deadly(arm):
    return os._exit(1) if arm == 2 else [arm, -arm]


def test_an_arm_that_kills_its_worker_is_the_one_set_aside():
    with ProcessPoolExecutor(3, get_context("fork")) as executor:
        result = Study(6, 2, 0.1, noise_std=0).optimize(_deadly, executor, progress=False)
    assert result.certified and result.failed.tolist() == [2] and result.pareto.tolist() == [0, 1, 3, 4, 5]


def test_an_arm_that_kills_the_whole_process_does_not_block_every_resume(tmp_path):
    def attempt():
        study = Study.load(path) if path.exists() else Study(6, 2, 0.1, noise_std=0)
        study.optimize(_deadly, checkpoint=path, progress=False)

    path, codes = tmp_path / "study", []
    while 0 not in codes and len(codes) < 8:
        (process := get_context("fork").Process(target=attempt)).start()
        process.join()
        codes.append(process.exitcode)
    result = Study.load(path).result()
    assert result.certified and result.failed.tolist() == [2]


@pytest.mark.parametrize("bad", [{"a": np.inf, "b": 1}, None, {"a": 1}])
def test_a_value_that_cannot_be_used_is_that_arms_failure(bad, caplog):
    def evaluate(arm):
        return bad if arm == 3 else {"a": arm, "b": -arm, "curve": [1, 2, 3], "shape": (4, 5)}

    result = Study(5, ["a", "b"], 0.1, noise_std=0).optimize(evaluate, progress=False)
    assert result.certified and result.failed.tolist() == [3] and "arm 3 failed" in caplog.text


@pytest.mark.parametrize("pool", [3, X])
@pytest.mark.parametrize("budget", [None, 35])
def test_a_typo_is_raised_and_the_mended_script_resumes(pool, budget, tmp_path):
    study = Study(pool, 2, 0.1, noise_std=0, max_evaluations=budget, seed=0)
    with pytest.raises(AttributeError, match="tpyo"):
        study.optimize(lambda arm: Y.tpyo, checkpoint=tmp_path / "study", progress=False)
    result = Study.load(tmp_path / "study").optimize(Y.__getitem__, progress=False)
    assert result.certified and not len(result.failed)


def test_a_lasting_outage_is_raised_and_sets_nothing_aside():
    def evaluate(arm):
        if interrupted.num_evaluations >= 12:
            raise ConnectionError
        return Y[arm]

    interrupted = study()
    with pytest.raises(ConnectionError):
        interrupted.optimize(evaluate, progress=False)
    assert interrupted.num_evaluations == 12 and not len(interrupted.result().failed)


@pytest.mark.parametrize("broken", [range(86, 100), range(50)])
def test_many_broken_arms_are_no_outage(broken):
    def evaluate(arm):
        return [arm, -arm] if arm not in broken else 1 / 0

    result = Study(100, 2, 0.1, noise_std=0, seed=0).optimize(evaluate, progress=False)
    assert result.certified and result.failed.tolist() == list(broken)
