"""The evaluation loop behind `Study.optimize`."""

import logging
import os
import secrets
import time
from collections.abc import Callable
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Future, wait
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any, Protocol

import numpy as np
from tqdm import tqdm

from botorch_vecopt.engine.engine import Engine
from botorch_vecopt.engine.result import Result
from botorch_vecopt.engine.standing import WITHHELD, having
from botorch_vecopt.study.archive import Archive
from botorch_vecopt.study.checkpoint import ConflictError
from botorch_vecopt.study.outcomes import InfiniteValueError
from botorch_vecopt.study.replicates import replicate_numbers
from botorch_vecopt.study.workers import Workers, uninterrupted

_log = logging.getLogger("botorch_vecopt")
_PATIENCE = 40  # failures in a row, after which the function is taken to be broken


class _Study(Protocol):
    _engine: Engine

    _archive: Archive

    def _tell(self, arms: Any, Y: Any, sem: Any = None, block: Any = None, warn: bool = False) -> None: ...

    def parameterizations(self, arms: Any) -> list[dict[Any, Any]]: ...
    def result(self) -> Result: ...

    def save(self, path: str | os.PathLike[str]) -> None: ...


class Runner:
    """Keeps the workers busy until the study is done."""

    def __init__(
        self,
        study: _Study,
        function: Callable[..., Any],
        workers: Workers,
        checkpoint: str | os.PathLike[str] | None,
        parameters: bool,
        paired: bool,
    ) -> None:
        self._study = study
        self._function = function
        self._workers = workers
        self._checkpoint = checkpoint
        self._parameters = parameters
        self._paired = paired
        self._replicates: dict[Future[Any], int] = {}  # of the calls, if they are paired
        self._running: dict[Future[Any], int] = {}
        self._queue: list[int] = []
        self._alone: list[int] = []  # Arms that were running when a process died. Each runs by itself.
        self._errors: list[BaseException] = []  # of the failures since the last success
        self._succeeded = False
        self._next_report = 0.0

    @property
    def _engine(self) -> Engine:
        return self._study._engine

    def run(self, capacity: int, progress: bool) -> None:
        self._save()  # A path that cannot be written is found before any evaluation is spent.
        self._resume()
        with tqdm(initial=self._engine.records.count, unit=" evaluations", disable=not progress) as bar:
            try:
                while self._fill(capacity):
                    self._collect()
                    self._raise_if_all_fail()
                    if progress:
                        self._report(bar)
            finally:
                self._wind_down()
            if progress:
                self._next_report = 0
                self._report(bar)

    def _note(self, **changes: Any) -> None:
        self._study._archive = replace(self._study._archive, **changes)

    def _resume(self) -> None:
        """Queue what an earlier process left unfinished. A second death during an arm is its failure."""
        started = self._study._archive.started
        deaths = self._study._archive.deaths + started
        self._note(started=(), deaths=deaths)
        for arm in started:
            if deaths.count(arm) > 1:
                _log.warning("Arm %d failed: the process has died during it more than once.", arm)
                self._tell_failure(arm)
        engine = self._engine
        withheld = having(engine.run.standing, *WITHHELD)
        engine.extend(engine.records.cancelled(arm for arm, _ in engine.records.pending if withheld[arm]))
        for arm, _ in engine.records.pending:
            if arm in started:
                self._alone.append(arm)
            else:
                self._queue.append(arm)
        if engine.run.stalled:  # The function may have been mended since.
            self._queue += engine.run.controls()[:_PATIENCE].tolist()

    def _fill(self, capacity: int) -> bool:
        """Start what can be started, and say whether anything is running."""
        engine = self._engine
        if self._alone:
            self._start([] if self._running else [self._alone.pop(0)])
        elif (free := capacity - len(self._running)) > 0:
            self._queue = self._queue or [arm for arm, _ in engine.ask(free)]
            arms = self._queue[:free]
            self._queue = self._queue[free:]
            self._start(arms)
        return bool(self._running)

    def _start(self, arms: list[int]) -> None:
        if arms:
            self._note(started=(*self._running.values(), *arms))
            self._save()
        for arm in arms:
            with nullcontext() if self._workers.inline else uninterrupted():
                self._running[self._submit(arm)] = arm

    def _submit(self, arm: int) -> Future[Any]:
        arguments: list[Any] = [self._study.parameterizations([arm])[0] if self._parameters else arm]
        if self._paired:
            self._replicates = {future: self._replicates[future] for future in self._running}
            running = [(other, self._replicates[future]) for future, other in self._running.items()]
            arguments += replicate_numbers(
                self._engine, self._study._archive.order, np.array([arm]), running
            ).tolist()
        try:
            future = self._workers.submit(self._function, *arguments)
        except BrokenExecutor as error:  # A worker died just now. `_collect` deals with it.
            future = Future()
            future.set_exception(error)
        if self._paired:
            self._replicates[future] = arguments[1]
        return future

    def _collect(self) -> None:
        """Wait for at least one evaluation, and tell all that have ended."""
        ended = wait(self._running, return_when=FIRST_COMPLETED).done
        if any(isinstance(future.exception(), BrokenExecutor) for future in ended):
            ended = wait(self._running).done
        with uninterrupted():
            lost = [future for future in ended if isinstance(future.exception(), BrokenExecutor)]
            for future in [future for future in self._running if future in ended and future not in lost]:
                self._tell(self._running.pop(future), future)
            if lost:
                self._recover([self._running.pop(future) for future in lost], lost[0].exception())
            self._note(started=tuple(self._running.values()))
            self._save()

    def _recover(self, arms: list[int], error: Any) -> None:
        """One of ``arms`` killed its worker. If it is not clear which, each is run again alone."""
        restarted = self._workers.restart()
        if restarted and len(arms) > 1:
            self._alone += arms
            return
        for arm in arms:
            self._fail(arm, error)
        if not restarted:
            error.add_note(f"The executor broke while it ran arms {arms}. Each counts as a failure.")
            raise error

    def _tell(self, arm: int, future: Future[Any]) -> None:
        self._note(deaths=tuple(other for other in self._study._archive.deaths if other != arm))
        if isinstance(error := future.exception(), KeyboardInterrupt):
            raise error
        if error is not None:
            return self._fail(arm, error, self._replicates.get(future))
        try:
            self._study._tell([arm], future.result(), block=self._replicates.get(future))
        except ValueError as unreadable:
            if not self._engine.run.ledger.distinct and not isinstance(unreadable, InfiniteValueError):
                unreadable.add_note(f"This is what fn returned for arm {arm}.")
                raise
            return self._fail(arm, unreadable, self._replicates.get(future))
        if np.isnan(self._engine.records.values[-1]).all():
            self._errors.append(ValueError(f"fn returned only NaN for arm {arm}."))
        else:
            self._errors, self._succeeded = [], True
        return None

    def _fail(self, arm: int, error: BaseException, block: int | None = None) -> None:
        _log.warning("The evaluation of arm %d failed: %r", arm, error)
        self._errors.append(error)
        self._tell_failure(arm, block)

    def _tell_failure(self, arm: int, block: int | None = None) -> None:
        self._study._tell([arm], np.full(len(self._engine.run.problem.measured), np.nan), block=block)

    def _raise_if_all_fail(self) -> None:
        """Raise the function's error. Its failures say nothing of the arms, so they spend no budget."""
        engine = self._engine
        errors = self._errors
        if not errors:
            return
        ending = not (self._running or self._queue or self._alone) and engine.done
        if len(errors) >= _PATIENCE or (ending and (engine.run.stalled or not self._succeeded)):
            self._drain()
            if errors is self._errors:  # Nothing that was still running has succeeded.
                records = self._engine.records
                self._study._engine = self._engine.rebuilt(records=records.head(records.count - len(errors)))
                errors[-1].add_note(
                    f"The last {len(errors)} evaluations all failed, and are not held against their arms. "
                    "Call optimize again once this is mended."
                )
                raise errors[-1]

    def _drain(self) -> None:
        """Keep every result that has been paid for."""
        with uninterrupted():
            withdrawn = [future for future in self._running if self._workers.cancel(future)]
            self._queue += [self._running.pop(future) for future in withdrawn]
        if self._running:
            _log.warning("Waiting for %d running evaluations. Ctrl-C abandons them.", len(self._running))
        while self._running:
            try:
                self._collect()
            except Exception as error:  # The first error is the one to raise.
                _log.warning("While waiting: %r", error)

    def _wind_down(self) -> None:
        """Leave nothing pending."""
        try:
            self._drain()
        finally:
            with uninterrupted():
                self._note(started=())
                self._engine.extend(self._engine.records.awaiting([]))
                self._save()

    def _save(self) -> None:
        if self._checkpoint is None:
            return
        try:
            self._study.save(self._checkpoint)
        except ConflictError as error:
            if self._study._archive.started or self._succeeded:  # Another process has taken the file over.
                path = Path(self._checkpoint)
                self._checkpoint = path.with_stem(f"{path.stem}-{secrets.token_hex(3)}")
                error.add_note(f"This study's own results are in {self._checkpoint}.")
            raise

    def _report(self, bar: tqdm) -> None:
        """Show the regret and the confidence, spending at most a tenth of the time on it."""
        bar.update(self._engine.records.count - bar.n)
        if (start := time.monotonic()) >= self._next_report:
            result = self._study.result()
            listed = None if result.problem.exact else result.shortlist()
            regret = (
                {"regret": f"{listed.regret:.2g} ε (at most {listed.regret_bound:.2g})"} if listed else {}
            )
            bar.set_postfix(regret, confidence=f"{result.confidence:.3f}", answer=len(result.pareto))
            self._next_report = start + 10 * (time.monotonic() - start)
