"""One pure step: whether a run's data end it. Nothing here changes anything."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import torch

from botorch_vecopt.algorithms.base import Decision
from botorch_vecopt.constants import FULL_BREADTH, INFERRED_EVALUATIONS, REDUCIBLE_DOUBT, SEARCH_GROWTH
from botorch_vecopt.engine.run import Posterior, Run
from botorch_vecopt.engine.standing import Standing
from botorch_vecopt.engine.state import Plan
from botorch_vecopt.engine.survey import Survey, is_stagnant
from botorch_vecopt.inference.answer import best_answer
from botorch_vecopt.inference.context import Context
from botorch_vecopt.inference.stopping import Stop, certify
from botorch_vecopt.models.learning import Fit
from botorch_vecopt.order.pareto import weakly_above


@dataclass(frozen=True)
class Required:
    """The evaluations that must come before any stop."""

    new_arms: int = 0
    repeats: int = 0
    arms: tuple[int, ...] = ()
    closed: tuple[int, ...] = ()  # arms that need a repeat, and may not have it

    def __bool__(self) -> bool:
        return bool(self.new_arms or self.repeats or self.arms or self.closed)


@dataclass(frozen=True)
class Step:
    """What follows from a run. Each part is worked out on first use."""

    run: Run

    @cached_property
    def _decided(self) -> tuple[Posterior, Decision[Any]]:
        """A stop counts only under a fit that has seen all the data."""
        posterior = self.run.posterior()
        decision = self._decide(posterior.context)
        if decision.stop and (fresh := self.run.posterior(True, posterior.fit)).fit is not posterior.fit:
            return fresh, self._decide(fresh.context)
        return posterior, decision

    def _decide(self, context: Context) -> Decision[Any]:
        """The algorithm's decision. Late results undo a certificate only if they refute it."""
        algorithm = self.run.algorithm
        plan = self.run.state.plan
        state = plan.state or algorithm.state_type()
        if (
            plan.stop
            and plan.stop.basis == "posterior"
            and (kept := certify(context, plan.stop.answer, margin=False))
        ):
            return Decision(state, kept)
        return algorithm.decide(state, context)

    @property
    def posterior(self) -> Posterior:
        return self._decided[0]

    @property
    def decision(self) -> Decision[Any]:
        return self._decided[1]

    @cached_property
    def required(self) -> Required:
        """Once all is there for the pool, a space is explored until the certificate can speak for it."""
        run = self.run
        if run.is_searched and self._pool_is_certified and not self.survey.suffices:
            return Required(new_arms=math.ceil((SEARCH_GROWTH - 1) * len(run.ledger.distinct)))
        return self._required_for_pool

    @property
    def _pool_is_certified(self) -> bool:
        return not self._required_for_pool and self.decision.stop is not None

    @cached_property
    def _required_for_pool(self) -> Required:
        run = self.run
        unexplored = tuple(run.arms_that_are(Standing.UNEXPLORED)[:1].tolist())
        if not run.ready:
            return Required(new_arms=run.shortfall)
        stop = self.decision.stop
        if not stop and self.decision.answer is None and not np.isnan(run.problem.noise.variance).any():
            return Required(arms=unexplored)  # Rounds of elimination with known noise need no evidence.
        if stop and stop.basis == "heuristic":
            return Required()
        if stop and stop.basis == "theorem":
            return Required(arms=(*unexplored, *self._unproven(stop)))
        evidence = self.posterior.evidence()
        repeats = 0
        arms = list(unexplored)
        if run.surrogate.learns:
            repeats = run.design.lacking_repeats(evidence, run.data.resolution, final=bool(stop))
            arms += evidence.arms[evidence.unsure & run.available[evidence.arms]].tolist()
        if run.viability is not None:
            arms += run.viability.unconfirmed
        if stop:
            return self._required_for_certificate(stop, repeats, arms)
        return Required(repeats=repeats if self._can_repeat else 0, arms=tuple(arms))

    def _required_for_certificate(self, stop: Stop, repeats: int, arms: list[int]) -> Required:
        """What the posterior's ``stop`` needs, with the ``repeats`` and ``arms`` that are due anyway."""
        run = self.run
        design = run.design
        evidence = self.posterior.evidence()
        noise = run.problem.noise
        if run.domain.inferred and np.isnan(noise.variance).all() and noise.max_replicates is None:
            repeats = max(repeats, INFERRED_EVALUATIONS - run.records.count)
        lone = evidence.arms[:0]
        if run.surrogate.learns:
            lone = design.lone_values(evidence, self.posterior.fit, stop.answer)
        arms = [*arms, *lone[run.available[lone]].tolist(), *self._unproven(stop)]
        if run.surrogate.learns:
            arms += design.unrepeated_levels(evidence, arms)
        unseen = design.unseen_pairs(self._possible(stop), arms)
        breadth = design.lacking_breadth(evidence, run.data.resolution) - len(unseen)
        to_repeat = np.intersect1d(lone, stop.answer)
        if repeats and not self._can_repeat:
            to_repeat = stop.answer
            repeats = 0
        closed = np.intersect1d(to_repeat, run.arms_that_are(Standing.CLOSED))
        return Required(max(breadth, 0), repeats, tuple(dict.fromkeys(arms + unseen)), tuple(closed.tolist()))

    @property
    def _can_repeat(self) -> bool:
        return bool(self.run.available[self.posterior.evidence().arms].any())

    @cached_property
    def survey(self) -> Survey:
        return Survey.of(self.run, self.posterior)

    @cached_property
    def searched_out(self) -> bool:
        """Whether the search of a space has ceased to find anything, and yet it cannot be certified."""
        run = self.run
        if not (run.is_searched and self._due):
            return False
        if not run.design.untried:
            return not self.survey.suffices
        if len(run.ledger.distinct) < FULL_BREADTH:
            return False
        return not self.survey.suffices and is_stagnant(run, self.posterior)

    def _unproven(self, stop: Stop) -> list[int]:
        """The returned arms that must first succeed."""
        run = self.run
        arms = stop.answer
        if run.eligible is None:
            arms = np.intersect1d(arms, run.records.arms[run.records.unsuccessful])
        return arms[~run.evaluated[arms] & run.available[arms]].tolist()

    def _possible(self, stop: Stop) -> np.ndarray:
        """``K``: the arms that bounds and known metrics leave a chance to beat each returned one by ε."""
        run = self.run
        goal = run.guarantee.goal
        if goal.bounds is None or not len(stop.answer):
            return np.ones(len(run.domain), dtype=bool)
        mean = self.posterior.context.belief.mean
        measured = mean.new_tensor(run.problem.is_measured) > 0
        rows = goal.rows[: goal.num_facets]
        at_best = (rows * goal.bounds[:, None]).nan_to_num(nan=0, posinf=torch.inf, neginf=-torch.inf).amax(0)
        best = at_best[:, measured].sum(1) + mean[:, ~measured] @ rows[:, ~measured].T
        reach = mean[stop.answer] @ rows.T + goal.geometry.distance.axis
        return ~weakly_above(best, reach).any(1).cpu().numpy()

    @property
    def _due(self) -> bool:
        """Whether the data call for a decision."""
        plan = self.run.state.plan
        count = self.run.records.count
        last = count >= self.run.budget or not self.run.available.any()
        return plan.decided != count and (plan.is_due(count) or last) and self.run.ready

    @property
    def fit(self) -> Fit | None:
        """The newest hyperparameters, without fitting any for their own sake."""
        return self.posterior.fit if self._due else self.run.state.fit

    @cached_property
    def concluded(self) -> Run:
        """The run, with its stop recorded if the data so far end it."""
        run = self.run
        count = run.records.count
        if not (self._due and self.decision.stop) or self.required:
            return run
        stopped = Plan(self.decision.state, decided=count, stop=self.decision.stop)
        return run.following(stopped, fit=self.posterior.fit)

    @property
    def stop(self) -> Stop | None:
        """The final answer, if there is one."""
        plan = self.concluded.state.plan
        return plan.stop if plan.decided == self.run.records.count else None

    @cached_property
    def blocking(self) -> np.ndarray:
        """The closed arms whose repeats a certificate needs, once other evaluations can do little for it."""
        run = self.run
        closed = run.arms_that_are(Standing.CLOSED)
        if not (len(closed) and run.ready) or self.stop is not None:
            return closed[:0]
        if self.decision.stop:
            return np.array(self.required.closed, dtype=int)
        answer = self.decision.answer or best_answer(self.posterior.context)[0]
        shares = answer.doubt_about(closed)
        if shares.sum() < 1 - REDUCIBLE_DOUBT:
            return closed[:0]
        return closed[shares >= shares.max() * REDUCIBLE_DOUBT]

    @property
    def exhausted(self) -> bool:
        """Whether no evaluation is left that could say anything."""
        run = self.run
        if run.state.plan.requests and run.available.any():
            return False
        if not run.available.any() or not len(run.ranked) + len(run.arms_that_are(Standing.UNEXPLORED)):
            return True
        if len(self.blocking) or self.searched_out:
            return True
        if not (run.surrogate.learns and run.counts[run.available].all() and run.ready):
            return False
        return not (self.posterior.evidence().single.any() or self.required.arms or self.required.repeats)

    @property
    def done(self) -> bool:
        run = self.run
        return self.stop is not None or run.records.count >= run.budget or run.stalled or self.exhausted
