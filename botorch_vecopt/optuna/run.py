"""A study as a run."""

from collections.abc import Mapping, Sequence
from typing import Any

from optuna.study import Study, StudyDirection
from optuna.trial import FrozenTrial, TrialState

from botorch_vecopt.optuna.spaces import space_of, space_of_pool
from botorch_vecopt.optuna.trials import constraint_metrics, read_trials
from botorch_vecopt.problem.constraints import Constraint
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


def question_of(
    study: Study, trials: Sequence[FrozenTrial], settings: Settings, later: Mapping[str, Any]
) -> TrialQuestion:
    """The question of these settings and then the ``later`` arguments, without the study's constraints."""
    names = _objective_names(getattr(study, "_study", study))  # A pruner's view of a study has none.
    signs = [1.0 if way == StudyDirection.MAXIMIZE else -1.0 for way in study.directions]
    earlier = settings.question
    if earlier.objectives:  # They go by position, and may get other names.
        earlier = earlier.renamed(dict(zip(earlier.objectives, names, strict=True)))
    given = {**settings.changes, **later}
    parameters = {name for trial in trials for name in trial.params}
    pool = given.get("pool", earlier.pool)
    if isinstance(pool, tuple):
        parameters.update(*pool)
    texts = given.get("constraints", earlier.constraints)
    known = given.get("known", earlier.known)
    margins = constraint_metrics(
        trials,
        [*names, *(known if isinstance(known, dict) else ())],
        texts if isinstance(texts, tuple) else (),
    )
    host = {
        "objectives": Signs(dict(zip(names, signs, strict=True))),
        "parameters": tuple(sorted(parameters)),
        "host_constraints": tuple(Constraint.at_most({name: 1}, 0) for name in sorted(margins.values())),
    }
    return Settings(earlier, settings.changes).read(host, later)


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
    filters = question.problem.filters
    if question.pool is None:
        space = space_of(trials, filters, stored.names if stored else ())
    else:
        space = space_of_pool(question.pool, filters)
    host = Host(space, read_trials(trials, question), question.pool, _CORRECTION)
    return Replay(question, host, stored, trials_only)
