"""Executors, made to behave alike: every call is run, and Ctrl-C reaches only this process."""

import os
import signal
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Executor, Future, ProcessPoolExecutor
from contextlib import contextmanager
from typing import Any


@contextmanager
def uninterrupted() -> Iterator[None]:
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


class Workers:
    """Any `concurrent.futures.Executor`."""

    #: Whether calls run in this thread, where Ctrl-C must reach them.
    inline = False

    def __init__(self, executor: Any) -> None:
        self._executor = executor

    @property
    def capacity(self) -> int:
        """The number of workers, which `concurrent.futures` has no public way to ask."""
        return getattr(self._executor, "_max_workers", None) or os.cpu_count() or 1

    def submit(self, function: Callable[..., Any], *arguments: Any) -> Future[Any]:
        return self._executor.submit(function, *arguments)

    def cancel(self, future: Future[Any]) -> bool:
        """Withdraw a call, if it has not started."""
        return future.cancel()

    def restart(self) -> bool:
        """Replace a broken executor, if that can be done."""
        return False

    def close(self) -> None:
        """Undo what was set up here. The user's executor stays open."""


class _Inline(Workers):
    inline, capacity = True, 1

    def submit(self, function: Callable[..., Any], *arguments: Any) -> Future[Any]:
        future: Future[Any] = Future()
        try:
            future.set_result(function(*arguments))
        except Exception as error:
            future.set_exception(error)
        return future


def _deaf_to_ctrl_c(function: Callable[..., Any], *arguments: Any) -> Any:
    """Runs in a worker. It stays deaf afterwards, since an idle worker that dies breaks its whole pool."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    return function(*arguments)


class _Processes(Workers):
    """A terminal sends Ctrl-C to the workers too, and one worker's death breaks the pool."""

    _replaced = False

    def submit(self, function: Callable[..., Any], *arguments: Any) -> Future[Any]:
        if not hasattr(signal, "pthread_sigmask"):  # Windows
            return self._executor.submit(_deaf_to_ctrl_c, function, *arguments)
        # A worker that starts now inherits the mask, which shields it until its first call.
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
        try:
            return self._executor.submit(_deaf_to_ctrl_c, function, *arguments)
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)

    def restart(self) -> bool:
        self.close()
        old, self._replaced = self._executor, True
        self._executor = ProcessPoolExecutor(
            old._max_workers,
            old._mp_context,
            old._initializer,
            old._initargs,
            max_tasks_per_child=old._max_tasks_per_child,
        )
        return True

    def close(self) -> None:
        if self._replaced:
            self._executor.shutdown(wait=False, cancel_futures=True)


class _Dask(Workers):
    """By default Dask serves a repeated call from its cache, and cancels calls that are running."""

    def __init__(self, executor: Any) -> None:
        self._client = executor._client
        super().__init__(self._client.get_executor(**executor._kwargs | {"pure": False}))
        self._on_ctrl_c(signal.SIG_IGN)

    def _on_ctrl_c(self, handler: Any) -> None:
        def install() -> None:  # A local function travels by value, so the workers need not import us.
            signal.signal(signal.SIGINT, handler)

        if self._client.cluster is not None:  # Only workers that this process started share its terminal.
            self._client.run(install, on_error="ignore")

    @property
    def capacity(self) -> int:
        return max(sum(self._client.nthreads().values()), 1)

    def cancel(self, future: Future[Any]) -> bool:
        return False

    def close(self) -> None:
        self._on_ctrl_c(signal.default_int_handler)


def workers_for(executor: Executor | None) -> Workers:
    if executor is None:
        return _Inline(None)
    if isinstance(executor, ProcessPoolExecutor):
        return _Processes(executor)
    if not hasattr(executor, "submit"):
        raise ValueError(f"executor must be a concurrent.futures.Executor; got {executor!r}.")
    if hasattr(executor, "get_executor"):  # Dask's client itself
        executor = executor.get_executor()
    return _Dask(executor) if type(executor).__name__ == "ClientExecutor" else Workers(executor)
