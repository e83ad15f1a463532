"""A study as the plain data that is saved."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import torch

from botorch_vecopt.algorithms.base import Algorithm
from botorch_vecopt.domains.known import Known
from botorch_vecopt.engine import storage
from botorch_vecopt.engine.ledger import Ledger
from botorch_vecopt.engine.state import RunState
from botorch_vecopt.problem.problem import Problem
from botorch_vecopt.study import checkpoint, migration
from botorch_vecopt.study.archive import Archive
from botorch_vecopt.study.pools import Pool, pool_from_dict


@dataclass(frozen=True)
class Saved:
    problem: Problem
    algorithm: Algorithm[Any]
    pool: Pool
    ledger: Ledger
    state: RunState
    archive: Archive
    has_model: bool
    functions: dict[str, bool]  # for each known metric, whether a function gives it

    def write(self, path: str | os.PathLike[str], overwrite: bool) -> None:
        content = {
            "problem": self.problem.to_dict(),
            "algorithm": self.algorithm.to_dict(),
            "has_model": self.has_model,
            **self.pool.to_dict(),
            "known": self.functions,
            "archive": self.archive.to_dict(),
            "ledger": self.ledger.to_dict(),
            "state": self.state.to_dict(),
        }
        results = None if overwrite else checkpoint.results_in(content, retracted=True)
        checkpoint.write(path, storage.to_bytes(checkpoint.FORMAT, content), results)

    @classmethod
    def read(cls, path: str | os.PathLike[str], device: torch.device) -> Self:
        content, version = storage.from_bytes(checkpoint.FORMAT, Path(path).read_bytes(), str(path))
        try:
            content = migration.upgraded(content, version)
            return cls(
                Problem.from_dict(content["problem"]),
                algorithm := Algorithm.from_dict(content["algorithm"]),
                pool_from_dict(content, device),
                Ledger.from_dict(content["ledger"]),
                RunState.from_dict(content["state"], algorithm),
                Archive.from_dict(content["archive"]),
                content["has_model"],
                dict(content["known"]),
            )
        except (KeyError, IndexError, TypeError, ValueError) as error:
            raise ValueError(f"{path} is damaged: {error!r}") from error

    def known(self, given: Known) -> Known:
        """The known metrics, with the functions that are ``given`` again."""
        if lacking := [name for name, needed in self.functions.items() if needed and not given.get(name)]:
            raise ValueError(
                f"The study had functions for {lacking}. Pass them again: Study.load(path, known=...)."
            )
        return {name: given[name] if needed else None for name, needed in self.functions.items()}
