"""An experiment as a run."""

from itertools import compress

from ax.core.data import Data
from ax.core.experiment import Experiment

from botorch_vecopt.ax.points import Points
from botorch_vecopt.ax.settings import problem_of
from botorch_vecopt.ax.trials import read_trials
from botorch_vecopt.trials.replay import Functions, Replay, Stored
from botorch_vecopt.trials.settings import Settings


def replay_of(
    experiment: Experiment,
    settings: Settings,
    stored: Stored | None,
    functions: Functions,
    data: Data | None = None,
    trials_only: bool = False,
) -> Replay:
    problem, metrics = problem_of(experiment, settings)
    points = Points(experiment.search_space)
    measured = list(compress(metrics, problem.is_measured))
    trials, fine, coarse = read_trials(
        experiment, data, measured, problem.epsilon[problem.is_measured], settings.block
    )
    if stored and (spoiled := sorted(set(stored.fine) & set(coarse))):
        raise ValueError(
            f"Ax's storage keeps ten decimals, which has spoiled the values of {spoiled}. Attach them "
            "again with attach_data, or report them in smaller units under another name."
        )
    sums = [sorted(map(list, terms)) for terms in metrics]
    replay = Replay(problem, sums, points, trials, settings, stored, functions, trials_only)
    replay.fine = tuple(fine)
    return replay
