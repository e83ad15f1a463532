"""An engine rebuilt from an experiment's trials and the state that its last suggestion stored."""

from dataclasses import replace
from typing import Any

import numpy as np
import torch
from ax.core.data import Data
from ax.core.experiment import Experiment

from botorch_vecopt.algorithms.driver import Progress
from botorch_vecopt.ax.points import Points, keys
from botorch_vecopt.ax.search import improvements
from botorch_vecopt.ax.settings import Settings
from botorch_vecopt.ax.trials import read_trials
from botorch_vecopt.study.engine import Engine, Memory
from botorch_vecopt.study.learner import ProcessLearner
from botorch_vecopt.study.ledger import Ledger
from botorch_vecopt.study.pool import Space

_FIRST_POOL, _SEARCH_GROWTH, _SEARCHES_BEFORE_STOP = 256, 1.1, 4


class Run:
    """The pool and the engine for an experiment as it stands.

    Trials outside the pool join it, unless the pool is the user's or they lie outside the search space:
    then they only inform the model. With ``trials_only`` the pool is the trials and nothing else.
    """

    def __init__(
        self,
        experiment: Experiment,
        settings: Settings,
        state: dict[str, Any] | None,
        data: Data | None = None,
        trials_only: bool = False,
    ) -> None:
        self.problem, metrics = settings.problem(experiment)
        self.points, self.trials = Points(experiment.search_space), read_trials(experiment, data, metrics)
        self._setting = repr([experiment.search_space, metrics, self.problem.signs, self.problem.constraints])
        state = state if state and state["setting"] == self._setting else None
        self.sampled = settings.pool is None and not trials_only and not self.points.enumerable
        self.pool = state["pool"] if state else self._first_pool(settings, trials_only)
        self._searched = state["searched"] if state else 0
        size = len(self.pool)
        self._place_trials(joining=settings.pool is None)
        if not len(self.pool):
            raise ValueError(
                "The experiment has no trials."
                if trials_only
                else "No point meets the parameter constraints."
            )
        self.engine = self._engine(Memory.from_dict(state["memory"]) if state else None)
        if state:
            told = np.isin(self.trials.indices, state["trials"]) & ~self.trials.pending
            before, now = state["values"], self.trials.values[told]
            # Ax's JSON storage keeps ten decimals.
            corrected = before.shape != now.shape or not np.allclose(before, now, 1e-9, 1e-9, equal_nan=True)
            if corrected or size != len(self.pool) or state["set_aside"] != self.engine.ledger.set_aside:
                memory = self.engine.memory
                self.engine.memory = replace(
                    memory, progress=Progress(), fit=None if corrected else memory.fit
                )
        self.engine.fix_units()

    def _first_pool(self, settings: Settings, trials_only: bool) -> np.ndarray:
        if settings.pool is not None:
            return self.points.from_rows(settings.pool)
        if trials_only:
            return np.empty((0, self.points.width))
        return (
            self.points.sample(_FIRST_POOL, np.random.default_rng(settings.seed))
            if self.sampled
            else self.points.every()
        )

    def _place_trials(self, joining: bool) -> None:
        """Find each trial's arm. Those that only inform the model are counted from the end, as −2, −3, ..."""
        places = {name: place for place, name in reversed(list(enumerate(keys(self.pool))))}
        joined: list[np.ndarray] = []
        self._outside: list[np.ndarray] = []
        self._places = np.full(len(self.trials.indices), -1)
        for entry, parameters in enumerate(self.trials.parameters):
            if (point := self.points.point(parameters)) is None:
                continue
            if (name := keys(point[None])[0]) not in places:
                inside = joining and self.points.holds(parameters)
                places[name] = len(self.pool) + len(joined) if inside else -2 - len(self._outside)
                (joined if inside else self._outside).append(point)
            self._places[entry] = places[name]
        self.pool = np.vstack([self.pool, *joined])

    @property
    def arms(self) -> np.ndarray:
        """Each trial's arm, or −1 if it has a choice that the search space lacks."""
        return np.where(self._places < -1, len(self.pool) - 2 - self._places, self._places)

    def _engine(self, memory: Memory | None) -> Engine:
        features = torch.as_tensor(self.points.features(np.vstack([self.pool, *self._outside])))
        size, arms, trials = len(self.pool), self.arms, self.trials
        space = Space(
            size,
            np.arange(size),
            features,
            features,
            self.points.categorical,
            has_features=True,
            sampled=self.sampled,
        )
        ledger, ended = Ledger(len(self.problem.metrics)), (arms >= 0) & ~trials.pending
        ledger.pending = [(arm, None) for arm in arms[ended].tolist()]
        ledger.record(arms[ended], trials.values[ended], trials.errors[ended])
        ledger.pending = [(arm, None) for arm in arms[(arms >= 0) & trials.pending].tolist()]
        engine = Engine(self.problem, space, ledger, memory)
        engine.check_room(len(ledger.distinct))
        return engine

    @property
    def searches(self) -> bool:
        """Whether the pool is a sample of the space that grows."""
        return self.sampled and isinstance(self.engine.learner, ProcessLearner)

    def settle(self, search: bool = False) -> None:
        """Grow the pool: on a geometric schedule or if told to ``search``, and before any stop."""
        engine, count = self.engine, self.engine.ledger.count
        if not self.searches or not engine.ready:
            return
        if engine.memory.progress.stop is None and (
            search or count >= max(self._searched * _SEARCH_GROWTH, self._searched + 2)
        ):
            self._searched = count
            self._grow(None)
        if engine.memory.progress.stop is not None and engine.memory.progress.reviewed == count:
            return
        for _ in range(_SEARCHES_BEFORE_STOP):
            size, stop = len(self.pool), self.engine.stop
            if stop is None or not self._grow(stop.answer):
                return
        # The model keeps accepting each find unseen, so one of them is put to the test.
        plan = Progress(plan=((size, None),), reviewed=count, due=count + 1)
        self.engine.memory = replace(self.engine.memory, progress=plan)

    def _grow(self, answer: np.ndarray | None) -> bool:
        view = self.engine.view(refit=False)
        known, found = set(keys(self.pool)), improvements(self.engine, view, self.points, self.pool, answer)
        new = [point for point, name in zip(found, keys(found), strict=True) if name not in known]
        if new:
            self.pool = np.vstack([self.pool, *new])
            self.engine = self._engine(replace(self.engine.memory, fit=view.fit, progress=Progress()))
        return bool(new)

    def state(self) -> dict[str, Any]:
        """What the next run starts from. The values are there to notice corrections."""
        ended = ~self.trials.pending
        return {
            "setting": self._setting,
            "pool": self.pool,
            "searched": self._searched,
            "memory": self.engine.memory.to_dict(),
            "trials": self.trials.indices[ended],
            "values": self.trials.values[ended],
            "set_aside": self.engine.ledger.set_aside,
        }
