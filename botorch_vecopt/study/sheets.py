"""The round trip through a spreadsheet."""

import re
from collections import Counter
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from botorch_vecopt.engine.records import Records
from botorch_vecopt.engine.result import free_name, label, with_feature_names
from botorch_vecopt.engine.storage import digest
from botorch_vecopt.inputs.labels import ROUNDING, block_label, same
from botorch_vecopt.inputs.names import Name
from botorch_vecopt.inputs.numbers import as_positions, refuse_times
from botorch_vecopt.study.archive import Archive

# An arm, and a count of its runs. The letter keeps it from becoming a date.
_RUN = re.compile(r"r(\d+)-(\d+)")
_FAILED, _UNNAMED = "failed", "unnamed "


@dataclass(frozen=True)
class Layout:
    """The columns of a study's sheets. Where names would clash, the metrics keep theirs."""

    pool: pd.DataFrame
    metrics: list[Name]

    @property
    def results(self) -> list[str]:
        return [label(name) for name in self.metrics]

    def own(self, name: str) -> str:
        return free_name(name, self.results)

    def conditions(self, arms: np.ndarray) -> pd.DataFrame:
        taken = [*self.results, *map(self.own, ("run_id", "arm", "block"))]
        return with_feature_names(self.pool.iloc[arms], taken).reset_index(drop=True)

    def table(self, runs: list[Any], arms: np.ndarray, values: np.ndarray | float) -> pd.DataFrame:
        own = pd.DataFrame({self.own("run_id"): pd.Series(runs, dtype=object), self.own("arm"): arms})
        results = pd.DataFrame(values, own.index, self.results, copy=True)
        return pd.concat([own, self.conditions(arms), results], axis=1)

    def records(self, records: Records, archive: Archive) -> pd.DataFrame:
        runs = [archive.runs.get(row) for row in range(records.count)]
        table = self.table(runs, records.arms, records.values)
        labels = np.array([*records.labels, None], dtype=object)[records.blocks]
        return table.assign(**{self.own("block"): pd.Series(labels, dtype=object)}).rename_axis("row")


def is_sheet(given: Any) -> bool:
    """Whether this is a DataFrame that `Study.sheet` has made."""
    has_ids = (
        isinstance(given, pd.DataFrame) and list(given).count("run_id") == 1 and "arm" in given and len(given)
    )
    return bool(has_ids and all(_RUN.fullmatch(str(run)) for run in given["run_id"]))


def issue(archive: Archive, records: Records, arms: np.ndarray) -> tuple[Archive, list[str]]:
    """A run id for each of ``arms``. A pending request that is already on a sheet keeps its own."""
    issued = dict(archive.issued)
    told = set(archive.runs.values())
    waiting = Counter(arm for arm, _ in records.pending)
    runs = {}
    for arm, wanted in Counter(arms.tolist()).items():
        printed = [run for number in range(issued.get(arm, 0)) if (run := f"r{arm}-{number + 1}") not in told]
        unprinted = max(waiting[arm] - len(printed), 0)
        reused = max(min(min(wanted, waiting[arm]) - unprinted, len(printed)), 0)
        own = printed[len(printed) - reused :]
        while len(own) < wanted:
            issued[arm] = issued.get(arm, 0) + 1
            own += {f"r{arm}-{issued[arm]}"} - told
        runs[arm] = iter(own)
    return replace(archive, issued=issued), [next(runs[arm]) for arm in arms.tolist()]


@dataclass(frozen=True)
class Filled:
    """The ``n`` rows of a sheet that hold a result."""

    rows: np.ndarray  # n: their positions in the sheet
    arms: np.ndarray  # n
    values: np.ndarray  # n × T
    runs: list[str | None]
    blocks: list[Any] | None


def read_sheet(sheet: pd.DataFrame, layout: Layout, partial: bool) -> Filled:
    """Rows with no result are not done yet. With ``partial``, the column of a metric may be left out."""
    if (arm := layout.own("arm")) in sheet.index.names and arm not in sheet:
        sheet = sheet.reset_index()
    columns = {name: _column(sheet, str(name), label(name)) for name in layout.metrics}
    arms = _column(sheet, arm)
    found = [cells for cells in columns.values() if cells is not None]
    if arms is None or not found or (len(found) < len(columns) and not partial):
        raise ValueError(
            f"A sheet needs the columns {[arm, *layout.results]}; this one has {list(sheet.columns)}. "
            "Add what it lacks, check how the file was read, or call tell(arms, Y)."
        )
    rows = np.flatnonzero(np.any([cells.notna() for cells in found], axis=0))
    values = np.stack([_numbers(cells, name, rows) for name, cells in columns.items()], axis=1)
    positions = _numbers(arms, arm, rows)
    if np.isnan(positions).any():
        raise ValueError(f"Row {rows[np.isnan(positions).argmax()]} of the sheet has a result, but no arm.")
    positions = as_positions(positions, len(layout.pool), "The sheet's arms")
    _check_conditions(sheet, layout.conditions(positions), rows, positions)
    runs, blocks = (_column(sheet, layout.own(name)) for name in ("run_id", "block"))
    return Filled(
        rows,
        positions,
        values,
        [None] * len(rows) if runs is None else _run_ids(runs.iloc[rows], rows, positions, values),
        None if blocks is None or "block" in layout.pool else blocks.iloc[rows].tolist(),
    )


def _column(sheet: pd.DataFrame, *names: str) -> pd.Series | None:
    """The cells under this header, or else under one that differs in case and spacing.

    Blank text is missing.
    """
    headers = [str(header).strip() for header in sheet.columns]
    found = [index for index, header in enumerate(headers) if header in names]
    found = found or [index for index, header in enumerate(headers) if _bare(header) == _bare(names[-1])]
    if len(found) > 1:
        raise ValueError(f"The sheet has two columns named {names[-1]!r}.")
    if not found:
        return None
    cells = sheet.iloc[:, found[0]].reset_index(drop=True)
    if cells.dtype.kind in "biuf":
        return cells
    return cells.astype(object).map(lambda cell: (cell.strip() or None) if isinstance(cell, str) else cell)


def _bare(header: str) -> str:
    """A trailing underscore stays, since it tells a column of ours from a metric."""
    return re.sub(r"[\s_-]+(?=[^\s_-])", "", header.casefold())


def _numbers(cells: pd.Series | None, name: Name, rows: np.ndarray) -> np.ndarray:
    """The numbers in these ``n`` rows, with NaN for blanks and failures."""
    if cells is None:
        return np.full(len(rows), np.nan)
    cells = cells.iloc[rows]
    refuse_times(cells.to_numpy(), f"Column {name!r} of the sheet")
    numbers = pd.to_numeric(cells, errors="coerce").astype(float)
    for row, cell in cells[numbers.isna() & cells.notna()].items():
        if str(cell).casefold() != _FAILED:
            raise ValueError(
                f"Row {row} of the sheet has {cell!r} under {name!r}. Write a number with a decimal point, "
                f"{_FAILED!r}, or nothing."
            )
    return numbers.to_numpy()


def _check_conditions(
    sheet: pd.DataFrame, expected: pd.DataFrame, rows: np.ndarray, arms: np.ndarray
) -> None:
    for name, planned in expected.items():
        if (cells := _column(sheet, str(name).strip())) is None:
            continue
        cells, planned = cells.iloc[rows].to_numpy(object), planned.to_numpy(object)
        for index in np.flatnonzero(~pd.isna(cells) & (np.where(pd.isna(cells), None, cells) != planned)):
            if not _same_cell(cells[index], planned[index]):
                raise ValueError(
                    f"Row {rows[index]} of the sheet has {cells[index]!r} under {name!r}, but arm "
                    f"{arms[index]} has {planned[index]!r}. If it was run that way, add_arms gives it "
                    "an arm: write that in the row, and give it a run_id of your own."
                )


def _same_cell(cell: Any, planned: Any) -> bool:
    """A spreadsheet writes Booleans in capitals, and may round a long number to three digits or more."""
    if (
        isinstance(planned, float)
        and planned % 1
        and any(same(cell, float(f"{planned:.{k}g}")) for k in range(3, 8))
    ):
        return True
    texts = str(cell).casefold(), str(planned).casefold()
    return same(cell, planned) or (texts[0] == texts[1] and texts[0] in ("true", "false", "none"))


def _run_ids(cells: pd.Series, rows: np.ndarray, arms: np.ndarray, values: np.ndarray) -> list[str | None]:
    """A row without an id is known by its contents, so that it too counts once."""
    runs: list[str | None] = []
    seen: Counter[str] = Counter()
    for cell, row, arm, own in zip(map(block_label, cells), rows, arms.tolist(), values, strict=True):
        if cell is None:
            contents = digest(repr([f"{value:.6g}" for value in own]).encode())[:8]
            key = f"{_UNNAMED}{contents} of arm {arm}"
            seen[key] += 1
            cell = f"{key}, {seen[key]}"
        elif (match := _RUN.fullmatch(cell := str(cell).lower())) is None:
            cell = f"{cell} of arm {arm}"
        elif int(match[1]) != arm:
            raise ValueError(
                f"Row {row} of the sheet is run {cell}, which is of arm {match[1]}, but names arm {arm}."
            )
        runs.append(str(cell))
    return runs


def merged(filled: Filled, archive: Archive, records: Records) -> tuple[np.ndarray, dict[int, int]]:
    """The indices of the new rows, and for each earlier row whose gaps one fills, that one's.

    A changed value is refused.
    """
    told = {run: row for row, run in archive.runs.items()}
    missed = {
        int(records.arms[told[run]]): told[run]
        for run in told.keys() - filled.runs
        if run.startswith(_UNNAMED)
    }
    first: dict[str, int] = {}
    new = np.ones(len(filled.runs), dtype=bool)
    completing = {}
    for index, (run, values) in enumerate(zip(filled.runs, filled.values, strict=True)):
        if run is None:
            continue
        if (twin := first.setdefault(run, index)) != index:
            if not np.array_equal(values, filled.values[twin], equal_nan=True):
                raise ValueError(
                    f"Rows {filled.rows[twin]} and {filled.rows[index]} of the sheet are both run {run}, "
                    "with other values. If one is a further repeat, give it a run_id of your own."
                )
            new[index] = False
        elif run not in told and run.startswith(_UNNAMED) and filled.arms[index] in missed:
            raise ValueError(
                f"Row {filled.rows[index]} of the sheet has no run_id, and differs from row "
                f"{missed[filled.arms[index]]} of observations, which had none either. If it corrects that "
                "row, retract that. If it is a further run, give it a run_id of your own."
            )
        elif run in told:
            new[index] = False
            earlier = records.values[told[run]]
            changed = ~np.isnan(earlier) & ~np.isclose(values, earlier, ROUNDING, 0)
            changed &= ~np.isnan(values) | np.isnan(values).all()
            if changed.any():
                raise ValueError(
                    f"Row {filled.rows[index]} of the sheet has {values[changed][0]:.10g} for "
                    f"{records.metrics[changed.argmax()]!r}, but run {run} was told as "
                    f"{earlier[changed][0]:.10g}. To correct it, call retract([{told[run]}]) and tell the "
                    "sheet again."
                )
            if (np.isnan(earlier) & ~np.isnan(values)).any():
                completing[told[run]] = index
    return np.flatnonzero(new), completing
