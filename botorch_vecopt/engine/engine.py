"""The one object that every front door drives."""

from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from botorch_vecopt.algorithms.base import Algorithm
from botorch_vecopt.algorithms.challenger import Challenger
from botorch_vecopt.domains.base import Domain
from botorch_vecopt.engine.forecast import forecast
from botorch_vecopt.engine.ledger import Ledger
from botorch_vecopt.engine.limits import check_cells, check_distinct, check_replicates
from botorch_vecopt.engine.planning import next_requests
from botorch_vecopt.engine.reasons import Naming
from botorch_vecopt.engine.result import LISTED, Result
from botorch_vecopt.engine.run import Run, units_sample
from botorch_vecopt.engine.search import next_step
from botorch_vecopt.engine.shortlist import Lister
from botorch_vecopt.engine.state import Plan, RunState
from botorch_vecopt.engine.step import Step
from botorch_vecopt.engine.summary import summarise
from botorch_vecopt.inference.assessment import assess
from botorch_vecopt.inference.context import Request
from botorch_vecopt.problem.problem import Problem
from botorch_vecopt.problem.units import quartile_units, stated_units
from botorch_vecopt.surrogates.base import Surrogate


class Engine:
    """Holds the current `Run`. Reading it changes nothing that is asked later.

    Args:
        ledger: The results and pending requests so far. The engine appends to it.
        state: The `RunState` that an engine with the same arguments had.
    """

    def __init__(
        self,
        problem: Problem,
        algorithm: Algorithm[Any],
        surrogate: Surrogate,
        domain: Domain,
        ledger: Ledger | None = None,
        state: RunState | None = None,
    ) -> None:
        used = {
            "constraints": bool(problem.constraints),
            "costs": problem.costs is not None,
            "targets": domain.has_targets,
            f"guarantee={problem.guarantee!r}": True,
        }
        if lacking := [name for name in algorithm.lacks if used.get(name)]:
            raise ValueError(
                f"{type(algorithm).__name__} does not support {lacking[0]}. Use Challenger, the default."
            )
        ledger, state = ledger or Ledger(len(problem.measured)), state or RunState(stated_units(problem))
        self.run = Run(problem, algorithm, surrogate, domain, ledger, state)
        check_distinct(self.run, ledger.arms[:0])
        self.run = self.run.with_valid_plan().with_units()

    def __reduce__(self) -> tuple[Any, ...]:
        """Copies leave the caches behind."""
        run = self.run
        return Engine, (run.problem, run.algorithm, run.surrogate, run.domain, run.ledger, run.state)

    @cached_property
    def _step(self) -> Step:
        return next_step(self.run)

    def _go_on(self, run: Run, state: RunState) -> None:
        self.run = replace(run, state=state).with_valid_plan()
        vars(self).pop("_step", None)

    @property
    def done(self) -> bool:
        return self._step.done

    def ask(self, count: int, by_metric: bool = False) -> list[Request]:
        """Up to ``count`` requests, which are then pending. The domain may grow to hold them."""
        step = self._step
        state, requests = next_requests(step, count, by_metric)
        if requests or state is not self.run.state:
            step.run.ledger.pending = step.run.ledger.pending + requests
            self._go_on(step.run, state)
        return requests

    def ask_anyway(self, turn: int) -> int:
        """An arm for a front door that cannot wait. With nothing to ask, the returned arms take turns."""
        if requests := self.ask(1):
            return requests[0][0]
        run, stop = self.run, self._step.stop
        free, answer = np.flatnonzero(run.available), stop.answer if stop else run.ranked[:0]
        arms = next(
            each for each in (np.intersect1d(answer, free), free, answer, run.domain.candidates) if len(each)
        )
        return int(arms[turn % len(arms)])

    def tell(self, arms: np.ndarray, values: np.ndarray, errors: np.ndarray, blocks: np.ndarray) -> None:
        """Record ``n`` rows, each with ``T`` values and standard errors that are NaN where not given."""
        run, ledger = self.run, self.run.ledger
        check_distinct(run, arms[~np.isnan(values).all(1)])
        check_cells(run, arms, blocks)
        check_replicates(run, arms, values)
        before = ledger.count
        ledger.record(arms, values, errors, blocks)
        self._go_on(run, run.state)
        if units_sample(before) != units_sample(ledger.count):
            self.run = self.run.with_units()

    def cancel(self, arms: np.ndarray) -> None:
        self.run.ledger.cancel(arms)
        self._go_on(self.run, self.run.state)

    def exclude(self, arms: set[int]) -> None:
        """Leave out these arms, and no others."""
        self.run.ledger.excluded = arms
        self._go_on(self.run, self.run.state)

    def complete(self, rows: np.ndarray, values: np.ndarray, errors: np.ndarray) -> None:
        """Fill the gaps in ``n`` earlier rows from ``n × T`` values and standard errors."""
        ledger = self.run.ledger.completed(rows, values, errors)
        self._go_on(replace(self.run, ledger=ledger), self.run.state.replanned())

    def retract(self, kept: np.ndarray) -> None:
        """Forget the rows outside the mask ``kept``, and all that was learned from them."""
        run, state = replace(self.run, ledger=self.run.ledger.edited(kept)), self.run.state
        state, sampled = state.unfitted(), int(kept[: state.sampled].sum())
        if sampled < state.sampled:
            units = stated_units(run.problem)
            units = quartile_units(units, run.values[:sampled]) if run.ready and sampled else units
            state = replace(state, units=units, sampled=sampled)
        self._go_on(run, state)

    def forget_last(self, count: int) -> None:
        """Take back the last ``count`` rows, which are failures."""
        ledger = self.run.ledger.head(self.run.ledger.count - count)
        self._go_on(replace(self.run, ledger=ledger), self.run.state.reopened())

    def result(self, name: Naming | None = None, search: bool = False) -> tuple[Result, Domain]:
        """The best answer now, and the domain that it is about.

        With ``search`` a growing domain is searched for it. Without, it is the engine's own.
        """
        step, run = self._step, self.run
        if search and step.stop is None:
            step = next_step(step.run, search=True)
        elif step.done and run.domain.grows:
            self.run = step.concluded  # Nothing is asked any more, so the last search's finds are kept.
        elif step.run.domain is not run.domain:
            step = Step(run.following(Plan(decided=run.ledger.count), fit=step.run.state.fit))
        return summarise(step, name), step.run.domain

    def forecast(self) -> tuple[float, float]:
        return forecast(self._step)

    def history(self, points: int) -> pd.DataFrame:
        """Judge the first rows of the data alone, for up to ``points`` lengths."""
        run, rows = self._step.run, []
        state = RunState(run.resolution)
        for end in np.unique(np.linspace(0, run.ledger.count, points + 1)[1:].round().astype(int)):
            if (past := replace(run, ledger=run.ledger.head(end), state=state)).informed:
                posterior = past.posterior(refit=True)
                state, assessment = replace(state, fit=posterior.fit), assess(posterior.context, None)
                listing = None if run.problem.exact else Lister(past, None, posterior.context).listing(LISTED)
                regrets = (listing.regret, listing.bound) if listing else (np.nan, np.nan)
                rows.append((end, assessment.confidence, len(assessment.answer.indices), *regrets))
        return pd.DataFrame(
            rows, columns=["evaluations", "confidence", "answer_size", "regret", "regret_bound"]
        )


def chosen_algorithm(algorithm: Any) -> Algorithm[Any]:
    """A front door's ``algorithm`` argument, checked, or else the default."""
    if algorithm is not None and not isinstance(algorithm, Algorithm):
        raise ValueError(
            f"algorithm must be an Algorithm, such as Challenger() or PSIPS(); got {algorithm!r}."
        )
    return algorithm or Challenger()
