"""What an engine refuses, whichever door it comes through."""

from collections.abc import Callable

import numpy as np

from botorch_vecopt.engine.run import Run
from botorch_vecopt.observations.blocks import MAX_CELLS

RowName = Callable[[int], str]
"""Words for the row at a place in the records, such as "Trial 3"."""


def check_algorithm(run: Run) -> None:
    problem = run.problem
    used = {
        "constraints": bool(problem.constraints),
        "costs": problem.costs is not None,
        "targets": run.domain.has_targets,
        f"guarantee={problem.guarantee!r}": True,
    }
    if lacking := [name for name in run.algorithm.lacks if used.get(name)]:
        raise ValueError(
            f"{type(run.algorithm).__name__} does not support {lacking[0]}. Use Challenger, the default."
        )


def check_records(run: Run, row_name: RowName, first: int = 0) -> None:
    """Refuse records that contradict the question, or are too large. Those before ``first`` have passed."""
    _check_bounds(run, row_name, first)
    _check_replicates(run, row_name)
    _check_distinct(run)
    _check_cells(run)


def _check_bounds(run: Run, row_name: RowName, first: int) -> None:
    values = run.records.values[first:]
    for row, cause in run.problem.beyond_bounds(values).items():
        raise ValueError(f"{row_name(first + row)} {cause}.")


def _check_replicates(run: Run, row_name: RowName) -> None:
    limit = run.problem.noise.max_replicates
    tally = run.ledger.tally
    if limit is None or tally.counts.max(initial=0) <= limit:
        return
    slot, metric = np.unravel_index(tally.counts.argmax(), tally.counts.shape)
    own = np.flatnonzero((tally.row_arms == tally.arms[slot]) & ~np.isnan(tally.values[:, metric]))
    row = row_name(int(own[-1]))
    raise ValueError(
        f"{row} gives its arm {len(own)} evaluations, but max_replicates is {limit}. If an "
        "arm has more than that, raise it, or remove it with max_replicates=DEFAULT."
    )


def _check_distinct(run: Run) -> None:
    if (distinct := len(run.ledger.distinct)) > run.max_arms:
        raise ValueError(
            f"This model takes {run.max_arms:,} distinct evaluated arms at most; these results make "
            f"{distinct:,}. To treat the arms as independent, give their number as the pool."
        )


def _check_cells(run: Run) -> None:
    records = run.records
    arms = len(run.ledger.distinct)
    if not run.ledger.blocked or arms * records.count <= MAX_CELLS:
        return
    unlabelled, *labelled = np.bincount(records.blocks + 1)
    blocks = unlabelled + np.count_nonzero(labelled)
    if blocks < records.count and arms * blocks > MAX_CELLS:
        raise ValueError(
            f"Evaluated arms times blocks may be {MAX_CELLS:,} at most; these make {arms:,} × {blocks:,}. "
            "A row without a label is a block of its own."
        )
