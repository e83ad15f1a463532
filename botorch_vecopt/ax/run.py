"""An engine rebuilt from an experiment's trials and the state that its last suggestion stored."""

import hashlib
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from ax.core.data import Data
from ax.core.experiment import Experiment

from botorch_vecopt.algorithms.driver import Progress
from botorch_vecopt.ax.points import Points
from botorch_vecopt.ax.search import improvements
from botorch_vecopt.ax.settings import Settings
from botorch_vecopt.ax.trials import read_trials
from botorch_vecopt.domains.space import keys
from botorch_vecopt.study.engine import Engine, Memory
from botorch_vecopt.study.learner import ProcessLearner
from botorch_vecopt.study.ledger import Ledger
from botorch_vecopt.study.pool import Space
from botorch_vecopt.study.units import carried_units, stated_units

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
        self._metrics = [sorted(map(list, terms)) for terms in metrics]
        self.points, self.trials = (
            Points(experiment.search_space),
            read_trials(experiment, data, metrics, self.problem.epsilon),
        )
        space = self.points.space
        self.sampled = settings.pool is None and not trials_only and space.every() is None
        self._searched = 0
        if self.sampled and state and state["space"] == repr(space) and state["pool"] is not None:
            self.pool, self._searched = state["pool"], state["searched"]
        else:
            self.pool = self._first_pool(settings, trials_only)
        self._place_trials(joining=settings.pool is None)
        if not len(self.pool):
            raise ValueError(
                "The experiment has no trials."
                if trials_only
                else f"No point meets the parameter constraints of {experiment.search_space}."
            )
        self.engine = self._engine(None)
        if state:
            self._check_precision(state)
            self.engine.memory = self._memory(state)
        self.engine.fix_units()

    def _first_pool(self, settings: Settings, trials_only: bool) -> np.ndarray:
        space = self.points.space
        if settings.pool is not None:
            return self.points.pool_points(settings.pool)
        if trials_only:
            return np.empty((0, space.width))
        every = space.every()
        return space.sample(_FIRST_POOL, np.random.default_rng(self.problem.seed)) if every is None else every

    def _check_precision(self, state: dict[str, Any]) -> None:
        if spoiled := sorted(set(state["fine"]) & set(self.trials.coarse)):
            raise ValueError(
                f"Ax's storage keeps ten decimals, which has spoiled the values of {spoiled}. Attach them "
                "again with attach_data, or report them in smaller units under another name."
            )

    def _memory(self, state: dict[str, Any]) -> Memory:
        """What still holds of the stored memory."""
        memory = Memory.from_dict(state["memory"])
        if state["metrics"] != self._metrics:
            return self.engine.memory
        if state["question"] == self._question() and state["digest"] == self._digest(state["trials"]):
            same_arms = state["arms"] == self._arms_digest()
            return memory if same_arms else replace(memory, progress=Progress())
        stated = state.get("stated", self.engine.memory.units)
        return Memory(carried_units(memory.units, stated, self.engine.memory.units), asked=memory.asked)

    def _question(self) -> str:
        """A digest of all that the fit and the progress rest on, but for the data. The budget is no part."""
        problem = replace(self.problem, max_evaluations=None).to_dict()
        problem["constraints"] = sorted(map(repr, problem["constraints"]))
        with np.printoptions(precision=17, threshold=10**6):
            return _hashed(repr([self.points.space, problem]).encode())

    def _digest(self, trials: np.ndarray) -> str:
        """A digest of these trials' results, to notice corrections."""
        told = np.isin(self.trials.indices, trials) & ~self.trials.pending
        return _hashed(b"".join(keys(np.hstack([self.trials.values, self.trials.errors])[told])))

    def _arms_digest(self) -> str:
        ledger = self.engine.ledger
        return _hashed(
            b"".join([*keys(self.pool), repr([ledger.set_aside, sorted(ledger.retired)]).encode()])
        )

    def _place_trials(self, joining: bool) -> None:
        """Find each trial's arm. Those that only inform the model are counted from the end, as −2, −3, ..."""
        places = {name: place for place, name in reversed(list(enumerate(keys(self.pool))))}
        points, readable = self.points.trial_points(self.trials.parameters)
        inside = joining & self.points.space.contains(points)
        joined: list[np.ndarray] = []
        self._outside: list[np.ndarray] = []
        self._places = np.full(len(points), -1)
        for entry, name in zip(np.flatnonzero(readable), keys(points[readable]), strict=True):
            if name not in places:
                places[name] = len(self.pool) + len(joined) if inside[entry] else -2 - len(self._outside)
                (joined if inside[entry] else self._outside).append(points[entry])
            self._places[entry] = places[name]
        self.pool = np.vstack([self.pool, *joined])

    @property
    def arms(self) -> np.ndarray:
        """Each trial's arm, or −1 if its parameters cannot be read."""
        return np.where(self._places < -1, len(self.pool) - 2 - self._places, self._places)

    def _engine(self, memory: Memory | None) -> Engine:
        points = np.vstack([self.pool, *self._outside])
        features = torch.as_tensor(self.points.space.features(points))
        size, arms, trials = len(self.pool), self.arms, self.trials
        space = Space(
            size,
            np.arange(size),
            features,
            features,
            self.points.space.categorical,
            has_features=True,
            sampled=self.sampled,
        )
        ledger, ended = Ledger(len(self.problem.metrics)), (arms >= 0) & ~trials.pending
        retired = {*keys(points[arms[(arms >= 0) & trials.retired]])}  # A user's pool may hold a point twice.
        ledger.retired = {arm for arm, name in enumerate(keys(points) if retired else ()) if name in retired}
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
        found = improvements(self.engine, view, self.points.space, self.pool, answer)
        known = set(keys(self.pool))
        new = [point for point, name in zip(found, keys(found), strict=True) if name not in known]
        if new:
            self.pool = np.vstack([self.pool, *new])
            self.engine = self._engine(replace(self.engine.memory, fit=view.fit, progress=Progress()))
        return bool(new)

    def state(self) -> dict[str, Any]:
        """What the next run starts from."""
        ended = np.unique(self.trials.indices[~self.trials.pending])
        return {
            "space": repr(self.points.space),
            "pool": self.pool if self.sampled else None,
            "searched": self._searched,
            "seed": self.problem.seed,
            "memory": self.engine.memory.to_dict(),
            "stated": stated_units(self.problem),
            "metrics": self._metrics,
            "question": self._question(),
            "arms": self._arms_digest(),
            "trials": ended,
            "digest": self._digest(ended),
            "fine": self.trials.fine,
        }


def _hashed(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()
