"""The next requests: what is required first, and then the algorithm's. Nothing here changes anything."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np
from torch import Tensor

from botorch_vecopt.algorithms.base import State
from botorch_vecopt.constants import CONTROL_AFTER
from botorch_vecopt.engine.run import Run
from botorch_vecopt.engine.state import Plan, RunState
from botorch_vecopt.engine.step import Step
from botorch_vecopt.inference.allowance import Allowance, Batch, Request
from botorch_vecopt.order.pareto import nondominated


def next_requests(
    step: Step, count: int, by_metric: bool = False, among: np.ndarray | None = None
) -> tuple[RunState, list[Request]]:
    """Up to ``count`` requests, and the state after them.

    With ``by_metric`` each is for one metric. ``among`` is a ``K`` mask of the arms to choose from.
    """
    run = step.run
    count = min(count, run.budget_left)
    if step.done or count <= 0:
        return step.concluded.state, []
    state = run.state
    allowance = _allowance(run, among)
    if not _serves(state.plan, run, allowance, count, by_metric):
        plan = _Planner(step, allowance, count, by_metric, looks_ahead=among is None).plan()
        if among is not None:  # What was held for these must not hold for later ones.
            plan = replace(plan, requests=plan.requests[:count])
        state = replace(state, plan=plan, fit=step.posterior.fit if run.ready else state.fit)
    plan = _by_metric(state.plan, len(run.problem.measured)) if by_metric else state.plan
    requests = list(plan.requests[:count])
    plan = replace(plan, requests=plan.requests[count:], stop=None)
    return replace(state, plan=plan, asked=state.asked + len(requests)), requests


def _allowance(run: Run, among: np.ndarray | None) -> Allowance:
    ledger = run.ledger
    permitted = run.available.copy()
    permitted[list(ledger.suspects)] = False
    if ledger.streak and (_needs_control(run) or not run.records.pending):
        permitted[run.controls()[:1]] = True
    if among is not None:
        permitted &= among
    allowance = Allowance(permitted, run.replicates_left)
    if ledger.failures:
        allowance = replace(allowance, one_at_a_time=run.counts == 0)
    if len(run.domain) > run.max_arms:
        unseen = np.ones(len(run.domain), dtype=bool)
        unseen[ledger.tally.arms] = False
        allowance = replace(allowance, unseen=unseen, new_arms=run.max_arms - len(ledger.distinct))
    return allowance


def _needs_control(run: Run) -> bool:
    """Whether so many have failed in a row that an arm must show whether anything works."""
    return run.ledger.streak.total() >= CONTROL_AFTER


def _serves(plan: Plan, run: Run, allowance: Allowance, count: int, by_metric: bool) -> bool:
    """Whether the next ``count`` requests can come from this plan."""
    requests = plan.requests[:count]
    if plan.is_due(run.records.count) or len(requests) < count or _needs_control(run):
        return False
    if not by_metric and any(metric is not None for _, metric in requests):
        return False
    return Batch(allowance, run.records.pending).extend(requests)


def _by_metric(plan: Plan, num_metrics: int) -> Plan:
    """The plan, with each request for a whole arm split into one for each metric."""
    requests: list[Request] = []
    for arm, metric in plan.requests:
        metrics = range(num_metrics) if metric is None else [metric]
        requests += [(arm, each) for each in metrics]
    return replace(plan, requests=tuple(requests), due=plan.due + len(requests) - len(plan.requests))


class _Planner:
    """Fills one `Batch`, for at least ``count`` requests if there are so many to make."""

    def __init__(
        self, step: Step, allowance: Allowance, count: int, by_metric: bool, looks_ahead: bool
    ) -> None:
        self._step = step
        self._run = step.run
        self._allowance = allowance
        self._count = count
        self._by_metric = by_metric
        self._looks_ahead = looks_ahead
        self._batch = Batch(allowance, step.run.records.pending)
        self._available = allowance.permitted
        self._waiting = np.array([arm for arm, _ in step.run.records.pending], dtype=int)

    def plan(self) -> Plan:
        run = self._run
        told = run.records.count
        state = run.state.plan.state
        required = self._step.required
        if _needs_control(run):
            self._add_arms(run.controls()[:1])
        if not run.ready:
            self._add_arms(self._untried(max(required.new_arms - len(self._waiting), self._lacking)))
            self._add_last_resort()
            requests = tuple(self._batch.requests)
            return Plan(state, requests, told, told + min(required.new_arms, len(requests)))
        self._add_required()
        if not self._step.decision.stop:
            state = self._add_proposed()
        elif not required:  # The rest of the plan is asked for, and then it stops.
            self._batch.extend(run.state.plan.requests[: self._count])
            return replace(run.state.plan, requests=tuple(self._batch.requests))
        elif self._new_block is not None:  # An arm alone in its block says nothing.
            self._add_arms(self._repeats(self._lacking, self._batch.requests))
        self._add_last_resort()
        requests = tuple(self._batch.requests)
        return Plan(state, requests, told, told + len(requests))

    @property
    def _lacking(self) -> int:
        return self._count - len(self._batch.requests)

    def _add_arms(self, arms: Iterable[int]) -> None:
        self._add((int(arm), None) for arm in arms)

    def _add(self, requests: Iterable[Request]) -> None:
        """In a fixed pool, an untried arm among failures is approached from the side that works."""
        run = self._run
        if run.viability is None or run.domain.grows:
            self._batch.extend(requests)
            return
        untried = self._available.copy()
        untried[run.records.arms] = False
        untried[self._waiting] = False
        untried[[arm for arm, _ in self._batch.requests]] = False
        for arm, metric in requests:
            if run.available[arm] and not run.counts[arm]:
                arm = run.viability.approach(arm, np.flatnonzero(untried))
            untried[arm] = False
            self._batch.add(arm, metric)

    def _add_required(self) -> None:
        """What is pending counts towards it."""
        required = self._step.required
        repeating = int((self._run.counts[self._waiting] > 0).sum())
        self._add_arms(self._untried(required.new_arms - (len(self._waiting) - repeating), required.arms))
        arms = [arm for arm in required.arms if arm not in self._waiting]
        self._add_arms(arms)
        repeating += int((self._run.counts[arms] > 0).sum())
        self._add_arms(self._repeats(required.repeats - repeating, self._batch.requests))

    def _add_proposed(self) -> State:
        """The algorithm's requests. It numbers the metrics among all, and the records among the measured."""
        run = self._run
        problem = run.problem
        decision = self._step.decision
        count = self._lacking
        if count <= 0 or not self._available.any():
            return decision.state
        columns = np.flatnonzero(problem.is_measured).tolist()
        pending = [*run.records.pending, *self._batch.requests]
        allowance = self._allowance
        if allowance.replicates is not None:
            allowance = replace(allowance, replicates=problem.widened(allowance.replicates))
        context = replace(
            self._step.posterior.context,
            available=self._available,
            allowance=allowance,
            pending=tuple((arm, None if metric is None else columns[metric]) for arm, metric in pending),
            costs=problem.widened(problem.costs, 1)
            if self._by_metric and problem.costs is not None
            else None,
            offset=self._new_block if len(pending) + count > 1 else None,
        )
        # A batch that is a block of its own is planned by itself.
        if self._looks_ahead and context.offset is None:
            count *= max(1, run.algorithm.lookahead(decision, context) // count)
        state, proposed = run.algorithm.propose(decision, context, count)
        self._add((arm, None if metric is None else columns.index(metric)) for arm, metric in proposed)
        return state

    def _add_last_resort(self) -> None:
        """A run that is neither done nor waiting must ask for something."""
        run = self._run
        if len(self._waiting):
            return
        if not self._batch.requests and run.ledger.streak:  # Only a success can end a streak.
            self._add_arms(run.controls()[:1])
        if not self._batch.requests:
            self._add_arms(self._untried(self._count))
        if not self._batch.requests and run.ready and run.problem.noise.max_replicates is not None:
            self._add_arms(self._repeats(self._count))

    @property
    def _new_block(self) -> Tensor | None:
        """If each batch is a block of its own: the ``T`` variances of its offset."""
        if not self._run.ledger.blocked:
            return None
        evidence = self._step.posterior.evidence()
        if evidence.shared is None or evidence.paired:
            return None
        return self._step.posterior.context.tensor(self._run.problem.widened(evidence.offset))

    def _untried(self, count: int, beside: Sequence[int] = ()) -> list[int]:
        """Up to ``count`` arms that are neither evaluated, pending nor ``beside`` them."""
        if count <= 0:
            return []
        run = self._run
        taken = run.counts > 0
        taken[self._waiting] = True
        taken[list(beside)] = True
        # Arms that have just failed go last.
        free = run.controls() if run.ledger.streak else np.flatnonzero(run.available)
        free = free[self._available[free] & ~taken[free]]
        generator = np.random.default_rng([run.problem.seed, run.records.count, run.state.asked])
        return run.design.explore(np.flatnonzero(taken), free, count, generator)

    def _repeats(self, count: int, beside: Iterable[Request] = ()) -> list[int]:
        """Repeats go to the best arms, where they help the answer too."""
        if count <= 0:
            return []
        posterior = self._step.posterior
        arms = posterior.evidence().arms
        arms = arms[self._available[arms]]
        if not len(arms):
            return []
        goal = posterior.context.goal
        scores = goal.scores(posterior.context.belief.typical().mean[arms])[:, : goal.num_facets]
        gaps = goal.geometry.lead(scores[:, None], scores[nondominated(scores)]).amax(1).cpu().numpy()
        coming = np.array([*self._waiting, *(arm for arm, _ in beside)], dtype=int)
        counts = self._run.counts + np.bincount(coming, minlength=len(self._run.counts))
        return arms[np.resize(np.lexsort((gaps.round(6), counts[arms])), count)].tolist()
