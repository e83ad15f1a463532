"""The next requests: what is owed first, and then the algorithm's. Nothing here changes anything."""

from dataclasses import replace

import numpy as np
from torch import Tensor

from botorch_vecopt.algorithms.base import State
from botorch_vecopt.constants import CONTROL_AFTER
from botorch_vecopt.engine.run import Run
from botorch_vecopt.engine.state import Plan, RunState
from botorch_vecopt.engine.step import Step
from botorch_vecopt.inference.context import Request
from botorch_vecopt.order.pareto import nondominated


def next_requests(step: Step, count: int, by_metric: bool) -> tuple[RunState, list[Request]]:
    """Up to ``count`` requests, and the state after them. With ``by_metric`` each is for one metric."""
    run, ledger = step.run, step.run.ledger
    state, count = run.state, min(count, run.budget - ledger.count - len(ledger.pending))
    if step.done or count <= 0:
        return step.concluded.state, []
    unfit = not by_metric and any(metric is not None for _, metric in state.plan.requests[:count])
    unfit |= len(_within_replicates(run, list(state.plan.requests))) < len(state.plan.requests)
    if state.plan.is_due(ledger.count) or len(state.plan.requests) < count or unfit:
        plan = _plan(step, count, by_metric)
        requests = _within_replicates(run, list(plan.requests))
        plan = replace(plan, requests=tuple(requests), due=plan.due - len(plan.requests) + len(requests))
        state = replace(state, plan=plan, fit=step.posterior.fit if run.ready else state.fit)
    plan = _by_metric(state.plan, len(run.problem.measured)) if by_metric else state.plan
    requests = _without_suspects(run, _within_limit(run, _approaching(run, list(plan.requests[:count]))))
    plan = replace(plan, requests=plan.requests[count:], stop=None)
    return replace(state, plan=plan, asked=state.asked + len(requests)), requests


def _plan(step: Step, count: int, by_metric: bool) -> Plan:
    run, owed, told = step.run, step.owed, step.run.ledger.count
    earlier, waiting = run.state.plan, np.array([arm for arm, _ in run.ledger.pending], dtype=int)
    if not run.ready:
        arms = _explore(step, max(owed.new_arms - len(waiting), count), waiting)
        return Plan(earlier.state, _whole(arms), told, told + min(owed.new_arms, len(arms)))

    repeating = int((run.counts[waiting] > 0).sum())
    arms = _explore(step, owed.new_arms - (len(waiting) - repeating), waiting, fill_holes=True)
    arms += _repeat(step, owed.repeats - repeating, waiting)
    arms += [arm for arm in owed.arms if arm not in waiting]
    if step.decision.stop:
        if not owed:  # The rest of the plan is asked for, and then it stops.
            return replace(earlier, requests=earlier.requests[:count])
        if _new_block(step) is not None:  # An arm alone in its block says nothing.
            arms += _repeat(step, count - len(arms), np.append(waiting, arms).astype(int))
        return Plan(earlier.state, _whole(arms), told, told + len(arms))

    state, requests = step.decision.state, _whole(arms)
    if (left := count - len(requests)) > 0:
        state, proposed = _proposed(step, requests, left, by_metric)
        requests += proposed
    if not (requests or len(waiting)):
        finite = run.problem.noise.max_replicates is not None
        requests = _whole(_explore(step, count, waiting) or _repeat(step, count * finite, waiting))
    return Plan(state, requests, told, told + len(requests))


def _proposed(
    step: Step, owed: tuple[Request, ...], count: int, by_metric: bool
) -> tuple[State, tuple[Request, ...]]:
    """The algorithm's requests. It numbers the metrics among all, and the ledger among the measured ones."""
    run, context = step.run, step.posterior.context
    problem, columns = run.problem, np.flatnonzero(run.problem.is_measured).tolist()
    pending = context.pending + owed
    offset = _new_block(step) if len(pending) + count > 1 else None
    context = replace(
        context,
        pending=tuple((arm, None if metric is None else columns[metric]) for arm, metric in pending),
        costs=problem.widened(problem.costs, 1) if by_metric and problem.costs is not None else None,
        room=run.room(pending),
        offset=offset,
    )
    # A batch that is a block of its own is planned by itself.
    batches = max(1, run.algorithm.lookahead(step.decision, context) // count) if offset is None else 1
    state, proposed = run.algorithm.propose(step.decision, context, count * batches)
    return state, tuple((arm, None if metric is None else columns.index(metric)) for arm, metric in proposed)


def _new_block(step: Step) -> Tensor | None:
    """If each batch is a block of its own: the ``T`` variances of its offset."""
    evidence = None if step.run.ledger.tally.blocks is None else step.posterior.evidence()
    if evidence is None or evidence.shared is None or evidence.paired:
        return None
    return step.posterior.context.tensor(step.run.problem.widened(evidence.offset))


def _whole(arms: list[int]) -> tuple[Request, ...]:
    return tuple((arm, None) for arm in arms)


def _by_metric(plan: Plan, num_metrics: int) -> Plan:
    requests = tuple(
        (arm, each)
        for arm, metric in plan.requests
        for each in (range(num_metrics) if metric is None else [metric])
    )
    return replace(plan, requests=requests, due=plan.due + len(requests) - len(plan.requests))


def _explore(step: Step, count: int, waiting: np.ndarray, fill_holes: bool = False) -> list[int]:
    """Up to ``count`` arms that are neither evaluated nor ``waiting``."""
    if count <= 0:
        return []
    run = step.run
    taken = run.counts > 0
    taken[waiting] = True
    holes = step.holes(taken)[:count] if fill_holes else []
    taken[holes] = True
    # Arms that have just failed go last.
    free = run.controls() if run.ledger.spell else np.flatnonzero(run.available)
    generator = np.random.default_rng([run.problem.seed, run.ledger.count, run.state.asked])
    return holes + run.design.explore(
        np.flatnonzero(taken), free[~taken[free]], count - len(holes), generator
    )


def _repeat(step: Step, count: int, waiting: np.ndarray) -> list[int]:
    """Repeats go to the best arms, where they help the answer too."""
    if count <= 0:
        return []
    run, context, arms = step.run, step.posterior.context, step.posterior.evidence().arms
    arms, goal = arms[run.available[arms]], context.goal
    if not len(arms):
        return []
    scores = goal.scores(context.belief.typical().mean[arms])[:, : goal.num_facets]
    gaps = goal.geometry.lead(scores[:, None], scores[nondominated(scores)]).amax(1).cpu().numpy()
    counts = run.counts + np.bincount(waiting, minlength=len(run.counts))
    return arms[np.resize(np.lexsort((gaps.round(6), counts[arms])), count)].tolist()


def _approaching(run: Run, requests: list[Request]) -> list[Request]:
    """Near a failing region, arms that have not succeeded are approached with care, and one try at a time."""
    if run.viability is None:
        return requests
    asked, kept = {arm for arm, _ in run.ledger.pending}, []
    untried = run.available.copy()
    untried[run.ledger.arms] = untried[list(asked)] = False
    for arm, metric in requests:
        if not run.counts[arm]:
            if run.available[arm] and not run.domain.grows:
                arm = run.viability.approach(arm, np.flatnonzero(untried))
            if metric is None and arm in asked:
                continue
            asked.add(arm)
            untried[arm] = False
        kept.append((arm, metric))
    return kept


def _within_limit(run: Run, requests: list[Request]) -> list[Request]:
    """The requests whose results the surrogate will have room for."""
    ledger = run.ledger
    if len(ledger.distinct) + len(ledger.pending) + len(requests) <= run.max_arms:
        return requests
    new = list(dict.fromkeys(arm for arm, _ in ledger.pending + requests if arm not in ledger.distinct))
    beyond = set(new[int(run.max_arms) - len(ledger.distinct) :])
    return [request for request in requests if request[0] not in beyond]


def _within_replicates(run: Run, requests: list[Request]) -> list[Request]:
    """The requests for which an arm has evaluations left, in each metric that they ask for."""
    ledger, limit = run.ledger, run.problem.noise.max_replicates
    if limit is None:
        return requests
    counts, kept = run.used.copy(), []
    for index, (arm, metric) in enumerate(ledger.pending + requests):
        own = counts[arm] if metric is None else counts[arm, metric : metric + 1]
        if own.min() < limit:
            own += 1
            kept += [(arm, metric)] * (index >= len(ledger.pending))
    return kept


def _without_suspects(run: Run, requests: list[Request]) -> list[Request]:
    """More failures of a suspect would say nothing. Only a success can end a spell, so ask for a control."""
    ledger, suspects = run.ledger, run.ledger.suspects
    if run.viability is not None:  # Near a failing region, one failure in each spell is enough.
        suspects |= {arm for arm in ledger.spell if not run.counts[arm]}
    others = [request for request in requests if request[0] not in suspects]
    stuck = not (others or ledger.pending)
    if requests and (stuck or ledger.spell.total() >= CONTROL_AFTER):
        return [(int(run.controls()[0]), requests[0][1]), *others[: len(requests) - 1]]
    return others
