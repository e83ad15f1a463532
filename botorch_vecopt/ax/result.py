"""The answer for an Ax experiment."""

from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np
import pandas as pd
from ax.core.experiment import Experiment

from botorch_vecopt.ax.run import AxRun
from botorch_vecopt.ax.settings import Settings
from botorch_vecopt.ax.strategy import ParetoSetStrategy
from botorch_vecopt.domains.growing import SpaceDomain
from botorch_vecopt.engine.result import Result
from botorch_vecopt.order.cone import Cone
from botorch_vecopt.problem.problem import by_metric


@dataclass(frozen=True, repr=False, eq=False)
class AxResult(Result):
    """A `botorch_vecopt.Result` whose positions index the strategy's pool, which `to_frame` lists."""

    parameterizations: list[dict[str, Any]]
    """The parameters of each returned arm."""
    trial_indices: list[list[int]]
    """The trials of each returned arm. An arm may be returned without any."""


def get_result(
    client: Any,
    *,
    cone: Cone | None = None,
    epsilon: Any = None,
    delta: float | None = None,
    guarantee: str | None = None,
    noise_std: Any = None,
    bounds: Any = None,
) -> AxResult:
    """The Pareto set of a ``Client``'s or an ``AxClient``'s experiment, at any time.

    Under a `ParetoSetStrategy` the other arguments re-read the data with other settings. Under any other
    strategy they state the question, and the pool is the configurations that the experiment has tried.
    """
    strategy = (
        getattr(client, "_maybe_generation_strategy", None)
        if hasattr(client, "get_pareto_frontier")
        else client._generation_strategy
    )
    changes = {
        "cone": cone,
        "epsilon": epsilon,
        "delta": delta,
        "guarantee": guarantee,
        "noise_std": noise_std,
        "bounds": bounds,
    }
    return result_of_run(run_for(client._experiment, strategy, changes))


def run_for(experiment: Experiment, strategy: Any, changes: dict[str, Any]) -> AxRun:
    """The run as it stands, under the strategy's settings with the ``changes`` that are not None."""
    changes = {name: value for name, value in changes.items() if value is not None}
    if not isinstance(strategy, ParetoSetStrategy):
        return AxRun(experiment, Settings(**changes), None, trials_only=True)
    settings = strategy.settings()
    problem = settings.problem(experiment)[0]
    # A metric that a change does not name keeps its setting, as in `Study.revise`.
    for name, earlier in (("epsilon", problem.epsilon), ("noise_std", np.sqrt(problem.noise.variance))):
        if name in changes and not np.isscalar(changes[name]):
            values = by_metric(changes[name], problem.metrics, len(problem.signs), name)
            if name == "noise_std" or (earlier[0] != 0 and not (values == 0).any()):
                values = np.where(np.isnan(values), earlier, values)
            changes[name] = {place: value for place, value in enumerate(values) if not np.isnan(value)}
    return strategy.run(experiment, replace(settings, **changes))


def result_of_run(run: AxRun) -> AxResult:
    result, domain = run.engine.result()
    assert isinstance(domain, SpaceDomain)
    rows = [run.points.parameterization(point) for point in domain.points[domain.ranked]]
    result, arms = replace(result, _arms=pd.DataFrame(rows)), run.arms - domain.ranked[0]
    if domain.grows and result.certified:
        found = "a fresh search of the space found nothing likely to improve on it by epsilon"
        beyond = found if run.engine.run.surrogate.form == "smooth" else "nothing else was searched"
        result = replace(
            result, reason=f"{result.reason} This covers the final pool of {len(rows)} points; {beyond}."
        )
    return AxResult(
        **{field.name: getattr(result, field.name) for field in fields(Result)},
        parameterizations=[rows[arm] for arm in result.pareto],
        trial_indices=[np.unique(run.trials.indices[arms == arm]).tolist() for arm in result.pareto],
    )
