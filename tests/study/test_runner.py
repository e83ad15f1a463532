import os
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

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
    assert Study.load(tmp_path / "study").num_evaluations == result.num_evaluations == 7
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


def test_ctrl_c_keeps_every_result(tmp_path):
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
