"""How far a certificate is, by playing the run forward on draws from its belief."""

import math
from dataclasses import replace

import numpy as np
import torch
from scipy.special import ndtri, stdtrit

from botorch_vecopt import constants
from botorch_vecopt.engine.planning import next_requests
from botorch_vecopt.engine.run import Run
from botorch_vecopt.engine.step import Step
from botorch_vecopt.inference.contenders import irrelevance
from botorch_vecopt.inference.context import Context, Stream
from botorch_vecopt.observations.evidence import Evidence
from botorch_vecopt.problem.goal import deviations
from botorch_vecopt.problem.problem import UNLIMITED
from botorch_vecopt.surrogates.beliefs.base import root
from botorch_vecopt.surrogates.choice import surrogate_for

_GROWTH, _MAX_BATCHES, _LEAST_BATCH = 0.4, 24, 8
# A play may cost as much as one batch at this many distinct arms. The cost grows with their square.
_MANY_ARMS = 300


def forecast(step: Step) -> tuple[float, float]:
    """An 80% range for the further evaluations until the run stops, whatever its budget."""
    if step.stop is not None:
        return 0, 0
    if step.exhausted:
        return math.inf, math.inf
    run = step.run
    count = run.records.count
    # The user's model would be too slow to refit so often, or cannot be refitted at all.
    surrogate = surrogate_for(run.algorithm.needs, run.domain)
    state = replace(run.state, fit=step.fit) if surrogate == run.surrogate else run.state.unfitted()
    problem = replace(run.problem, max_evaluations=UNLIMITED)
    run = replace(run, problem=problem, surrogate=surrogate, state=state)
    if not run.ready:
        raise ValueError(
            f"A forecast needs the initial design: evaluate {max(run.shortfall, 1)} more arms first."
        )
    posterior = run.posterior(refit=True)
    run = run.following(run.state.reopened().plan, fit=posterior.fit)
    generator = posterior.context.generator(Stream.FORECAST)
    truths, noise = _drawn_tables(run, posterior.context, generator)
    # 2 × draws: the log totals between which each play stopped
    ends = np.log([_played(run, posterior.evidence(), truth, noise, generator) for truth in truths]).T
    most = math.inf
    if run.replicates_left is not None and not run.domain.grows:
        most = int(run.replicates_left[run.available].max(1).sum())
    if np.isinf(ends).any():
        return min(max(math.floor(np.exp(ends.min().clip(max=40))) - count, 1), most), most
    totals = ends.mean(0)
    within = (ends[1] - ends[0]).mean() / math.sqrt(12)
    width = stdtrit(constants.FORECAST_DRAWS - 1, 0.9)  # Student's law, since the draws are few
    spread = width * math.hypot(totals.std(ddof=1), within, constants.FORECAST_ERROR)
    low, high = np.exp(totals.mean() + np.array([-spread, spread])) - count
    if not noise.any():
        high = min(high, run.design.untried)
    high = max(math.ceil(min(high, most)), 1)
    return min(max(math.floor(low), 1), high), high


def _drawn_tables(
    run: Run, context: Context, generator: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """``S × K × T`` draws of the measured metrics, and ``K × T × T`` factors of their noise."""
    belief = context.belief.unwidened()
    arms = context.tensor(np.arange(len(run.domain)))
    measured = run.problem.is_measured
    truths = belief.mean + belief.sampler(arms)(constants.FORECAST_DRAWS, generator)
    if context.goal.bounds is not None:
        truths = truths.clamp(*context.goal.bounds)
    noise = root(belief.expected_noise(arms)[:, measured][..., measured])
    return truths[..., measured].cpu().numpy(), noise.cpu().numpy()


def _played(
    run: Run, evidence: Evidence, truth: np.ndarray, noise: np.ndarray, generator: np.random.Generator
) -> tuple[float, float]:
    """The counts between which the run stops, given a ``K × T`` truth and ``K × T × T`` noise factors."""
    run = replace(run, records=run.records.awaiting([]))
    before = run.records.count
    limit = before * (1 + _GROWTH) ** _MAX_BATCHES
    work = 0.0
    while not (step := Step(run)).done:
        count = run.records.count
        if run.surrogate.form == "smooth":
            work += (len(run.ledger.distinct) / _MANY_ARMS) ** 2
        if work > 1:
            rest = _to_settle(step.posterior.context)
            return count + constants.LEAST_SETTLED * rest, count + rest
        state, requests = next_requests(step, max(int(_GROWTH * count), _LEAST_BATCH))
        if count > limit or not requests:
            return count, math.inf
        arms = np.array([arm for arm, _ in requests])
        means = truth[arms]
        is_rate = evidence.source == "rate"
        values = means + (noise[arms] @ generator.standard_normal((*means.shape, 1)))[..., 0]
        values = np.where(is_rate, generator.random(values.shape) < means, values)
        errors = np.where(evidence.source == "errors", np.linalg.norm(noise[arms], axis=-1), np.nan)
        blocks = None
        if evidence.shared is not None:  # Each batch is a new one.
            blocks = [f"played after {count}"] * len(arms)
            values += ~is_rate * np.sqrt(evidence.offset) * generator.standard_normal(len(evidence.offset))
        before = count
        run = replace(run, records=run.records.told(arms, values, errors, blocks), state=state)
    return (before, run.records.count) if step.stop else (run.records.count, math.inf)


def _to_settle(context: Context) -> float:
    """The evaluations that would measure each arm still in doubt, on its own, to half its tolerance."""
    goal = context.goal
    arms = context.ranked
    noise = deviations(context.belief.expected_noise(context.tensor(arms)), goal.rows)
    tolerances = torch.cat([goal.lead, goal.constraint_slack])
    repeats = (2 * noise.clamp_min(constants.TINY) / tolerances).amax(1).square().ceil().cpu().numpy()
    doubtful = (irrelevance(*context.scores, goal.num_facets) < -ndtri(goal.delta)).cpu().numpy()
    return float((repeats - context.counts[arms]).clip(0)[doubtful].sum())
