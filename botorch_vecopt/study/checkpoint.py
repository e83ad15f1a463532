"""A study's file on disk, which never loses a result."""

import glob
import os
import secrets
from collections import Counter
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

import numpy as np
from filelock import SoftFileLock, Timeout

from botorch_vecopt.engine import storage
from botorch_vecopt.inputs.names import Name
from botorch_vecopt.study import migration

FORMAT = "botorch_vecopt.Study"
_LOCK_SECONDS = 30  # after which the holder of a lock is taken to have died, on another machine


Results = dict[Name, np.ndarray]
"""For each metric, the ``n × 2`` arms and values that were told."""


def results_in(content: dict[str, Any], retracted: bool) -> Results:
    """Those of a study's saved form, in use or shelved, with or without the ``retracted``."""
    problem, ledger, archive = content["problem"], content["ledger"], content["archive"]
    metrics = [name for name in problem["metrics"] if name not in problem.get("known", ())]
    columns = dict(zip(metrics, ledger["values"].T, strict=True))
    columns |= {name: own["rows"][:, 0] for name, own in archive["shelved"]}
    results = {
        name: np.c_[ledger["arms"][: len(values)], values][~np.isnan(values)]
        for name, values in columns.items()
    }
    for name, arm, value in archive["retracted"] if retracted else ():
        results[name] = np.vstack([results[name], [arm, value]])
    return results


class ConflictError(ValueError):
    """The file holds something that saving would destroy."""


def write(path: str | os.PathLike[str], data: bytes, results: Results | None) -> None:
    """Replace the file at once: whenever the process dies, it holds the old data or the new.

    Unless ``results`` is None, it must have every one that the file has.
    """
    target = Path(path).resolve()
    if not target.parent.is_dir():
        raise FileNotFoundError(f"Cannot save to {path}: there is no folder {target.parent}.")
    with _lock(target.with_name(f".{target.name}.lock")):
        if results is not None and target.exists():
            _check_nothing_is_lost(target.read_bytes(), results, str(path))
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


def _check_nothing_is_lost(old: bytes, ours: Results, path: str) -> None:
    if not old:
        return
    remedy = "Choose another path, or replace the file with study.save(path, overwrite=True)."
    try:
        theirs = results_in(migration.upgraded(*storage.from_bytes(FORMAT, old, path)), retracted=False)
    except (KeyError, ValueError) as error:
        raise ConflictError(f"{error} It was left as it is. {remedy}") from error
    if lost := max(_lacking(told, ours.get(name, told[:0])) for name, told in theirs.items()):
        raise ConflictError(
            f"{path} holds {lost} results that this study lacks, from an earlier run or another process. "
            f"To resume from them, use Study.load({path!r}) in place of Study(...). {remedy}"
        )


def _lacking(theirs: np.ndarray, ours: np.ndarray) -> int:
    """How many of the ``n × 2`` results are not among the others."""
    if np.array_equal(theirs, ours[: len(theirs)]):
        return 0
    return (Counter(map(bytes, theirs)) - Counter(map(bytes, ours))).total()
