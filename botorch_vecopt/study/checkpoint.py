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
from botorch_vecopt.study import migration
from botorch_vecopt.study.saving import Results, SavedStudy

_FORMAT = "botorch_vecopt.Study"
_LOCK_SECONDS = 30  # after which the holder of a lock is taken to have died, on another machine


class ConflictError(ValueError):
    """The file holds something that saving would destroy."""


def read(path: str | os.PathLike[str]) -> SavedStudy:
    content, version = storage.from_bytes(_FORMAT, Path(path).read_bytes(), str(path))
    try:
        saved = migration.upgraded(content, version) if version < 5 else content
    except (KeyError, IndexError, TypeError, ValueError) as error:
        raise ValueError(f"{path} is damaged: {error!r}") from error
    if not isinstance(saved, SavedStudy):
        raise ValueError(f"{path} is damaged: it holds no study.")
    return saved


def write(path: str | os.PathLike[str], study: SavedStudy, overwrite: bool) -> None:
    """Replace the file at once: whenever the process dies, it holds the old data or the new.

    Unless ``overwrite`` is set, the study must have every result that the file has.
    """
    data = storage.to_bytes(_FORMAT, study)
    target = Path(path).resolve()
    if not target.parent.is_dir():
        raise FileNotFoundError(f"Cannot save to {path}: there is no folder {target.parent}.")
    with _lock(target.with_name(f".{target.name}.lock")):
        if not overwrite and target.exists() and target.stat().st_size:
            _check_nothing_is_lost(str(path), study.results(retracted=True))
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


def _check_nothing_is_lost(path: str, ours: Results) -> None:
    remedy = "Choose another path, or replace the file with study.save(path, overwrite=True)."
    try:
        theirs = read(path).results(retracted=False)
    except (LookupError, ValueError) as error:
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
