"""A run's answer, in the user's terms."""

from dataclasses import dataclass, field
from html import escape

import numpy as np
import pandas as pd

from botorch_vecopt.order.cone import Cone
from botorch_vecopt.order.names import Name
from botorch_vecopt.problem.problem import Problem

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
        return "\n".join([*self._headline(), f"Pareto set: {listed(self.pareto)}"])

    def _repr_html_(self) -> str:
        table = self.to_frame().iloc[self.pareto].drop(columns="pareto")
        text = "<br>".join(map(escape, self._headline()))
        return f"<p>{text}</p>{table.to_html(max_rows=2 * _SHOWN, float_format='{:.4g}'.format)}"


def listed(arms: np.ndarray) -> str:
    return f"[{', '.join([*map(str, arms[:_SHOWN]), *['...'] * (len(arms) > _SHOWN)])}]"


def label(name: Name) -> str:
    """A metric's column in `Result.to_frame`."""
    return name if isinstance(name, str) else f"y{name}"
