"""How far a certificate is, by playing the run forward on draws from its belief."""

import math
from dataclasses import replace

import numpy as np
import torch
from scipy.special import ndtri

from botorch_vecopt import constants
from botorch_vecopt.engine.planning import next_requests
from botorch_vecopt.engine.run import Run
from botorch_vecopt.engine.step import Step
from botorch_vecopt.inference.contenders import irrelevance
from botorch_vecopt.inference.context import Context, Stream
from botorch_vecopt.observations.evidence import Evidence
from botorch_vecopt.problem.goal import deviations
from botorch_vecopt.surrogates.beliefs.base import root
from botorch_vecopt.surrogates.choice import surrogate_for

_GROWTH, _MAX_BATCHES, _LEAST_BATCH = 0.4, 24, 8
# A play may cost as much as one batch at this many distinct arms. The cost grows with their square.
_MANY_ARMS = 300
_UNLIMITED = 2**62


def forecast(step: Step) -> tuple[float, float]:
    """An 80% range for the further evaluations until the run stops, whatever its budget."""
    if step.stop is not None:
        return 0, 0
    if step.exhausted:
        return math.inf, math.inf
    run, count = step.run, step.run.ledger.count
    # The user's model would be too slow to refit so often, or cannot be refitted at all.
    surrogate = surrogate_for(run.algorithm.needs, run.domain)
    state = replace(run.state, fit=step.fit) if surrogate == run.surrogate else run.state.unfitted()
    run = replace(
        run, problem=replace(run.problem, max_evaluations=_UNLIMITED), surrogate=surrogate, state=state
    )
    if not run.ready:
        raise ValueError(
            f"A forecast needs the initial design: evaluate {max(run.shortfall, 1)} more arms first."
        )
    posterior = run.posterior(refit=True)
    run, context = run.following(run.state.reopened().plan, fit=posterior.fit), posterior.context
    belief, generator = context.belief.unwidened(), context.generator(Stream.FORECAST)
    arms = context.tensor(np.arange(len(run.domain)))
    measured = run.problem.is_measured
    truths = belief.mean + belief.sampler(arms)(constants.FORECAST_DRAWS, generator)
    truths = (truths if context.goal.bounds is None else truths.clamp(*context.goal.bounds))[..., measured]
    noise = root(belief.expected_noise(arms)[:, measured][..., measured])
    # 2 × draws: the log totals between which each play stopped
    ends = np.log([_played(run, posterior.evidence(), truth, noise, generator) for truth in truths]).T
    room = run.room(())
    most = math.inf if room is None or run.domain.grows else int(room[run.available].sum())
    if np.isinf(ends).any():
        return min(max(math.floor(np.exp(ends.min().clip(max=40))) - count, 1), most), most
    totals, within = ends.mean(0), (ends[1] - ends[0]).mean() / math.sqrt(12)
    spread = constants.FORECAST_WIDTH * math.hypot(totals.std(ddof=1), within, constants.FORECAST_ERROR)
    low, high = np.exp(totals.mean() + np.array([-spread, spread])) - count
    if not noise.any():
        high = min(high, run.design.untried)
    high = max(math.ceil(min(high, most)), 1)
    return min(max(math.floor(low), 1), high), high


def _played(
    run: Run, evidence: Evidence, truth: torch.Tensor, noise: torch.Tensor, generator: np.random.Generator
) -> tuple[float, float]:
    """The counts between which the run stops, given a ``K × T`` truth and ``K × T × T`` noise factors."""
    ledger = run.ledger.head(run.ledger.count)
    ledger.pending, run = [], replace(run, ledger=ledger)
    means, factors, before = truth.cpu().numpy(), noise.cpu().numpy(), ledger.count
    limit, work = ledger.count * (1 + _GROWTH) ** _MAX_BATCHES, 0.0
    while not (step := Step(run)).done:
        work += (run.surrogate.form == "smooth") * (len(ledger.distinct) / _MANY_ARMS) ** 2
        if work > 1:
            rest = _to_settle(step.posterior.context)
            return ledger.count + constants.LEAST_SETTLED * rest, ledger.count + rest
        state, requests = next_requests(step, max(int(_GROWTH * ledger.count), _LEAST_BATCH), by_metric=False)
        if ledger.count > limit or not requests:
            return ledger.count, math.inf
        arms, before = np.array([arm for arm, _ in requests]), ledger.count
        values = means[arms] + (factors[arms] @ generator.standard_normal((*means[arms].shape, 1)))[..., 0]
        values = np.where(evidence.source == "rate", generator.random(values.shape) < means[arms], values)
        errors = np.where(evidence.source == "errors", np.linalg.norm(factors[arms], axis=-1), np.nan)
        block = -1 if evidence.shared is None else int(ledger.blocks.max()) + 1  # Each batch is a new one.
        offset = (
            np.sqrt(evidence.offset) * generator.standard_normal(len(evidence.offset)) if block >= 0 else 0
        )
        ledger.record(arms, values + offset * (evidence.source != "rate"), errors, block)
        run = replace(run, state=state)
    return (before, ledger.count) if step.stop else (ledger.count, math.inf)


def _to_settle(context: Context) -> float:
    """The evaluations that would measure each arm still in doubt, on its own, to half its tolerance."""
    goal, arms = context.goal, context.ranked
    noise = deviations(context.belief.expected_noise(context.tensor(arms)), goal.rows)
    tolerances = torch.cat([goal.lead, goal.constraint_slack])
    repeats = (2 * noise.clamp_min(constants.TINY) / tolerances).amax(1).square().ceil().cpu().numpy()
    doubtful = (irrelevance(*context.scores, goal.num_facets) < -ndtri(goal.delta)).cpu().numpy()
    return float((repeats - context.counts[arms]).clip(0)[doubtful].sum())
