"""The answer for an Ax experiment."""

from typing import Any

from ax.core.experiment import Experiment

from botorch_vecopt.ax.run import replay_of
from botorch_vecopt.ax.strategy import ParetoSetStrategy
from botorch_vecopt.order.cone import Cone
from botorch_vecopt.trials.replay import Functions, Replay
from botorch_vecopt.trials.result import TrialResult, result_of
from botorch_vecopt.trials.settings import Settings


def get_result(
    client: Any,
    *,
    cone: Cone | None = None,
    epsilon: Any = None,
    delta: float | None = None,
    guarantee: str | None = None,
    noise_std: Any = None,
    bounds: Any = None,
    max_replicates: int | None = None,
    block: str | None = None,
) -> TrialResult:
    """The Pareto set of a ``Client``'s or an ``AxClient``'s experiment, at any time.

    Under a `ParetoSetStrategy` the other arguments re-read the data with other settings. Under any other
    strategy they state the question, and the pool is the configurations that the experiment has tried.
    """
    changes = {
        "cone": cone,
        "epsilon": epsilon,
        "delta": delta,
        "guarantee": guarantee,
        "noise_std": noise_std,
        "bounds": bounds,
        "max_replicates": max_replicates,
        "block": block,
    }
    return result_of(_run_of(client, changes))


def forecast(client: Any, **settings: Any) -> tuple[float, float]:
    """An 80% range for the further trials that a certificate needs.

    The arguments are those of `get_result`.
    """
    return _run_of(client, settings).engine.forecast()


def _run_of(client: Any, changes: dict[str, Any]) -> Replay:
    if not hasattr(client, "_experiment"):
        raise ValueError(f"client must be an Ax Client or AxClient; got a {type(client).__name__}.")
    new = hasattr(client, "get_pareto_frontier")
    strategy = client._maybe_generation_strategy if new else client._generation_strategy
    return run_for(client._experiment, strategy, changes)


def run_for(experiment: Experiment, strategy: Any, changes: dict[str, Any]) -> Replay:
    """The run as it stands, under the strategy's settings with the ``changes`` that are not None."""
    if "constraints" in changes:
        raise ValueError("In Ax, constraints come from the experiment: pass them to configure_optimization.")
    if not isinstance(strategy, ParetoSetStrategy):
        return replay_of(experiment, Settings().changed(changes), None, Functions(), trials_only=True)
    return strategy.run(experiment, strategy.settings().changed(changes))
