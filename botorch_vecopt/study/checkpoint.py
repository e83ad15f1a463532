"""A study's file on disk, which never loses a result."""

import glob
import os
import secrets
from collections import Counter
from contextlib import AbstractContextManager
from pathlib import Path

import numpy as np
from filelock import SoftFileLock, Timeout

from botorch_vecopt.engine import storage
from botorch_vecopt.engine.ledger import Ledger

FORMAT = "botorch_vecopt.Study"
_LOCK_SECONDS = 30  # after which the holder of a lock is taken to have died, on another machine


class ConflictError(ValueError):
    """The file holds something that saving would destroy."""


def write(path: str | os.PathLike[str], data: bytes, ledger: Ledger | None) -> None:
    """Replace the file at once: whenever the process dies, it holds the old data or the new.

    Unless ``ledger`` is None, it must have every result that the file has.
    """
    target = Path(path).resolve()
    if not target.parent.is_dir():
        raise FileNotFoundError(f"Cannot save to {path}: there is no folder {target.parent}.")
    with _lock(target.with_name(f".{target.name}.lock")):
        if ledger is not None and target.exists():
            _check_nothing_is_lost(target.read_bytes(), ledger, str(path))
        for stray in target.parent.glob(f".{glob.escape(target.name)}.{'[0-9a-f]' * 8}.tmp"):
            stray.unlink(missing_ok=True)
        temporary = target.with_name(f".{target.name}.{secrets.token_hex(4)}.tmp")
        try:
            with temporary.open("wb") as file:
                file.write(data)
                file.flush()
                os.fsync(file.fileno())
            os.replace(temporary, target)
        finally:
            temporary.unlink(missing_ok=True)


def _lock(path: Path) -> AbstractContextManager[object]:
    lock = SoftFileLock(path, timeout=_LOCK_SECONDS)
    try:
        return lock.acquire()
    except Timeout:
        lock.break_lock()
        return lock.acquire()


def _check_nothing_is_lost(old: bytes, ledger: Ledger, path: str) -> None:
    if not old:
        return
    remedy = "Choose another path, or replace the file with study.save(path, overwrite=True)."
    try:
        saved = storage.from_bytes(FORMAT, old, path)[0]["ledger"]
        theirs = _results(saved["arms"], saved["values"])
    except (KeyError, ValueError) as error:
        raise ConflictError(f"{error} It was left as it is. {remedy}") from error
    ours = _results(ledger.arms, ledger.values)
    if np.array_equal(theirs, ours[: len(theirs)]):
        return
    if lost := (Counter(map(bytes, theirs)) - Counter(map(bytes, ours))).total():
        raise ConflictError(
            f"{path} holds {lost} results that this study lacks, from an earlier run or another process. "
            f"To resume from them, use Study.load({path!r}) in place of Study(...). {remedy}"
        )


def _results(arms: np.ndarray, values: np.ndarray) -> np.ndarray:
    """``n × (1 + T)``: the arm and the values of each row that is no failure, in a form that compares."""
    rows = np.column_stack([arms, values])[~np.isnan(values).all(1)]
    return np.where(np.isnan(rows), np.inf, rows)
