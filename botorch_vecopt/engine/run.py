"""A run at one moment, and what follows from it without any decision."""

import copy
import zlib
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from botorch_vecopt.algorithms.base import Algorithm
from botorch_vecopt.constants import FAILURES, OUTAGE_BOUNDS, SEARCH_FAILURE_MARGIN
from botorch_vecopt.domains.base import Domain
from botorch_vecopt.engine.design import Design, design_for
from botorch_vecopt.engine.ledger import Ledger
from botorch_vecopt.engine.state import Plan, RunState
from botorch_vecopt.engine.viability import Viability
from botorch_vecopt.inference.context import Context, Request
from botorch_vecopt.models.learning import Fit
from botorch_vecopt.observations.evidence import Evidence
from botorch_vecopt.observations.tally import Tally
from botorch_vecopt.problem.guarantees import Guarantee
from botorch_vecopt.problem.problem import Problem
from botorch_vecopt.problem.units import quartile_units, stand_in_units
from botorch_vecopt.surrogates.base import Data, Surrogate
from botorch_vecopt.surrogates.beliefs.adjusted import with_known, with_offset
from botorch_vecopt.surrogates.beliefs.base import Belief


@dataclass(frozen=True)
class Posterior:
    """The data under one fit. Both the evidence and the belief are built on first use."""

    fit: Fit | None
    evidence: Callable[[], Evidence]
    context: Context


@dataclass(frozen=True)
class Run:
    """All that the next step depends on. Once its ledger has changed, a run is replaced, not read."""

    problem: Problem
    algorithm: Algorithm[Any]
    surrogate: Surrogate
    domain: Domain
    ledger: Ledger
    state: RunState

    def following(self, plan: Plan, **changes: Any) -> Self:
        """This run with another plan, and any other ``changes`` to its state."""
        return replace(self, state=replace(self.state, plan=plan, **changes))

    def frozen(self) -> Self:
        """A copy that later results do not reach."""
        return replace(self, ledger=copy.deepcopy(self.ledger))

    def with_valid_plan(self) -> Self:
        """A plan is for certain arms, and goes when others are left out."""
        left_out = zlib.crc32(
            np.append(self.left_out, sorted(self.ledger.retired | self.ledger.closed))
            .astype(np.int64)
            .tobytes()
        )
        return self if left_out == self.state.left_out else self.following(Plan(), left_out=left_out)

    def with_units(self) -> Self:
        """Once the initial design is in, the data fix the units that were not given."""
        if not (np.isnan(self.state.units).any() and self.ready):
            return self
        count = units_sample(self.ledger.count)
        units = quartile_units(self.state.units, self.values[:count])
        return (
            self
            if np.array_equal(units, self.state.units, True)
            else self.following(self.state.plan, units=units, sampled=count)
        )

    @property
    def values(self) -> np.ndarray:
        """``rows × T``: the ledger's values, with the known metrics of their arms."""
        ledger, known = self.ledger, self.domain.known
        return (
            ledger.values
            if known is None
            else self.problem.widened(ledger.values, known.cpu().numpy()[ledger.arms])
        )

    @property
    def budget(self) -> int:
        default = max(100_000, 100 * len(self.domain.candidates)) if self.domain.has_features else 1_000_000
        return self.problem.max_evaluations or default

    @property
    def max_arms(self) -> float:
        return self.surrogate.max_arms(len(self.problem.measured))

    @cached_property
    def resolution(self) -> np.ndarray:
        """``T``: the units, with stand-ins for those that are still open."""
        return stand_in_units(self.state.units, self.values)

    @cached_property
    def guarantee(self) -> Guarantee:
        return self.problem.promise(self.resolution, self.domain.features)

    @cached_property
    def data(self) -> Data:
        """Inside a failing region, the other values of an incomplete row are not to be trusted."""
        ledger, tally = self.ledger, self.ledger.tally
        if self.viability is not None:
            trusted = ~np.isin(ledger.arms, self.viability.failing)
            tally = Tally.of(
                ledger.arms[trusted],
                ledger.values[trusted],
                ledger.errors[trusted],
                None if tally.blocks is None else tally.blocks[trusted],
            )
        measured = self.problem.is_measured
        return Data(
            self.problem,
            self.domain,
            tally,
            self.resolution[measured],
            self.guarantee.goal.directions[measured],
        )

    @cached_property
    def used(self) -> np.ndarray:
        """``K × T``: each arm's evaluations of each measured metric. A failure uses one up too."""
        ledger, tally = self.ledger, self.ledger.tally
        used, failed = np.zeros((len(self.domain), ledger.values.shape[1]), dtype=int), ledger.failed
        used[tally.arms] = tally.counts
        np.add.at(used, ledger.arms[failed], np.isnan(ledger.values[failed]))
        return used

    @cached_property
    def counts(self) -> np.ndarray:
        """``K``: each arm's complete evaluations."""
        counts, tally = np.zeros(len(self.domain), dtype=int), self.ledger.tally
        counts[tally.arms] = tally.counts.min(1)
        return counts

    @cached_property
    def viability(self) -> Viability | None:
        smooth = self.surrogate.form == "smooth" and not self.domain.has_targets
        return Viability.of(self.domain, self.ledger, self.counts) if smooth and self.ledger.spells else None

    @cached_property
    def cut_off(self) -> np.ndarray:
        """The candidates that are given up for lying in a failing region."""
        if self.viability is None:
            return np.empty(0, dtype=int)
        return np.setdiff1d(np.intersect1d(self.viability.excluded(), self.domain.candidates), self.set_aside)

    @cached_property
    def set_aside(self) -> np.ndarray:
        """The candidates that have failed for good.

        A retired arm stays ranked only if it is known exactly.
        """
        exact = (self.problem.noise.variance == 0).all()
        arms = [
            *self.ledger.set_aside,
            *(arm for arm in self.ledger.retired if not (exact and self.counts[arm])),
        ]
        arms += self.viability.broken.tolist() if self.viability else []
        return np.intersect1d(arms, self.domain.candidates).astype(int) if arms else np.empty(0, dtype=int)

    @cached_property
    def barred(self) -> np.ndarray:
        """The arms that break a filter, or a constraint on known metrics alone."""
        barred = np.empty(0, dtype=int) if self.domain.barred is None else self.domain.barred
        names = self.problem.known
        for limit in self.problem.constraints:
            if self.domain.known is not None and set(limit.weights) <= set(names):
                sums = self.domain.known.cpu().numpy() @ [limit.weights.get(name, 0) for name in names]
                barred = np.union1d(barred, np.flatnonzero(sums < limit.bound))
        return barred

    @cached_property
    def withheld(self) -> np.ndarray:
        """The arms that the user's settings leave out."""
        return (
            np.union1d(self.barred, list(self.ledger.excluded)).astype(int)
            if self.ledger.excluded
            else self.barred
        )

    @cached_property
    def left_out(self) -> np.ndarray:
        return np.concatenate([self.set_aside, self.cut_off, self.withheld])

    @cached_property
    def available(self) -> np.ndarray:
        """``K``: which arms can be evaluated now."""
        available, ledger = np.zeros(len(self.domain), dtype=bool), self.ledger
        available[self.domain.candidates] = True
        if len(ledger.distinct) >= self.max_arms:
            available &= np.isin(np.arange(len(available)), ledger.tally.arms)
        if (limit := self.problem.noise.max_replicates) is not None:
            available &= self.used.min(1) < limit
        available[self.left_out] = available[[*ledger.retired, *ledger.closed]] = False
        return available

    def room(self, requests: Iterable[Request]) -> np.ndarray | None:
        """``K``: the evaluations that each arm has left beside these, if they are finite."""
        if (limit := self.problem.noise.max_replicates) is None:
            return None
        whole = np.array([arm for arm, metric in requests if metric is None], dtype=int)
        return limit - self.used.min(1) - np.bincount(whole, minlength=len(self.counts))

    @cached_property
    def ranked(self) -> np.ndarray:
        ranked = self.domain.ranked
        return ranked[~np.isin(ranked, self.left_out)] if len(self.left_out) else ranked

    @property
    def evaluated(self) -> np.ndarray:
        """``K``: the arms with a value of every metric. Targets cannot be evaluated, so they all count."""
        return (self.counts > 0) | self.domain.has_targets

    @property
    def _needs_evaluations(self) -> bool:
        """Whether the question itself admits only evaluated arms. Bounds hold the others' draws."""
        return self.guarantee.evaluated_only or self.guarantee.goal.bounds is not None

    @cached_property
    def eligible(self) -> np.ndarray | None:
        """``K``: the arms that may be returned, if not all.

        Once any arm has failed for good or gone wild, none is taken on trust.
        """
        if self._needs_evaluations:
            return self.evaluated
        if self.domain.has_targets or not self.surrogate.learns:
            return None
        return self.counts > 0 if len(self.set_aside) or self.data.evidence.apart.any() else None

    @property
    def informed(self) -> bool:
        """Whether there is an arm to rank, and something is known of each metric."""
        return bool(len(self.ranked)) and self.surrogate.can_model(self.ledger.tally)

    @cached_property
    def design(self) -> Design:
        return design_for(self.surrogate.form)(
            self.domain, self.data.tally if self.viability else self.ledger.tally, self.counts, self.available
        )

    @cached_property
    def shortfall(self) -> int:
        """How many more arms the initial design needs."""
        return self.design.shortfall() if self.surrogate.learns else 0

    @property
    def ready(self) -> bool:
        return self.informed and not self.shortfall

    @property
    def stalled(self) -> bool:
        """Whether so many evaluations in a row have failed that nothing seems to work any more."""
        ledger = self.ledger
        if not (failures := ledger.spell.total()):
            return False
        arms = int(self.available.sum())
        every_arm_failed = not ledger.distinct and len(ledger.suspects) >= arms > 0
        return every_arm_failed or failures >= np.clip(FAILURES * arms, *OUTAGE_BOUNDS)

    def controls(self) -> np.ndarray:
        """The available arms, the likeliest to succeed first: their success shows that there is no outage."""
        arms = np.flatnonzero(self.available)
        failures = np.bincount(list(self.ledger.spell.elements()), minlength=len(self.domain))
        luck = np.random.default_rng([self.problem.seed, self.state.asked]).random(len(arms))
        return arms[np.lexsort((luck, self.counts[arms] == 0, failures[arms]))]

    def safe(self, features: Tensor, margin: float) -> np.ndarray:
        """``n``: the ``n × d`` features that keep this ``margin`` from any failing region."""
        return self.viability.safe(features, margin) if self.viability else np.ones(len(features), dtype=bool)

    def _prospects(self) -> np.ndarray | None:
        if not self.domain.grows or self.problem.costs is not None:
            return None
        return np.flatnonzero(
            self.available & (self.counts == 0) & self.safe(self.domain.features, SEARCH_FAILURE_MARGIN)
        )

    def posterior(self, refit: bool = False, previous: Fit | None = None) -> Posterior:
        """The data now. With ``refit`` the fit has seen all of it; else it follows the schedule."""
        data, surrogate, ledger = self.data, self.surrogate, self.ledger
        fit = surrogate.fit(data, previous or self.state.fit, refit)
        evidence = cache(lambda: surrogate.evidence(data, fit))
        context = Context(
            guarantee=self.guarantee,
            make_belief=cache(lambda: self._completed(surrogate.belief(data, evidence(), fit), evidence())),
            ranked=self.ranked,
            available=self.available,
            counts=self.counts,
            pending=tuple(ledger.pending),
            evaluations=ledger.count,
            seed=self.problem.seed,
            fresh=ledger.count != self.state.plan.decided,
            sample_means=lambda: surrogate.form == "independent" and _noise_is_known(data),
            eligible=self.evaluated if self._needs_evaluations else None,
            preferred=self.counts > 0 if self.domain.grows or self.ledger.spells else None,
            asked=self.state.asked,
            prospects=self._prospects(),
        )
        return Posterior(fit, evidence, context)

    def _completed(self, belief: Belief, evidence: Evidence) -> Belief:
        """With the known metrics. The average offset of the blocks matters only to constraints."""
        known = self.domain.known
        measured = torch.as_tensor(self.problem.is_measured, device=self.domain.features.device)
        belief = with_offset(belief, evidence.common) if self.problem.constraints else belief
        return belief if known is None else with_known(belief, known, measured)


def _noise_is_known(data: Data) -> bool:
    """Whether the values are independent, with a stated noise that the repeats do not plainly contradict."""
    tally = data.tally
    unknown = np.isnan(data.problem.noise.variance) & np.isnan(tally.errors) & ~np.isnan(tally.values)
    if data.problem.noise.max_replicates is not None or (
        tally.blocks is not None and data.evidence.shared is not None
    ):
        return False
    return not (unknown.any() or data.evidence.contradicted.any() or (data.evidence.source == "rate").any())


def units_sample(count: int) -> int:
    """The rows from which open units are fixed: all at first, and then each time that they have doubled."""
    return count if count < 256 else 1 << (count.bit_length() - 1)
