"""The evaluation loop behind `Study.optimize`."""

import logging
import os
import signal
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Executor, Future, wait
from contextlib import contextmanager, nullcontext
from typing import TYPE_CHECKING, Any

import numpy as np
from tqdm import tqdm

if TYPE_CHECKING:
    from botorch_vecopt.study.study import Study

_log = logging.getLogger("botorch_vecopt")


class _Inline(Executor):
    """Evaluates in the calling thread."""

    _max_workers = 1

    def submit(self, fn: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Future[Any]:
        future: Future[Any] = Future()
        try:
            future.set_result(fn(*args, **kwargs))
        except Exception as error:
            future.set_exception(error)
        return future


def _capacity(executor: Any) -> int:
    """The executor's number of workers, which `concurrent.futures` has no public way to ask."""
    if hasattr(executor, "_client"):  # Dask
        return max(sum(executor._client.nthreads().values()), 1)
    return getattr(executor, "_max_workers", None) or os.cpu_count() or 1


@contextmanager
def _uninterrupted() -> Iterator[None]:
    """Hold a Ctrl-C back until the block has ended."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    held: list[int] = []
    previous = signal.signal(signal.SIGINT, lambda number, _: held.append(number))
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, previous)
        if held:
            signal.raise_signal(signal.SIGINT)


class Runner:
    """Keeps an executor busy until the study is done."""

    def __init__(
        self,
        study: "Study",
        function: Callable[[int], Any],
        executor: Executor | None,
        checkpoint: str | os.PathLike[str] | None,
    ) -> None:
        self._study, self._function, self._checkpoint = study, function, checkpoint
        self._executor = executor or _Inline()
        self._running: dict[Future[Any], int] = {}
        self._next_report = 0.0

    def run(self, workers: int | None, progress: bool) -> None:
        study, workers = self._study, workers or _capacity(self._executor)
        self._save()  # A path that cannot be written is found before any evaluation is spent.
        queue = study.pending.tolist()  # What an earlier process left unfinished.
        with tqdm(initial=study.num_evaluations, unit=" evaluations", disable=not progress) as bar:
            try:
                while self._running or not study.done:
                    if not queue and len(self._running) < workers:
                        queue = study.ask(workers - len(self._running)).tolist()
                    while queue and len(self._running) < workers:
                        self._submit(queue.pop(0))
                    self._collect()
                    if progress:
                        self._report(bar)
            finally:
                self._wind_down()
            if progress:
                self._next_report = 0
                self._report(bar)

    def _submit(self, arm: int) -> None:
        with nullcontext() if isinstance(self._executor, _Inline) else _uninterrupted():
            self._running[self._executor.submit(self._function, arm)] = arm

    def _collect(self) -> None:
        """Wait for at least one evaluation, and tell all that have ended."""
        ended = wait(self._running, return_when=FIRST_COMPLETED).done
        with _uninterrupted():
            for future in [future for future in self._running if future in ended]:
                self._tell(self._running.pop(future), future)
            self._save()

    def _tell(self, arm: int, future: Future[Any]) -> None:
        study = self._study
        if (error := future.exception()) is None:
            outcome, sem = future.result(), None
            if isinstance(outcome, Mapping) and any(isinstance(value, tuple) for value in outcome.values()):
                sem = {
                    name: value[1]
                    for name, value in outcome.items()
                    if isinstance(value, tuple) and name in study.metrics
                }
                outcome = {
                    name: value[0] if isinstance(value, tuple) else value for name, value in outcome.items()
                }
            study.tell([arm], outcome, sem or None)
        elif isinstance(error, BrokenExecutor) or not isinstance(error, Exception):
            raise error
        else:
            _log.warning("The evaluation of arm %d failed: %r", arm, error)
            study.tell([arm], np.full(len(study.metrics), np.nan))

    def _wind_down(self) -> None:
        """Keep every result that has been paid for, and leave nothing pending."""
        try:
            with _uninterrupted():
                self._running = {future: arm for future, arm in self._running.items() if not future.cancel()}
            if self._running:
                _log.warning("Waiting for %d running evaluations. Ctrl-C abandons them.", len(self._running))
            while self._running:
                try:
                    self._collect()
                except Exception as error:  # The first error is the one to raise.
                    _log.warning("A result could not be kept: %r", error)
        finally:
            with _uninterrupted():
                self._study.cancel(self._study.pending)
                self._save()

    def _save(self) -> None:
        if self._checkpoint is not None:
            self._study.save(self._checkpoint)

    def _report(self, bar: tqdm) -> None:
        """Show the confidence, spending at most a tenth of the time on it."""
        bar.update(self._study.num_evaluations - bar.n)
        if (start := time.monotonic()) >= self._next_report:
            result = self._study.result()
            bar.set_postfix(confidence=f"{result.confidence:.3f}", answer=len(result.pareto))
            self._next_report = start + 10 * (time.monotonic() - start)
