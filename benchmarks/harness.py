"""Runs seeded jobs once, keeps their results, and renders tables from them."""

import hashlib
import json
import multiprocessing
import re
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd
from tqdm import tqdm

RESULTS = Path(__file__).with_name("results")


class Cell:
    """``runs`` calls of ``function(seed, **settings)``, each giving a dict."""

    def __init__(self, function: Callable[..., dict[str, Any]], runs: int, **settings: Any) -> None:
        self.function, self.runs, self.settings = function, runs, settings
        digest = hashlib.sha256(json.dumps(settings, sort_keys=True).encode()).hexdigest()[:12]
        self.path = RESULTS / f"{function.__name__}-{digest}.jsonl"

    @property
    def frame(self) -> pd.DataFrame:
        """The runs finished so far, by seed."""
        rows = map(json.loads, self.path.read_text().splitlines() if self.path.exists() else [])
        return pd.DataFrame.from_dict({row["seed"]: row for row in rows if row["seed"] < self.runs}, "index")


@dataclass(frozen=True)
class Report:
    """A table of the docs. A row is its labels and its cells; ``columns`` turns the cells' runs into text."""

    name: str
    header: list[str]
    rows: list[tuple[list[Any], list[Cell]]]
    columns: Callable[..., list[Any]]

    @property
    def cells(self) -> list[Cell]:
        return [cell for _, cells in self.rows for cell in cells]

    def render(self) -> str:
        lines = [self.header, ["---"] * len(self.header)]
        for labels, cells in self.rows:
            frames = [cell.frame for cell in cells]
            figures = self.columns(*frames) if all(map(len, frames)) else ["not run"]
            lines.append([*labels, *figures])
        return "".join(f"| {' | '.join(map(str, line))} |\n" for line in lines)

    def write(self, page: Path) -> None:
        marker = f"<!-- {self.name} -->\n"
        pattern = re.escape(marker) + r"(\|.*\n)*"
        page.write_text(re.sub(pattern, lambda _: marker + self.render(), page.read_text()))


def _work(job: tuple[Cell, int, float]) -> None:
    cell, seed, deadline = job
    if time.time() < deadline:
        row = cell.function(seed, **cell.settings) | {"seed": seed}
        with cell.path.open("a") as file:
            file.write(json.dumps(row, default=lambda number: number.item()) + "\n")


def collect(cells: Iterable[Cell], processes: int, minutes: float, isolated: bool) -> None:
    """Run what is missing. All cells advance together, so that a run cut short leaves each a fair share."""
    RESULTS.mkdir(exist_ok=True)
    deadline, jobs = time.time() + 60 * minutes, {}
    for cell in cells:
        for seed in set(range(cell.runs)) - set(cell.frame.index):
            jobs[cell.path, seed] = cell, seed, deadline
    ordered = sorted(jobs.values(), key=lambda job: job[1] / job[0].runs)
    context = multiprocessing.get_context("fork")  # The workers keep the imports and the warnings' filters.
    with context.Pool(processes, maxtasksperchild=1 if isolated else None) as pool:
        list(tqdm(pool.imap_unordered(_work, ordered), total=len(ordered), mininterval=5))


def mean(values: pd.Series, digits: int = 0) -> str:
    """The mean and, given several runs, its standard error."""
    return f"{values.mean():,.{digits}f}" + (f" ± {values.sem():,.{digits}f}" if len(values) > 1 else "")


def share(flags: pd.Series) -> str:
    return f"{int(flags.sum())}/{len(flags)}"


def figure(value: float) -> str:
    """Two significant digits, or a whole number."""
    return f"{value:,.0f}" if value >= 10 else f"{value:.2g}"
