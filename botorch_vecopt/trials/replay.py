"""An engine built from a host's trials, and from what its last suggestion stored."""

import warnings
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from botorch_vecopt.codec import Storable
from botorch_vecopt.domains.growing import Facts, SpaceDomain, first_pool
from botorch_vecopt.domains.known import check_known
from botorch_vecopt.domains.search_space import Parameters, SearchSpace, keys
from botorch_vecopt.engine.engine import Engine
from botorch_vecopt.engine.memory import Memory
from botorch_vecopt.engine.slips import slips
from botorch_vecopt.engine.storage import digest
from botorch_vecopt.inputs.names import Name
from botorch_vecopt.trials.reading import Trial, Trials, records_of
from botorch_vecopt.trials.settings import TrialQuestion

# Each call builds the same question anew. The last one has its problem and its cone's geometry worked out.
_LAST_QUESTION: deque[TrialQuestion] = deque(maxlen=1)


@dataclass(frozen=True, eq=False)
class Stored(Storable):
    """What one suggestion leaves for the next."""

    memory: Memory
    seed: int
    pool: np.ndarray | None = None  # the points, if they are a sample of the space
    space: str | None = None  # a digest of that space, or None where it is not known
    names: tuple[str, ...] = ()  # of its axes
    joined: dict[Name, int] = field(default_factory=dict)  # see `TrialQuestion`
    fine: tuple[str, ...] = ()  # Ax's metrics that have, and need, more decimals than its storage keeps

    @classmethod
    def of_old(cls, data: dict[str, Any], metrics: list[Name]) -> Self:
        """From format versions 3 and 4, whose state is for these ``T`` metrics."""
        memory = Memory.of_old_state(data["state"], metrics)
        memory = replace(memory, trials=data.get("trials"))
        return cls(memory, data["seed"], data["pool"], fine=tuple(data.get("fine", ())))


@dataclass(frozen=True)
class Host:
    """What Ax or Optuna has, in our terms."""

    space: SearchSpace
    trials: Trials
    pool: Sequence[Parameters] | None  # the user's
    correction: str  # how a trial's wrong value is put right
    complete: Callable[[Parameters], Parameters] | None = None  # see `Facts`
    unshown: Sequence[str] = ()  # the parameters that the settings name, and no trial has had

    @property
    def caveat(self) -> str:
        if not self.unshown:
            return ""
        return f"The settings name the parameters {list(self.unshown)}, which no trial has suggested."


def with_history(question: TrialQuestion, stored: Stored | None, next_trial: int) -> TrialQuestion:
    """The question with the trials at which its metrics joined, and the run's seed unless it has one."""
    earlier = stored.joined if stored else {}
    joined = dict.fromkeys(question.metrics.measured, next_trial if earlier else 0) | earlier
    seed = stored.seed if stored and question.seed is None else question.seed
    question = replace(question, seed=seed, joined=joined)
    for last in tuple(_LAST_QUESTION):
        if last == question:
            return last
    _LAST_QUESTION.append(question)
    return question


class Replay:
    """The engine for the trials as they stand.

    Trials outside the pool join it, unless the pool is the user's or they lie outside the search space:
    then they only inform the model. With ``trials_only`` the pool is the trials and nothing else.
    """

    def __init__(
        self, question: TrialQuestion, host: Host, stored: Stored | None, trials_only: bool = False
    ) -> None:
        self.question = question
        self.host = host
        self._memory = stored.memory if stored else None
        trials = host.trials.each
        tried, readable = _points(host.space, trials)
        tried_keys = keys(tried)
        ran_as = {key: trial.ran_as for key, trial in zip(tried_keys, trials, strict=True) if trial.ran_as}
        facts = Facts(host.space, question.problem, question.known, question.exclude, host.complete, ran_as)
        _check_names(facts)
        pool, sample = _pool(host, stored, question.problem.seed, trials_only)
        domain = _domain(facts, pool, sample, tried[readable], joining=host.pool is None)
        if not len(domain.candidates):
            empty = "No point of the search space meets its parameter constraints."
            raise ValueError("There are no trials." if trials_only else empty)
        if stored is None or pool is not stored.pool or stored.memory.question != question.fingerprint:
            domain = domain.with_feasible_points()

        domain_keys = keys(domain.points)
        arm_of = {key: arm for arm, key in reversed(list(enumerate(domain_keys)))}
        #: Each trial's arm, or −1 if its parameters cannot be read.
        self.arms = np.where(readable, [arm_of.get(key, -1) for key in tried_keys], -1).astype(int)
        closing = {key for key, trial in zip(tried_keys, trials, strict=True) if trial.closes}
        closed = [arm for arm, key in enumerate(domain_keys) if key in closing]  # A pool may hold one twice.
        #: By trial: why its values are not used.
        records, self.unused = records_of(question, host.trials, self.arms, closed)
        numbers = records.rows["trial"]
        self.engine = Engine(
            question, domain, records, self._memory, row_name=lambda row: f"Trial {numbers[row]}"
        )

    @property
    def domain(self) -> SpaceDomain:
        assert isinstance(self.engine.run.domain, SpaceDomain)
        return self.engine.run.domain

    def warn(self) -> None:
        """Point out what is wrong or odd in the trials that have ended since the last suggestion."""
        run = self.engine.run
        seen = np.zeros(run.records.count, dtype=bool)
        if self._memory is not None:
            seen = self._memory.has_seen(run.records)
        if seen.all():
            return
        new = run.records.rows[~seen]
        earlier = replace(run, records=run.records.selected(seen))
        causes = [(new["trial"][row], cause) for row, cause in slips(earlier, new)]
        causes += [(number, self.unused[number]) for number in new["trial"].tolist() if number in self.unused]
        for number, cause in causes:
            warnings.warn(f"Trial {number} {cause}. {self.host.correction}", stacklevel=2)

    def stored(self) -> Stored:
        domain = self.domain
        return Stored(
            memory=self.engine.memory(),
            seed=self.engine.run.problem.seed,
            pool=domain.points[domain.candidates] if domain.grows else None,
            space=digest(domain.space.description.encode()),
            names=tuple(domain.space.names),
            joined=self.question.joined,
        )


def _points(space: SearchSpace, trials: list[Trial]) -> tuple[np.ndarray, np.ndarray]:
    """The trials' ``n × d`` points, and which of them could be read.

    An offer that the space has since turned out to lack counts as what it ran as.
    """
    points, readable = space.read([trial.parameters or {} for trial in trials])
    readable &= np.array([trial.parameters is not None for trial in trials], dtype=bool)
    clipped = np.array([trial.ran_as not in (None, trial.parameters) for trial in trials], dtype=bool)
    if clipped.any() and len(lacking := np.flatnonzero(clipped & ~space.contains(points))):
        points[lacking], readable[lacking] = space.read([trials[place].ran_as or {} for place in lacking])
    return points, readable


def _check_names(facts: Facts) -> None:
    """Refuse known metrics and exclusions that name no parameter. An inferred space may show them later."""
    names = facts.space.names
    if facts.complete is not None and None in facts.known.values():
        names += list(facts.parameterizations(first_pool(facts.space, 0)[0][:1])[0])
    check_known(facts.known, names)
    unknown = [name for values in facts.exclude for name in values if name not in facts.space.names]
    if unknown and not facts.space.inferred:
        raise ValueError(
            f"exclude names {unknown[0]!r}, which is not among the parameters {facts.space.names}."
        )


def _pool(host: Host, stored: Stored | None, seed: int, trials_only: bool) -> tuple[np.ndarray, bool]:
    """The ``n × d`` points to start from, and whether they are only a sample of the space."""
    space = host.space
    if host.pool is not None:
        return _users_pool(space, host.pool), False
    if trials_only:
        return np.empty((0, space.width)), False
    if stored is not None and stored.pool is not None:
        if stored.space is None:
            fits = stored.pool.shape[1] == space.width and space.contains(stored.pool).all()
        else:
            fits = stored.space == digest(space.description.encode())
        if fits:
            return stored.pool, True
    return first_pool(space, seed)


def _users_pool(space: SearchSpace, rows: Sequence[Parameters]) -> np.ndarray:
    """The points of rows that must lie in the space, less those that a pinned axis or a filter rules out."""
    pinned = {
        axis.name: axis.values(np.array([axis.pinned]))[0] for axis in space.axes if axis.pinned is not None
    }
    whole = replace(space, axes=tuple(replace(axis, pinned=None) for axis in space.axes), constraints=())
    points = whole.read_inside(
        [pinned | row for row in rows], "Row {} of the pool is not in the search space"
    )
    usable = ~space.misfits(points).any(1)
    if not usable.any():
        raise ValueError(f"No row of the pool has the values that the search space asks for: {pinned}.")
    if not space.system.met(points[usable]).any():
        raise ValueError("No row of the pool meets the constraints on its columns.")
    return points[usable]


def _domain(facts: Facts, pool: np.ndarray, sample: bool, tried: np.ndarray, joining: bool) -> SpaceDomain:
    """The domain that holds the ``pool``, and those of the ``n × d`` points ``tried`` that it lacks."""
    in_pool = set(keys(pool))
    first: dict[bytes, int] = {}
    for place, key in enumerate(keys(tried)):
        if key not in in_pool:
            first.setdefault(key, place)
    new = tried[list(first.values())]
    inside = facts.space.contains(new) & joining
    return SpaceDomain.of(facts, np.vstack([new[~inside], pool, new[inside]]), sample, int((~inside).sum()))
