"""Ask and tell."""

import os
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Executor
from contextlib import closing
from dataclasses import replace
from typing import Any, Self, Unpack

import numpy as np
import pandas as pd
import torch

from botorch_vecopt.algorithms.base import Algorithm
from botorch_vecopt.domains.known import Known
from botorch_vecopt.domains.table import records as table_records
from botorch_vecopt.engine.engine import Engine
from botorch_vecopt.engine.result import Result
from botorch_vecopt.inputs.names import Name
from botorch_vecopt.inputs.numbers import as_positions, is_mask, selected_rows, whole_number
from botorch_vecopt.order.cone import Cone
from botorch_vecopt.question.question import Question
from botorch_vecopt.question.settings import Changes, checked
from botorch_vecopt.study import checkpoint as checkpoints
from botorch_vecopt.study.archive import Archive
from botorch_vecopt.study.outcomes import check_pairing, read_outcomes
from botorch_vecopt.study.pools import Pool, read_pool
from botorch_vecopt.study.replicates import replicate_numbers
from botorch_vecopt.study.runner import Runner
from botorch_vecopt.study.saving import SavedStudy
from botorch_vecopt.study.sheets import Layout, is_sheet, issue
from botorch_vecopt.study.telling import read_blocks, tell_rows, tell_sheet
from botorch_vecopt.study.workers import workers_for
from botorch_vecopt.surrogates.external import Factory


class StudyChanges(Changes, total=False):
    """The arguments of `Study.revise`."""

    objectives: Sequence[str] | None
    noise_cov: Any
    costs: Any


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
        constraints: Bounds such as ``"memory <= 512"``, on objectives or on other metrics. One that names
            only columns of the pool removes the arms that break it.
        costs: The cost of measuring each metric, for `ask_measurements`.
        targets: The features of the arms to rank, where they differ from the pool.
        max_evaluations: Ends the run, uncertified. The default is the larger of 100,000 and 100 per arm,
            or a million for arms without features.
        seed: Fixes every random choice.
        model: A function of ``(train_X, train_Y, train_Yvar)`` that returns a fitted BoTorch model, to use in
            place of the package's own Gaussian process.
        bounds: The range that a metric's values can take, by name, with None for an open end. A certificate
            then allows for rare values at those ends, though none has been seen.
        known: The metrics that are known in advance, such as a price: columns of the pool, or a dict of
            functions of an arm's parameters. They are exact, are no features, and are never told.
        max_replicates: Each arm has just this many possible evaluations, such as the examples of a test set,
            and its true value is their mean.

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
        known: Sequence[str] | Known | None = None,
        max_replicates: int | None = None,
    ) -> None:
        self._arms = read_pool(pool, targets)
        self._device = pool.device if isinstance(pool, torch.Tensor) else torch.device("cpu")
        question = Question(parameters=self._arms.parameters).revised(
            objectives=objectives,
            epsilon=epsilon,
            cone=cone,
            delta=delta,
            algorithm=algorithm,
            guarantee=guarantee,
            noise_std=noise_std,
            noise_cov=noise_cov,
            constraints=constraints,
            costs=costs,
            max_evaluations=max_evaluations,
            seed=seed,
            model=model,
            bounds=bounds,
            known=known,
            max_replicates=max_replicates,
        )
        question = question.seeded()
        self._archive = Archive(order=question.seed)
        self._engine = Engine(question, self._arms.domain_for_new(question, None, self._device))

    @property
    def _pool(self) -> Pool:
        """The arms, with any that a search has added."""
        self._arms = self._arms.following(self._engine.run.domain)
        return self._arms

    @property
    def _layout(self) -> Layout:
        return Layout(self._pool.table, self.metrics)

    @property
    def done(self) -> bool:
        """Whether the run has ended. `result` says why."""
        return self._engine.done

    @property
    def pending(self) -> np.ndarray:
        """The positions asked for and neither told nor cancelled, once per request."""
        return np.array([arm for arm, _ in self._engine.records.pending], dtype=int)

    @property
    def num_evaluations(self) -> int:
        """The rows told, failures included."""
        return self._engine.records.count

    @property
    def metrics(self) -> list[Name]:
        """The columns that `tell` takes: the objectives, then the constraints' metrics. None is known."""
        return self._engine.run.problem.measured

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
        records = self._engine.records
        return pd.DataFrame(
            records.values, pd.Index(records.arms, name="arm", copy=True), self.metrics, copy=True
        )

    @property
    def excluded(self) -> np.ndarray:
        """The positions that `exclude` has left out."""
        return np.array(sorted(self._engine.records.excluded), dtype=int)

    def records(self) -> pd.DataFrame:
        """`observations` with their run ids, conditions and blocks. The index is what `retract` takes."""
        return self._layout.records(self._engine.records, self._archive)

    def parameterizations(self, arms: Any) -> list[dict[Name, Any]]:
        """The rows of `pool` at these positions, as dicts of plain values. A missing one is None."""
        return table_records(self._pool.table.iloc[self._positions(arms)])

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
        return [(arm, problem.measured[metric or 0]) for arm, metric in requests]

    def sheet(self, arms: Any) -> pd.DataFrame:
        """A table to fill in and `tell`: run ids, the arms, their conditions, and empty metric columns."""
        arms = self._positions(arms)
        self._archive, runs = issue(self._archive, self._engine.records, arms)
        return self._layout.table(runs, arms, np.nan)

    def replicates(self, arms: Any) -> np.ndarray:
        """A number for each of these evaluations, to use as its seed or example, and as its block.

        All arms get the same numbers in the same order: 0, 1, 2 and so on, shuffled under ``max_replicates``.
        """
        return replicate_numbers(self._engine, self._archive.order, self._positions(arms))

    def tell(self, arms: Any, Y: Any = None, sem: Any = None, *, block: Any = None) -> None:
        """Record results, in any order, for arms that were asked or not.

        A value far beyond anything predicted is recorded with a warning.

        Args:
            arms: Positions in the pool; or, with no ``Y``, a `sheet` or any DataFrame with an ``arm`` column.
                Its rows without a result are passed over, and a run that was told before counts once.
            Y: Raw values, a row per position: an array or tensor in the order of `metrics`, or a DataFrame
                or dict by name. NaN means not measured, and a row of NaN is a failure.
            sem: The values' standard errors, in the same form. They replace the known or learned noise.
            block: The plate, day, seed or test example: one label, or one per row. Rows with a label in
                common share an offset in each metric. A sheet may have it as a ``block`` column.
        """
        if is_sheet(Y):
            check_pairing(Y, self._positions(arms), "Y")
            arms, Y = Y, None
        if Y is not None:
            self._tell(arms, Y, sem, block, warn=True)
        elif isinstance(arms, pd.DataFrame):
            self._engine, self._archive = tell_sheet(
                self._engine, self._archive, arms, self._layout, sem, block
            )
        else:
            raise ValueError("tell takes positions and their values, or a DataFrame with an 'arm' column.")

    def _tell(self, arms: Any, Y: Any, sem: Any = None, block: Any = None, warn: bool = False) -> None:
        problem = self._engine.run.problem
        arms = self._positions(arms)
        if "arm" not in [*problem.metrics, *self._arms.table]:
            check_pairing(Y, arms, "Y")
            check_pairing(sem, arms, "sem")
        outcomes = read_outcomes(Y, sem, len(arms), problem.measured, problem.costs is not None)
        blocks = read_blocks(block, len(arms))
        self._engine, self._archive = tell_rows(self._engine, self._archive, arms, outcomes, blocks, warn)

    def cancel(self, arms: Any) -> None:
        """Stop waiting for these pending positions."""
        self._engine.extend(self._engine.records.cancelled(self._positions(arms).tolist()))

    def retract(self, rows: Any) -> None:
        """Forget these rows of `observations`, given as for ``iloc``. Later rows move up."""
        records = self._engine.records
        kept = ~selected_rows(rows, records.count)
        self._engine = self._engine.rebuilt(records=records.selected(kept))
        self._archive = self._archive.without(kept, records)

    def exclude(self, arms: Any) -> None:
        """Stop proposing and ranking these positions, or a mask's. Their data still inform the model."""
        records = self._engine.records
        self._engine.extend(records.excluding(records.excluded | self._selected(arms)))

    def include(self, arms: Any) -> None:
        """Undo `exclude` for these positions."""
        records = self._engine.records
        self._engine.extend(records.excluding(records.excluded - self._selected(arms)))

    def _selected(self, arms: Any) -> set[int]:
        whole_mask = np.shape(arms) == (len(self._pool.table),) and is_mask(arms)
        return set(self._positions(np.flatnonzero(arms) if whole_mask else arms).tolist())

    def add_arms(self, rows: Any) -> np.ndarray:
        """Append rows to the pool, or a number of arms if it has no features. Returns their positions."""
        pool, arms = self._pool.appended(rows)
        self._engine = self._engine.rebuilt(domain=pool.domain(self._engine.question, self._device))
        self._arms = pool
        return arms

    def revise(self, **changes: Unpack[StudyChanges]) -> None:
        """Keep the data, and change any of the study's arguments but the pool and the targets.

        What is given changes and the rest stays; `DEFAULT` removes a setting. A dict by metric changes just
        the metrics that it names, while ``objectives``, ``constraints`` and ``known`` are replaced whole.
        A metric that is dropped keeps its values and settings, in case it comes back. A new one is
        unmeasured in the earlier rows. A finished study goes on if it must.
        """
        given = checked(changes, StudyChanges.__optional_keys__)
        engine = self._engine
        question = engine.question.revised(**given).seeded()
        if not set(question.problem.measured) & {*self.metrics, *engine.records.shelved}:
            raise ValueError(
                f"None of {question.problem.measured} is among the study's metrics, {self.metrics}. Start a "
                "new study."
            )
        domain = None
        if given.keys() & {"objectives", "constraints", "known"}:
            domain = self._pool.domain_for_new(question, engine.question, self._device)
        self._engine = engine.rebuilt(question, domain)

    def result(self) -> Result:
        """The best answer now. Reading it does not change what is asked next."""
        result = self._engine.result()[0]
        pool = self._pool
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
        paired: bool = False,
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
            paired: Whether ``fn`` also takes the evaluation's number from `replicates`, to use as its
                seed, fold or example. That number is its block.
        """
        if not callable(fn):
            raise ValueError(f"fn must be a function of an arm's position; got {fn!r}.")
        capacity = None if workers is None else whole_number(workers, "workers", 1)
        with closing(workers_for(executor)) as pool:
            Runner(self, fn, pool, checkpoint, parameters, paired).run(capacity or pool.capacity, progress)
        return self.result()

    def save(self, path: str | os.PathLike[str], *, overwrite: bool = False) -> None:
        """Write the whole study to one file, atomically.

        Unless ``overwrite`` is set, a file that holds results which this study lacks is left as it is.
        """
        engine = self._engine
        question = engine.question.without_functions()
        checkpoints.write(
            path, SavedStudy(question, self._pool, engine.records, engine.memory(), self._archive), overwrite
        )

    @classmethod
    def load(
        cls,
        path: str | os.PathLike[str],
        device: torch.device | str = "cpu",
        *,
        model: Factory | None = None,
        known: Known | None = None,
    ) -> Self:
        """Read a saved study. It goes on exactly as the saved one would have. No code in the file is run.

        Functions are not saved, so a study that had a ``model`` or ``known`` functions needs them again.
        """
        saved = checkpoints.read(path)
        question = saved.question.with_functions(model, known)
        question.check_functions("Pass {it} again: Study.load(path, {name}=...).")
        study = cls.__new__(cls)
        study._arms = saved.pool
        study._device = torch.device(device)
        study._archive = saved.archive
        study._engine = Engine(
            question, saved.pool.domain(question, study._device), saved.records, saved.memory
        )
        return study
