"""A run's answer, in the user's terms."""

from dataclasses import dataclass, field, replace
from html import escape
from typing import Any

import numpy as np
import pandas as pd
import torch
from scipy.special import ndtri

from botorch_vecopt.algorithms.base import Situation, Stop
from botorch_vecopt.algorithms.confidence import Assessment, assess
from botorch_vecopt.algorithms.contrasts import contrasts
from botorch_vecopt.order.cone import Cone
from botorch_vecopt.order.names import Name
from botorch_vecopt.study.engine import Engine
from botorch_vecopt.study.problem import Problem

_SHOWN = 12


@dataclass(frozen=True, repr=False, eq=False)
class Result:
    """The current answer, and how far it can be trusted."""

    pareto: np.ndarray
    """The positions of the returned arms."""
    certified: bool
    """Whether the guarantee holds with probability 1 − δ. `reason` says on what grounds."""
    confidence: float
    """The posterior probability that the returned arms meet the guarantee."""
    achieved_epsilon: pd.Series
    """Per objective, the smallest tolerance at which they cover the Pareto set with probability 1 − δ."""
    reason: str
    """Why the run ended, or that it has not."""
    num_evaluations: int
    """The rows told, failures included."""
    failed: np.ndarray
    """The positions of the arms set aside. They are not ranked."""
    epsilon: pd.Series
    """The tolerance in use for each metric."""
    problem: Problem = field(kw_only=True)
    _estimates: pd.DataFrame = field(kw_only=True)
    _arms: pd.DataFrame | None = field(kw_only=True, default=None)

    @property
    def delta(self) -> float:
        """The risk allowed."""
        return self.problem.delta

    @property
    def cone(self) -> Cone:
        """The preference cone, with its names resolved."""
        return Cone(self.problem.cone.facets(self.problem.objectives, self.problem.signs))

    def to_frame(self) -> pd.DataFrame:
        """One row per arm, indexed by position.

        It has the arm's features; each metric's estimate, with a 1 − δ interval in ``<metric>_low`` and
        ``<metric>_high``; ``evaluations``; ``pareto_probability``; and ``pareto``, true for returned arms.
        """
        if self._arms is None:
            return self._estimates.copy()
        features = self._arms.rename(columns=lambda name: f"x{name}" if isinstance(name, int) else name)
        features = features.rename(columns={name: f"{name}_feature" for name in self._estimates})
        return features.join(self._estimates).rename_axis("arm")

    def _headline(self) -> list[str]:
        tolerances = ", ".join(
            f"{label(name)} {value:.3g} (asked {self.epsilon[name]:.3g})"
            for name, value in self.achieved_epsilon.items()
        )
        return [
            f"{len(self.pareto)} of {len(self._estimates)} arms returned after "
            f"{self.num_evaluations} evaluations, with confidence {self.confidence:.3f}.",
            self.reason,
            f"Achieved epsilon: {tolerances}.",
        ]

    def __repr__(self) -> str:
        return "\n".join([*self._headline(), f"Pareto set: {_listed(self.pareto)}"])

    def _repr_html_(self) -> str:
        table = self.to_frame().iloc[self.pareto].drop(columns="pareto")
        text = "<br>".join(map(escape, self._headline()))
        return f"<p>{text}</p>{table.to_html(max_rows=2 * _SHOWN, float_format='{:.4g}'.format)}"


def _listed(arms: np.ndarray) -> str:
    return f"[{', '.join([*map(str, arms[:_SHOWN]), *['...'] * (len(arms) > _SHOWN)])}]"


def label(name: Name) -> str:
    """A metric's column in `Result.to_frame`."""
    return name if isinstance(name, str) else f"y{name}"


def summarise(
    problem: Problem,
    situation: Situation | None,
    stop: Stop | None,
    *,
    arms: np.ndarray,
    evaluations: np.ndarray,
    total: int,
    units: np.ndarray,
    ending: str | None = None,
) -> Result:
    """The result over ``arms``, evaluated this often. ``ending`` says why a run ended unanswered."""
    size, num_metrics = len(problem.signs), len(problem.metrics)
    mean, deviation = np.full((2, len(arms), num_metrics), np.nan)
    chance, returned = np.zeros(arms.max() + 1), np.zeros(len(arms), dtype=bool)
    confidence, tolerance, assessment = 0.0, np.inf, None
    if situation is not None:
        assessment, belief = assess(situation, stop.answer if stop else None), situation.belief
        confidence, tolerance = assessment.confidence, assessment.tolerance
        scenarios = assessment.guess.scenarios
        returned = np.isin(arms, assessment.guess.arms)
        chance[scenarios.field.arms.cpu().numpy()] = scenarios.chance.cpu().numpy()
        mean = belief.mean.cpu().numpy()[arms]
        deviation = belief.covariance.diagonal(dim1=1, dim2=2).clamp_min(0).sqrt().cpu().numpy()[arms]
    certified = stop is not None and stop.basis != "heuristic"
    if stop is not None and certified:
        confidence = stop.confidence or max(confidence, 1 - problem.delta)
        tolerance = min(tolerance, float(not problem.exact))
    reach = -ndtri(problem.delta / 2) * deviation
    parts = {"": mean, "_low": mean - reach, "_high": mean + reach}
    columns: dict[str, Any] = {
        label(name) + suffix: part[:, place]
        for place, name in enumerate(problem.metrics)
        for suffix, part in parts.items()
    }
    own = {"evaluations": evaluations, "pareto_probability": chance[arms], "pareto": returned}
    columns |= {name + "_" * (name in columns): values for name, values in own.items()}
    return Result(
        pareto=np.flatnonzero(returned),
        certified=certified,
        confidence=confidence,
        achieved_epsilon=pd.Series(tolerance * np.nan_to_num(units[:size], nan=1), index=problem.objectives),
        reason=_reason(problem, stop, assessment, arms, ending),
        num_evaluations=total,
        failed=np.empty(0, dtype=int),
        epsilon=pd.Series(np.where(problem.epsilon == 0, 0, units), index=problem.metrics),
        problem=problem,
        _estimates=pd.DataFrame(columns).rename_axis("arm"),
    )


def _reason(
    problem: Problem, stop: Stop | None, assessment: Assessment | None, arms: np.ndarray, ending: str | None
) -> str:
    nothing = bool(assessment and problem.constraints and not len(assessment.guess.places))
    if stop is None:
        text = f"Not certified: {ending or 'the run has not finished'}."
        text += " No arm seems feasible." * nothing
        return text + (_undecided(assessment, arms) if ending and assessment else "")
    if stop.basis == "heuristic":
        return "Not certified: no arm is undecided, but these settings carry no guarantee."
    grounds = "by PaVeBa's theorem" if stop.basis == "theorem" else "under the posterior"
    claim = (
        "the exact Pareto set is returned" if problem.exact else f"the '{problem.guarantee}' guarantee holds"
    )
    claim = "no arm is feasible" if nothing else claim
    return f"Certified {grounds}: {claim}, with probability at least {1 - problem.delta:.10g}."


def _undecided(assessment: Assessment, arms: np.ndarray) -> str:
    """Name the arms behind most of the remaining doubt."""
    found = contrasts(assessment.guess)
    pairs, inverse = (
        torch.stack([found.first, found.second], 1).sort(1).values.unique(dim=0, return_inverse=True)
    )
    weights = found.weight.new_zeros(len(pairs)).index_add_(0, inverse, found.weight)
    phrases = []
    for place in weights.argsort(descending=True)[:5].tolist():
        if weights[place] >= weights.max() / 10:
            a, b = sorted(int(np.flatnonzero(arms == arm)[0]) for arm in pairs[place].tolist())
            phrases.append(f"arm {a} against its constraints" if a == b else f"arms {a} and {b}")
    return f" Tied, or too close to call: {'; '.join(phrases)}." if phrases else ""


def result_of(engine: Engine, table: pd.DataFrame | None) -> Result:
    """An engine's result. ``table`` describes the arms that it ranks."""
    ledger, stop, ending = engine.ledger, engine.stop, None
    if ledger.count >= engine.budget:
        ending = f"the budget of {engine.budget} evaluations (max_evaluations) is spent"
    elif stop is None and engine.stalled:
        ending = _outage(engine)
    elif stop is None and engine.exhausted:
        ending = "no evaluation is left that could say more" if len(engine.ranked) else "every arm failed"
    informed, arms = engine.informed, engine.space.ranked
    result = summarise(
        engine.problem,
        engine.view(refit=True).situation if informed else None,
        stop,
        arms=arms,
        evaluations=np.bincount(ledger.arms, minlength=len(engine.space.values))[arms],
        total=ledger.count,
        units=engine.resolution if informed else engine.memory.units,
        ending=ending,
    )
    failed, reason = np.array(engine.set_aside, dtype=int), result.reason
    if len(failed):
        reason += f" This leaves out the arms that were set aside after failing: {_listed(failed)}."
    return replace(result, failed=failed, reason=reason, _arms=table)


def _outage(engine: Engine) -> str:
    ledger = engine.ledger
    if not ledger.distinct:
        return "every arm failed"
    count = ledger.spell.total()
    lacking = [
        name
        for name, gaps in zip(engine.problem.metrics, np.isnan(ledger.values[-count:]).T, strict=True)
        if gaps.all()
    ]
    return f"the last {count} evaluations gave no value of {lacking}. The run goes on once one does"
