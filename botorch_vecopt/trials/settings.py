"""The arguments of a strategy or a sampler, and the question that they make with a host's own."""

import contextlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import pandas as pd

from botorch_vecopt.algorithms.base import Algorithm
from botorch_vecopt.codec import Storable
from botorch_vecopt.domains.known import Known
from botorch_vecopt.inputs.names import Name
from botorch_vecopt.order.cone import Cone
from botorch_vecopt.question.question import Question, without_functions
from botorch_vecopt.question.settings import Changes, Default, checked
from botorch_vecopt.surrogates.external import Factory


class TrialChanges(Changes, total=False):
    """The arguments of `TrialDoor`."""

    pool: pd.DataFrame | Default | None
    block: str | Default | None
    exclude: pd.DataFrame | Sequence[Mapping[str, Any]] | Default | None


def checked_arguments(changes: Mapping[str, Any]) -> dict[str, Any]:
    return checked(changes, TrialChanges.__optional_keys__)


@dataclass(frozen=True)
class TrialQuestion(Question):
    """A question whose arms and results are a host's trials."""

    pool: tuple[dict[str, Any], ...] | None = None
    block: str = "block"
    exclude: tuple[dict[str, Any], ...] = ()
    # For each metric that joined the question late: the first trial that was asked for it
    joined: dict[Name, int] = field(default_factory=dict)


@dataclass(frozen=True)
class Settings(Storable):
    """A question, and checked arguments that can be read only once the host has named its objectives."""

    question: TrialQuestion = field(default_factory=TrialQuestion)
    changes: tuple[dict[str, Any], ...] = ()  # in the order in which they were given

    def then(self, changes: dict[str, Any]) -> Self:
        """These settings, followed by further arguments."""
        return replace(self, changes=(*self.changes, changes)) if changes else self

    def latest(self, name: str) -> Any:
        """What was last given for one setting, unread."""
        for changes in reversed(self.changes):
            if isinstance(changes.get(name), Default):
                return getattr(TrialQuestion(), name, None)
            if name in changes:
                return changes[name]
        return getattr(self.question, name, None)

    def read(self, host: Mapping[str, Any]) -> TrialQuestion:
        """The question, with the ``host``'s part of it and each of the changes in turn."""
        question = self.question
        *earlier, last = self.changes or ({},)
        unread: dict[str, Any] = {}
        for changes in earlier:
            unread |= changes
            with contextlib.suppress(ValueError):  # Later ones may be there to mend these.
                question = question.revised(**host, **unread)
                unread = {}
        return question.revised(**host, **unread | last)

    def without_functions(self) -> Self:
        changes = tuple(map(without_functions, self.changes))
        return replace(self, question=self.question.without_functions(), changes=changes)


class TrialDoor:
    """What a strategy and a sampler have in common: their arguments."""

    def __init__(
        self,
        algorithm: Algorithm[Any] | Default | None = None,
        cone: Cone | Default | None = None,
        epsilon: Any = None,
        delta: float | Default | None = None,
        guarantee: str | Default | None = None,
        pool: pd.DataFrame | Default | None = None,
        noise_std: Any = None,
        max_evaluations: int | Default | None = None,
        seed: int | Default | None = None,
        model: Factory | Default | None = None,
        bounds: Any = None,
        *,
        constraints: Sequence[str] | Default | None = None,
        known: Sequence[str] | Known | Default | None = None,
        max_replicates: int | Default | None = None,
        block: str | Default | None = None,
        exclude: pd.DataFrame | Sequence[Mapping[str, Any]] | Default | None = None,
    ) -> None:
        arguments = locals()
        self._set_up(checked({name: arguments[name] for name in TrialChanges.__optional_keys__}))

    def _set_up(self, changes: dict[str, Any]) -> None:
        """Take the arguments that were given, as plain data."""
        raise NotImplementedError
