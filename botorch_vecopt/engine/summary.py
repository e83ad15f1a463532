"""From a run's last step to its result."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import torch

from botorch_vecopt.engine.result import Result, label, listed
from botorch_vecopt.engine.run import Run
from botorch_vecopt.engine.step import Step
from botorch_vecopt.inference.answer import Answer
from botorch_vecopt.inference.assessment import Assessment, assess


def summarise(step: Step) -> Result:
    run, stop = step.concluded, step.stop
    problem, size = run.problem, len(run.problem.signs)
    assessment = None
    if run.informed:
        context = replace(run.posterior(refit=True).context, eligible=run.eligible)
        assessment = assess(context, stop.answer if stop else None)
    confidence, tolerance = (assessment.confidence, assessment.tolerance) if assessment else (0.0, np.inf)
    certified = stop is not None and stop.basis != "heuristic"
    if stop is not None and certified:
        confidence = stop.confidence or confidence
        tolerance = min(tolerance, float(not problem.exact))
    units = run.resolution if run.informed else run.state.units
    estimates = _estimates(run, assessment)
    failed = np.searchsorted(run.domain.candidates, run.set_aside)
    return Result(
        pareto=np.flatnonzero(estimates.iloc[:, -1]),
        certified=certified,
        confidence=confidence,
        achieved_epsilon=pd.Series(tolerance * np.nan_to_num(units[:size], nan=1), index=problem.objectives),
        reason=_reason(step, assessment) + _caveats(run, failed),
        num_evaluations=run.ledger.count,
        failed=failed,
        epsilon=pd.Series(np.where(problem.epsilon == 0, 0, units), index=problem.metrics),
        problem=problem,
        _estimates=estimates,
    )


def _estimates(run: Run, assessment: Assessment | None) -> pd.DataFrame:
    """The columns of `Result.to_frame`, but for the features."""
    problem, arms = run.problem, run.domain.ranked
    parts = np.full((3, len(arms), len(problem.metrics)), np.nan)
    chance, returned = np.zeros(len(run.domain)), np.zeros(len(arms), dtype=bool)
    if assessment is not None:
        answer = assessment.answer
        belief, returned = answer.contenders.context.belief, np.isin(arms, answer.arms)
        chance[answer.contenders.arms.cpu().numpy()] = answer.draws.chance.cpu().numpy()
        found = torch.stack(
            [belief.mean, belief.quantile(problem.delta / 2), belief.quantile(1 - problem.delta / 2)]
        )
        parts = found.cpu().numpy()[:, arms].clip(*_value_range(run))
    columns: dict[str, Any] = {
        label(name) + suffix: part[:, index]
        for index, name in enumerate(problem.metrics)
        for suffix, part in zip(("", "_low", "_high"), parts, strict=True)
    }
    evaluations = np.bincount(run.ledger.arms, minlength=len(run.domain))[arms]
    own = {"evaluations": evaluations, "pareto_probability": chance[arms], "pareto": returned}
    columns |= {name + "_" * (name in columns): values for name, values in own.items()}
    return pd.DataFrame(columns).rename_axis("arm")


def _value_range(run: Run) -> np.ndarray:
    """``2 × T``: the bounds that were given, within 0 and 1 for a rate."""
    bounds, rate = run.problem.noise.bounds, run.data.evidence.source == "rate"
    low, high = np.array([[-np.inf], [np.inf]]) if bounds is None else bounds.T
    return np.stack([np.where(rate, np.maximum(low, 0), low), np.where(rate, np.minimum(high, 1), high)])


def _caveats(run: Run, failed: np.ndarray) -> str:
    text = f" This leaves out the arms that were set aside after failing: {listed(failed)}." * bool(
        len(failed)
    )
    text += f" It leaves out {len(run.excluded)} more that lie among them." * bool(len(run.excluded))
    contradicted = np.flatnonzero(run.data.evidence.contradicted) if run.informed else ()
    if names := [label(run.problem.metrics[index]) for index in contradicted]:
        text += f" The repeats of {names} contradict the stated noise, so their own larger scatter was used."
    return text


def _reason(step: Step, assessment: Assessment | None) -> str:
    run, stop = step.run, step.stop
    nothing = bool(assessment and run.problem.constraints and not len(assessment.answer.indices))
    if stop is None:
        ending = _ending(step)
        text = f"Not certified: {ending or 'the run has not finished'}." + " No arm seems feasible." * nothing
        return text + (_undecided(assessment.answer, run.domain.ranked) if ending and assessment else "")
    if stop.basis == "heuristic":
        return "Not certified: no arm is undecided, but these settings carry no guarantee."
    grounds = "by PaVeBa's theorem" if stop.basis == "theorem" else "under the posterior"
    claim = "no arm is feasible" if nothing else run.guarantee.claim
    return f"Certified {grounds}: {claim}, with probability at least {1 - run.problem.delta:.10g}."


def _ending(step: Step) -> str | None:
    """Why a run ended without an answer, if it has."""
    run, ledger = step.run, step.run.ledger
    if ledger.count >= run.budget:
        return f"the budget of {run.budget} evaluations (max_evaluations) is spent"
    if not (run.stalled or step.exhausted):
        return None
    if not (ledger.distinct and len(run.ranked)):
        return "every arm failed"
    if not run.stalled:
        return "no evaluation is left that could say more"
    count = ledger.spell.total()
    lacking = [
        run.problem.metrics[index] for index in np.flatnonzero(np.isnan(ledger.values[-count:]).all(0))
    ]
    return f"the last {count} evaluations gave no value of {lacking}. The run goes on once one does"


def _undecided(answer: Answer, ranked: np.ndarray) -> str:
    """Name the arms behind most of the remaining doubt."""
    contrasts = answer.contrasts()
    pairs = torch.stack([contrasts.first, contrasts.second], 1).sort(1).values
    pairs, inverse = pairs.unique(dim=0, return_inverse=True)
    weights = contrasts.weight.new_zeros(len(pairs)).index_add_(0, inverse, contrasts.weight)
    phrases = []
    for index in weights.argsort(descending=True)[:5].tolist():
        if weights[index] >= weights.max() / 10:
            a, b = sorted(int(np.flatnonzero(ranked == arm)[0]) for arm in pairs[index].tolist())
            phrases.append(f"arm {a} against its constraints" if a == b else f"arms {a} and {b}")
    return f" Tied, or too close to call: {'; '.join(phrases)}." if phrases else ""
