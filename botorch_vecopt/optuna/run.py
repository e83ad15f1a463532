"""A study as a run."""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from optuna.study import Study, StudyDirection
from optuna.trial import FrozenTrial, TrialState

from botorch_vecopt.optuna.spaces import space_of, space_of_pool
from botorch_vecopt.optuna.trials import constraint_metrics, read_trials
from botorch_vecopt.problem.constraints import Constraint, parse_constraints
from botorch_vecopt.question.question import Signs
from botorch_vecopt.trials.replay import Host, Replay, Stored, with_history
from botorch_vecopt.trials.settings import Settings, TrialQuestion

_CORRECTION = "Optuna cannot change a finished trial: if its value is a slip, copy the others to a new study."
_PASS_AGAIN = "Pass {it} again, as {name}= to ParetoSetSampler or to get_result."


def all_trials(study: Study) -> list[FrozenTrial]:
    """A pruner with brackets hands a sampler a study that shows only one bracket's."""
    return study._storage.get_all_trials(study._study_id, deepcopy=False)


def has_shown_its_space(trials: Sequence[FrozenTrial]) -> bool:
    """Only a completed trial has suggested all of its parameters."""
    return any(trial.state == TrialState.COMPLETE and trial.params for trial in trials)


def question_of(study: Study, trials: Sequence[FrozenTrial], settings: Settings) -> TrialQuestion:
    names = _objective_names(getattr(study, "_study", study))  # A pruner's view of a study has none.
    signs = [1.0 if way == StudyDirection.MAXIMIZE else -1.0 for way in study.directions]
    if earlier := settings.question.objectives:  # They go by position, and may get other names.
        settings = replace(
            settings, question=settings.question.renamed(dict(zip(earlier, names, strict=True)))
        )
    texts = settings.latest("constraints")
    metrics = [*names, *settings.latest("known")]
    parameters = {name for trial in trials for name in trial.params}
    parameters.update(*settings.latest("pool") or ())
    parameters |= _unshown_parameters(texts, parameters, metrics, trials)
    margins = constraint_metrics(trials, metrics, texts)
    host = {
        "objectives": Signs(dict(zip(names, signs, strict=True))),
        "parameters": tuple(sorted(parameters)),
        "host_constraints": tuple(Constraint.at_most({name: 1}, 0) for name in sorted(margins.values())),
    }
    return settings.read(host)


def _unshown_parameters(
    texts: Sequence[str], parameters: set[str], metrics: list[str], trials: Sequence[FrozenTrial]
) -> set[str]:
    """The names in constraints such as "x + y == 1", which can only be of parameters on another branch."""
    unshown: set[str] = set()
    for text in texts:
        try:
            parse_constraints([text], parameters, metrics)
        except ValueError:
            attributes = {name for trial in trials for name in trial.user_attrs}
            unshown |= set(re.findall(r"\b[^\W\d][\w.]*", str(text))) - attributes - set(metrics)
    return unshown


def _objective_names(study: Study) -> list[Any]:
    """The metric names, or else those of ``trials_dataframe``."""
    if study.metric_names:
        return [name.strip() for name in study.metric_names]
    if len(study.directions) == 1:
        return ["value"]
    return [f"values_{index}" for index in range(len(study.directions))]


def replay_of(
    question: TrialQuestion, trials: Sequence[FrozenTrial], stored: Stored | None, trials_only: bool = False
) -> Replay:
    question.check_functions(_PASS_AGAIN)
    question = with_history(question, stored, len(trials))
    suggested = {name for trial in trials for name in trial.params}
    columns = set().union(*question.pool or ())
    filters = [each for each in question.problem.filters if set(each.weights) <= (columns or suggested)]
    if question.pool is None:
        space = space_of(trials, filters, stored.names if stored else ())
    else:
        space = space_of_pool(question.pool, filters)
    named = columns.union(*question.exclude, *(each.weights for each in question.problem.filters))
    unshown = sorted(named - suggested, key=str)
    host = Host(space, read_trials(trials, question), question.pool, _CORRECTION, unshown=unshown)
    return Replay(question, host, stored, trials_only)
