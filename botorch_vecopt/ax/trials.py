"""An experiment's trials as rows of results."""

from io import StringIO

import numpy as np
import pandas as pd
from ax.core.data import Data
from ax.core.experiment import Experiment
from ax.core.trial_status import TrialStatus

from botorch_vecopt.problem.constraints import Terms
from botorch_vecopt.trials.records import Trials

_PENDING = {TrialStatus.CANDIDATE, TrialStatus.STAGED, TrialStatus.RUNNING}
_RETIRING = {TrialStatus.ABANDONED, TrialStatus.EARLY_STOPPED}
_FINE = 1e-8  # the tolerance below which ten decimals are too few


def read_trials(
    experiment: Experiment, data: Data | None, metrics: list[Terms], epsilon: np.ndarray, block: str
) -> tuple[Trials, list[str], list[str]]:
    """An entry for each arm of each trial that is not stale. Only a completed one has values: its latest.

    Also returns the metrics that need more decimals than Ax's storage keeps: those that have them, and the
    rest.
    """
    entries = [
        (trial, arm)
        for _, trial in sorted(experiment.trials.items())
        if trial.status != TrialStatus.STALE
        for arm in trial.arms
    ]
    retired = np.array(
        [trial.status in _RETIRING or arm in trial.abandoned_arms for trial, arm in entries], dtype=bool
    )
    completed = (
        np.array([trial.status == TrialStatus.COMPLETED for trial, _ in entries], dtype=bool) & ~retired
    )
    latest = _latest(experiment.lookup_data() if data is None else data)
    values, variances = np.zeros((2, len(entries), len(metrics)))
    fine: list[str] = []
    coarse: list[str] = []
    for column, terms in enumerate(metrics):
        for name, weight in sorted(terms):
            signature = experiment.metrics[name].signature
            found = [latest.get((trial.index, arm.name, signature), (np.nan,) * 2) for trial, arm in entries]
            exact = np.array(found).reshape(-1, 2)
            exact[~completed | np.isinf(exact).any(1)] = np.nan
            stored = _as_stored(exact)
            if _tolerance(epsilon[column] / abs(weight), exact[:, 0]) < _FINE:
                kept = np.allclose(exact[:, 0], stored[:, 0], rtol=1e-12, atol=0, equal_nan=True)
                (coarse if kept else fine).append(name)
            mean, error = (exact if name in fine else stored).T
            values[:, column] += weight * mean
            variances[:, column] += (weight * error) ** 2
    trials = Trials(
        indices=np.array([trial.index for trial, _ in entries], dtype=int),
        parameters=[arm.parameters for _, arm in entries],
        pending=np.array([trial.status in _PENDING for trial, _ in entries], dtype=bool) & ~retired,
        retired=retired,
        values=values,
        errors=np.where(np.isnan(values), np.nan, np.sqrt(variances)),
        blocks=[trial.run_metadata.get(block) for trial, _ in entries],
    )
    return trials, fine, coarse


def _latest(data: Data) -> dict[tuple[int, str, str], list[float]]:
    """The mean and the standard error of each trial, arm and metric, at the last step."""
    frame = data.full_df
    if "step" in frame:
        frame = frame.sort_values("step", kind="stable")
    keys = zip(
        *(frame[name].tolist() for name in ("trial_index", "arm_name", "metric_signature")), strict=True
    )
    return dict(zip(keys, frame[["mean", "sem"]].to_numpy(float).tolist(), strict=True))


def _as_stored(numbers: np.ndarray) -> np.ndarray:
    """The numbers as Ax's storage gives them back, with ten decimals.

    A fit can turn a change in the last digit into another choice of arms. Reading the data this way from
    the start makes a reloaded run the same as an unbroken one.
    """
    text = pd.Series(numbers.ravel()).to_json(orient="values")
    series = pd.read_json(StringIO(text), typ="series", dtype=False)
    return series.to_numpy(float).reshape(numbers.shape)


def _tolerance(epsilon: float, values: np.ndarray) -> float:
    """A metric's ε if that is given and positive, and else about what its values would make it."""
    values = values[~np.isnan(values)]
    return epsilon if epsilon > 0 else float(np.ptp(values)) / 10 if len(values) > 2 else np.inf
