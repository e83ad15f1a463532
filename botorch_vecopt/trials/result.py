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
        if not (trials := self._trials.get(arm)):
            return "no trial"
        if len(trials) == 1:
            return f"trial {trials[0]}"
        return f"trial {trials[0]} (and {len(trials) - 1} more)"


def result_of(replay: Replay) -> TrialResult:
    by_arm: dict[int, list[int]] = {}
    for arm, trial in zip(replay.arms.tolist(), replay.host.trials.each, strict=True):
        by_arm.setdefault(arm, []).append(trial.number)

    def name(arms: np.ndarray) -> str:
        return numbered("trial", np.unique([by_arm[arm][0] for arm in arms if arm in by_arm]))

    result, domain = replay.engine.result(name, search=True)
    assert isinstance(domain, SpaceDomain)
    rows = domain.facts.parameterizations(domain.points[domain.ranked])
    by_position = {arm - domain.ranked[0]: own for arm, own in by_arm.items()}
    reason = f"{result.reason} {replay.host.caveat}".rstrip()
    if replay.unused:
        (first, cause), *others = sorted(replay.unused.items())
        reason += f" Trial {first} {cause}."
        if others:
            numbers = np.array([number for number, _ in others])
            reason += f" The values of {numbered('trial', numbers)} are not used either."
    result = replace(result, reason=reason, _arms=pd.DataFrame(rows))
    return TrialResult(
        **vars(result),
        parameterizations=[rows[arm] for arm in result.pareto],
        trial_indices=[by_position.get(arm, []) for arm in result.pareto],
        _rows_of_pool=rows,
        _trials=by_position,
    )
