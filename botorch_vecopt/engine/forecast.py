"""How far a certificate is, by playing the run forward on draws from its belief."""

import math
from dataclasses import replace

import numpy as np
import torch

from botorch_vecopt import constants
from botorch_vecopt.engine.planning import next_requests
from botorch_vecopt.engine.run import Run
from botorch_vecopt.engine.step import Step
from botorch_vecopt.inference.context import Stream
from botorch_vecopt.models.evidence import Evidence
from botorch_vecopt.surrogates.beliefs.base import root
from botorch_vecopt.surrogates.choice import surrogate_for

_GROWTH, _MAX_BATCHES, _LEAST_BATCH = 0.4, 24, 8
_UNLIMITED = 2**62


def forecast(step: Step) -> tuple[float, float]:
    """An 80% range for the further evaluations until the run stops, whatever its budget."""
    if step.stop is not None:
        return 0, 0
    run, count = step.run, step.run.ledger.count
    # The user's model would be too slow to refit so often, or cannot be refitted at all.
    surrogate = surrogate_for(run.algorithm.needs, run.domain)
    state = run.state if surrogate == run.surrogate else replace(run.state.replanned(), fit=None)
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
    truths = belief.mean + belief.sampler(arms)(constants.FORECAST_DRAWS, generator)
    noise = root(belief.noise(arms))
    totals = np.log([_played(run, posterior.evidence(), truth, noise, generator) for truth in truths])
    if np.isinf(totals).any():
        return max(
            math.floor(np.exp(totals.min().clip(max=np.log(count) + _MAX_BATCHES * np.log1p(_GROWTH))))
            - count,
            1,
        ), math.inf
    spread = constants.FORECAST_WIDTH * math.hypot(totals.std(ddof=1), constants.FORECAST_ERROR)
    low, high = np.exp(totals.mean() + np.array([-spread, spread])) - count
    if not noise.any():
        high = min(high, run.design.untried)
    high = max(math.ceil(high), 1)
    return min(max(math.floor(low), 1), high), high


def _played(
    run: Run, evidence: Evidence, truth: torch.Tensor, noise: torch.Tensor, generator: np.random.Generator
) -> float:
    """The evaluations at which the run stops, if the ``K × T`` truth is this, with these ``K × T × T`` noise
    factors.
    """
    ledger = run.ledger.head(run.ledger.count)
    ledger.pending, run = [], replace(run, ledger=ledger)
    means, factors, before = truth.cpu().numpy(), noise.cpu().numpy(), ledger.count
    limit = ledger.count * (1 + _GROWTH) ** _MAX_BATCHES
    while not (step := Step(run)).done:
        state, requests = next_requests(step, max(int(_GROWTH * ledger.count), _LEAST_BATCH), by_metric=False)
        if ledger.count > limit or not requests:
            return math.inf
        arms, before = np.array([arm for arm, _ in requests]), ledger.count
        values = means[arms] + (factors[arms] @ generator.standard_normal((*means[arms].shape, 1)))[..., 0]
        values = np.where(evidence.source == "rate", generator.random(values.shape) < means[arms], values)
        errors = np.where(evidence.source == "errors", np.linalg.norm(factors[arms], axis=-1), np.nan)
        ledger.record(arms, values, errors)
        run = replace(run, state=state)
    return math.sqrt(before * ledger.count)  # It could have stopped anywhere within the last batch.
