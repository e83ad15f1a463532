"""Ask and tell."""

import os
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Executor
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
import torch

from botorch_vecopt.algorithms.base import Algorithm
from botorch_vecopt.domains.base import Domain
from botorch_vecopt.domains.table import leaked
from botorch_vecopt.engine import storage
from botorch_vecopt.engine.engine import Engine, chosen_algorithm
from botorch_vecopt.engine.ledger import Ledger
from botorch_vecopt.engine.result import Result
from botorch_vecopt.engine.state import RunState
from botorch_vecopt.order.cone import Cone
from botorch_vecopt.order.names import Name
from botorch_vecopt.order.tables import as_positions
from botorch_vecopt.problem.problem import Problem, check_choices, parse_epsilon, whole_number
from botorch_vecopt.problem.units import stated_units
from botorch_vecopt.study import checkpoint as files
from botorch_vecopt.study import migration
from botorch_vecopt.study.outcomes import check_pairing, read_outcomes
from botorch_vecopt.study.pools import Pool, pool_from_dict, read_pool
from botorch_vecopt.study.runner import Runner
from botorch_vecopt.study.workers import workers_for
from botorch_vecopt.surrogates.choice import surrogate_for
from botorch_vecopt.surrogates.external import Factory


class Study:
    """Finds the Pareto set of a pool under a cone, and says when to stop.

    Args:
        pool: The arms: a DataFrame, a ``K × d`` array or tensor, their number if they have no features,
            or a `Space` to search.
        objectives: Names, with "-" before those to minimise; or their number, all maximised.
        epsilon: The differences that do not matter: a number, a sequence, or a dict by name. What is left
            out becomes a tenth of the interquartile range after the initial design. 0 asks for the exact set.
        cone: The preferences. The default is the usual Pareto order.
        delta: The chance allowed that a certified answer is wrong.
        algorithm: The default is ``Challenger()``.
        guarantee: "cover" returns an arm within ε of each Pareto arm; "contain" returns every Pareto arm.
            Under both, no arm beats a returned one by more than ε. "regret" returns a short list
            that loses at most ε on average over the cone's weightings, and stops sooner.
        noise_std: The known noise of one evaluation, given like ``epsilon``. What is left out is learned.
        noise_cov: The known noise, as a covariance matrix.
        constraints: Bounds such as ``"memory <= 512"``, on objectives or on other metrics.
        costs: The cost of measuring each metric, for `ask_measurements`.
        targets: The features of the arms to rank, where they differ from the pool.
        max_evaluations: Ends the run, uncertified. The default is the larger of 100,000 and 100 per arm,
            or a million for arms without features.
        seed: Fixes every random choice.
        model: A function of ``(train_X, train_Y, train_Yvar)`` that returns a fitted BoTorch model, to use in
            place of the package's own Gaussian process.
        bounds: The range that a metric's values can take, by name, with None for an open end. A certificate
            then allows for rare values at those ends, though none has been seen.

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
        algorithm: Algorithm[Any] | None = None,
        guarantee: str = "cover",
        noise_std: Any = None,
        noise_cov: Any = None,
        constraints: Sequence[str] | None = None,
        costs: Any = None,
        targets: Any = None,
        max_evaluations: int | None = None,
        seed: int | None = None,
        model: Factory | None = None,
        bounds: Mapping[Name, tuple[float | None, float | None]] | None = None,
    ) -> None:
        problem = Problem.parse(
            objectives,
            epsilon=epsilon,
            cone=cone,
            delta=delta,
            guarantee=guarantee,
            noise_std=noise_std,
            noise_cov=noise_cov,
            constraints=constraints,
            costs=costs,
            bounds=bounds,
            max_evaluations=max_evaluations,
            seed=seed,
        )
        self._arms = read_pool(pool, targets, problem.seed)
        if names := leaked(self._arms.table, problem.metrics):
            raise ValueError(
                f"The pool has columns named like the metrics {names}, which would leak the outcomes into "
                "the model. Drop them from the pool, or rename them if they are settings."
            )
        self._model = model
        self._start(problem, chosen_algorithm(algorithm), self._arms.domain(problem))

    def _start(
        self,
        problem: Problem,
        algorithm: Algorithm[Any],
        domain: Domain,
        ledger: Ledger | None = None,
        state: RunState | None = None,
    ) -> None:
        surrogate = surrogate_for(algorithm.needs, domain, self._model)
        self._engine = Engine(problem, algorithm, surrogate, domain, ledger, state)

    def _change(self, problem: Problem, domain: Domain) -> None:
        """Keep the data, under another problem or among more arms."""
        run = self._engine.run
        state = run.state.revised(stated_units(run.problem), stated_units(problem))
        self._start(problem, run.algorithm, domain, run.ledger, state)

    @property
    def _pool(self) -> Pool:
        """The arms, with any that a search has added."""
        self._arms = self._arms.following(self._engine.run.domain)
        return self._arms

    @property
    def done(self) -> bool:
        """Whether the run has ended. `result` says why."""
        return self._engine.done

    @property
    def pending(self) -> np.ndarray:
        """The positions asked for and neither told nor cancelled, once per request."""
        return np.array([arm for arm, _ in self._engine.run.ledger.pending], dtype=int)

    @property
    def num_evaluations(self) -> int:
        """The rows told, failures included."""
        return self._engine.run.ledger.count

    @property
    def metrics(self) -> list[Name]:
        """The columns that `tell` takes: the objectives, then the metrics that only constraints name."""
        return list(self._engine.run.problem.metrics)

    @property
    def delta(self) -> float:
        """The risk allowed."""
        return self._engine.run.problem.delta

    @property
    def pool(self) -> pd.DataFrame:
        """A copy of the pool, indexed by position. That of a `Space` grows as the study asks."""
        return self._pool.table.copy()

    @property
    def observations(self) -> pd.DataFrame:
        """The rows told, in order, indexed by their arms' positions."""
        ledger = self._engine.run.ledger
        return pd.DataFrame(
            ledger.values, pd.Index(ledger.arms, name="arm", copy=True), self.metrics, copy=True
        )

    def parameterizations(self, arms: Any) -> list[dict[Name, Any]]:
        """The rows of `pool` at these positions, as dicts of plain values. A missing one is None."""
        rows = self._pool.table.iloc[self._positions(arms)].astype(object)
        return rows.where(rows.notna(), None).to_dict("records") or [{} for _ in rows.index]

    def _positions(self, arms: Any) -> np.ndarray:
        return as_positions(arms, len(self._engine.run.domain.candidates), "arms")

    def ask(self, q: int = 1) -> np.ndarray:
        """Up to ``q`` positions to evaluate; one may repeat. Empty when waiting for results, or done."""
        return np.array([arm for arm, _ in self._engine.ask(whole_number(q, "q", 1))], dtype=int)

    def ask_measurements(self, q: int = 1) -> list[tuple[int, Name]]:
        """Up to ``q`` (position, metric) pairs, by gain per cost. Tell each with NaN for the rest."""
        problem = self._engine.run.problem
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
        problem, arms = (
            self._engine.run.problem,
            as_positions(arms, len(self._engine.run.domain.candidates), "arms"),
        )
        if "arm" not in [*problem.metrics, *self._pool.table]:
            check_pairing(Y, arms, "Y")
            check_pairing(sem, arms, "sem")
        values, errors = read_outcomes(Y, sem, len(arms), problem.metrics, problem.costs is not None)
        problem.check_bounds(values, lambda row: f"Row {row} of Y")
        self._engine.tell(arms, values, errors)

    def cancel(self, arms: Any) -> None:
        """Stop waiting for these pending positions."""
        self._engine.cancel(self._positions(arms))

    def add_arms(self, rows: Any) -> np.ndarray:
        """Append rows to the pool, or a number of arms if it has no features. Returns their positions."""
        (pool, arms), problem = self._pool.appended(rows), self._engine.run.problem
        self._change(problem, pool.domain(problem))
        self._arms = pool
        return arms

    def revise(
        self,
        *,
        cone: Cone | None = None,
        epsilon: Any = None,
        delta: float | None = None,
        max_evaluations: int | None = None,
    ) -> None:
        """Keep the data and change the question. A finished study goes on if it must."""
        problem = self._engine.run.problem
        problem = replace(problem, cone=cone or problem.cone, delta=problem.delta if delta is None else delta)
        check_choices(problem.cone, problem.delta, problem.guarantee)
        problem.cone.facets(problem.objectives, problem.signs)
        if epsilon is not None:
            problem = replace(
                problem, epsilon=parse_epsilon(epsilon, problem.metrics, len(problem.signs), problem.epsilon)
            )
        if max_evaluations is not None:
            problem = replace(problem, max_evaluations=whole_number(max_evaluations, "max_evaluations", 1))
        self._change(problem, self._engine.run.domain)

    def result(self) -> Result:
        """The best answer now. Reading it does not change what is asked next."""
        result, pool = self._engine.result()[0], self._pool
        return replace(result, _arms=pool.table if pool.targets is None else pool.targets)

    def forecast(self) -> tuple[float, float]:
        """An 80% range for the further evaluations that a certificate needs. It takes some seconds."""
        return self._engine.forecast()

    def history(self, points: int = 12) -> pd.DataFrame:
        """The confidence, the answer's size and the regret, worked out anew at evenly spaced counts."""
        return self._engine.history(whole_number(points, "points", 1))

    def optimize(
        self,
        fn: Callable[..., Any],
        executor: Executor | None = None,
        *,
        workers: int | None = None,
        checkpoint: str | os.PathLike[str] | None = None,
        progress: bool = True,
        parameters: bool = False,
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
            parameters: Whether ``fn`` takes the arm's row of `pool`, as a dict, in place of its position.
        """
        if not callable(fn):
            raise ValueError(f"fn must be a function of an arm's position; got {fn!r}.")
        capacity = None if workers is None else whole_number(workers, "workers", 1)
        with closing(workers_for(executor)) as pool:
            Runner(self, fn, pool, checkpoint, parameters).run(capacity or pool.capacity, progress)
        return self.result()

    def save(self, path: str | os.PathLike[str], *, overwrite: bool = False) -> None:
        """Write the whole study to one file, atomically.

        Unless ``overwrite`` is set, a file that holds results which this study lacks is left as it is.
        """
        run = self._engine.run
        content = {
            "problem": run.problem.to_dict(),
            "algorithm": run.algorithm.to_dict(),
            "has_model": self._model is not None,
            **self._pool.to_dict(),
            "ledger": run.ledger.to_dict(),
            "state": run.state.to_dict(),
        }
        files.write(path, storage.to_bytes(files.FORMAT, content), None if overwrite else run.ledger)

    @classmethod
    def load(
        cls, path: str | os.PathLike[str], device: torch.device | str = "cpu", *, model: Factory | None = None
    ) -> Self:
        """Read a saved study. It goes on exactly as the saved one would have. No code in the file is run.

        Functions are not saved, so a study that had a ``model`` needs it again.
        """
        content, version = storage.from_bytes(files.FORMAT, Path(path).read_bytes(), str(path))
        study = cls.__new__(cls)
        try:
            content = migration.upgraded(content, version)
            problem, algorithm = (
                Problem.from_dict(content["problem"]),
                Algorithm.from_dict(content["algorithm"]),
            )
            study._arms, study._model = pool_from_dict(content, torch.device(device)), model
            domain = study._arms.domain(problem)
            ledger, state = (
                Ledger.from_dict(content["ledger"]),
                RunState.from_dict(content["state"], algorithm),
            )
            has_model = content["has_model"]
        except (KeyError, IndexError, TypeError, ValueError) as error:
            raise ValueError(f"{path} is damaged: {error!r}") from error
        if has_model and model is None:
            raise ValueError(
                f"{path} was saved with a model of your own. Pass it again: Study.load(path, model=...)."
            )
        if model is not None and not has_model:
            state = state.revised(stated_units(problem), stated_units(problem))
        study._start(problem, algorithm, domain, ledger, state)
        return study
