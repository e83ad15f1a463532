"""What a run carries from step to step, beside its results."""

from dataclasses import asdict, dataclass, field, replace
from typing import Any, Self

import numpy as np

from botorch_vecopt.algorithms.base import Algorithm, State
from botorch_vecopt.inference.context import Request
from botorch_vecopt.inference.stopping import Stop
from botorch_vecopt.models.learning import Fit


@dataclass(frozen=True)
class Plan:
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
class RunState:
    """Plain data, which can be stored."""

    units: np.ndarray  # T: each metric's ε, or its scale where ε is 0; NaN until the data fix it
    fit: Fit | None = None
    plan: Plan = field(default_factory=Plan)
    asked: int = 0  # the requests so far
    searched: int = 0  # the evaluations at the last search of a growing domain
    left_out: int = 0  # a checksum of the arms that the plan leaves out
    sampled: int = 0  # the rows from which the data last fixed a unit

    def replanned(self) -> Self:
        """For the same question and results, but other arms."""
        return replace(self, plan=Plan())

    def unfitted(self) -> Self:
        """For other features, results or settings."""
        return replace(self, fit=None, plan=Plan())

    def reopened(self) -> Self:
        """For a belief that has changed while the count of results has not."""
        return replace(self, plan=replace(self.plan, requests=(), decided=-1))

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def from_dict(cls, data: dict[str, Any], algorithm: Algorithm[Any] | None) -> Self:
        """Without the ``algorithm`` that made it, the plan is dropped."""
        stored, plan = data["plan"], Plan()
        if algorithm is not None:
            state = stored["state"] and algorithm.state_type(**stored["state"])
            stop = stored["stop"] and Stop(**stored["stop"])
            plan = Plan(state, tuple(map(tuple, stored["requests"])), stored["decided"], stored["due"], stop)
        return cls(
            data["units"],
            data["fit"] and Fit(**data["fit"]),
            plan,
            data["asked"],
            data["searched"],
            data["left_out"],
            data.get("sampled", 0),  # Version 3 did not note it.
        )
