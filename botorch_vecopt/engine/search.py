"""When a growing domain is searched. Nothing here changes anything."""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from botorch_vecopt.constants import SEARCH_GROWTH
from botorch_vecopt.domains.base import Outlook
from botorch_vecopt.engine.run import Posterior, Run
from botorch_vecopt.engine.state import Plan
from botorch_vecopt.engine.step import Step
from botorch_vecopt.inference.context import Stream
from botorch_vecopt.problem.improvement import Improvement

_SEARCHES_BEFORE_STOP = 4


def next_step(run: Run, search: bool = False) -> Step:
    """The run's step. A growing domain is searched first.

    Its most promising points are sought for each plan. Its whole front is sought on a schedule, if ``search``
    asks for it, at the end of the budget, and before a stop.
    """
    state, count = run.state, run.ledger.count
    if not (run.domain.grows and run.surrogate.form == "smooth" and run.ready):
        return Step(run)
    if state.plan.stop is not None and state.plan.decided == count:
        return Step(run)
    if state.plan.stop is None:
        search |= count >= max(state.searched * SEARCH_GROWTH, state.searched + 4) or count >= run.budget
        refine, climb = search and count != state.searched, run.algorithm.climbs and state.plan.is_due(count)
        if refine or (climb and count < run.budget):
            run = _searched(run.following(state.plan, searched=count) if refine else run, None, refine, climb)
    for _ in range(_SEARCHES_BEFORE_STOP):
        step, first_new = Step(run), len(run.domain)
        if step.stop is None or len((run := _searched(step.concluded, step.stop.answer)).domain) == first_new:
            return step
    # The model keeps accepting each find unseen, so one of them is put to the test.
    return Step(run.following(Plan(requests=((first_new, None),), decided=count, due=count + 1)))


def _searched(run: Run, answer: np.ndarray | None, refine: bool = True, climb: bool = False) -> Run:
    posterior, domain = run.posterior(), run.domain
    outlook, generator = _outlook(run, posterior), posterior.context.generator(Stream.SEARCH)
    if refine:
        domain = domain.refined(outlook, run.guarantee.goal, run.ranked, answer, generator)
    if climb and len(taken := posterior.context.taken):
        improvement = Improvement.over(run.guarantee, outlook(domain.features[taken])[0])
        domain = domain.climbed(outlook, improvement, run.ranked, generator)
    plan = run.state.plan if domain is run.domain else Plan()
    return replace(run.following(plan, fit=posterior.fit), domain=domain)


def _outlook(run: Run, posterior: Posterior) -> Outlook:
    predict, viability = run.surrogate.predictor(run.data, posterior.evidence(), posterior.fit), run.viability

    def outlook(features: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        failing = np.zeros(len(features), dtype=bool)
        if viability is not None:
            failing = viability.nearer_to_failure(run.domain.one_hot(features).cpu().numpy())
        return *predict(features), torch.as_tensor(~failing, device=features.device)

    return outlook
