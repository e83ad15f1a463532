"""The answer for an Ax experiment."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd
from ax.core.experiment import Experiment

from botorch_vecopt.ax.run import AxRun
from botorch_vecopt.ax.settings import Settings
from botorch_vecopt.ax.strategy import ParetoSetStrategy
from botorch_vecopt.domains.growing import SpaceDomain
from botorch_vecopt.engine.reasons import numbered
from botorch_vecopt.engine.result import Result
from botorch_vecopt.engine.shortlist import Shortlist
from botorch_vecopt.order.cone import Cone
from botorch_vecopt.problem.problem import by_metric


@dataclass(frozen=True, repr=False, eq=False)
class AxShortlist(Shortlist):
    """A `botorch_vecopt.Shortlist` of an experiment's arms."""

    parameterizations: list[dict[str, Any]]
    """The parameters of each listed arm."""
    trial_indices: list[list[int]]
    """The trials of each listed arm."""


@dataclass(frozen=True, repr=False, eq=False)
class AxResult(Result):
    """A `botorch_vecopt.Result` whose positions index the strategy's pool, which `to_frame` lists."""

    parameterizations: list[dict[str, Any]]
    """The parameters of each returned arm."""
    trial_indices: list[list[int]]
    """The trials of each returned arm. An arm may be returned without any."""
    _rows_of_pool: list[dict[str, Any]] = field(kw_only=True)
    _trials: dict[int, list[int]] = field(kw_only=True)

    def shortlist(self, k: int | None = None, weights: Any = None) -> AxShortlist:
        """See `botorch_vecopt.Result.shortlist`."""
        found = super().shortlist(k, weights)
        trials = [self._trials[arm] for arm in found.arms]
        frame = found.to_frame().set_axis(pd.Index([own[0] for own in trials], name="first trial"))
        return AxShortlist(
            **vars(found) | {"_frame": frame},
            parameterizations=[self._rows_of_pool[arm] for arm in found.arms],
            trial_indices=trials,
        )

    def describe_arm(self, arm: int) -> str:
        trials = self._trials.get(arm)
        return (
            f"trial {trials[0]}" + f" (and {len(trials) - 1} more)" * (len(trials) > 1)
            if trials
            else "no trial"
        )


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
    changes = {
        "cone": cone,
        "epsilon": epsilon,
        "delta": delta,
        "guarantee": guarantee,
        "noise_std": noise_std,
        "bounds": bounds,
    }
    return result_of_run(_run_of(client, changes))


def forecast(client: Any, **settings: Any) -> tuple[float, float]:
    """An 80% range for the further trials that a certificate needs.

    The arguments are those of `get_result`.
    """
    return _run_of(client, settings).engine.forecast()


def _run_of(client: Any, changes: dict[str, Any]) -> AxRun:
    if not hasattr(client, "_experiment"):
        raise ValueError(f"client must be an Ax Client or AxClient; got a {type(client).__name__}.")
    new = hasattr(client, "get_pareto_frontier")
    strategy = client._maybe_generation_strategy if new else client._generation_strategy
    return run_for(client._experiment, strategy, changes)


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
    trials: dict[int, list[int]] = {}
    for arm, index in zip(run.arms.tolist(), run.trials.indices.tolist(), strict=True):
        trials.setdefault(arm, []).append(index)
    result, domain = run.engine.result(
        lambda arms: numbered("trial", np.unique([trials[arm][0] for arm in arms if arm in trials]))
    )
    assert isinstance(domain, SpaceDomain)
    rows = [run.points.parameterization(point) for point in domain.points[domain.ranked]]
    result, trials = (
        replace(result, _arms=pd.DataFrame(rows)),
        {arm - domain.ranked[0]: own for arm, own in trials.items()},
    )
    if domain.grows and result.certified:
        found = "a fresh search of the space found nothing likely to improve on it by epsilon"
        beyond = found if run.engine.run.surrogate.form == "smooth" else "nothing else was searched"
        result = replace(
            result, reason=f"{result.reason} This covers the final pool of {len(rows)} points; {beyond}."
        )
    return AxResult(
        **vars(result),
        parameterizations=[rows[arm] for arm in result.pareto],
        trial_indices=[trials.get(arm, []) for arm in result.pareto],
        _rows_of_pool=rows,
        _trials=trials,
    )
