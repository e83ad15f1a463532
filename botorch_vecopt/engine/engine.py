"""The one object that every front door drives."""

from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from botorch_vecopt.domains.base import Domain
from botorch_vecopt.engine.checks import RowName, check_algorithm, check_records
from botorch_vecopt.engine.forecast import forecast
from botorch_vecopt.engine.memory import Memory
from botorch_vecopt.engine.planning import next_requests
from botorch_vecopt.engine.reasons import Naming
from botorch_vecopt.engine.records import Records
from botorch_vecopt.engine.result import LISTED, Result
from botorch_vecopt.engine.run import Run, units_sample
from botorch_vecopt.engine.search import next_step, with_held_arms
from botorch_vecopt.engine.shortlist import Lister
from botorch_vecopt.engine.state import Plan, RunState, Unit
from botorch_vecopt.engine.step import Step
from botorch_vecopt.engine.summary import summarise
from botorch_vecopt.inference.allowance import Request
from botorch_vecopt.inference.assessment import assess
from botorch_vecopt.question.question import Question
from botorch_vecopt.surrogates.base import Surrogate
from botorch_vecopt.surrogates.choice import surrogate_for

_ROW_NAME = "Row {} of observations".format


class Engine:
    """Holds the current `Run`. Reading it changes nothing that is asked later.

    The records are checked against the question, whichever door they come through.

    Args:
        memory: What an earlier engine left. As much of it is kept as still holds.
        surrogate: One that is fitted already, in place of the one that the question calls for.
        row_name: Names a row of the records in an error.
    """

    def __init__(
        self,
        question: Question,
        domain: Domain,
        records: Records | None = None,
        memory: Memory | None = None,
        surrogate: Surrogate | None = None,
        row_name: RowName = _ROW_NAME,
    ) -> None:
        problem = question.problem
        records = (
            Records.empty(problem.measured) if records is None else records.for_metrics(problem.measured)
        )
        surrogate = surrogate or surrogate_for(question.algorithm.needs, domain, question.model)
        run = Run(problem, question.algorithm, surrogate, domain, records, RunState())
        check_algorithm(run)
        check_records(run, row_name)
        if memory is not None:
            run = run.with_state(memory.state_for(question, run))
        self.question = question
        self.run = run.with_valid_plan().with_units()

    def __getstate__(self) -> dict[str, Any]:
        """Copies leave the caches behind."""
        return {"question": self.question, "run": replace(self.run)}

    @property
    def records(self) -> Records:
        return self.run.records

    def memory(self) -> Memory:
        return Memory.of(self.question, self.run)

    def rebuilt(
        self, question: Question | None = None, domain: Domain | None = None, records: Records | None = None
    ) -> Self:
        """An engine that goes on from this one with another question, other arms or other records."""
        question = question or self.question
        memory = self.memory()
        if question.model is not self.question.model:  # No digest can tell two functions apart.
            memory = replace(memory, question="")
        domain = self.run.domain if domain is None else domain
        return type(self)(question, domain, records or self.records, memory)

    @cached_property
    def _step(self) -> Step:
        return next_step(self.run)

    def _go_on(self, run: Run) -> None:
        self.run = run.with_valid_plan()
        vars(self).pop("_step", None)

    @property
    def done(self) -> bool:
        return self._step.done

    def ask(
        self, count: int, by_metric: bool = False, held: Mapping[str, Any] | None = None
    ) -> list[Request]:
        """Up to ``count`` requests, which are then pending. The domain may grow to hold them.

        With ``held``, they are for arms that have these parameters' values.
        """
        step = self._step
        among = None
        if held:
            step = with_held_arms(step, held)
            among = step.run.domain.holding(held)
        state, requests = next_requests(step, count, by_metric, among)
        if requests or state is not self.run.state:
            self._go_on(step.run.after_asking(requests, state))
        return requests

    def ask_anyway(self, turn: int, held: Mapping[str, Any] | None = None) -> int | None:
        """An arm for a front door that cannot wait, unless none has the ``held`` values.

        With nothing to ask, the returned arms take turns.
        """
        if requests := self.ask(1, held=held):
            return requests[0][0]
        run = self.run
        stop = self._step.stop
        answer = np.isin(np.arange(len(run.domain)), stop.answer if stop else ())
        among = run.domain.holding(held) if held else np.ones(len(run.domain), dtype=bool)
        among[run.closed] = False
        ranked = np.isin(np.arange(len(run.domain)), run.ranked)
        for choice in (answer & run.available, run.available, answer, ranked):
            if len(arms := np.flatnonzero(choice & among)):
                return int(arms[turn % len(arms)])
        return None

    def extend(self, records: Records, row_name: RowName = _ROW_NAME) -> None:
        """Go on with records that begin with this one's rows, if the new ones pass the checks."""
        before = self.records.count
        run = replace(self.run, records=records)
        if records.count > before:
            check_records(run, row_name, before)
        self._go_on(run)
        if records.count > before and units_sample(before) != units_sample(records.count):
            self.run = self.run.with_units()

    def result(self, name: Naming | None = None, search: bool = False) -> tuple[Result, Domain]:
        """The best answer now, and the domain that it is about.

        With ``search`` a growing domain is searched for it. Without, it is the engine's own.
        """
        step = self._step
        run = self.run
        if search and step.stop is None:
            step = next_step(step.run, search=True)
        elif step.done and run.domain.grows:
            self.run = step.concluded  # Nothing is asked any more, so the last search's finds are kept.
        elif step.run.domain is not run.domain:
            step = Step(run.following(Plan(decided=run.records.count), fit=step.run.state.fit))
        return summarise(step, name), step.run.domain

    def forecast(self) -> tuple[float, float]:
        return forecast(self._step)

    def history(self, points: int) -> pd.DataFrame:
        """Judge the first rows of the data alone, for up to ``points`` lengths."""
        run = self._step.run
        state = RunState(dict(zip(run.problem.metrics, map(Unit, run.resolution), strict=True)))
        rows = []
        for end in np.unique(np.linspace(0, run.records.count, points + 1)[1:].round().astype(int)):
            past = replace(run, records=run.records.head(end), state=state)
            if not past.informed:
                continue
            posterior = past.posterior(refit=True)
            state = replace(state, fit=posterior.fit)
            assessment = assess(posterior.context, None)
            regrets = np.nan, np.nan
            if not run.problem.exact:
                listing = Lister(past, None, posterior.context).listing(LISTED)
                regrets = listing.regret, listing.bound
            rows.append((end, assessment.confidence, len(assessment.answer.indices), *regrets))
        return pd.DataFrame(
            rows, columns=["evaluations", "confidence", "answer_size", "regret", "regret_bound"]
        )
