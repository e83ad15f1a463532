"""Why a run stands as it does, and what to do next, in plain words."""

from collections.abc import Callable

import numpy as np
import torch

from botorch_vecopt.constants import LONGEST_LIST
from botorch_vecopt.engine.result import label
from botorch_vecopt.engine.step import Step
from botorch_vecopt.inference.answer import Answer

Naming = Callable[[np.ndarray], str]
"""Words for some of the domain's arms, such as "arms 3 and 7"."""

_MAX_NAMED, _MAX_PAIRS = 12, 5


def numbered(noun: str, numbers: np.ndarray) -> str:
    """Such as "arm 3", or "arms 3, 5 and 7"."""
    words = [
        *map(str, numbers[:_MAX_NAMED]),
        *[f"{len(numbers) - _MAX_NAMED} more"] * (len(numbers) > _MAX_NAMED),
    ]
    return f"{noun} {words[0]}" if len(words) == 1 else f"{noun}s {', '.join(words[:-1])} and {words[-1]}"


def reason(step: Step, answer: Answer | None, name: Naming) -> str:
    run, stop = step.run, step.stop
    nothing = bool(answer and run.problem.constraints and not len(answer.indices))
    if stop is None:
        ending = _ending(step)
        text = f"Not certified: {ending or 'the run has not finished'}." + " No arm seems feasible." * nothing
        text += _undecided(step, answer, name) if ending and answer and not _too_long(answer) else ""
    elif stop.basis == "heuristic":
        text = "Not certified: no arm is undecided, but these settings carry no guarantee."
    else:
        grounds = "by PaVeBa's theorem" if stop.basis == "theorem" else "under the posterior"
        grounds += ", which takes the means as linear" * (run.surrogate.form == "linear")
        claim = "no arm is feasible" if nothing else run.guarantee.claim
        text = f"Certified {grounds}: {claim}, with probability at least {1 - run.problem.delta:.10g}."
    if stop is not None and stop.basis != "heuristic" and run.domain.grows:
        found = "a fresh search of the space found nothing likely to improve on it by epsilon"
        beyond = found if run.surrogate.form == "smooth" else "nothing else was searched"
        text += f" This covers the final pool of {len(run.domain.ranked)} points; {beyond}."
    if len(run.set_aside):
        text += f" This leaves out {name(run.set_aside)}, set aside after failing."
    text += f" It leaves out {len(run.cut_off)} more arms that lie among failures." * bool(len(run.cut_off))
    for count, cause in (
        (len(run.ledger.excluded), "are excluded"),
        (len(run.barred), "break a constraint on known values"),
    ):
        text += f" {count} of the arms {cause}." * bool(count)
    contradicted = np.flatnonzero(run.data.evidence.contradicted) if run.informed else ()
    if names := [label(run.problem.measured[index]) for index in contradicted]:
        text += f" The repeats of {names} contradict the stated noise, so their own larger scatter was used."
    return text


def advice(step: Step, answer: Answer | None) -> str:
    run = step.run
    if step.stop is not None or answer is None or run.stalled:
        return ""
    if _too_long(answer):
        return f'Next: {LONGEST_LIST} arms may be too few for so small an epsilon. Raise it, or use "cover".'
    if step.exhausted:
        return ""
    listed = run.ready and len(answer.indices) and not run.problem.exact
    take = "take the short list if that loss is acceptable, or " if listed else ""
    more = "raise max_evaluations" if run.ledger.count >= run.budget else "go on"
    return f"Next: {take}{more}. forecast says how far a certificate is; a larger epsilon brings it nearer."


def _too_long(answer: Answer) -> bool:
    """Whether a list for the regret guarantee is as long as it may be, and still fails."""
    is_list = answer.contenders.context.guarantee.evaluated_only
    return is_list and len(answer.indices) >= LONGEST_LIST and not answer.hopeful


def _ending(step: Step) -> str | None:
    """Why a run ended without an answer, if it has."""
    run, ledger = step.run, step.run.ledger
    if ledger.count >= run.budget:
        return f"the budget of {run.budget} evaluations (max_evaluations) is spent"
    if not (run.stalled or step.exhausted):
        return None
    if np.isin(run.domain.ranked, run.withheld).all() or np.isin(run.domain.candidates, run.withheld).all():
        return "no arm is left"
    if not (ledger.distinct and len(run.ranked)):
        return "every arm failed"
    if not run.stalled:
        return "no evaluation is left that could say more"
    count = ledger.spell.total()
    lacking = [
        run.problem.measured[index] for index in np.flatnonzero(np.isnan(ledger.values[-count:]).all(0))
    ]
    return f"the last {count} evaluations gave no value of {lacking}. The run goes on once one does"


def _undecided(step: Step, answer: Answer, name: Naming) -> str:
    """What lies behind most of the remaining doubt: close calls between evaluated arms, or arms never run."""
    contrasts = answer.contrasts()
    pairs = torch.stack([contrasts.first, contrasts.second], 1).sort(1).values
    pairs, inverse = pairs.unique(dim=0, return_inverse=True)
    weights = contrasts.weight.new_zeros(len(pairs)).index_add_(0, inverse, contrasts.weight).cpu().numpy()
    arms = pairs.cpu().numpy()
    measured = (step.run.counts[arms] > 0).all(1)
    if weights[~measured].sum() > 0.5:
        return " Arms that were never evaluated could still be better."
    close = [
        index for index in np.argsort(-weights) if measured[index] and weights[index] >= weights.max() / 10
    ]
    phrases = [
        name(np.unique(arms[i])) + " against its constraints" * bool(arms[i, 0] == arms[i, 1])
        for i in close[:_MAX_PAIRS]
    ]
    return f" Tied, or too close to call: {'; '.join(phrases)}." if phrases else ""
