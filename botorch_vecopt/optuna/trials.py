"""A study's objectives and trials, as a problem and rows of results."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from optuna.study import Study, StudyDirection
from optuna.trial import FrozenTrial, TrialState

from botorch_vecopt.constants import FAILURES
from botorch_vecopt.domains.space import Axis
from botorch_vecopt.inputs.labels import same
from botorch_vecopt.inputs.numbers import as_numbers
from botorch_vecopt.optuna.spaces import nearest
from botorch_vecopt.problem.constraints import Constraint
from botorch_vecopt.problem.problem import Problem
from botorch_vecopt.trials.records import Trials

PROPOSAL = "botorch_vecopt:proposal"  # the system attribute that holds what a trial was offered


def objectives_of(study: Study) -> list[str]:
    """The metric names, or else those of ``trials_dataframe``, with "-" before those to minimise."""
    size = len(study.directions)
    names = study.metric_names or ([f"values_{k}" for k in range(size)] if size > 1 else ["value"])
    return [
        "-" * (way == StudyDirection.MINIMIZE) + name
        for name, way in zip(names, study.directions, strict=True)
    ]


def constraints_of(trials: Sequence[FrozenTrial], objectives: Sequence[str]) -> list[Constraint]:
    """What the trials' ``set_constraint`` has named: each must be at most 0."""
    names = {
        name
        for trial in trials
        if trial.state == TrialState.COMPLETE
        for name in _constraint_values(trial, objectives)
    }
    return [Constraint({name: -1.0}, 0.0) for name in sorted(names)]


def _constraint_values(trial: FrozenTrial, objectives: Sequence[Any]) -> dict[str, float]:
    taken = {str(name).removeprefix("-") for name in objectives}
    return {
        f"{name} constraint" if name in taken else name: value for name, value in trial.constraints.items()
    }


def read_trials(
    trials: Sequence[FrozenTrial], problem: Problem, axes: Mapping[str, Axis], block: str
) -> Trials:
    """Only a completed trial has values. A pruned one is a failure, unless its point has been completed."""
    started = [
        trial for trial in trials if trial.state != TrialState.WAITING and (_given(trial) or _offered(trial))
    ]
    points = {trial.number: _point(trial, axes) for trial in started}
    completed = [trial for trial in started if trial.state == TrialState.COMPLETE]
    _check_reported(completed, problem)
    keys = {number: repr(point) for number, point in points.items()}
    succeeded = {keys[trial.number] for trial in completed}
    idle = [
        trial for trial in started if trial.state == TrialState.PRUNED and keys[trial.number] in succeeded
    ]
    prunings, skipped = Counter(keys[trial.number] for trial in idle), {trial.number for trial in idle}
    closed = [points[trial.number] for trial in idle if prunings[keys[trial.number]] >= FAILURES]
    closed += [
        _offered(trial)
        for trial in started
        if _offered(trial) and not _follows(trial) and "fixed_params" not in trial.system_attrs
    ]
    kept = [trial for trial in started if trial.number not in skipped]
    values = _values(kept, problem)
    return Trials(
        indices=np.array([trial.number for trial in kept], dtype=int),
        parameters=[points[trial.number] for trial in kept],
        pending=np.array([trial.state == TrialState.RUNNING for trial in kept], dtype=bool),
        retired=np.zeros(len(kept), dtype=bool),
        values=values,
        errors=np.full_like(values, np.nan),
        blocks=[trial.user_attrs.get(block) for trial in kept],
        closed=closed,
        shown={trial.number: trial.params for trial in completed},
    )


def _given(trial: FrozenTrial) -> dict[str, Any]:
    return trial.system_attrs.get("fixed_params", {}) | trial.params


def _offered(trial: FrozenTrial) -> dict[str, Any]:
    return trial.system_attrs.get(PROPOSAL, {})


def _follows(trial: FrozenTrial) -> bool:
    """Whether a trial took the values that it was offered, as nearly as its own ranges allow."""
    offered = {
        name: value for name, value in _offered(trial).items() if name in trial.params and value is not None
    }
    return all(
        value == trial.params[name] or same(nearest(value, trial.distributions[name]), trial.params[name])
        for name, value in offered.items()
    )


def _point(trial: FrozenTrial, axes: Mapping[str, Axis]) -> dict[str, Any]:
    """A clipped value counts where it was offered, so that the model learns what that offer leads to."""
    offered, given = _offered(trial), _given(trial)
    return _filled(given | offered if _follows(trial) else offered | given, axes)


def _filled(parameters: dict[str, Any], axes: Mapping[str, Axis]) -> dict[str, Any]:
    """With a middling value for each parameter that the trial never asked for."""
    filled = {}
    for key, axis in axes.items():
        if (name := axis.name or key) in parameters or None in (axis.choices or ()):
            filled[name] = parameters.get(name)
        else:
            filled[name] = axis.values(axis.parameter.from_unit(np.array([0.5])))[0]
    return filled


def _reported(trial: FrozenTrial, problem: Problem) -> dict[Any, Any]:
    if trial.state != TrialState.COMPLETE:
        return {}
    own = dict(zip(problem.objectives, trial.values, strict=True))
    return trial.user_attrs | _constraint_values(trial, problem.objectives) | own


def _values(trials: Sequence[FrozenTrial], problem: Problem) -> np.ndarray:
    """``n × T``. As in Optuna, a constraint that a completed trial has not set is met."""
    rows = [[_reported(trial, problem).get(name, np.nan) for name in problem.measured] for trial in trials]
    values = as_numbers(rows, f"The trials' values of {problem.measured}").reshape(-1, len(problem.measured))
    completed = np.array([trial.state == TrialState.COMPLETE for trial in trials], dtype=bool)
    limits = {name for trial in trials for name in _constraint_values(trial, problem.objectives)}
    for column, name in zip(values.T, problem.measured, strict=True):
        if name in limits:
            far = np.abs(column[np.isfinite(column)]).max(initial=0) or 1.0
            column[completed] = np.nan_to_num(column[completed], nan=-far, posinf=far, neginf=-far)
    return np.where(np.isinf(values), np.nan, values)


def _check_reported(completed: Sequence[FrozenTrial], problem: Problem) -> None:
    for name in problem.measured if len(completed) > 2 else ():
        if not any(name in _reported(trial, problem) for trial in completed):
            raise ValueError(
                f"A constraint names {name!r}, which no trial has reported. "
                f"Call trial.set_user_attr({name!r}, value)."
            )
