"""A result in terms of trials."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from botorch_vecopt.domains.growing import SpaceDomain
from botorch_vecopt.engine.reasons import numbered
from botorch_vecopt.engine.result import Result
from botorch_vecopt.engine.shortlist import Shortlist
from botorch_vecopt.trials.replay import Replay


@dataclass(frozen=True, repr=False, eq=False)
class TrialShortlist(Shortlist):
    """A `botorch_vecopt.Shortlist` with its arms' trials."""

    parameterizations: list[dict[str, Any]]
    """The parameters of each listed arm."""
    trial_indices: list[list[int]]
    """The trials of each listed arm."""


@dataclass(frozen=True, repr=False, eq=False)
class TrialResult(Result):
    """A `botorch_vecopt.Result` whose positions index the run's pool, which `to_frame` lists."""

    parameterizations: list[dict[str, Any]]
    """The parameters of each returned arm."""
    trial_indices: list[list[int]]
    """The trials of each returned arm. An arm may be returned without any."""
    _rows_of_pool: list[dict[str, Any]] = field(kw_only=True)
    _trials: dict[int, list[int]] = field(kw_only=True)

    def shortlist(self, k: int | None = None, weights: Any = None) -> TrialShortlist:
        """See `botorch_vecopt.Result.shortlist`."""
        found = super().shortlist(k, weights)
        trials = [self._trials[arm] for arm in found.arms]
        frame = found.to_frame().set_axis(pd.Index([own[0] for own in trials], name="first trial"))
        return TrialShortlist(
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


def result_of(run: Replay) -> TrialResult:
    trials: dict[int, list[int]] = {}
    for arm, index in zip(run.arms.tolist(), run.trials.indices.tolist(), strict=True):
        trials.setdefault(arm, []).append(index)
    result, domain = run.engine.result(
        lambda arms: numbered("trial", np.unique([trials[arm][0] for arm in arms if arm in trials])),
        search=True,
    )
    assert isinstance(domain, SpaceDomain)
    rows = run.points.parameterizations(domain.points[domain.ranked])
    trials = {arm - domain.ranked[0]: own for arm, own in trials.items()}
    for position, own in trials.items():
        shown = next((run.trials.shown[index] for index in own if index in run.trials.shown), None)
        if position >= 0 and shown:
            rows[position] = shown
    result = replace(result, _arms=pd.DataFrame(rows))
    return TrialResult(
        **vars(result),
        parameterizations=[rows[arm] for arm in result.pareto],
        trial_indices=[trials.get(arm, []) for arm in result.pareto],
        _rows_of_pool=rows,
        _trials=trials,
    )
