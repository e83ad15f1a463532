"""What a study keeps that the engine has no use for."""

from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from botorch_vecopt.codec import Storable
from botorch_vecopt.engine.records import Records
from botorch_vecopt.inputs.names import Name

Retracted = tuple[Name, int, float]
"""A value's metric, its arm, and itself."""


@dataclass(frozen=True)
class Archive(Storable):
    runs: dict[int, str] = field(default_factory=dict)  # the run ids of the rows that came from a sheet
    issued: dict[int, int] = field(default_factory=dict)  # the run ids that each arm has been given
    retracted: tuple[Retracted, ...] = ()  # the values that were taken back, or replaced
    started: tuple[int, ...] = ()  # the arms that `Study.optimize` is running
    deaths: tuple[int, ...] = ()  # those that it ran when a process died
    order: int | None = None  # the seed of the examples' order, or None to take them as they are numbered

    def without(self, kept: np.ndarray, records: Records) -> Self:
        """For the records with only the rows in the ``N`` mask ``kept``."""
        gone: list[Retracted] = []
        for name, column in records.columns().items():
            values = column[:, 0]
            rows = np.flatnonzero(~kept[: len(values)] & ~np.isnan(values))
            gone += [(name, int(records.arms[row]), float(values[row])) for row in rows]
        new_place = kept.cumsum() - 1
        runs = {int(new_place[row]): run for row, run in self.runs.items() if kept[row]}
        return replace(self, runs=runs, retracted=(*self.retracted, *gone))
