"""One pure step: whether a run's data end it. Nothing here changes anything."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from botorch_vecopt.algorithms.base import Decision
from botorch_vecopt.constants import SURE
from botorch_vecopt.engine.run import Posterior, Run
from botorch_vecopt.engine.state import Plan
from botorch_vecopt.inference.contenders import irrelevance
from botorch_vecopt.inference.context import Context
from botorch_vecopt.inference.stopping import Stop, certify
from botorch_vecopt.models.learning import Fit


@dataclass(frozen=True)
class Owed:
    """The evaluations that must come before any stop."""

    new_arms: int = 0
    repeats: int = 0
    arms: tuple[int, ...] = ()

    def __bool__(self) -> bool:
        return bool(self.new_arms or self.repeats or self.arms)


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
        algorithm, plan = self.run.algorithm, self.run.state.plan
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
    def owed(self) -> Owed:
        run = self.run
        if not run.ready:
            return Owed(new_arms=run.shortfall)
        stop = self.decision.stop
        if not stop and self.decision.answer is None and not np.isnan(run.problem.noise.variance).any():
            return Owed()  # Rounds of elimination with known noise need no evidence folded for this.
        if stop and stop.basis != "posterior":
            return Owed(arms=self._retries(stop) if stop.basis == "theorem" else ())
        evidence, fit, design = self.posterior.evidence(), self.posterior.fit, run.design
        repeats, arms = 0, []
        if run.surrogate.learns:
            repeats = design.lacking_repeats(evidence, run.data.resolution, final=bool(stop))
            repeats *= bool(run.available[evidence.arms].any())
            arms = evidence.arms[evidence.unsure & run.available[evidence.arms]].tolist()
        arms += run.viability.unconfirmed if run.viability else []
        if not stop:
            return Owed(0, repeats, tuple(arms))
        if run.surrogate.learns:
            arms += design.lone_values(evidence, fit, stop.answer).tolist()
        breadth = max(design.lacking_breadth(evidence, run.data.resolution), len(self.holes(run.counts > 0)))
        return Owed(breadth, repeats, tuple(dict.fromkeys([*arms, *self._retries(stop)])))

    def holes(self, taken: np.ndarray) -> list[int]:
        """See `Design.holes`."""
        return self.run.design.holes(
            self.run.surrogate.finest_scales(self.run.data, self.posterior.fit), taken
        )

    def _retries(self, stop: Stop) -> tuple[int, ...]:
        """Returned arms that must first succeed, and set-aside ones that deserve their last try."""
        run, ledger = self.run, self.run.ledger
        unproven = (
            stop.answer
            if run.eligible is not None
            else np.intersect1d(stop.answer, ledger.arms[ledger.failed])
        )
        doubtful = [arm for arm in unproven.tolist() if not run.evaluated[arm] and run.available[arm]]
        arms = np.setdiff1d(np.intersect1d(ledger.unretried, run.domain.ranked), run.withheld).astype(int)
        if run.viability is not None:  # Their failing neighbours confirm them.
            arms = np.setdiff1d(arms, run.viability.broken)
        if len(arms):
            context = replace(self.posterior.context, ranked=np.concatenate([arms, run.ranked]))
            behind = irrelevance(*context.scores, context.goal.num_facets)[: len(arms)].cpu().numpy()
            arms = arms[(behind < SURE) | (context.belief.flat & (run.counts[arms] == 0))]
        return (*arms.tolist(), *doubtful)

    @property
    def _due(self) -> bool:
        """Whether the data call for a decision."""
        plan, count = self.run.state.plan, self.run.ledger.count
        last = count >= self.run.budget or not self.run.available.any()
        return plan.decided != count and (plan.is_due(count) or last) and self.run.ready

    @property
    def fit(self) -> Fit | None:
        """The newest hyperparameters, without fitting any for their own sake."""
        return self.posterior.fit if self._due else self.run.state.fit

    @cached_property
    def concluded(self) -> Run:
        """The run, with its stop recorded if the data so far end it."""
        run, count = self.run, self.run.ledger.count
        if not (self._due and self.decision.stop) or self.owed:
            return run
        stopped = Plan(self.decision.state, decided=count, stop=self.decision.stop)
        return run.following(stopped, fit=self.posterior.fit)

    @property
    def stop(self) -> Stop | None:
        """The final answer, if there is one."""
        plan = self.concluded.state.plan
        return plan.stop if plan.decided == self.run.ledger.count else None

    @property
    def exhausted(self) -> bool:
        """Whether no evaluation is left that could say anything."""
        run = self.run
        if run.state.plan.requests and run.available.any():
            return False
        if not run.available.any() or not len(run.ranked):
            return True
        if not (run.surrogate.learns and run.counts[run.available].all() and run.ready):
            return False
        return not self.posterior.evidence().single.any() and not self.owed.arms

    @property
    def done(self) -> bool:
        run = self.run
        return self.stop is not None or run.ledger.count >= run.budget or run.stalled or self.exhausted
