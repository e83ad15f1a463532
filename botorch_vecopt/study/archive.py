"""What a study keeps of its results that the engine has no use for."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from botorch_vecopt.engine.ledger import Ledger
from botorch_vecopt.inputs.labels import Label
from botorch_vecopt.inputs.names import Name


@dataclass(frozen=True)
class Shelved:
    """A metric that the question no longer names."""

    rows: np.ndarray  # n × 2: its values and standard errors in the ledger's first rows
    settings: dict[str, Any]  # see `revision.settings_of`


@dataclass(frozen=True)
class Archive:
    labels: list[Label] = field(default_factory=list)  # of the ledger's block codes
    runs: dict[int, str] = field(default_factory=dict)  # the run ids of the rows that came from a sheet
    issued: dict[int, int] = field(default_factory=dict)  # the run ids that each arm has been given
    shelved: dict[Name, Shelved] = field(default_factory=dict)
    retracted: list[tuple[Name, int, float]] = field(default_factory=list)  # each value's metric and arm

    def columns(self, ledger: Ledger, metrics: Sequence[Name]) -> Iterator[tuple[Name, np.ndarray]]:
        """The values of each metric, present or shelved, in the ledger's first rows."""
        yield from zip(metrics, ledger.values.T, strict=True)
        yield from ((name, shelved.rows[:, 0]) for name, shelved in self.shelved.items())

    def without(self, kept: np.ndarray, ledger: Ledger, metrics: Sequence[Name]) -> Self:
        """For the ledger with only the rows in the mask ``kept``."""
        gone = [
            (name, int(ledger.arms[row]), float(values[row]))
            for name, values in self.columns(ledger, metrics)
            for row in np.flatnonzero(~kept[: len(values)] & ~np.isnan(values))
        ]
        moved = kept.cumsum() - 1
        return replace(
            self,
            runs={int(moved[row]): run for row, run in self.runs.items() if kept[row]},
            shelved={
                name: replace(own, rows=own.rows[kept[: len(own.rows)]]) for name, own in self.shelved.items()
            },
            retracted=self.retracted + gone,
        )

    def exchanged(
        self, ledger: Ledger, old: dict[Name, dict[str, Any]], new: Sequence[Name]
    ) -> tuple[Self, Ledger]:
        """The archive and the ledger for the metrics ``new``.

        ``old`` has the present ones, with their settings.
        """
        columns = np.stack([ledger.values, ledger.errors], axis=-1).swapaxes(0, 1)
        shelved = self.shelved | {
            name: Shelved(rows, old[name]) for name, rows in zip(old, columns, strict=True)
        }
        table = np.full((ledger.count, len(new), 2), np.nan)
        for index, name in enumerate(new):
            if (own := shelved.pop(name, None)) is not None:
                table[: len(own.rows), index] = own.rows
        return replace(self, shelved=shelved), ledger.with_metrics(table[..., 0], table[..., 1])

    def to_dict(self) -> dict[str, Any]:
        """JSON has no integer keys, so dicts are stored as pairs."""
        shelved = [[name, vars(own)] for name, own in self.shelved.items()]
        return vars(self) | {
            "runs": list(self.runs.items()),
            "issued": list(self.issued.items()),
            "shelved": shelved,
        }

    @classmethod
    def from_dict(cls, data: dict[str, Any]) -> Self:
        shelved = {name: Shelved(**own) for name, own in data["shelved"]}
        retracted = [(name, arm, value) for name, arm, value in data["retracted"]]
        return cls(data["labels"], dict(data["runs"]), dict(data["issued"]), shelved, retracted)
