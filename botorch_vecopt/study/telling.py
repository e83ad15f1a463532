"""Results on their way into a study. Everything is checked before anything changes."""

from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from torch import Tensor

from botorch_vecopt.engine.engine import Engine
from botorch_vecopt.engine.ledger import Ledger
from botorch_vecopt.inputs.labels import block_codes
from botorch_vecopt.study.archive import Archive
from botorch_vecopt.study.outcomes import read_outcomes
from botorch_vecopt.study.sheets import Layout, merged, read_sheet
from botorch_vecopt.study.surprises import warn_of_slips


def tell_rows(
    engine: Engine,
    archive: Archive,
    arms: np.ndarray,
    outcomes: tuple[np.ndarray, np.ndarray],
    blocks: list[Any],
    row_name: Callable[[int], str] = "Row {} of Y".format,
    warn: bool = True,
    merging: bool = True,
) -> Archive:
    """Record ``n`` rows, with their ``n × T`` values and standard errors, and the labels of their blocks."""
    run, values = engine.run, outcomes[0]
    run.problem.check_bounds(values, row_name)
    codes, labels = block_codes(blocks, archive.labels)
    if warn:
        warn_of_slips(run, arms, values, codes, row_name)
    rows = np.full(len(arms), -1)
    if merging and run.problem.noise.max_replicates:
        rows = _lacking_rows(run.ledger, arms, values, codes)
    engine.tell(arms[rows < 0], *(part[rows < 0] for part in (*outcomes, codes)))
    if (again := rows >= 0).any():
        engine.complete(rows[again], *(part[again] for part in outcomes))
        answered = Counter(arms[again].tolist()) & Counter(arm for arm, _ in engine.run.ledger.pending)
        engine.cancel(np.fromiter(answered.elements(), dtype=int))
    return archive if labels is archive.labels else replace(archive, labels=labels)


def _lacking_rows(ledger: Ledger, arms: np.ndarray, values: np.ndarray, codes: np.ndarray) -> np.ndarray:
    """``n``: where an example is run again for a metric that it lacked, its earlier row; and else −1."""
    gaps, rows = np.isnan(ledger.values), np.full(len(arms), -1)
    partial = np.flatnonzero(gaps.any(1) & ~gaps.all(1) & (ledger.blocks >= 0))
    cells = {(ledger.arms[row], ledger.blocks[row]): row for row in partial}
    for index in range(len(arms) if cells else 0):
        row, told = cells.pop((arms[index], codes[index]), None), ~np.isnan(values[index])
        if row is not None and (gaps[row] & told).any() and (~gaps[row] & told).any():
            rows[index] = row
    return rows


def tell_sheet(
    engine: Engine, archive: Archive, sheet: pd.DataFrame, layout: Layout, sem: Any, block: Any
) -> Archive:
    """``sem`` and ``block`` have an entry for each row of the sheet, filled or not."""
    problem, ledger = engine.run.problem, engine.run.ledger
    filled = read_sheet(sheet, layout, problem.costs is not None)
    table = np.full((len(sheet), len(problem.measured)), np.nan)
    table[filled.rows] = filled.values
    values, errors = (
        part[filled.rows]
        for part in read_outcomes(table, _aligned(sem, sheet), len(sheet), problem.measured, True)
    )
    blocks = filled.blocks or [None] * len(values)
    if block is not None:
        blocks = np.array(read_blocks(_aligned(block, sheet), len(sheet)), dtype=object)[filled.rows].tolist()
    problem.check_bounds(values, lambda row: f"Row {filled.rows[row]} of the sheet")
    mask, completing = merged(filled, archive, ledger, problem.measured)
    new, count = np.flatnonzero(mask), ledger.count
    if len(new):
        archive = tell_rows(
            engine,
            archive,
            filled.arms[new],
            (values[new], errors[new]),
            [blocks[index] for index in new],
            lambda row: f"Row {filled.rows[new[row]]} of the sheet",
            merging=False,  # A sheet's rows are known by their run ids.
        )
    if completing:
        engine.complete(
            np.array(list(completing)), values[list(completing.values())], errors[list(completing.values())]
        )
    runs = {count + row: run for row, index in enumerate(new) if (run := filled.runs[index])}
    return replace(archive, runs=archive.runs | runs)


def _aligned(given: Any, sheet: pd.DataFrame) -> Any:
    """A Series or a DataFrame with the sheet's own index, in its order."""
    if not (isinstance(given, pd.Series | pd.DataFrame) and given.index.is_unique and sheet.index.is_unique):
        return given
    return given.loc[sheet.index] if set(given.index) == set(sheet.index) else given


def read_blocks(given: Any, count: int) -> list[Any]:
    """One label for all ``count`` rows, or one for each."""
    if not pd.api.types.is_list_like(given) or getattr(given, "ndim", 1) == 0:
        return [given] * count
    if isinstance(given, dict | set) or len(labels := list(given)) != count or getattr(given, "ndim", 1) > 1:
        raise ValueError(f"block must be one label, or a list with one for each of the {count} rows.")
    return given.tolist() if isinstance(given, Tensor) else labels


def replicate_numbers(
    ledger: Ledger, archive: Archive, arms: np.ndarray, running: list[tuple[int, int]] | None = None
) -> np.ndarray:
    """For each of ``arms``, the lowest number that none of its results, failures or ``running`` calls has.

    A row with no number for its block takes the lowest of those. Unless the numbers of the running calls are
    given, so does each earlier pending request.
    """
    numbers, waiting = np.empty(len(arms), dtype=int), Counter(arm for arm, _ in ledger.pending)
    settled = ledger.failed | ~np.isnan(ledger.values).any(1)
    for arm in np.unique(arms).tolist():
        codes, own = ledger.blocks[settled & (ledger.arms == arm)].tolist(), arms == arm
        taken = [label for code in codes if code >= 0 and isinstance(label := archive.labels[code], int)]
        skipped = len(codes) - len(taken) + max(waiting[arm] - own.sum(), 0) * (running is None)
        taken += [number for other, number in running or () if other == arm]
        numbers[own] = np.setdiff1d(np.arange(len(taken) + skipped + own.sum()), taken)[skipped:][: own.sum()]
    return numbers
