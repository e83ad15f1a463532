"""An experiment's trials as rows of results."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from ax.core.data import Data
from ax.core.experiment import Experiment
from ax.core.trial_status import TrialStatus

from botorch_vecopt.ax.settings import Terms

_PENDING = {TrialStatus.CANDIDATE, TrialStatus.STAGED, TrialStatus.RUNNING}


@dataclass(frozen=True)
class Trials:
    """One entry per arm of each trial, in the order of the trials."""

    indices: np.ndarray
    parameters: list[dict[str, Any]]
    pending: np.ndarray
    values: np.ndarray
    errors: np.ndarray


def read_trials(experiment: Experiment, data: Data | None, metrics: list[Terms]) -> Trials:
    """Only a completed trial has values: its latest finite ones. Any other that has ended is a failure."""
    frame = (experiment.lookup_data() if data is None else data).full_df
    if "step" in frame:
        frame = frame.sort_values("step", kind="stable")
    keys = zip(*(frame[name].tolist() for name in ("trial_index", "arm_name", "metric_name")), strict=True)
    latest = dict(zip(keys, frame[["mean", "sem"]].to_numpy(float).tolist(), strict=True))
    entries = [(trial, arm) for _, trial in sorted(experiment.trials.items()) for arm in trial.arms]
    completed = np.array([trial.status == TrialStatus.COMPLETED for trial, _ in entries], dtype=bool)
    values, variances = np.zeros((2, len(entries), len(metrics)))
    for column, terms in enumerate(metrics):
        for name, weight in terms:
            found = [latest.get((trial.index, arm.name, name), (np.nan, np.nan)) for trial, arm in entries]
            mean, error = np.array(found).reshape(-1, 2).T
            values[:, column] += weight * np.where(
                completed & np.isfinite(mean) & ~np.isinf(error), mean, np.nan
            )
            variances[:, column] += (weight * error) ** 2
    return Trials(
        indices=np.array([trial.index for trial, _ in entries], dtype=int),
        parameters=[arm.parameters for _, arm in entries],
        pending=np.array([trial.status in _PENDING for trial, _ in entries], dtype=bool),
        values=values,
        errors=np.where(np.isnan(values), np.nan, np.sqrt(variances)),
    )
