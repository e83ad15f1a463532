"""A study's objectives and trials, as a problem and rows of results."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from optuna.study import Study, StudyDirection
from optuna.trial import FrozenTrial, TrialState

from botorch_vecopt.domains.labels import same
from botorch_vecopt.domains.space import Axis
from botorch_vecopt.order.tables import as_numbers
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
    names = {name for trial in trials for name in _constraint_values(trial, objectives)}
    return [Constraint({name: -1.0}, 0.0) for name in sorted(names)]


def _constraint_values(trial: FrozenTrial, objectives: Sequence[Any]) -> dict[str, float]:
    taken = {str(name).removeprefix("-") for name in objectives}
    return {
        f"{name} constraint" if name in taken else name: value for name, value in trial.constraints.items()
    }


def read_trials(trials: Sequence[FrozenTrial], problem: Problem, axes: Mapping[str, Axis]) -> Trials:
    """Only a completed trial has values. A pruned one is a failure that is not tried again."""
    entries = []
    for trial in trials:
        offered, given = (
            trial.system_attrs.get(PROPOSAL, {}),
            trial.system_attrs.get("fixed_params", {}) | trial.params,
        )
        if trial.state == TrialState.WAITING or not (offered or given):
            continue
        pruned = trial.state == TrialState.PRUNED
        entries.append((trial, _filled(offered | given, axes), pruned, _values(trial, problem)))
        if (
            trial.state.is_finished()
            and "fixed_params" not in trial.system_attrs
            and _departs(given, offered)
        ):
            entries.append((trial, offered, True, np.full(len(problem.metrics), np.nan)))
    values = np.reshape([row for *_, row in entries], (-1, len(problem.metrics)))
    if len(ended := [trial for trial, *_ in entries if trial.state == TrialState.COMPLETE]) > 2:
        _check_reported(ended, problem)
    return Trials(
        indices=np.array([trial.number for trial, *_ in entries], dtype=int),
        parameters=[parameters for _, parameters, *_ in entries],
        pending=np.array([trial.state == TrialState.RUNNING for trial, *_ in entries], dtype=bool),
        retired=np.array([retired for _, _, retired, _ in entries], dtype=bool),
        values=values,
        errors=np.full_like(values, np.nan),
    )


def _departs(given: Mapping[str, Any], offered: Mapping[str, Any]) -> bool:
    """Whether a trial could not take the point that it was offered, which must then not be offered again."""
    return any(not same(value, offered[name]) for name, value in given.items() if name in offered)


def _filled(parameters: dict[str, Any], axes: Mapping[str, Axis]) -> dict[str, Any]:
    """With a middling value for each parameter that the trial never asked for."""
    middle = np.array([0.5])
    return {
        name: parameters[name] if name in parameters else axis.values(axis.parameter.from_unit(middle))[0]
        for name, axis in axes.items()
    }


def _reported(trial: FrozenTrial, problem: Problem) -> dict[Any, Any]:
    own = dict(zip(problem.objectives, trial.values, strict=True))
    return trial.user_attrs | _constraint_values(trial, problem.objectives) | own


def _values(trial: FrozenTrial, problem: Problem) -> np.ndarray:
    reported = _reported(trial, problem) if trial.state == TrialState.COMPLETE else {}
    values = as_numbers(
        [reported.get(name, np.nan) for name in problem.metrics], f"The metrics of trial {trial.number}"
    )
    return np.where(np.isinf(values), np.nan, values)


def _check_reported(completed: Sequence[FrozenTrial], problem: Problem) -> None:
    for name in problem.metrics:
        if not any(name in _reported(trial, problem) for trial in completed):
            raise ValueError(
                f"A constraint names {name!r}, which no trial has reported. "
                f"Call trial.set_user_attr({name!r}, value)."
            )
