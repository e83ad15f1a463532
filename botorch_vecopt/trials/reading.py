"""A host's trials, and the records that they make."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from botorch_vecopt.constants import FAILURES
from botorch_vecopt.domains.search_space import Parameters
from botorch_vecopt.engine.records import Records
from botorch_vecopt.engine.rows import Status, new_rows
from botorch_vecopt.inputs.labels import block_codes
from botorch_vecopt.trials.settings import TrialQuestion


@dataclass(frozen=True)
class Trial:
    """One evaluation that has ended or is awaited, as a host has it."""

    number: int
    parameters: Parameters | None  # None if it is of another space
    status: Status | None  # None while it is pending. Whether it is `INCOMPLETE` follows from its values.
    block: Any = None
    closes: bool = False  # whether the host forbids proposing its point again
    ran_as: Parameters | None = None  # what the program was given, where that may differ from its point
    forced: bool = False  # whether the host, which cannot wait, took its point from us under `max_replicates`


@dataclass(frozen=True)
class Trials:
    """``n`` trials in order.

    An infinite value is a constraint's margin of unknown size. A value that was not measured is NaN.
    """

    each: list[Trial]
    values: np.ndarray  # n × T
    errors: np.ndarray  # n × T
    unreadable: dict[int, str] = field(default_factory=dict)  # by place: why its values could not be read


def check_reported(
    question: TrialQuestion, completed: Sequence[int], reported: Collection[Any], remedy: Callable[[Any], str]
) -> None:
    """Refuse a metric that none of several ``completed`` trials has so much as named, as after a typo."""
    for name in question.problem.measured:
        asked = sum(number >= question.joined.get(name, 0) for number in completed)
        if name not in reported and asked >= FAILURES:
            raise ValueError(f"A constraint names {name!r}, which no trial has reported. {remedy(name)}")


def records_of(
    question: TrialQuestion, trials: Trials, arms: np.ndarray, closed: Collection[int]
) -> tuple[Records, dict[int, str]]:
    """The records of trials at these ``n`` arms, or −1; and by number, why some trials' values are not used.

    A host keeps whatever it is told, so a trial whose values a study would refuse counts as a failure.
    """
    problem = question.problem
    numbers = np.array([trial.number for trial in trials.each], dtype=int)
    pending = np.array([trial.status is None for trial in trials.each], dtype=bool)
    status = np.array([trial.status or Status.COMPLETED for trial in trials.each], dtype=int)
    values = _with_finite_margins(trials.values)
    refused = problem.beyond_bounds(values) | trials.unreadable
    values[list(refused)] = np.nan
    asked_whole = numbers >= max(question.joined.get(name, 0) for name in problem.measured)
    status = np.where(status == Status.COMPLETED, Status.of_values(values, asked_whole), status)
    blocks, labels = block_codes([trial.block for trial in trials.each], ())
    errors = np.where(np.isnan(values), np.nan, trials.errors)
    ended = (arms >= 0) & ~pending
    records = Records(
        tuple(problem.measured),
        new_rows(arms, values, errors, blocks, status, numbers)[ended],
        labels=labels,
        pending=tuple((arm, None) for arm in arms[(arms >= 0) & pending].tolist()),
        closed=frozenset(closed),
    )
    unused = {int(numbers[row]): f"{cause}, and counts as a failure" for row, cause in refused.items()}
    if (limit := problem.noise.max_replicates) is not None:
        records = records.merged(*records.reruns())
        forced = np.isin(records.rows["trial"], [trial.number for trial in trials.each if trial.forced])
        spare = forced & _beyond(records, limit)
        cause = f"repeats a point that has had its {limit} evaluations (max_replicates), and is not used"
        unused |= dict.fromkeys(records.rows["trial"][spare].tolist(), cause)
        records = records.selected(~spare)
    return records, unused


def _with_finite_margins(values: np.ndarray) -> np.ndarray:
    """``n × T`` values, in which a margin of unknown size is as large as any other, or else 1."""
    infinite = np.isinf(values)
    largest = np.nanmax(np.where(infinite, 0, np.abs(values)), axis=0, initial=0)
    return np.where(infinite, np.sign(values) * np.where(largest > 0, largest, 1), values)


def _beyond(records: Records, limit: int) -> np.ndarray:
    """``N``: the rows that come after their arm has had ``limit`` values of one of their metrics."""
    seen = pd.DataFrame(~np.isnan(records.values))
    return (seen & (seen.groupby(records.arms).cumsum() > limit)).any(axis=1).to_numpy()
