"""An experiment's trials as rows of results."""

from io import StringIO

import numpy as np
import pandas as pd
from ax.core.data import Data
from ax.core.experiment import Experiment
from ax.core.trial_status import TrialStatus

from botorch_vecopt.ax.spaces import Conversion
from botorch_vecopt.engine.rows import Status
from botorch_vecopt.inputs.names import Name
from botorch_vecopt.problem.constraints import Terms
from botorch_vecopt.trials.reading import Trial, Trials
from botorch_vecopt.trials.settings import TrialQuestion

_STATUS = {
    TrialStatus.CANDIDATE: None,
    TrialStatus.STAGED: None,
    TrialStatus.RUNNING: None,
    TrialStatus.COMPLETED: Status.COMPLETED,
    TrialStatus.FAILED: Status.FAILED,
    TrialStatus.EARLY_STOPPED: Status.STOPPED,
    TrialStatus.ABANDONED: Status.ABANDONED,
}
# Ax stores 15 decimals, and before 1.4 it stored ten. These are the tolerances for which they are too few.
_TOO_FINE = {10: 1e-8, 15: 1e-13}


def read_trials(
    experiment: Experiment,
    data: Data | None,
    question: TrialQuestion,
    metrics: dict[Name, Terms],
    conversion: Conversion,
) -> tuple[Trials, list[str], list[str]]:
    """An entry for each arm of each trial that is not stale. Only a completed one has values: its latest.

    Also returns the metrics that need more decimals than Ax's storage keeps: those that have them, and the
    rest.
    """
    trials = []
    arm_names = []
    for index, trial in sorted(experiment.trials.items()):
        for arm in trial.arms if trial.status in _STATUS else ():
            status = Status.ABANDONED if arm in trial.abandoned_arms else _STATUS[trial.status]
            closes = status in (Status.STOPPED, Status.ABANDONED)  # Ax never suggests such an arm again.
            block = trial.run_metadata.get(question.block)
            trials.append(Trial(index, conversion.read(arm.parameters), status, block, closes))
            arm_names.append(arm.name)
    completed = np.array([trial.status == Status.COMPLETED for trial in trials], dtype=bool)
    latest = _latest(experiment.lookup_data() if data is None else data)
    values, variances = np.zeros((2, len(trials), len(metrics)))
    fine: list[str] = []
    coarse: list[str] = []
    epsilon = question.problem.epsilon[question.problem.is_measured]
    for column, terms in enumerate(metrics.values()):
        for name, weight in sorted(terms):
            signature = experiment.metrics[name].signature if name in experiment.metrics else name
            cells = [(trial.number, arm, signature) for trial, arm in zip(trials, arm_names, strict=True)]
            exact = np.array([latest.get(cell, (np.nan, np.nan)) for cell in cells]).reshape(-1, 2)
            exact[~completed | np.isinf(exact).any(1)] = np.nan
            tolerance = _tolerance(epsilon[column] / abs(weight), exact[:, 0])
            too_few = [decimals for decimals, limit in _TOO_FINE.items() if tolerance < limit]
            if too_few:
                cut = _cut(exact[:, 0], max(too_few))
                is_cut = np.allclose(exact[:, 0], cut, rtol=1e-12, atol=0, equal_nan=True)
                (coarse if is_cut else fine).append(name)
            # A fit can turn a change in the last digit into another choice of arms. Leaving those digits out
            # from the start makes a reloaded run the same as an unbroken one.
            mean, error = (exact if too_few else _cut(exact, min(_TOO_FINE))).T
            values[:, column] += weight * mean
            variances[:, column] += (weight * error) ** 2
    return Trials(trials, values, np.sqrt(variances)), fine, coarse


def _latest(data: Data) -> dict[tuple[int, str, str], list[float]]:
    """The mean and the standard error of each trial, arm and metric, at the last step."""
    frame = data.full_df
    if "step" in frame:
        frame = frame.sort_values("step", kind="stable")
    keys = zip(
        *(frame[name].tolist() for name in ("trial_index", "arm_name", "metric_signature")), strict=True
    )
    return dict(zip(keys, frame[["mean", "sem"]].to_numpy(float).tolist(), strict=True))


def _cut(numbers: np.ndarray, decimals: int) -> np.ndarray:
    """The numbers as Ax's storage gives them back, with so many decimals."""
    text = pd.Series(numbers.ravel()).to_json(orient="values", double_precision=decimals)
    series = pd.read_json(StringIO(text), typ="series", dtype=False)
    return series.to_numpy(float).reshape(numbers.shape)


def _tolerance(epsilon: float, values: np.ndarray) -> float:
    """A metric's ε if that is given and positive, and else about what its values would make it."""
    values = values[~np.isnan(values)]
    return epsilon if epsilon > 0 else float(np.ptp(values)) / 10 if len(values) > 2 else np.inf
