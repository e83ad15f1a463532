"""A run's answer, in the user's terms."""

import math
from dataclasses import dataclass, field
from html import escape
from typing import Any

import numpy as np
import pandas as pd

from botorch_vecopt.engine.shortlist import Lister, Shortlist
from botorch_vecopt.inference.shortlist import Listing
from botorch_vecopt.inputs.names import Name
from botorch_vecopt.inputs.numbers import whole_number
from botorch_vecopt.order.cone import Cone
from botorch_vecopt.problem.problem import Problem

LISTED = 3  # the arms on a short list, unless another number is asked for
_SHOWN, _SHOWN_FEATURES = 12, 12
_NUMBER = "{:.4g}".format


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
    """Per objective, tolerances at which they cover the Pareto set with probability 1 − δ."""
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
    _lister: Lister = field(kw_only=True)
    _advice: str = field(kw_only=True)
    _rivals: str = field(kw_only=True)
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
        return self._rows(slice(None))

    def shortlist(self, k: int | None = None, weights: Any = None) -> Shortlist:
        """At most ``k`` evaluated arms that between them serve the cone's weightings best, and their regret.

        Args:
            k: The most arms to list. Fewer are listed if more would gain nothing. The default is 3, or the
                list that ``guarantee="regret"`` has certified.
            weights: One weighting in place of the cone's, which gives one arm: the worth of one unit of each
                objective, by name.
        """
        return self._shortlist(self._listing(k, weights))

    def _listing(self, k: int | None = None, weights: Any = None) -> Listing:
        own = k is None and weights is None and self.problem.guarantee == "regret" and self.certified
        return self._lister.listing(
            None if own else LISTED if k is None else whole_number(k, "k", 1), weights
        )

    def describe_arm(self, arm: int) -> str:
        """What figures call the arm at this position."""
        return f"arm {arm}"

    @property
    def _counted(self) -> str:
        return free_name("evaluations", self.problem.metrics)

    def _rows(self, arms: Any) -> pd.DataFrame:
        estimates = self._estimates.iloc[arms].copy()
        if self._arms is None:
            return estimates
        features = self._arms.iloc[arms].drop(columns=self.problem.known, errors="ignore")
        return with_feature_names(features, list(estimates)).join(estimates).rename_axis("arm")

    def _shortlist(self, listing: Listing) -> Shortlist:
        frame, epsilon = self._rows(listing.arms), self.epsilon[self.problem.objectives]
        added = {"share": listing.shares} | (
            {"feasible_probability": listing.feasibility} if self.problem.constraints else {}
        )
        frame = frame.assign(**{free_name(name, frame): values for name, values in added.items()})
        in_units = pd.DataFrame({"regret": listing.regret * epsilon, "regret_bound": listing.bound * epsilon})
        text = "\n".join(_as_text(self._list_blocks(listing)))
        return Shortlist(listing.arms, listing.regret, listing.bound, in_units, _frame=frame, _text=text)

    def _table(self, arms: np.ndarray) -> pd.DataFrame:
        """The arms' conditions and estimates, for a reader."""
        rows, first = self._rows(arms), -len(self._estimates.columns)
        table = rows.iloc[:, :first].iloc[:, :_SHOWN_FEATURES].copy()
        for name in map(label, self.problem.metrics):
            parts = rows[[name, f"{name}_low", f"{name}_high"]].to_numpy()
            table[name] = [_interval(*part) for part in parts]
        table[self._counted] = [str(count or "never") for count in rows[self._counted]]
        return table.set_axis([self.describe_arm(arm) for arm in arms])

    def _list_blocks(self, listing: Listing) -> list[str | pd.DataFrame]:
        if not len(listing.arms):
            measured = self.problem.constraints and self._estimates.iloc[:, 0].notna().any()
            lack = "is likely to be feasible" if measured else "has a value of every metric"
            return [f"No short list yet: no evaluated arm {lack}."]
        table = self._table(listing.arms)
        if self.problem.constraints:
            chances = [f"{chance:.0%}" for chance in listing.feasibility]
            table.insert(table.shape[1], "chance feasible", chances, allow_duplicates=True)
        level = f"{100 * (1 - self.delta):.10g}%"
        title = f"Short list after {self.num_evaluations} evaluations (with {level} intervals):"
        if np.isinf(listing.regret):
            return [title, table, "It is too early to say what it may lose."]

        def like(multiple: float) -> str:
            return " and ".join(
                f"{multiple * self.epsilon[name]:.2g} {label(name)}" for name in self.problem.objectives
            )

        return [
            title,
            table,
            f"Against the best of {self._rivals}, taking your favourite of these loses about "
            f"{listing.regret:.2g} ε (like {like(listing.regret)}).",
            f"With probability {1 - self.delta:.10g} it loses at most {listing.bound:.2g} ε against those "
            f"(like {like(listing.bound)}).",
        ]

    def _pareto_blocks(self) -> list[str | pd.DataFrame]:
        size = len(self.pareto)
        count = f"The Pareto set has {size} of {self._rivals}."
        if never := int((self._estimates[self._counted].iloc[self.pareto] == 0).sum()):
            count += f" Never evaluated: {never} of the {size}."
        tolerances = " and ".join(
            f"{value:.3g} {label(name)}" for name, value in self.achieved_epsilon.items()
        )
        blocks: list[str | pd.DataFrame] = [
            f"{count} The chance that it is within epsilon of their true front is {self.confidence:.3f}; "
            f"it is within {tolerances} with probability {1 - self.delta:.10g}:",
            self._table(self.pareto[:_SHOWN]),
        ]
        if size > _SHOWN:
            blocks.append(f"... and {size - _SHOWN} more in to_frame().")
        return blocks

    def _blocks(self) -> list[str | pd.DataFrame]:
        """The printout, as lines of text and tables."""
        blocks: list[str | pd.DataFrame] = []
        if not self.problem.exact:
            blocks += [*self._list_blocks(self._listing()), ""]
        blocks.append(self.reason)
        if len(self.pareto) and self.problem.guarantee != "regret":
            blocks += self._pareto_blocks()
        if self._advice:
            blocks.append(self._advice)
        return blocks

    def __repr__(self) -> str:
        return "\n".join(_as_text(self._blocks()))

    def _repr_html_(self) -> str:
        return "".join(
            f"<p>{escape(block)}</p>" if isinstance(block, str) else block.to_html(float_format=_NUMBER)
            for block in self._blocks()
        )


def _interval(value: float, low: float, high: float) -> str:
    """A lopsided interval, as beside a bound, is given by its ends."""
    if not high > low:
        return f"{value:.4g}"
    if math.isclose(high - value, value - low, rel_tol=0.05):
        return f"{value:.4g} ± {(high - low) / 2:.2g}"
    return f"{value:.4g} ({low:.4g} to {high:.4g})"


def _as_text(blocks: list[str | pd.DataFrame]) -> list[str]:
    return [block if isinstance(block, str) else block.to_string(float_format=_NUMBER) for block in blocks]


def label(name: Name) -> str:
    """A metric's column in `Result.to_frame`."""
    return name if isinstance(name, str) else f"y{name}"


def free_name(name: str, taken: Any) -> str:
    """A column of ours gives way to a metric of that name."""
    return name + "_" * (name in taken)


def with_feature_names(features: pd.DataFrame, taken: list[str]) -> pd.DataFrame:
    """The pool's columns, under names that are text and are not ``taken``."""
    features = features.rename(columns=lambda name: f"x{name}" if isinstance(name, int) else name)
    return features.rename(columns={name: f"{name}_feature" for name in taken})
