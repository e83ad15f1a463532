"""What a run carries from step to step, beside its records."""

from dataclasses import dataclass, field, replace
from typing import Self

from botorch_vecopt.algorithms.base import State
from botorch_vecopt.codec import Storable
from botorch_vecopt.inference.allowance import Request
from botorch_vecopt.inference.stopping import Stop
from botorch_vecopt.inputs.names import Name
from botorch_vecopt.models.learning import Fit


@dataclass(frozen=True)
class Plan(Storable):
    """An algorithm's state, and what it decided when it last saw the data."""

    state: State | None = None  # None before its first decision
    requests: tuple[Request, ...] = ()  # those that are still to be asked
    decided: int = -1  # the evaluations that it had then
    due: int = 0  # the evaluations at which the plan runs out
    stop: Stop | None = None

    def is_due(self, evaluations: int) -> bool:
        """Whether the data call for a new decision."""
        return evaluations != self.decided and (evaluations >= self.due or not self.requests)


@dataclass(frozen=True)
class Unit(Storable):
    """A metric's unit, where the question leaves it to the data."""

    size: float
    rows: int = 0  # the first so many fixed it, or 0 if it is not known which did


@dataclass(frozen=True)
class RunState(Storable):
    units: dict[Name, Unit] = field(default_factory=dict)
    fit: Fit | None = None
    plan: Plan = field(default_factory=Plan)
    asked: int = 0  # the requests so far
    searched: int = 0  # the evaluations at the last search of a growing domain
    left_out: int = 0  # a checksum of the arms that the plan leaves out

    def replanned(self) -> Self:
        """For the same question and results, but other arms."""
        return replace(self, plan=Plan())

    def unfitted(self) -> Self:
        """For other features, results or settings."""
        return replace(self, fit=None, plan=Plan())

    def reopened(self) -> Self:
        """For a belief that has changed while the count of results has not."""
        return replace(self, plan=replace(self.plan, requests=(), decided=-1))
