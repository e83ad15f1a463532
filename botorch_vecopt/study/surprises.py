"""Pointing out a value that may be a slip of the hand."""

import warnings
from collections.abc import Callable

import numpy as np

from botorch_vecopt.constants import SLIP_DEVIATIONS, SLIP_EXTENTS, SLIP_VALUES
from botorch_vecopt.engine.run import Run

_RECENT = 1000  # rows that clear most values, however many there are


def warn_of_slips(
    run: Run, arms: np.ndarray, values: np.ndarray, blocks: np.ndarray, row_name: Callable[[int], str]
) -> None:
    """Warn of the ``n × T`` values that lie far beyond all others, and beyond the model's prediction."""
    for metric, (name, column) in enumerate(zip(run.problem.measured, values.T, strict=True)):
        earlier, bounds = run.ledger.values[:, metric], run.problem.noise.bounds
        if bounds is not None and np.isfinite(bounds[metric]).all():
            continue
        noise = float(np.nan_to_num(run.problem.noise.variance[metric])) ** 0.5
        if not len(_far_out(column, earlier[-_RECENT:], noise)):
            continue
        for row in _far_out(column, earlier, noise):
            if not _is_its_block(column, blocks, row, earlier) and _is_unforeseen(
                run, arms[row], metric, column[row]
            ):
                warnings.warn(
                    f"{row_name(row)} has {column[row]:g} for {name!r}, far beyond anything predicted. It is "
                    f"recorded as row {run.ledger.count + row} of observations. If it is a slip, call "
                    f"retract([{run.ledger.count + row}]) and tell the right value.",
                    stacklevel=5,
                )


def _far_out(new: np.ndarray, earlier: np.ndarray, noise: float) -> np.ndarray:
    """The indices of the new values beyond a gap that is wide beside the others' range and the ``noise``."""
    levels = np.unique(np.append(earlier, new))
    levels = levels[~np.isnan(levels)]
    if len(levels) <= SLIP_VALUES:
        return np.empty(0, dtype=int)
    # A slip may have company, such as an earlier one at the other end.
    few = min(len(levels) // SLIP_VALUES, 3)
    extent, gaps = levels[-1 - few] - levels[few], np.diff(levels)
    least = SLIP_EXTENTS * extent * max(2 * SLIP_VALUES / len(levels), 1)
    wide = np.flatnonzero(gaps > max(least, SLIP_DEVIATIONS * noise))
    low = levels[wide[wide < few] + 1].max(initial=-np.inf)
    high = levels[wide[wide >= few]].min(initial=np.inf)
    return np.flatnonzero(((new < low) | (new > high)) & ~np.isin(new, earlier))


def _is_its_block(new: np.ndarray, blocks: np.ndarray, row: int, earlier: np.ndarray) -> bool:
    """Whether a value is far out only because its whole block is."""
    mates = (blocks == blocks[row]) & (blocks >= 0) & ~np.isnan(new)
    mates[row] = False
    overall = np.nanmedian(np.append(earlier, new))
    return bool(mates.any() and 2 * abs(new[row] - np.median(new[mates])) < abs(new[row] - overall))


def _is_unforeseen(run: Run, arm: int, metric: int, value: float) -> bool:
    """Before there is a model, the other values alone decide."""
    if not (run.ready and run.surrogate.form != "independent"):
        return True
    posterior, column = run.posterior(), np.flatnonzero(run.problem.is_measured)[metric]
    belief, evidence = posterior.context.belief.typical(), posterior.evidence()
    variance = (
        float(belief.covariance[arm, column, column])
        + evidence.expected[-1, metric]
        + evidence.offset[metric]
    )
    return abs(value - float(belief.mean[arm, column])) > SLIP_DEVIATIONS * variance**0.5
