"""Why a run stands as it does, and what to do next, in plain words."""

from collections.abc import Callable, Iterator
from itertools import compress

import numpy as np
import torch

from botorch_vecopt.constants import LONGEST_LIST
from botorch_vecopt.engine.result import label
from botorch_vecopt.engine.run import Run
from botorch_vecopt.engine.standing import WITHHELD, Standing, having
from botorch_vecopt.engine.step import Step
from botorch_vecopt.inference.answer import Answer

Naming = Callable[[np.ndarray], str]
"""Words for some of the domain's arms, such as "arms 3 and 7"."""

_MAX_NAMED, _MAX_PAIRS = 12, 5


def numbered(noun: str, numbers: np.ndarray) -> str:
    """Such as "arm 3", or "arms 3, 5 and 7"."""
    words = [str(number) for number in numbers[:_MAX_NAMED]]
    if len(numbers) > _MAX_NAMED:
        words.append(f"{len(numbers) - _MAX_NAMED} more")
    if len(words) == 1:
        return f"{noun} {words[0]}"
    return f"{noun}s {', '.join(words[:-1])} and {words[-1]}"


def rivals(run: Run) -> str:
    """What every figure of a result compares the answer with."""
    if run.domain.grows:
        return f"the {len(run.ranked)} points considered (not the whole space)"
    if len(run.ranked) < len(run.domain.ranked):
        return f"the {len(run.ranked)} arms that are ranked"
    return f"all {len(run.ranked)} arms"


def reason(step: Step, answer: Answer | None, name: Naming) -> str:
    return " ".join([*_verdict(step, answer, name), *_caveats(step.run, name)])


def _verdict(step: Step, answer: Answer | None, name: Naming) -> Iterator[str]:
    run = step.run
    stop = step.stop
    nothing_feasible = bool(answer and run.problem.constraints and not len(answer.indices))
    if stop is None:
        ending = _ending(step, name)
        yield f"Not certified: {ending or 'the run has not finished'}."
        if nothing_feasible:
            yield "No arm seems feasible."
        if ending and answer and not (_too_long(answer) or step.searched_out):
            yield from _undecided(step, answer, name)
        if not ending and answer and answer.failure <= run.problem.delta and step.required:
            yield "The model still lacks checks, such as untried pairs of levels, so it may be too hopeful."
        if run.domain.grows and answer:
            yield "Points that the search has not found may be better."
        return
    if stop.basis == "heuristic":
        yield "Not certified: no arm is undecided, but these settings carry no guarantee."
        return
    grounds = "by PaVeBa's theorem" if stop.basis == "theorem" else "under the posterior"
    if run.surrogate.form == "linear":
        grounds += ", which takes the means as linear"
    claim = "no arm is feasible" if nothing_feasible else run.guarantee.claim
    yield f"Certified {grounds}: {claim}, with probability at least {1 - run.problem.delta:.10g}."
    if run.domain.grows:
        beyond = "nothing else was searched"
        if run.surrogate.form == "smooth":
            beyond = "a fresh search of the space found nothing likely to improve on it by epsilon"
        yield f"This covers the final pool of {len(run.domain.ranked)} points; {beyond}."
    yield from _unseen_disasters(run)


def _unseen_disasters(run: Run) -> Iterator[str]:
    """A disaster with chance p stays unseen in n evaluations with chance exp(−n p)."""
    problem = run.problem
    evidence = run.data.evidence
    directions = run.data.directions.cpu().numpy()
    below, above = evidence.rare.any(1)  # whether a bound or a jump has made for an allowance
    protected = (below | (directions < 0)) & (above | (directions > 0))
    protected |= np.isin(evidence.source, ["stated", "rate"])
    if protected.all() or not run.available.any():
        return
    names = ", ".join(label(name) for name in compress(problem.measured, ~protected))
    one_in = run.data.tally.counts.sum(0)[~protected].min() / -np.log(problem.delta)
    yield (
        f"A disaster in {names} may have stayed unseen, if it strikes under 1 in {max(one_in, 1):,.0f} "
        "evaluations, or only arms that had few. A limit on the bad side, in bounds=, allows for one."
    )


def _caveats(run: Run, name: Naming) -> Iterator[str]:
    """What the answer leaves out, and where the data overruled a setting."""
    arms = np.bincount(run.standing, minlength=len(Standing))
    if arms[Standing.SET_ASIDE]:
        yield f"This leaves out {name(run.set_aside)}, set aside after failing."
    if arms[Standing.CUT_OFF]:
        yield f"It leaves out {arms[Standing.CUT_OFF]} more arms that lie among failures."
    if arms[Standing.EXCLUDED]:
        yield f"{arms[Standing.EXCLUDED]} of the arms are excluded."
    if arms[Standing.BARRED]:
        yield f"{arms[Standing.BARRED]} of the arms break a constraint on known values."
    if not run.informed:
        return
    evidence = run.data.evidence
    if names := [label(name) for name in compress(run.problem.measured, evidence.rare.any((0, 1)))]:
        yield f"The figures allow for rare extremes of {names}, as far as bounds or jumps suggest."
    if names := [label(name) for name in compress(run.problem.measured, evidence.contradicted)]:
        yield f"The repeats of {names} contradict the stated noise, so their own larger scatter was used."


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
    more = "raise max_evaluations" if run.records.count >= run.budget else "go on"
    return f"Next: {take}{more}. forecast says how far a certificate is; a larger epsilon brings it nearer."


def _too_long(answer: Answer) -> bool:
    """Whether a list for the regret guarantee is as long as it may be, and still fails."""
    is_list = answer.contenders.context.guarantee.evaluated_only
    return is_list and len(answer.indices) >= LONGEST_LIST and not answer.hopeful


def _ending(step: Step, name: Naming) -> str | None:
    """Why a run ended without an answer, if it has."""
    run = step.run
    if run.records.count >= run.budget:
        return f"the budget of {run.budget} evaluations (max_evaluations) is spent"
    if not (run.stalled or step.exhausted):
        return None
    withheld = having(run.standing, *WITHHELD)
    if withheld[run.domain.ranked].all() or withheld[run.domain.candidates].all():
        return "no arm is left"
    if not (run.ledger.distinct and len(run.ranked)):
        return "every arm failed"
    if run.stalled:
        count = run.ledger.streak.total()
        missing = np.isnan(run.records.values[-count:]).all(0)
        lacking = list(compress(run.problem.measured, missing))
        return f"the last {count} evaluations gave no value of {lacking}. The run goes on once one does"
    if len(step.blocking):
        return (
            f"a certificate needs repeats of {name(step.blocking)}, which may not be proposed again after "
            "being stopped, abandoned or failing too often. The run goes on if you add such results yourself"
        )
    if step.searched_out:
        return f"the search finds nothing more, but may have missed a better region, since {_gap(step)}"
    return "no evaluation is left that could say more"


def _gap(step: Step) -> str:
    """What keeps a certificate from speaking for a whole space."""
    survey = step.survey
    names = [label(name) for name in step.run.problem.objectives]
    if survey.rough.any():
        sizes = np.hypot(*survey.roughness) * survey.rough
        return f"{names[sizes.argmax()]} differs by about {sizes.max():.2g} ε between close points"
    worst = survey.unexplained.argmax()
    return f"{survey.unexplained[worst]:.0%} of how {names[worst]} varies over the space is still unknown"


def _undecided(step: Step, answer: Answer, name: Naming) -> Iterator[str]:
    """What lies behind most of the remaining doubt: close calls between evaluated arms, or arms never run."""
    contrasts = answer.contrasts()
    pairs = torch.stack([contrasts.first, contrasts.second], 1).sort(1).values
    pairs, inverse = pairs.unique(dim=0, return_inverse=True)
    weights = contrasts.weight.new_zeros(len(pairs)).index_add_(0, inverse, contrasts.weight).cpu().numpy()
    arms = pairs.cpu().numpy()
    measured = (step.run.counts[arms] > 0).all(1)
    if weights[~measured].sum() > 0.5:
        yield "Arms that were never evaluated could still be better."
        return
    order = np.argsort(-weights)
    close = order[measured[order] & (weights[order] >= weights.max(initial=0) / 10)]
    phrases = []
    for first, second in arms[close[:_MAX_PAIRS]]:
        if first == second:
            phrases.append(f"{name(np.array([first]))} against its constraints")
        else:
            phrases.append(name(np.array([first, second])))
    if phrases:
        yield f"Tied, or too close to call: {'; '.join(phrases)}."
