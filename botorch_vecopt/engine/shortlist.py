"""The short list, in the user's terms."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from botorch_vecopt.constants import FIRST_ARMS
from botorch_vecopt.engine.run import Run
from botorch_vecopt.inference.context import Context
from botorch_vecopt.inference.shortlist import Listing, shortlist
from botorch_vecopt.inputs.names import position
from botorch_vecopt.inputs.numbers import as_numbers
from botorch_vecopt.order.cone import Cone
from botorch_vecopt.problem.guarantees.regret import Regret
from botorch_vecopt.problem.problem import Problem


@dataclass(frozen=True, repr=False, eq=False)
class Shortlist:
    """A few evaluated arms, and what you lose by taking your favourite of them and not the pool's best."""

    arms: np.ndarray
    """Their positions, the most useful first."""
    regret: float
    """The expected loss, averaged over the cone's weightings. 1 is like being ε worse on every objective.

    It is infinite until eight arms, or all, have been evaluated.
    """
    regret_bound: float
    """What that loss stays under with probability 1 − δ."""
    in_units: pd.DataFrame
    """Both figures times each objective's ε: the loss is like being this much worse on all of them."""
    _frame: pd.DataFrame = field(kw_only=True)
    _text: str = field(kw_only=True)

    def to_frame(self) -> pd.DataFrame:
        """Their rows of `Result.to_frame`, with the ``share`` of the weightings that take each.

        With constraints, ``feasible_probability`` is the chance that it meets them within their tolerances.
        """
        return self._frame.copy()

    def __repr__(self) -> str:
        return self._text


class Lister:
    """Works out the short lists of a run as it was, when they are asked for."""

    def __init__(self, run: Run, answer: np.ndarray | None, context: Context | None = None) -> None:
        self._run, self._answer, self._context = run, answer, context
        self._found: dict[tuple[int, bytes], Listing] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return Lister, (self._run, self._answer)

    def listing(self, size: int | None, weights: Any = None) -> Listing:
        """A list whose arms are positions among those ranked. With no ``size`` it is the run's own answer."""
        run, problem = self._run, self._run.problem
        if problem.exact:
            raise ValueError("Regret is measured in units of epsilon, so a short list needs epsilon > 0.")
        vector = None if weights is None else _weighting(weights, problem)
        if (key := (size or 0, b"" if vector is None else vector.tobytes())) not in self._found:
            self._found[key] = self._listed(size, vector) if run.informed else _NOTHING
        return self._found[key]

    def _listed(self, size: int | None, weights: np.ndarray | None) -> Listing:
        run, like = self._run, self._run.domain.features
        context = self._context = self._context or run.posterior().context
        regret = Regret(context.goal)
        if weights is not None:  # Any weighting is a mixture of the orthant's facets, in the cone or not.
            goal = replace(run.problem, cone=Cone.orthant(len(weights))).goal(run.resolution, like)
            mixture = like.new_tensor(weights * run.resolution[: len(weights)])
            regret = Regret(goal, (mixture / mixture.sum())[:, None])
        context = replace(context, eligible=run.evaluated)
        found = shortlist(context, regret, size or 0, self._answer if size is None else None)
        if run.surrogate.learns and (run.counts > 0).sum() < min(FIRST_ARMS, run.available.sum()):
            found = replace(found, regret=np.inf, bound=np.inf)  # So few arms give no scale for the rest.
        order = np.argsort(run.domain.ranked)
        return replace(found, arms=order[np.searchsorted(run.domain.ranked[order], found.arms)])


_NOTHING = Listing(np.empty(0, dtype=int), np.empty(0), np.empty(0), np.inf, np.inf)


def _weighting(given: Any, problem: Problem) -> np.ndarray:
    """``D`` weights that are not negative. A minimised objective's may be written with either sign."""
    names, weights = problem.objectives, np.zeros(len(problem.signs))
    if isinstance(given, Mapping | pd.Series):
        for name, weight in given.items():
            weights[position(name, names, "weights")] = as_numbers(weight, "weights")
    elif (numbers := as_numbers(given, "weights")).shape == weights.shape:
        weights = numbers
    weights = np.where(problem.signs < 0, np.abs(weights), weights)
    if not (np.isfinite(weights).all() and (weights >= 0).all() and weights.any()):
        raise ValueError(
            f"weights must give the worth of one unit of each of {names}, not negative and not "
            f"all 0; got {given}."
        )
    return weights
