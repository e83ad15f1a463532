"""The answer for an Optuna study."""

from collections.abc import Mapping
from typing import Any, Unpack

from optuna.study import Study

from botorch_vecopt.optuna.memory import Documents
from botorch_vecopt.optuna.run import all_trials, has_shown_its_space, question_of, replay_of
from botorch_vecopt.optuna.sampler import ParetoSetSampler, unwrapped
from botorch_vecopt.trials.replay import Replay
from botorch_vecopt.trials.result import TrialResult, result_of
from botorch_vecopt.trials.settings import Settings, TrialChanges, checked_arguments


def get_result(study: Study, **changes: Unpack[TrialChanges]) -> TrialResult:
    """The Pareto set of a study, at any time.

    The keyword arguments are those of `ParetoSetSampler`. For a study that it has run, here or in another
    process, they re-read the trials with just those settings changed. For any other they state the question,
    and the pool is what was tried.
    """
    return result_of(_replay_of(study, changes))


def forecast(study: Study, **changes: Unpack[TrialChanges]) -> tuple[float, float]:
    """An 80% range for the further trials that a certificate needs. The arguments are as in `get_result`."""
    return _replay_of(study, changes).engine.forecast()


def _replay_of(study: Study, changes: Mapping[str, Any]) -> Replay:
    if not isinstance(study, Study):
        raise ValueError(f"study must be an Optuna study; got a {type(study).__name__}.")
    changes = checked_arguments(changes)
    trials = all_trials(study)
    if not has_shown_its_space(trials):
        raise ValueError("The study has no completed trial with parameters yet.")
    documents = Documents(study)
    settings = documents.settings()
    sampler = unwrapped(study.sampler)[0]
    if isinstance(sampler, ParetoSetSampler):
        question = question_of(study, trials, sampler._settings(documents).then(changes))
        return replay_of(sampler._seeded(question), trials, sampler._stored(documents))
    question = question_of(study, trials, (settings or Settings()).then(changes))
    return replay_of(question, trials, documents.stored(), trials_only=settings is None)
