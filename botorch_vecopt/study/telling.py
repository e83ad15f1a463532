"""Results on their way into a study. Everything is checked before anything changes."""

import warnings
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from torch import Tensor

from botorch_vecopt.engine.engine import Engine
from botorch_vecopt.engine.records import Records
from botorch_vecopt.engine.slips import slips
from botorch_vecopt.inputs.labels import ROUNDING
from botorch_vecopt.study.archive import Archive
from botorch_vecopt.study.outcomes import read_outcomes
from botorch_vecopt.study.sheets import Layout, merged, read_sheet

_CALLER = 5  # the stack level of `Study.tell`'s caller, from a function that the two below call


def tell_rows(
    engine: Engine,
    archive: Archive,
    arms: np.ndarray,
    outcomes: tuple[np.ndarray, np.ndarray],
    blocks: list[Any],
    warn: bool,
) -> tuple[Engine, Archive]:
    """Record ``n`` rows, with their ``n × T`` values and standard errors, and the labels of their blocks."""
    row_name = "Row {} of Y".format
    first = engine.records.count
    records = engine.records.told(arms, *outcomes, blocks)
    _check_bounds(engine, outcomes[0], row_name)
    if warn:
        _warn_of_slips(engine, records, row_name)
    if engine.question.max_replicates:
        earlier, later = records.reruns(first)
        if len(later):
            merged_engine = engine.rebuilt(records=records.merged(earlier, later))
            return merged_engine, _with_replaced(archive, records, earlier, later)
    engine.extend(records, lambda row: row_name(row - first))
    return engine, archive


def tell_sheet(
    engine: Engine, archive: Archive, sheet: pd.DataFrame, layout: Layout, sem: Any, block: Any
) -> tuple[Engine, Archive]:
    """``sem`` and ``block`` have an entry for each row of the sheet, filled or not."""
    problem = engine.run.problem
    first = engine.records.count
    filled = read_sheet(sheet, layout, problem.costs is not None)
    table = np.full((len(sheet), len(problem.measured)), np.nan)
    table[filled.rows] = filled.values
    values, errors = read_outcomes(table, _aligned(sem, sheet), len(sheet), problem.measured, True)
    values = values[filled.rows]
    errors = errors[filled.rows]
    blocks = filled.blocks or [None] * len(values)
    if block is not None:
        labels = read_blocks(_aligned(block, sheet), len(sheet))
        blocks = [labels[row] for row in filled.rows]
    _check_bounds(engine, values, lambda index: f"Row {filled.rows[index]} of the sheet")
    new, completing = merged(filled, archive, engine.records)

    def row_name(index: int) -> str:
        return f"Row {filled.rows[new[index]]} of the sheet"

    records = engine.records.told(
        filled.arms[new], values[new], errors[new], [blocks[index] for index in new]
    )
    _warn_of_slips(engine, records, row_name, _CALLER - 1)
    if completing:
        places = np.array(list(completing))
        indices = list(completing.values())
        gaps = np.where(np.isnan(records.values[places]), values[indices], np.nan)
        engine = engine.rebuilt(records=records.amended(places, gaps, errors[indices]))
    else:
        engine.extend(records, lambda row: row_name(row - first))
    runs = {first + row: run for row, index in enumerate(new) if (run := filled.runs[index])}
    return engine, replace(archive, runs=archive.runs | runs)


def _check_bounds(engine: Engine, values: np.ndarray, row_name: Callable[[int], str]) -> None:
    """The engine would refuse these too, but only after a warning, and not in the user's own row numbers."""
    for row, cause in engine.run.problem.beyond_bounds(values).items():
        raise ValueError(f"{row_name(row)} {cause}.")


def _warn_of_slips(
    engine: Engine, records: Records, row_name: Callable[[int], str], stacklevel: int = _CALLER
) -> None:
    first = engine.records.count
    for row, cause in slips(engine.run, records.rows[first:]):
        warnings.warn(
            f"{row_name(row)} {cause}. It is recorded as row {first + row} of observations. If it is a slip, "
            f"call retract([{first + row}]) and tell the right value.",
            stacklevel=stacklevel,
        )


def _with_replaced(archive: Archive, records: Records, earlier: np.ndarray, later: np.ndarray) -> Archive:
    """The archive, with the values of the rows ``earlier`` that those of their reruns replace."""
    old = records.values[earlier]
    new = records.values[later]
    replaced = []
    for index, column in np.argwhere(~np.isnan(old + new) & (old != new)):
        arm = int(records.arms[earlier[index]])
        name = records.metrics[column]
        example = records.labels[records.blocks[earlier[index]]]
        replaced.append((name, arm, float(old[index, column])))
        if not np.isclose(old[index, column], new[index, column], ROUNDING, 0):
            warnings.warn(
                f"Arm {arm} ran the example {example!r} again, and gave "
                f"{new[index, column]:g} for {name!r}. That replaces {old[index, column]:g} in row "
                f"{earlier[index]} of observations, since under max_replicates an example counts once.",
                stacklevel=_CALLER,
            )
    return replace(archive, retracted=(*archive.retracted, *replaced))


def _aligned(given: Any, sheet: pd.DataFrame) -> Any:
    """A Series or a DataFrame with the sheet's own index, in its order."""
    if not (isinstance(given, pd.Series | pd.DataFrame) and given.index.is_unique and sheet.index.is_unique):
        return given
    return given.loc[sheet.index] if set(given.index) == set(sheet.index) else given


def read_blocks(given: Any, count: int) -> list[Any]:
    """One label for all ``count`` rows, or one for each."""
    dimensions = getattr(given, "ndim", 1)
    if not pd.api.types.is_list_like(given) or dimensions == 0:
        return [given] * count
    if isinstance(given, dict | set) or dimensions > 1 or len(labels := list(given)) != count:
        raise ValueError(f"block must be one label, or a list with one for each of the {count} rows.")
    return given.tolist() if isinstance(given, Tensor) else labels
