"""The run itself: when to design, refit, review, plan and stop. `Study` and Ax's node both drive it."""

from collections.abc import Callable
from dataclasses import asdict, dataclass, field, replace
from functools import cache, cached_property
from typing import Any

import numpy as np

from botorch_vecopt.algorithms import driver
from botorch_vecopt.algorithms.base import Request, Review, Situation, Stop
from botorch_vecopt.algorithms.driver import Progress
from botorch_vecopt.algorithms.scenarios import irrelevance
from botorch_vecopt.models.evidence import Evidence
from botorch_vecopt.models.learning import Fit
from botorch_vecopt.order.goal import Goal
from botorch_vecopt.order.pareto import nondominated
from botorch_vecopt.study.learner import Learner, learner_for, replicates_owed
from botorch_vecopt.study.ledger import Ledger
from botorch_vecopt.study.pool import Space
from botorch_vecopt.study.problem import Problem
from botorch_vecopt.study.units import carried_units, quartile_units, stand_in_units, stated_units

_OUTAGE = 100  # failures in a row that end a run, unless the pool is large
_OUT_OF_REACH = 4.0  # standard deviations behind the front, past which a set-aside arm cannot matter


@dataclass(frozen=True)
class Memory:
    """What a run carries from step to step, beside its data."""

    units: np.ndarray  # each metric's ε, or its scale where ε is 0; NaN until the data fix it
    fit: Fit | None = None
    progress: Progress = field(default_factory=Progress)
    asked: int = 0

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def from_dict(cls, data: dict[str, Any]) -> "Memory":
        progress = data["progress"]
        parts = {
            "plan": tuple(map(tuple, progress["plan"])),
            "stop": progress["stop"] and Stop(**progress["stop"]),
        }
        return cls(
            data["units"], data["fit"] and Fit(**data["fit"]), Progress(**progress | parts), data["asked"]
        )


@dataclass(frozen=True)
class View:
    """The data under one fit. Both the evidence and the belief are built on first use."""

    fit: Fit | None
    evidence: Callable[[], Evidence]
    situation: Situation


@dataclass(frozen=True)
class _Look:
    """The next move. It changes nothing until `Engine.ask` commits it, so reading a run never alters it."""

    view: View | None = None
    review: Review | None = None
    unexplored: int = 0
    unrepeated: int = 0
    unretried: tuple[int, ...] = ()

    @property
    def owes(self) -> bool:
        """Whether some evaluations must come before any stop."""
        return bool(self.unexplored or self.unrepeated or self.unretried)


class Engine:
    """Everything is a function of the problem, the space, the ledger and the memory."""

    def __init__(
        self, problem: Problem, space: Space, ledger: Ledger | None = None, memory: Memory | None = None
    ):
        self.problem, self.space = problem, space
        self.ledger = ledger or Ledger(len(problem.metrics))
        self.learner = learner_for(problem, space)
        self.memory = memory or Memory(stated_units(problem))
        default = max(10_000, 100 * space.size) if space.has_features else 1_000_000
        self.budget = problem.max_evaluations or default
        self._goal = cache(
            lambda *units: replace(problem.goal(np.array(units), space.values), full=space.sampled)
        )

    def __reduce__(self) -> tuple[Any, ...]:
        """Copies leave the caches behind, since these hold closures over this engine."""
        return Engine, (self.problem, self.space, self.ledger, self.memory)

    def changed(self, problem: Problem, space: Space) -> "Engine":
        """The same data under another problem or in a larger space, with a new fit and a new plan."""
        units = carried_units(self.memory.units, stated_units(self.problem), stated_units(problem))
        engine = Engine(problem, space, self.ledger, Memory(units, asked=self.memory.asked))
        engine.fix_units()
        return engine

    def tell(self, arms: np.ndarray, values: np.ndarray, errors: np.ndarray) -> None:
        ledger = self.ledger
        self.check_room(
            len(ledger.distinct) + len(set(arms[~np.isnan(values).all(1)].tolist()) - ledger.distinct)
        )
        before, set_aside = ledger.count, ledger.set_aside
        self._forget()
        ledger.record(arms, values, errors)
        if ledger.set_aside != set_aside:
            self.memory = replace(self.memory, progress=Progress())
        if (
            before < 256
            or before // 64 < ledger.count // 64 <= 128
            or ledger.count.bit_length() > before.bit_length()
        ):
            self.fix_units()

    def check_room(self, distinct: int) -> None:
        if distinct > self.learner.max_distinct:
            raise ValueError(
                f"This model takes {self.learner.max_distinct:,} distinct evaluated arms at most; these "
                f"results make {distinct:,}. To treat the arms as independent, give their number as the pool."
            )

    def cancel(self, arms: np.ndarray) -> None:
        self.ledger.cancel(arms)
        self._forget()

    def forget_last(self, count: int) -> None:
        """Take back the last ``count`` rows, which are failures."""
        self.ledger = self.ledger.head(self.ledger.count - count)
        self.memory = replace(self.memory, progress=Progress(self.memory.progress.state))
        self._forget()

    def _forget(self) -> None:
        for name in ("_look", "counts", "available", "resolution"):
            vars(self).pop(name, None)

    def fix_units(self) -> None:
        """Once the initial design is in, the data fix the units that were not given."""
        units = self.memory.units
        if np.isnan(units).any() and self.ready:
            self.memory = replace(self.memory, units=quartile_units(units, self.ledger.values))
            self._forget()

    @cached_property
    def resolution(self) -> np.ndarray:
        return stand_in_units(self.memory.units, self.ledger.values)

    @property
    def goal(self) -> Goal:
        return self._goal(*self.resolution)

    @cached_property
    def counts(self) -> np.ndarray:
        counts, tally = np.zeros(len(self.space.values), dtype=int), self.ledger.tally
        counts[tally.arms] = tally.counts.min(1)
        return counts

    @cached_property
    def available(self) -> np.ndarray:
        available = np.arange(len(self.space.values)) < self.space.size
        if len(self.ledger.distinct) >= self.learner.max_distinct:
            available &= np.isin(np.arange(len(available)), self.ledger.tally.arms)
        available[[*self.ledger.set_aside, *self.ledger.retired]] = False
        return available

    @property
    def set_aside(self) -> list[int]:
        """The arms that are not ranked. A retired arm stays ranked only if it is known exactly."""
        exact = (self.problem.noise.variance == 0).all()
        retired = {arm for arm in self.ledger.retired if not (exact and self.counts[arm])}
        return sorted(arm for arm in {*self.ledger.set_aside, *retired} if arm < self.space.size)

    @property
    def ranked(self) -> np.ndarray:
        set_aside = self.set_aside
        return self.space.ranked[~np.isin(self.space.ranked, set_aside)] if set_aside else self.space.ranked

    @property
    def informed(self) -> bool:
        """Whether there is an arm to rank, and a value of each metric."""
        return bool(len(self.ranked) and self.ledger.tally.counts.any(0).all())

    @property
    def ready(self) -> bool:
        """Whether the initial design is in."""
        return self.informed and not self._shortfall()

    def _shortfall(self) -> int:
        return self.learner.shortfall(self.ledger.tally, self.counts, self.available)

    def view(self, refit: bool, last: Fit | None = None) -> View:
        """The data now. With ``refit`` the fit has seen all of it; else it follows the schedule."""
        tally, resolution, learner, goal = self.ledger.tally, self.resolution, self.learner, self.goal
        fit = learner.refit(tally, resolution, last or self.memory.fit, refit)
        evidence = cache(lambda: learner.evidence(tally, resolution, fit))
        unknown = np.isnan(self.problem.noise.variance) & tally.plain()[0].any(0)
        situation = Situation(
            goal=goal,
            make_belief=lambda: learner.belief(evidence(), fit, goal),
            ranked=self.ranked,
            available=self.available,
            counts=self.counts,
            pending=list(self.ledger.pending),
            evaluations=self.ledger.count,
            seed=self.problem.seed,
            may_stop=self.ledger.count != self.memory.progress.reviewed,
            sample_means=type(learner) is Learner and not unknown.any(),
            asked=self.memory.asked,
        )
        return View(fit, evidence, situation)

    @cached_property
    def _look(self) -> _Look:
        if (unexplored := self._shortfall()) or not self.informed:
            return _Look(unexplored=unexplored)
        algorithm, progress = self.problem.algorithm, self.memory.progress
        view = self.view(refit=False)
        review = driver.review(algorithm, progress, view.situation)
        if review.stop and (fresh := self.view(refit=True, last=view.fit)).fit is not view.fit:
            view, review = fresh, driver.review(algorithm, progress, fresh.situation)
        final = review.stop is not None and review.stop.basis == "posterior"
        unretried: tuple[int, ...] = ()
        if review.stop and review.stop.basis != "heuristic":
            # An arm that has only ever failed is not returned before it has been tried again.
            tried = np.intersect1d(review.stop.answer, self.ledger.arms).tolist()
            doubtful = [arm for arm in tried if arm not in self.ledger.distinct and self.available[arm]]
            unretried = (*self._retries(view), *doubtful)
        if review.stop and not final:
            return _Look(view, review, unretried=unretried)
        unexplored = unrepeated = 0
        if np.isnan(self.problem.noise.variance).any():
            unrepeated = replicates_owed(
                self.learner, view.evidence(), self.ledger.tally, final, self.available
            )
        if final:
            wanted = (
                self.learner.breadth(view.evidence(), self.resolution) - view.evidence().seen.sum(0).min()
            )
            unexplored = max(min(int(wanted), int((self.counts[self.available] == 0).sum())), 0)
            unexplored = max(unexplored, len(self._holes(view.fit, self.counts > 0)))
        return _Look(view, review, unexplored, unrepeated, unretried)

    def _retries(self, view: View) -> tuple[int, ...]:
        """The arms that were set aside, have not been tried since, and could be on the front."""
        arms = np.intersect1d(self.ledger.unretried, self.space.ranked).astype(int)
        if not len(arms):
            return ()
        situation = replace(view.situation, ranked=np.concatenate([arms, self.ranked]))
        behind = irrelevance(*situation.scores, self.goal.num_facets)[: len(arms)].cpu().numpy()
        unknown = situation.belief.flat & (self.counts[arms] == 0)
        return tuple(arms[unknown | (behind < _OUT_OF_REACH)].tolist())

    def _holes(self, fit: Fit | None, taken: np.ndarray) -> list[int]:
        taken = taken | np.isin(np.arange(len(taken)), self.ledger.tally.arms)
        return self.learner.holes(fit, np.flatnonzero(taken), np.flatnonzero(self.available & ~taken))

    @property
    def stop(self) -> Stop | None:
        """The final answer, if the data so far end the run."""
        count, progress = self.ledger.count, self.memory.progress
        if progress.reviewed == count or not (progress.is_due(count) or count >= self.budget):
            return progress.stop
        look = self._look
        if not (look.view and look.review and look.review.stop) or look.owes:
            return None
        self.memory = replace(
            self.memory, fit=look.view.fit, progress=driver.stopped(look.review, look.view.situation)
        )
        return look.review.stop

    @property
    def stalled(self) -> bool:
        """Whether so many evaluations in a row have failed that nothing seems to work any more."""
        spell = self.ledger.spell
        if not self.ledger.distinct and len(self.ledger.suspects) >= self.available.sum() > 0:
            return True
        return spell.total() >= _OUTAGE and spell.total() >= min(3 * self.available.sum(), 10 * _OUTAGE)

    @property
    def exhausted(self) -> bool:
        """Whether no evaluation is left that could say anything."""
        if self.memory.progress.plan:
            return False
        if not self.available.any() or not len(self.ranked):
            return True
        view = self._look.view if self.counts[self.available].all() else None
        return view is not None and not view.evidence().single.any() and not self._look.unretried

    @property
    def done(self) -> bool:
        return self.stop is not None or self.ledger.count >= self.budget or self.stalled or self.exhausted

    def controls(self) -> np.ndarray:
        """The available arms, the likeliest to succeed first: their success shows that there is no outage."""
        arms, spell = np.flatnonzero(self.available), self.ledger.spell
        failures = np.bincount(list(spell.elements()), minlength=len(self.available))
        luck = np.random.default_rng([self.problem.seed, self.memory.asked]).random(len(arms))
        return arms[np.lexsort((luck, self.counts[arms] == 0, failures[arms]))]

    def _without_suspects(self, requests: list[Request]) -> list[Request]:
        """More failures of a suspect would say nothing. If no other result is to come, ask for a control."""
        suspects = self.ledger.suspects
        others = [request for request in requests if request[0] not in suspects]
        if others or not requests or self.ledger.pending:
            return others
        return [(int(self.controls()[0]), requests[0][1])]

    def ask(self, count: int, by_metric: bool = False) -> list[Request]:
        ledger = self.ledger
        count = min(count, self.budget - ledger.count - len(ledger.pending))
        if self.done or count <= 0:
            return []
        memory, progress = self.memory, self.memory.progress
        unfit = not by_metric and any(metric is not None for _, metric in progress.plan[:count])
        if progress.is_due(ledger.count) or len(progress.plan) < count or unfit:
            memory = self._planned(count, by_metric)
        progress = memory.progress
        if by_metric and any(metric is None for _, metric in progress.plan):
            metrics = range(len(self.problem.metrics))
            plan = tuple(
                (arm, m) for arm, metric in progress.plan for m in (metrics if metric is None else [metric])
            )
            progress = replace(progress, plan=plan, due=progress.due + len(plan) - len(progress.plan))
        progress, requests = progress.take(count)
        requests = self._without_suspects(self._within_limit(requests))
        self.memory = replace(memory, progress=progress, asked=memory.asked + len(requests))
        ledger.pending = ledger.pending + requests
        self._forget()
        return requests

    def _within_limit(self, requests: list[Request]) -> list[Request]:
        """The requests whose results the model will have room for."""
        ledger, limit = self.ledger, self.learner.max_distinct
        if len(ledger.distinct) + len(ledger.pending) + len(requests) <= limit:
            return requests
        new = list(dict.fromkeys(arm for arm, _ in ledger.pending + requests if arm not in ledger.distinct))
        beyond = set(new[int(limit) - len(ledger.distinct) :])
        return [request for request in requests if request[0] not in beyond]

    def _planned(self, count: int, by_metric: bool) -> Memory:
        look, memory, told = self._look, self.memory, self.ledger.count
        waiting = np.array([arm for arm, _ in self.ledger.pending], dtype=int)
        if look.view is None or look.review is None:
            arms = self._explore(max(look.unexplored - len(waiting), count), waiting)
            return replace(memory, progress=_plan_of(arms, memory.progress, told, look.unexplored))

        situation, review = look.view.situation, look.review
        memory = replace(memory, fit=look.view.fit)
        repeating = int((self.counts[waiting] > 0).sum())
        arms = self._explore(look.unexplored - (len(waiting) - repeating), waiting, look.view.fit)
        arms += self._repeat(look.view, look.unrepeated - repeating, waiting)
        arms += [arm for arm in look.unretried if arm not in waiting]
        if review.stop:
            if not look.owes:  # The rest of the plan is asked for, and then it stops.
                return replace(
                    memory, progress=replace(self.memory.progress, plan=self.memory.progress.plan[:count])
                )
            return replace(memory, progress=_plan_of(arms, memory.progress, told, len(arms)))
        owed: list[Request] = [(arm, None) for arm in arms]
        situation.pending = situation.pending + owed
        situation.costs = self.problem.costs if by_metric else None
        progress = Progress(review.state, (), told, told)
        if len(owed) < count:
            progress = driver.plan(self.problem.algorithm, review, situation, count - len(owed))
        if not (owed or progress.plan or len(waiting)):
            owed = [(arm, None) for arm in self._explore(count, waiting)]
        return replace(
            memory, progress=replace(progress, plan=(*owed, *progress.plan), due=progress.due + len(owed))
        )

    def _explore(self, count: int, waiting: np.ndarray, fit: Fit | None = None) -> list[int]:
        if count <= 0:
            return []
        taken = self.counts > 0
        taken[waiting] = True
        holes = self._holes(fit, taken)[:count]
        taken[holes] = True
        generator = np.random.default_rng([self.problem.seed, self.ledger.count, self.memory.asked])
        free = np.flatnonzero(self.available & ~taken)
        if self.ledger.spell:  # Arms that have just failed go last.
            free = self.controls()[~taken[self.controls()]]
        return holes + self.learner.explore(np.flatnonzero(taken), free, count - len(holes), generator)

    def _repeat(self, view: View, count: int, waiting: np.ndarray) -> list[int]:
        """Repeats go to the best arms, where they help the answer too."""
        if count <= 0:
            return []
        evidence = view.evidence()
        arms = evidence.arms[self.available[evidence.arms]]
        scores = self.goal.scores(view.situation.belief.mean[arms])[:, : self.goal.num_facets]
        lead = self.goal.geometry.lead(scores[:, None], scores[nondominated(scores)]).amax(1).cpu().numpy()
        counts = self.counts + np.bincount(waiting, minlength=len(self.counts))
        return arms[np.resize(np.lexsort((lead.round(6), counts[arms])), count if len(arms) else 0)].tolist()


def _plan_of(arms: list[int], progress: Progress, told: int, needed: int) -> Progress:
    return Progress(progress.state, tuple((arm, None) for arm in arms), told, told + min(needed, len(arms)))
