"""When a growing domain is searched. Nothing here changes anything."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from botorch_vecopt.constants import FAILURE_MARGIN, SEARCH_FAILURE_MARGIN, SEARCH_GROWTH
from botorch_vecopt.engine.run import Run
from botorch_vecopt.engine.state import Plan
from botorch_vecopt.engine.step import Step
from botorch_vecopt.engine.survey import outlook_of
from botorch_vecopt.inference.context import Stream
from botorch_vecopt.problem.improvement import Improvement

_SEARCHES_BEFORE_STOP = 4


def next_step(run: Run, search: bool = False) -> Step:
    """The run's step. A growing domain is searched first.

    Its most promising points are sought for each plan. Its whole front is sought on a schedule, if ``search``
    asks for it, at the end of the budget, and before a stop.
    """
    state = run.state
    count = run.records.count
    if not run.is_searched or (state.plan.stop is not None and state.plan.decided == count):
        return Step(run)
    if state.plan.stop is None:
        search |= count >= max(state.searched * SEARCH_GROWTH, state.searched + 4) or count >= run.budget
        refine = search and count != state.searched
        climb = run.algorithm.climbs and state.plan.is_due(count)
        if refine:
            run = _searched(run.following(state.plan, searched=count), None, refine, climb)
        elif climb and count < run.budget:
            run = _searched(run, None, refine, climb)
    for _ in range(_SEARCHES_BEFORE_STOP):
        step = Step(run)
        if step.stop is None:
            return step
        first_new = len(run.domain)
        # A short list need not cover the front, so for it a find must improve on the whole pool.
        run = _searched(step.concluded, step.stop.answer if run.guarantee.covers else run.ranked)
        if len(run.domain) == first_new:
            return step
    # The model keeps accepting each find unseen, so one of them is put to the test.
    return Step(run.following(Plan(requests=((first_new, None),), decided=count, due=count + 1)))


def with_held_arms(step: Step, held: Mapping[str, Any]) -> Step:
    """The step, once a growing domain has been searched for points with these parameters' values."""
    run = step.run
    if not run.domain.grows or step.done:
        return step
    generator = np.random.default_rng([run.problem.seed, run.records.count, run.state.asked])
    domain = run.domain.with_held_points(held, run.available & (run.counts == 0), generator)
    if domain is not run.domain:
        run = replace(run.following(Plan(), fit=step.fit), domain=domain)
    if run.is_searched and run.algorithm.climbs and domain.holding(held)[run.ranked].any():
        run = _searched(run, None, refine=False, climb=True, held=held)
    return step if run.domain is step.run.domain else Step(run)


def _searched(
    run: Run,
    answer: np.ndarray | None,
    refine: bool = True,
    climb: bool = False,
    held: Mapping[str, Any] | None = None,
) -> Run:
    posterior = run.posterior()
    goal = run.guarantee.goal
    generator = posterior.context.generator(Stream.SEARCH)
    domain = run.domain
    if refine:
        domain = domain.refined(
            outlook_of(run, posterior, FAILURE_MARGIN), goal, run.ranked, answer, generator
        )
    if climb and len(taken := posterior.context.taken):
        outlook = outlook_of(run, posterior, SEARCH_FAILURE_MARGIN)
        known = None if domain.known is None else domain.known[taken]
        improvement = Improvement.over(goal, outlook(domain.features[taken], known)[0])
        starts = run.ranked[domain.holding(held)[run.ranked]] if held else run.ranked
        domain = domain.climbed(outlook, improvement, starts, generator, held)
    plan = run.state.plan if domain is run.domain else Plan()
    return replace(run.following(plan, fit=posterior.fit), domain=domain)
