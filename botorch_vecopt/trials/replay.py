"""An engine built from a front door's trials and the state that its last suggestion stored."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from botorch_vecopt.domains.growing import SpaceDomain, first_pool
from botorch_vecopt.domains.known import Known, check_known
from botorch_vecopt.domains.search_space import keys
from botorch_vecopt.engine.engine import Engine, chosen_algorithm
from botorch_vecopt.engine.ledger import Ledger
from botorch_vecopt.engine.state import RunState
from botorch_vecopt.engine.storage import digest
from botorch_vecopt.inputs.labels import block_codes
from botorch_vecopt.problem.problem import Problem
from botorch_vecopt.problem.units import carried_units, stated_units
from botorch_vecopt.surrogates.choice import surrogate_for
from botorch_vecopt.surrogates.external import Factory
from botorch_vecopt.trials.records import Conversion, Trials
from botorch_vecopt.trials.settings import Settings


@dataclass(frozen=True)
class Stored:
    """What one suggestion leaves for the next. The digests show what has changed in between."""

    space: str
    pool: np.ndarray | None  # the points, if they are a sample of the space
    seed: int
    state: dict[str, Any]  # a `RunState`
    metrics: list[Any]
    stated_units: np.ndarray | None = None
    question: str = ""
    arms: str = ""
    trials: np.ndarray | None = None  # those that had ended
    results: str = ""
    fine: tuple[str, ...] = ()  # Ax's metrics that have, and need, more decimals than its storage keeps


@dataclass(frozen=True)
class Functions:
    """The user's code, which is never stored."""

    model: Factory | None = None
    known: Known = field(default_factory=dict)


class Replay:
    """The engine for the trials as they stand.

    Trials outside the pool join it, unless the pool is the user's or they lie outside the search space:
    then they only inform the model. With ``trials_only`` the pool is the trials and nothing else.

    Args:
        metrics: What the problem's metrics are made of, as plain data. A state for others is dropped.
    """

    fine: tuple[str, ...] = ()  # see `Stored`

    def __init__(
        self,
        problem: Problem,
        metrics: list[Any],
        points: Conversion,
        trials: Trials,
        settings: Settings,
        stored: Stored | None,
        functions: Functions,
        trials_only: bool = False,
    ) -> None:
        algorithm, model = chosen_algorithm(settings.algorithm), functions.model
        self.points, self.trials, self._metrics = points, trials, metrics
        problem.check_bounds(self.trials.values, lambda row: f"Trial {self.trials.indices[row]}")
        pool, sample = _pool(self.points, settings, stored, problem.seed, trials_only)
        #: Each trial's arm, or −1 if its parameters cannot be read.
        domain, self.arms = _domain(self.points, self.trials, pool, sample, joining=settings.pool is None)
        if not len(domain.candidates):
            raise ValueError(
                "There are no trials."
                if trials_only
                else "No point of the search space meets its parameter constraints."
            )
        known = {name: functions.known.get(name) for name in settings.known}
        if known:
            rows = points.parameterizations(domain.points[:64])
            check_known(known, dict.fromkeys(name for row in rows for name in row))
        domain = domain.knowing(known, problem.known, points.parameterizations)
        ledger = _ledger(self.trials, self.arms, domain)
        if trials.closed:
            closed = set(keys(points.trial_points(trials.closed)[0]))
            ledger.closed = {arm for arm, key in enumerate(keys(domain.points)) if key in closed}
        self._question = _question(problem, [algorithm, domain.space, model is None])
        state = None
        if stored and stored.metrics == self._metrics:
            unchanged = stored.question == self._question and stored.results == self._results(stored.trials)
            state = RunState.from_dict(stored.state, algorithm if unchanged else None)
            if not unchanged:
                stated = stated_units(problem)
                before = stated if stored.stated_units is None else stored.stated_units
                state = replace(state.unfitted(), units=carried_units(state.units, before, stated))
            elif stored.arms != digest(*keys(domain.points)):
                state = state.replanned()
        surrogate = surrogate_for(algorithm.needs, domain, model)
        self.engine = Engine(problem, algorithm, surrogate, domain, ledger, state)

    @property
    def domain(self) -> SpaceDomain:
        assert isinstance(self.engine.run.domain, SpaceDomain)
        return self.engine.run.domain

    def _results(self, trials: np.ndarray | None) -> str:
        told = np.isin(self.trials.indices, trials if trials is not None else ()) & ~self.trials.pending
        blocks = block_codes(self.trials.blocks, [])[0][told]
        labelled = pd.factorize(blocks)[0].tobytes() * bool((blocks >= 0).any())
        return digest(*keys(np.hstack([self.trials.values, self.trials.errors])[told]), labelled)

    def stored(self) -> Stored:
        run = self.engine.run
        domain = self.domain
        ended = np.unique(self.trials.indices[~self.trials.pending])
        return Stored(
            space=repr(domain.space),
            pool=domain.points[domain.candidates] if domain.grows else None,
            seed=run.problem.seed,
            state=run.state.to_dict(),
            metrics=self._metrics,
            stated_units=stated_units(run.problem),
            question=self._question,
            arms=digest(*keys(domain.points)),
            trials=ended,
            results=self._results(ended),
            fine=self.fine,
        )


def _pool(
    points: Conversion, settings: Settings, stored: Stored | None, seed: int, trials_only: bool
) -> tuple[np.ndarray, bool]:
    """The ``n × d`` points to start from, and whether they are only a sample of the space."""
    space = points.space
    if settings.pool is not None:
        return points.pool_points(settings.pool), False
    if trials_only:
        return np.empty((0, space.width)), False
    if stored and stored.space == repr(space) and stored.pool is not None:
        return stored.pool, True
    return first_pool(space, seed)


def _domain(
    points: Conversion, trials: Trials, pool: np.ndarray, sample: bool, joining: bool
) -> tuple[SpaceDomain, np.ndarray]:
    """The domain that holds the pool and the trials, and each trial's arm in it."""
    tried, readable = points.trial_points(trials.parameters)
    known, inside = set(keys(pool)), joining & points.space.contains(tried)
    first = {key: entry for entry, key in reversed(list(enumerate(keys(tried)))) if readable[entry]}
    new = np.array(sorted(entry for key, entry in first.items() if key not in known), dtype=int)
    outside, joined = tried[new[~inside[new]]], tried[new[inside[new]]]
    domain = SpaceDomain.of(points.space, np.vstack([outside, pool, joined]), sample, len(outside))
    arms = {key: arm for arm, key in reversed(list(enumerate(keys(domain.points))))}
    return domain, np.where(readable, [arms.get(key, -1) for key in keys(tried)], -1).astype(int)


def _ledger(trials: Trials, arms: np.ndarray, domain: SpaceDomain) -> Ledger:
    ended, pending = (arms >= 0) & ~trials.pending, (arms >= 0) & trials.pending
    # A user's pool may hold one twice.
    retired = set(keys(domain.points[arms[(arms >= 0) & trials.retired]]))
    copies = [arm for arm, key in enumerate(keys(domain.points) if retired else ()) if key in retired]
    blocks = block_codes(trials.blocks, [])[0][ended]
    return Ledger.of(
        arms[ended], trials.values[ended], trials.errors[ended], True, arms[pending], copies, blocks
    )


def _question(problem: Problem, others: list[Any]) -> str:
    """A digest of all that the fit and the plan rest on, but for the data. The budget is no part."""
    with np.printoptions(precision=17, threshold=10**6):
        return digest(repr([replace(problem, max_evaluations=None).to_dict(), others]).encode())
