"""The answer for an Ax experiment."""

from collections.abc import Mapping
from typing import Any, Unpack

from ax.core.experiment import Experiment

from botorch_vecopt.ax.run import replay_of
from botorch_vecopt.ax.strategy import ParetoSetStrategy
from botorch_vecopt.trials.replay import Replay
from botorch_vecopt.trials.result import TrialResult, result_of
from botorch_vecopt.trials.settings import Settings, TrialChanges, checked_arguments


def get_result(client: Any, **changes: Unpack[TrialChanges]) -> TrialResult:
    """The Pareto set of a ``Client``'s or an ``AxClient``'s experiment, at any time.

    The keyword arguments are those of `ParetoSetStrategy`. Under that strategy they re-read the data with
    just those settings changed. Under any other they state the question, and the pool is the configurations
    that the experiment has tried.
    """
    return result_of(_run_of(client, changes))


def forecast(client: Any, **changes: Unpack[TrialChanges]) -> tuple[float, float]:
    """An 80% range for the further trials that a certificate needs. The arguments are as in `get_result`."""
    return _run_of(client, changes).engine.forecast()


def _run_of(client: Any, changes: Mapping[str, Any]) -> Replay:
    if not hasattr(client, "_experiment"):
        raise ValueError(f"client must be an Ax Client or AxClient; got a {type(client).__name__}.")
    if hasattr(client, "get_pareto_frontier"):
        return run_for(client._experiment, client._maybe_generation_strategy, changes)
    return run_for(client._experiment, client._generation_strategy, changes)


def run_for(experiment: Experiment, strategy: Any, changes: Mapping[str, Any]) -> Replay:
    """The run as it stands, under the strategy's settings and then these ``changes``."""
    changes = checked_arguments(changes)
    if isinstance(strategy, ParetoSetStrategy):
        return replay_of(experiment, strategy._settings().then(changes), strategy._stored())
    return replay_of(experiment, Settings().then(changes), None, trials_only=True)
