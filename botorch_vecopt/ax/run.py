"""An experiment as a run."""

from dataclasses import replace

from ax.core.data import Data
from ax.core.experiment import Experiment

from botorch_vecopt.ax.objectives import metric_terms, question_of
from botorch_vecopt.ax.spaces import Conversion, space_of
from botorch_vecopt.ax.trials import read_trials
from botorch_vecopt.trials.reading import check_reported
from botorch_vecopt.trials.replay import Host, Replay, Stored, with_history
from botorch_vecopt.trials.settings import Settings

_CORRECTION = "If its value is a slip, correct it with attach_data."
_REASSIGN = "Assign {it} again: client._generation_strategy.{name} = ..., or set a strategy that has {it}."


class AxReplay(Replay):
    fine: tuple[str, ...] = ()  # see `Stored`

    def stored(self) -> Stored:
        return replace(super().stored(), fine=self.fine)


def replay_of(
    experiment: Experiment,
    settings: Settings,
    stored: Stored | None,
    data: Data | None = None,
    trials_only: bool = False,
) -> AxReplay:
    question = question_of(experiment, settings)
    question.check_functions(_REASSIGN)
    question = with_history(question, stored, max(experiment.trials, default=-1) + 1)
    terms = metric_terms(experiment, question.problem)
    reported = [name for name, own in terms.items() if all(part in experiment.metrics for part, _ in own)]
    completed = [trial.index for trial in experiment.completed_trials]
    check_reported(question, completed, reported, lambda name: f"Give complete_trial a value for {name!r}.")
    conversion = Conversion(experiment.search_space)
    trials, fine, coarse = read_trials(experiment, data, question, terms, conversion)
    if stored and (spoiled := sorted(set(stored.fine) & set(coarse))):
        raise ValueError(
            f"Ax's storage keeps too few decimals, which has spoiled the values of {spoiled}. Attach them "
            "again with attach_data, or report them in smaller units under another name."
        )
    space = space_of(experiment.search_space).under(question.problem.filters)
    pool = None if question.pool is None else conversion.read_pool(question.pool)
    replay = AxReplay(
        question, Host(space, trials, pool, _CORRECTION, conversion.complete), stored, trials_only
    )
    replay.fine = tuple(fine)
    return replay
