"""From a run's last step to its result."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import torch

from botorch_vecopt.engine.reasons import Naming, advice, numbered, reason, rivals
from botorch_vecopt.engine.result import Result, free_name, label
from botorch_vecopt.engine.run import Run
from botorch_vecopt.engine.shortlist import Lister
from botorch_vecopt.engine.step import Step
from botorch_vecopt.inference.assessment import Assessment, assess, chances
from botorch_vecopt.inference.context import Context
from botorch_vecopt.surrogates.beliefs.adjusted import AdjustedBelief, with_offset
from botorch_vecopt.surrogates.beliefs.base import Belief


def summarise(step: Step, name: Naming | None = None) -> Result:
    """The result. By default its text calls the arms by their positions."""
    run = step.concluded
    stop = step.stop
    problem = run.problem
    size = len(problem.signs)
    fit = run.state.fit
    context = None
    assessment = None
    confidence = 0.0
    tolerances = np.full(size, np.inf)
    if run.informed:
        posterior = run.posterior(True, step.fit)
        fit = posterior.fit
        context = replace(posterior.context, eligible=run.eligible)
        assessment = assess(context, stop.answer if stop else None)
        confidence = assessment.confidence
        tolerances = assessment.tolerances
    certified = stop is not None and stop.basis != "heuristic"
    if stop is not None and certified:
        confidence = stop.confidence or confidence
        if run.guarantee.covers and tolerances.max() > (proven := float(not problem.exact)):
            tolerances = np.full(size, proven)
    units = run.resolution if run.informed else run.units
    estimates = _estimates(run, context, assessment)
    name = name or (lambda arms: numbered("arm", np.searchsorted(run.domain.candidates, arms)))
    return Result(
        pareto=np.flatnonzero(estimates.iloc[:, -1]),
        certified=certified,
        confidence=confidence,
        achieved_epsilon=pd.Series(tolerances * np.nan_to_num(units[:size], nan=1), index=problem.objectives),
        reason=reason(step, assessment.answer if assessment else None, name),
        num_evaluations=run.records.count,
        failed=np.searchsorted(run.domain.candidates, run.set_aside),
        epsilon=pd.Series(np.where(problem.epsilon == 0, 0, units), index=problem.metrics),
        problem=problem,
        _estimates=estimates,
        _lister=Lister(run.following(run.state.plan, fit=fit), stop.answer if stop else None, context),
        _rivals=rivals(run),
        _advice=advice(step, assessment.answer if assessment else None),
    )


def _estimates(run: Run, context: Context | None, assessment: Assessment | None) -> pd.DataFrame:
    """The columns of `Result.to_frame`, but for the features."""
    problem = run.problem
    arms = run.domain.ranked
    parts = np.full((3, len(arms), len(problem.metrics)), np.nan)
    chance = np.zeros(len(run.domain))
    returned = np.zeros(len(arms), dtype=bool)
    if context is not None and assessment is not None:
        belief = _reported(run, context.belief)
        found = torch.stack(
            [belief.mean, belief.quantile(problem.delta / 2), belief.quantile(1 - problem.delta / 2)]
        )
        parts = found.cpu().numpy()[:, arms].clip(*_value_range(run))
        chance = chances(context)
        returned = np.isin(arms, assessment.answer.arms)
    columns: dict[str, Any] = {
        label(name) + suffix: part[:, index]
        for index, name in enumerate(problem.metrics)
        for suffix, part in zip(("", "_low", "_high"), parts, strict=True)
    }
    evaluations = np.bincount(run.records.arms, minlength=len(run.domain))[arms]
    own = {"evaluations": evaluations, "pareto_probability": chance[arms], "pareto": returned}
    columns |= {free_name(name, columns): values for name, values in own.items()}
    return pd.DataFrame(columns).rename_axis("arm")


def _reported(run: Run, belief: Belief) -> Belief:
    """``belief`` with the errors that decisions take apart: of the jumps seen, and the blocks' average."""
    evidence = run.data.evidence
    if not run.problem.constraints:  # With constraints it is part of the belief.
        belief = with_offset(belief, run.problem.widened(evidence.common))
    if not evidence.shift_variance.any():
        return belief
    variance = torch.zeros_like(belief.mean)
    variance[evidence.arms] = variance.new_tensor(run.problem.widened(evidence.shift_variance))
    return belief.mapped(partial(AdjustedBelief, own=variance))


def _value_range(run: Run) -> np.ndarray:
    """``2 × T``: the bounds that were given, within 0 and 1 for a rate."""
    bounds, rate = run.problem.noise.bounds, run.data.evidence.source == "rate"
    low, high = np.array([[-np.inf], [np.inf]]) if bounds is None else bounds.T
    ends = np.stack([np.where(rate, np.maximum(low, 0), low), np.where(rate, np.minimum(high, 1), high)])
    return run.problem.widened(ends, np.array([[-np.inf], [np.inf]]))
