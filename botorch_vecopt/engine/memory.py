"""A run's state with digests of what it rests on: the one way to tell that a fit or a plan is stale."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from botorch_vecopt.codec import Storable
from botorch_vecopt.domains.search_space import row_bytes
from botorch_vecopt.engine.records import Records
from botorch_vecopt.engine.run import Run
from botorch_vecopt.engine.state import RunState, Unit
from botorch_vecopt.engine.storage import digest
from botorch_vecopt.inputs.names import Name
from botorch_vecopt.question.question import Question


@dataclass(frozen=True, eq=False)
class Memory(Storable):
    """What one engine leaves to the next. Without digests, only the units and the counts carry over."""

    state: RunState
    count: int = 0  # the rows that it had
    trials: np.ndarray | None = None  # their numbers, where a host's rows may join out of order
    question: str = ""
    results: str = ""  # those rows
    features: str = ""  # their arms, as the model saw them
    arms: str = ""  # all arms
    model: str = ""  # one that the user has fitted

    @classmethod
    def of(cls, question: Question, run: Run) -> Self:
        records = run.records
        trials = records.rows["trial"]
        return cls(
            run.state,
            records.count,
            np.unique(trials) if (trials >= 0).any() else None,
            question.fingerprint,
            _results(records.rows),
            _features(run, records.arms),
            _arms(run),
            run.surrogate.fingerprint,
        )

    @classmethod
    def of_old_state(cls, state: dict[str, Any], metrics: list[Name]) -> Self:
        """From a state of format versions 1 to 4, for these ``T`` metrics."""
        units = {
            name: Unit(float(size), state.get("sampled", 0))
            for name, size in zip(metrics, state["units"], strict=False)
            if not np.isnan(size)
        }
        return cls(RunState(units, asked=state["asked"], searched=state.get("searched", 0)))

    def has_seen(self, records: Records) -> np.ndarray:
        """``N``: the rows that it had."""
        if self.trials is None:
            return np.arange(records.count) < self.count
        return np.isin(records.rows["trial"], self.trials)

    def state_for(self, question: Question, run: Run) -> RunState:
        """As much of the state as still holds for ``run``, which has none yet."""
        state = replace(
            self.state,
            units={name: unit for name, unit in self.state.units.items() if name in run.open_metrics},
        )
        if self.question != question.fingerprint:
            return state.unfitted()
        if run.surrogate.learns:
            rows = run.records.rows[self.has_seen(run.records)]
            if self.results != _results(rows):
                return replace(state.unfitted(), units=run.units_anew(state.units))
            if self.features != _features(run, rows["arm"]):
                return state.unfitted()
            if self.arms != _arms(run):
                return state.replanned()
        if self.model != run.surrogate.fingerprint and run.records.count <= self.count:
            return state.reopened()
        return state


def _results(rows: np.ndarray) -> str:
    """Codes of blocks may differ from call to call, so only their pattern counts."""
    blocks = np.where(rows["block"] < 0, -1, pd.factorize(rows["block"])[0])
    return digest(row_bytes(np.column_stack([rows["values"], rows["errors"], rows["status"], blocks])))


def _features(run: Run, arms: np.ndarray) -> str:
    domain = run.domain
    features = domain.features.cpu().numpy()[np.unique(arms)]
    form = repr([features.shape[1], domain.categorical, domain.grows])
    return digest(np.ascontiguousarray(arms), features, form.encode())


def _arms(run: Run) -> str:
    domain = run.domain
    known = b"" if domain.known is None else domain.known.cpu().numpy()
    return digest(domain.features.cpu().numpy(), domain.ranked, known)
