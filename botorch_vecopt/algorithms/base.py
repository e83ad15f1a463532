"""What every algorithm receives and returns."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from typing import ClassVar

import numpy as np

from botorch_vecopt.codec import Storable
from botorch_vecopt.constants import FAR_LOOKAHEAD, LOOKAHEAD
from botorch_vecopt.inference.allowance import Request
from botorch_vecopt.inference.answer import Answer
from botorch_vecopt.inference.context import Context
from botorch_vecopt.inference.stopping import Stop
from botorch_vecopt.surrogates.base import Needs


@dataclass(frozen=True)
class State(Storable):
    """What an algorithm keeps between steps. Subclasses add numbers and NumPy arrays, each with a default."""

    arms: np.ndarray | None = None  # the last answer, which the next search starts from
    hopeful: bool = False  # whether that was likelier right than wrong


@dataclass(frozen=True)
class Decision[StateT: State]:
    """What an algorithm makes of the data."""

    state: StateT
    stop: Stop | None = None
    answer: Answer | None = field(default=None, repr=False)  # with its draws, which `propose` may plan from
    distant: bool = False  # whether a stop is known to be some way off


@dataclass(frozen=True)
class Algorithm[StateT: State](Storable, ABC):
    """Immutable settings, with two pure steps.

    A subclass is a frozen dataclass whose fields are plain values. It works through every front door, and a
    saved run finds it by its module and name once that module has been imported.
    """

    state_type: ClassVar[type[State]] = State
    #: Whether a space is searched for maxima of the expected improvement before each plan.
    climbs: ClassVar[bool] = False

    @property
    def needs(self) -> Needs:
        """What the algorithm needs of a belief."""
        return Needs()

    @property
    def lacks(self) -> tuple[str, ...]:
        """The arguments of a `Study` that the algorithm cannot serve."""
        return ("costs",)

    def lookahead(self, decision: Decision[StateT], context: Context) -> int:
        """How many evaluations to plan at a time."""
        return context.evaluations // (
            FAR_LOOKAHEAD if decision.distant and context.belief.flat else LOOKAHEAD
        )

    @abstractmethod
    def decide(self, state: StateT, context: Context) -> Decision[StateT]:
        """Take in the data, and decide whether to stop."""

    @abstractmethod
    def propose(
        self, decision: Decision[StateT], context: Context, count: int
    ) -> tuple[StateT, list[Request]]:
        """Choose up to ``count`` evaluations, beside those pending."""
