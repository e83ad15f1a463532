"""Ask and tell."""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import Executor
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
import torch

from botorch_vecopt.algorithms.base import Algorithm
from botorch_vecopt.order.cone import Cone
from botorch_vecopt.order.names import Name
from botorch_vecopt.order.tables import as_positions
from botorch_vecopt.study import checkpoint as files
from botorch_vecopt.study import migration, storage
from botorch_vecopt.study.engine import Engine, Memory
from botorch_vecopt.study.history import history
from botorch_vecopt.study.ledger import Ledger
from botorch_vecopt.study.outcomes import check_pairing, read_outcomes
from botorch_vecopt.study.pool import append_rows, encode, leaked, read_table, table_from_dict, table_to_dict
from botorch_vecopt.study.problem import Problem, check_choices, parse_epsilon, whole_number
from botorch_vecopt.study.result import Result, result_of
from botorch_vecopt.study.runner import Runner
from botorch_vecopt.study.workers import workers_for


class Study:
    """Finds the Pareto set of a pool under a cone, and says when to stop.

    Args:
        pool: The arms: a DataFrame, a ``K × d`` array or tensor, or their number if they have no features.
        objectives: Names, with "-" before those to minimise; or their number, all maximised.
        epsilon: The differences that do not matter: a number, a sequence, or a dict by name. What is left
            out becomes a tenth of the interquartile range after the initial design. 0 asks for the exact set.
        cone: The preferences. The default is the usual Pareto order.
        delta: The chance allowed that a certified answer is wrong.
        algorithm: The default is ``Challenger()``.
        guarantee: "cover" returns an arm within ε of each Pareto arm; "contain" returns every Pareto arm.
            Under both, no arm beats a returned one by more than ε.
        noise_std: The known noise of one evaluation, given like ``epsilon``. What is left out is learned.
        noise_cov: The known noise, as a covariance matrix.
        constraints: Bounds such as ``"memory <= 512"``, on objectives or on other metrics.
        costs: The cost of measuring each metric, for `ask_measurements`.
        targets: The features of the arms to rank, where they differ from the pool.
        max_evaluations: Ends the run, uncertified. The default is the larger of 10,000 and 100 per arm,
            or a million for arms without features.
        seed: Fixes every random choice.

    Example:
        >>> means = np.array([[1.0, 0.0], [0.0, 1.0], [-1.0, -1.0]])
        >>> study = Study(3, 2, epsilon=0.1, noise_std=0, seed=0)
        >>> while not study.done:
        ...     arms = study.ask(2)
        ...     study.tell(arms, means[arms])
        >>> study.result().pareto
        array([0, 1])
    """

    def __init__(
        self,
        pool: Any,
        objectives: int | Sequence[str],
        epsilon: Any = None,
        cone: Cone | None = None,
        delta: float = 0.05,
        *,
        algorithm: Algorithm | None = None,
        guarantee: str = "cover",
        noise_std: Any = None,
        noise_cov: Any = None,
        constraints: Sequence[str] | None = None,
        costs: Any = None,
        targets: Any = None,
        max_evaluations: int | None = None,
        seed: int | None = None,
    ) -> None:
        problem = Problem.parse(
            objectives,
            epsilon=epsilon,
            cone=cone,
            delta=delta,
            algorithm=algorithm,
            guarantee=guarantee,
            noise_std=noise_std,
            noise_cov=noise_cov,
            constraints=constraints,
            costs=costs,
            targets=targets is not None,
            max_evaluations=max_evaluations,
            seed=seed,
        )
        self._pool, self._targets = read_table(pool, "The pool"), None
        if names := leaked(self._pool, problem.metrics):
            raise ValueError(
                f"The pool has columns named like the metrics {names}, which would leak the outcomes into "
                "the model. Drop them from the pool, or rename them if they are settings."
            )
        if targets is not None:
            self._targets = append_rows(self._pool, targets, "targets")[len(self._pool) :].reset_index(
                drop=True
            )
        device = pool.device if isinstance(pool, torch.Tensor) else torch.device("cpu")
        self._engine = Engine(problem, encode(self._pool, self._targets, problem.metrics, device))

    @property
    def done(self) -> bool:
        """Whether the run has ended. `result` says why."""
        return self._engine.done

    @property
    def pending(self) -> np.ndarray:
        """The positions asked for and neither told nor cancelled, once per request."""
        return np.array([arm for arm, _ in self._engine.ledger.pending], dtype=int)

    @property
    def num_evaluations(self) -> int:
        """The rows told, failures included."""
        return self._engine.ledger.count

    @property
    def metrics(self) -> list[Name]:
        """The columns that `tell` takes: the objectives, then the metrics that only constraints name."""
        return list(self._engine.problem.metrics)

    @property
    def delta(self) -> float:
        """The risk allowed."""
        return self._engine.problem.delta

    @property
    def pool(self) -> pd.DataFrame:
        """A copy of the pool, indexed by position."""
        return self._pool.copy()

    @property
    def observations(self) -> pd.DataFrame:
        """The rows told, in order, indexed by their arms' positions."""
        ledger = self._engine.ledger
        return pd.DataFrame(
            ledger.values, pd.Index(ledger.arms, name="arm", copy=True), self.metrics, copy=True
        )

    def ask(self, q: int = 1) -> np.ndarray:
        """Up to ``q`` positions to evaluate; one may repeat. Empty when waiting for results, or done."""
        return np.array([arm for arm, _ in self._engine.ask(whole_number(q, "q", 1))], dtype=int)

    def ask_measurements(self, q: int = 1) -> list[tuple[int, Name]]:
        """Up to ``q`` (position, metric) pairs, by gain per cost. Tell each with NaN for the rest."""
        problem = self._engine.problem
        if problem.costs is None:
            raise ValueError("ask_measurements needs the cost of each metric: pass costs= to the Study.")
        requests = self._engine.ask(whole_number(q, "q", 1), by_metric=True)
        return [(arm, problem.metrics[metric or 0]) for arm, metric in requests]

    def tell(self, arms: Any, Y: Any, sem: Any = None) -> None:
        """Record results, in any order, for arms that were asked or not.

        Args:
            arms: Positions in the pool.
            Y: Raw values, a row per position: an array or tensor in the order of `metrics`, or a DataFrame
                or dict by name. NaN means not measured, and a row of NaN is a failure.
            sem: The values' standard errors, in the same form. They replace the known or learned noise.
        """
        problem, arms = self._engine.problem, as_positions(arms, len(self._pool), "arms")
        if "arm" not in [*problem.metrics, *self._pool]:
            check_pairing(Y, arms, "Y")
            check_pairing(sem, arms, "sem")
        self._engine.tell(arms, *read_outcomes(Y, sem, len(arms), problem.metrics, problem.costs is not None))

    def cancel(self, arms: Any) -> None:
        """Stop waiting for these pending positions."""
        self._engine.cancel(as_positions(arms, len(self._pool), "arms"))

    def add_arms(self, rows: Any) -> np.ndarray:
        """Append rows to the pool, or a number of arms if it has no features. Returns their positions."""
        pool, engine = append_rows(self._pool, rows, "The new arms"), self._engine
        space = encode(pool, self._targets, engine.problem.metrics, engine.space.values.device)
        self._engine = engine.changed(engine.problem, space)
        self._pool = pool
        return np.arange(engine.space.size, len(pool))

    def revise(
        self,
        *,
        cone: Cone | None = None,
        epsilon: Any = None,
        delta: float | None = None,
        max_evaluations: int | None = None,
    ) -> None:
        """Keep the data and change the question. A finished study goes on if it must."""
        problem = self._engine.problem
        problem = replace(problem, cone=cone or problem.cone, delta=problem.delta if delta is None else delta)
        check_choices(None, problem.cone, problem.delta, problem.guarantee)
        problem.cone.facets(problem.objectives, problem.signs)
        if epsilon is not None:
            problem = replace(
                problem, epsilon=parse_epsilon(epsilon, problem.metrics, len(problem.signs), problem.epsilon)
            )
        if max_evaluations is not None:
            problem = replace(problem, max_evaluations=whole_number(max_evaluations, "max_evaluations", 1))
        self._engine = self._engine.changed(problem, self._engine.space)

    def result(self) -> Result:
        """The best answer now. Reading it does not change what is asked next."""
        return result_of(self._engine, self._pool if self._targets is None else self._targets)

    def history(self, points: int = 12) -> pd.DataFrame:
        """The confidence and the answer's size, worked out anew at evenly spaced numbers of evaluations."""
        return history(self._engine, whole_number(points, "points", 1))

    def optimize(
        self,
        fn: Callable[[int], Any],
        executor: Executor | None = None,
        *,
        workers: int | None = None,
        checkpoint: str | os.PathLike[str] | None = None,
        progress: bool = True,
    ) -> Result:
        """Evaluate until done, starting with any pending arms.

        Ctrl-C waits for the running evaluations and keeps their results; a second one abandons them.

        Args:
            fn: Takes one position and returns its row of values. In a dict, a value may be ``(mean, sem)``.
                An exception or an infinite value counts as a failure. If all calls fail, its error is raised.
            executor: Any `concurrent.futures.Executor`. By default ``fn`` runs in this thread.
            workers: How many evaluations to keep running. The default is the executor's size.
            checkpoint: A file to `save` to after every result.
            progress: Whether to show a progress bar.
        """
        if not callable(fn):
            raise ValueError(f"fn must be a function of an arm's position; got {fn!r}.")
        capacity = None if workers is None else whole_number(workers, "workers", 1)
        with closing(workers_for(executor)) as pool:
            Runner(self, fn, pool, checkpoint).run(capacity or pool.capacity, progress)
        return self.result()

    def save(self, path: str | os.PathLike[str], *, overwrite: bool = False) -> None:
        """Write the whole study to one file, atomically.

        Unless ``overwrite`` is set, a file that holds results which this study lacks is left as it is.
        """
        engine = self._engine
        content = {
            "problem": engine.problem.to_dict(),
            "pool": table_to_dict(self._pool),
            "targets": None if self._targets is None else table_to_dict(self._targets),
            "ledger": engine.ledger.to_dict(),
            "memory": engine.memory.to_dict(),
        }
        files.write(path, storage.to_bytes(files.FORMAT, content), None if overwrite else engine.ledger)

    @classmethod
    def load(cls, path: str | os.PathLike[str], device: torch.device | str = "cpu") -> Self:
        """Read a saved study. It goes on exactly as the saved one would have. No code in the file is run."""
        content, version = storage.from_bytes(files.FORMAT, Path(path).read_bytes(), str(path))
        study = cls.__new__(cls)
        try:
            content = migration.upgraded(content, version)
            problem = Problem.from_dict(content["problem"])
            study._pool = table_from_dict(content["pool"])
            study._targets = content["targets"] and table_from_dict(content["targets"])
            space = encode(study._pool, study._targets, problem.metrics, torch.device(device))
            ledger, memory = Ledger.from_dict(content["ledger"]), Memory.from_dict(content["memory"])
            study._engine = Engine(problem, space, ledger, memory)
        except (KeyError, IndexError, TypeError, ValueError) as error:
            raise ValueError(f"{path} is damaged: {error!r}") from error
        return study
