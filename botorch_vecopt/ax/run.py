"""An experiment as a run."""

from ax.core.data import Data
from ax.core.experiment import Experiment

from botorch_vecopt.ax.points import Points
from botorch_vecopt.ax.settings import problem_of
from botorch_vecopt.ax.trials import read_trials
from botorch_vecopt.surrogates.external import Factory
from botorch_vecopt.trials.replay import Replay, Stored
from botorch_vecopt.trials.settings import Settings


def replay_of(
    experiment: Experiment,
    settings: Settings,
    stored: Stored | None,
    model: Factory | None = None,
    data: Data | None = None,
    trials_only: bool = False,
) -> Replay:
    problem, metrics = problem_of(experiment, settings)
    points = Points(experiment.search_space)
    trials, fine, coarse = read_trials(experiment, data, metrics, problem.epsilon)
    if stored and (spoiled := sorted(set(stored.fine) & set(coarse))):
        raise ValueError(
            f"Ax's storage keeps ten decimals, which has spoiled the values of {spoiled}. Attach them "
            "again with attach_data, or report them in smaller units under another name."
        )
    sums = [sorted(map(list, terms)) for terms in metrics]
    replay = Replay(problem, sums, points, trials, settings, stored, model, trials_only)
    replay.fine = tuple(fine)
    return replay
