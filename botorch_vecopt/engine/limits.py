"""The sizes past which results are refused."""

import numpy as np

from botorch_vecopt.engine.run import Run
from botorch_vecopt.observations.blocks import MAX_CELLS


def check_distinct(run: Run, arms: np.ndarray) -> None:
    """Refuse values of these ``n`` further arms if the surrogate has no room for them."""
    known = run.ledger.distinct
    if (distinct := len(known) + len(set(arms.tolist()) - known.keys())) > run.max_arms:
        raise ValueError(
            f"This model takes {run.max_arms:,} distinct evaluated arms at most; these results make "
            f"{distinct:,}. To treat the arms as independent, give their number as the pool."
        )


def check_cells(run: Run, arms: np.ndarray, blocks: np.ndarray) -> None:
    """Refuse ``n`` further rows if the arms and the blocks would make too large a table."""
    ledger, labelled = run.ledger, run.ledger.tally.blocks is not None or (blocks >= 0).any()
    if not labelled or (len(ledger.distinct) + len(arms)) * (ledger.count + len(arms)) <= MAX_CELLS:
        return
    codes, size = np.append(ledger.blocks, blocks), len(ledger.distinct.keys() | set(arms.tolist()))
    count = np.count_nonzero(np.bincount(codes + 1)[1:]) + (codes < 0).sum()
    if count < len(codes) and size * count > MAX_CELLS:
        raise ValueError(
            f"Evaluated arms times blocks may be {MAX_CELLS:,} at most; these make {size:,} × {count:,}. "
            "A row without a label is a block of its own."
        )


def check_replicates(run: Run, arms: np.ndarray, values: np.ndarray) -> None:
    """Refuse ``n × T`` values that would give an arm more evaluations than it has."""
    if (limit := run.problem.noise.max_replicates) is None:
        return
    counts, tally = np.zeros((len(run.domain), values.shape[1]), dtype=int), run.ledger.tally
    counts[tally.arms] = tally.counts
    np.add.at(counts, arms, ~np.isnan(values))
    if (over := counts[arms].max(1) > limit).any():
        arm = arms[over.argmax()]
        raise ValueError(
            f"This would give arm {arm} {counts[arm].max()} evaluations, but max_replicates is {limit}."
        )
