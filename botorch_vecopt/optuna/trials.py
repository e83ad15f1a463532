"""A study's trials, in our terms."""

from collections.abc import Collection, Sequence
from typing import Any

import numpy as np
from optuna.distributions import CategoricalDistribution
from optuna.trial import FrozenTrial, TrialState

from botorch_vecopt.domains.search_space import Parameters
from botorch_vecopt.engine.rows import Status
from botorch_vecopt.inputs.labels import choice_key, same
from botorch_vecopt.inputs.names import Name
from botorch_vecopt.inputs.numbers import as_numbers
from botorch_vecopt.optuna.spaces import distributions_of, nearest
from botorch_vecopt.trials.reading import Trial, Trials, check_reported
from botorch_vecopt.trials.settings import TrialQuestion

# System attributes of a trial: what it was offered, and any ``max_replicates`` that held then.
PROPOSAL = "botorch_vecopt:proposal"
LIMIT = "botorch_vecopt:max_replicates"

_STATUS = {
    TrialState.COMPLETE: Status.COMPLETED,
    TrialState.FAIL: Status.FAILED,
    TrialState.PRUNED: Status.STOPPED,
    TrialState.RUNNING: None,
}


def constraint_metrics(
    trials: Sequence[FrozenTrial], taken: Collection[Any], texts: Sequence[Any]
) -> dict[str, str]:
    """For each key of ``set_constraint``, its metric's name.

    That is the key, unless that is ``taken``, or is a user attribute that one of the constraints' ``texts``
    holds.
    """
    completed = [trial for trial in trials if trial.state == TrialState.COMPLETE]
    names = {}
    for key in {key for trial in completed for key in trial.constraints}:
        is_attribute = any(key in str(text) for text in texts) and any(
            key in each.user_attrs for each in completed
        )
        names[key] = f"{key} constraint" if key in taken or is_attribute else key
    return names


def given_parameters(trial: FrozenTrial) -> Parameters:
    """Those that it was enqueued with, or has been given so far."""
    return trial.system_attrs.get("fixed_params", {}) | trial.params


def read_trials(trials: Sequence[FrozenTrial], question: TrialQuestion) -> Trials:
    """Those that have started. Only a completed one has values."""
    measured = question.problem.measured
    started = [trial for trial in trials if trial.state in _STATUS and _point(trial)]
    margins = constraint_metrics(trials, [*question.objectives, *question.known], question.constraints)
    reports = {
        place: _report(trial, question, margins)
        for place, trial in enumerate(started)
        if trial.state == TrialState.COMPLETE
    }
    reported = set().union(*reports.values())
    if not reported >= set(measured) and _every_choice_was_tried(trials):  # Else it may be a parameter.
        completed = [started[place].number for place in reports]
        check_reported(
            question, completed, reported, lambda name: f"Call trial.set_user_attr({name!r}, value)."
        )
    names = [*measured, *(f"{name}_sem" for name in measured)]
    table = np.full((len(started), len(names)), np.nan)
    unreadable = {}
    for place, report in reports.items():
        try:
            table[place] = [_number(report.get(name), name) for name in names]
        except ValueError as error:
            unreadable[place] = str(error)
    values, errors = np.split(table, 2, axis=1)
    values[np.isinf(values) & [name not in margins.values() for name in measured]] = np.nan
    errors[~(np.isfinite(errors) & (errors >= 0))] = np.nan
    each = [
        Trial(
            trial.number,
            _point(trial),
            _STATUS[trial.state],
            block=trial.user_attrs.get(question.block),
            ran_as=trial.params if trial.state == TrialState.COMPLETE else None,
            forced=trial.system_attrs.get(LIMIT, 0) == question.max_replicates,
        )
        for trial in started
    ]
    return Trials(each, values, errors, unreadable)


def _every_choice_was_tried(trials: Sequence[FrozenTrial]) -> bool:
    for name, distribution in distributions_of(trials).items():
        tried = {choice_key(trial.params[name]) for trial in trials if name in trial.params}
        if len(tried) < len(set(map(choice_key, getattr(distribution, "choices", ())))):
            return False
    return True


def _point(trial: FrozenTrial) -> Parameters:
    """Where a trial ran, or is to run.

    A value that the trial's own range has clipped counts where it was offered, so that the model learns what
    that offer leads to.
    """
    offered = trial.system_attrs.get(PROPOSAL, {})
    point = offered | given_parameters(trial)
    for name, value in trial.params.items():
        distribution = trial.distributions[name]
        if offered.get(name) is None or isinstance(distribution, CategoricalDistribution):
            continue
        if value != offered[name] and same(nearest(offered[name], distribution), value):
            point[name] = offered[name]
    return point


def _report(trial: FrozenTrial, question: TrialQuestion, margins: dict[str, str]) -> dict[Name, Any]:
    """A completed trial's values by name. As in Optuna, a constraint that it has not set is met."""
    constraints = trial.constraints
    report: dict[Any, Any] = dict(trial.user_attrs)
    report |= {name: constraints.get(key, -np.inf) for key, name in margins.items()}
    return report | dict(zip(question.objectives, trial.values, strict=True))


def _number(value: Any, name: Name) -> float:
    if value is None:
        return np.nan
    if isinstance(value, float):
        return value
    try:
        return as_numbers(value, "").item()
    except ValueError:
        raise ValueError(f"has {value!r} for {name!r}, which is no number") from None
