"""Pointing out a value that may be a slip of the hand."""

from collections.abc import Iterator

import numpy as np

from botorch_vecopt.constants import JUMP, SLIP_EXTENTS, SLIP_VALUES
from botorch_vecopt.engine.run import Run

_RECENT = 1000  # rows that clear most values, however many there are


def slips(run: Run, rows: np.ndarray) -> Iterator[tuple[int, str]]:
    """The new ``rows`` with a value far beyond all others and the model's prediction, and words for that."""
    problem = run.problem
    for metric, name in enumerate(problem.measured if len(rows) else ()):
        bounds = problem.noise.bounds
        if bounds is not None and np.isfinite(bounds[metric]).all():
            continue
        new = rows["values"][:, metric]
        earlier = run.records.values[:, metric]
        noise = float(np.nan_to_num(problem.noise.variance[metric])) ** 0.5
        recent = earlier[-_RECENT:]
        if _is_amid(new, recent) or not len(_far_out(new, recent, noise)):
            continue
        for row in _far_out(new, earlier, noise):
            if _is_its_block(new, rows["block"], row, earlier):
                continue
            if _is_unforeseen(run, rows["arm"][row], metric, new[row]):
                yield int(row), f"has {new[row]:g} for {name!r}, far beyond anything predicted"


def _is_amid(new: np.ndarray, earlier: np.ndarray) -> bool:
    """Whether more earlier values lie on either side of the new ones than could be slips themselves."""
    below = int(np.count_nonzero(earlier < new.min()))
    above = int(np.count_nonzero(earlier > new.max()))
    return min(below, above) > SLIP_VALUES


def _far_out(new: np.ndarray, earlier: np.ndarray, noise: float) -> np.ndarray:
    """The indices of the new values beyond a gap that is wide beside the others' range and the ``noise``."""
    levels = np.unique(np.append(earlier, new))
    levels = levels[~np.isnan(levels)]
    if len(levels) <= SLIP_VALUES:
        return np.empty(0, dtype=int)
    # A slip may have company, such as an earlier one at the other end.
    few = min(len(levels) // SLIP_VALUES, 3)
    extent = levels[-1 - few] - levels[few]
    gaps = np.diff(levels)
    least = SLIP_EXTENTS * extent * max(2 * SLIP_VALUES / len(levels), 1)
    wide = np.flatnonzero(gaps > max(least, JUMP * noise))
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
    posterior = run.posterior()
    column = np.flatnonzero(run.problem.is_measured)[metric]
    belief = posterior.context.belief.typical()
    evidence = posterior.evidence()
    variance = (
        float(belief.covariance[arm, column, column])
        + evidence.expected[-1, metric]
        + evidence.offset[metric]
    )
    return abs(value - float(belief.mean[arm, column])) > JUMP * variance**0.5
