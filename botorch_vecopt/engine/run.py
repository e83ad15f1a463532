"""A run at one moment, and what follows from it without any decision."""

import zlib
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache, cached_property
from itertools import compress
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from botorch_vecopt.algorithms.base import Algorithm
from botorch_vecopt.constants import FAILURES, OUTAGE_BOUNDS, SEARCH_FAILURE_MARGIN
from botorch_vecopt.domains.base import Domain
from botorch_vecopt.engine.design import Design, design_for
from botorch_vecopt.engine.ledger import Ledger
from botorch_vecopt.engine.records import Records
from botorch_vecopt.engine.standing import AVAILABLE, RANKED, WITHHELD, Standing, having
from botorch_vecopt.engine.state import Plan, RunState, Unit
from botorch_vecopt.engine.viability import Viability
from botorch_vecopt.inference.allowance import Request
from botorch_vecopt.inference.context import Context
from botorch_vecopt.inference.rare import RareEvents
from botorch_vecopt.inputs.names import Name
from botorch_vecopt.models.learning import Fit
from botorch_vecopt.observations.evidence import Evidence
from botorch_vecopt.observations.tally import Tally
from botorch_vecopt.problem.guarantees import Guarantee
from botorch_vecopt.problem.problem import Problem
from botorch_vecopt.problem.units import quartile_units, stand_in_units, stated_units
from botorch_vecopt.surrogates.base import Data, Predictor, Surrogate
from botorch_vecopt.surrogates.beliefs.adjusted import with_jumps, with_known, with_offset
from botorch_vecopt.surrogates.beliefs.base import Belief


@dataclass(frozen=True)
class Posterior:
    """The data under one fit. The evidence, the belief and the predictor are built on first use."""

    fit: Fit | None
    evidence: Callable[[], Evidence]
    context: Context
    predictor: Callable[[], Predictor]


@dataclass(frozen=True)
class Run:
    """All that the next step depends on."""

    problem: Problem
    algorithm: Algorithm[Any]
    surrogate: Surrogate
    domain: Domain
    records: Records
    state: RunState

    @property
    def ledger(self) -> Ledger:
        return self.records.ledger

    def with_state(self, state: RunState) -> Self:
        return replace(self, state=state)

    def following(self, plan: Plan, **changes: Any) -> Self:
        """This run with another plan, and any other ``changes`` to its state."""
        return replace(self, state=replace(self.state, plan=plan, **changes))

    def after_asking(self, requests: list[Request], state: RunState) -> Self:
        """This run with more pending requests. They change no arm's standing, so that is kept."""
        run = replace(self, records=self.records.awaiting([*self.records.pending, *requests]), state=state)
        vars(run).update(standing=self.standing, counts=self.counts)
        return run

    def with_valid_plan(self) -> Self:
        """A plan is for certain arms, and goes when others are left out."""
        left_out = self.arms_that_are(Standing.CLOSED, Standing.SET_ASIDE, Standing.CUT_OFF, *WITHHELD)
        checksum = zlib.crc32(left_out.astype(np.int64).tobytes())
        return self if checksum == self.state.left_out else self.following(Plan(), left_out=checksum)

    @property
    def open_metrics(self) -> list[Name]:
        """The metrics whose units the question leaves to the data."""
        return list(compress(self.problem.metrics, np.isnan(stated_units(self.problem))))

    @cached_property
    def units(self) -> np.ndarray:
        """``T``: each metric's ε, or its scale where ε is 0; NaN until the data fix it."""
        stated = stated_units(self.problem)
        fixed = [self.state.units.get(name, Unit(np.nan)).size for name in self.problem.metrics]
        return np.where(np.isnan(stated), fixed, stated)

    def _units_from(self, rows: int) -> dict[Name, Unit]:
        """The units that the first so many rows fix."""
        if not (rows := min(rows, self.records.count)):
            return {}
        sizes = quartile_units(np.full(len(self.problem.metrics), np.nan), self.values[:rows])
        found = dict(zip(self.problem.metrics, sizes.tolist(), strict=True))
        return {name: Unit(found[name], rows) for name in self.open_metrics if not np.isnan(found[name])}

    def units_anew(self, units: dict[Name, Unit]) -> dict[Name, Unit]:
        """These units after results have changed: each is fixed again, by as many rows as before."""
        kept = {}
        for name, unit in units.items():
            if not unit.rows:
                kept[name] = unit
            elif self.ready and (again := self._units_from(unit.rows).get(name)):
                kept[name] = again
        return kept

    def with_units(self) -> Self:
        """Once the initial design is in, the data fix the units that were not given."""
        if not (np.isnan(self.units).any() and self.ready):
            return self
        units = self._units_from(units_sample(self.records.count)) | self.state.units
        return self if units == self.state.units else self.with_state(replace(self.state, units=units))

    @property
    def values(self) -> np.ndarray:
        """``rows × T``: the values told, with the known metrics of their arms."""
        if self.domain.known is None:
            return self.records.values
        return self.problem.widened(self.records.values, self.domain.known.cpu().numpy()[self.records.arms])

    @property
    def budget(self) -> int:
        default = max(100_000, 100 * len(self.domain.candidates)) if self.domain.has_features else 1_000_000
        return self.problem.max_evaluations or default

    @property
    def budget_left(self) -> int:
        """The evaluations that may still be asked for."""
        return self.budget - self.records.count - len(self.records.pending)

    @property
    def max_arms(self) -> float:
        return self.surrogate.max_arms(len(self.problem.measured))

    @cached_property
    def resolution(self) -> np.ndarray:
        """``T``: the units, with stand-ins for those that are still open."""
        units = self.units
        return stand_in_units(units, self.values) if np.isnan(units).any() else units

    @cached_property
    def guarantee(self) -> Guarantee:
        return self.problem.promise(self.resolution, self.domain.features)

    @cached_property
    def data(self) -> Data:
        """Inside a failing region, the other values of an incomplete row are not to be trusted."""
        tally = self.ledger.tally
        if self.viability is not None:
            rows = self.records.rows[~np.isin(self.records.arms, self.viability.failing)]
            blocks = rows["block"] if self.ledger.blocked else None
            tally = Tally.of(rows["arm"], rows["values"], rows["errors"], blocks)
        measured = self.problem.is_measured
        return Data(
            self.problem,
            self.domain,
            tally,
            self.resolution[measured],
            self.guarantee.goal.directions[measured],
            self.replicates_left,
            self.surrogate.jumps_apart,
        )

    @cached_property
    def counts(self) -> np.ndarray:
        """``K``: each arm's complete evaluations."""
        tally = self.ledger.tally
        counts = np.zeros(len(self.domain), dtype=int)
        counts[tally.arms] = tally.counts.min(1)
        return counts

    @cached_property
    def viability(self) -> Viability | None:
        smooth = self.surrogate.form == "smooth" and not self.domain.has_targets
        if not (smooth and self.ledger.strikes):
            return None
        return Viability.of(self.domain, self.records, self.counts, self.closed)

    @cached_property
    def replicates_left(self) -> np.ndarray | None:
        """``K × T``: what is left of each arm's evaluations, if they are finite. A failure uses one."""
        if (limit := self.problem.noise.max_replicates) is None:
            return None
        tally = self.ledger.tally
        left = np.full((len(self.domain), len(self.records.metrics)), limit)
        left[tally.arms] -= tally.counts
        if self.ledger.failures:
            lacking = self.records.rows[self.records.unsuccessful]
            np.subtract.at(left, lacking["arm"], np.isnan(lacking["values"]))
        return left

    @cached_property
    def closed(self) -> np.ndarray:
        """The arms that may not be proposed again: by the host's rule, or since they keep failing.

        One that was stopped early would be stopped again, unless noise had a part in that.
        """
        if not (self.ledger.failures or self.records.closed):
            return np.empty(0, dtype=int)
        tries = FAILURES if self.problem.noise.variance.any() else 1
        stopped = {arm for arm, count in self.ledger.stops.items() if count >= tries}
        return np.array(sorted(self.records.closed | stopped | self.ledger.broken), dtype=int)

    @cached_property
    def standing(self) -> np.ndarray:
        """``K``: each arm's `Standing`. A later line here overrules an earlier one."""
        domain = self.domain
        standing = np.full(len(domain), Standing.OUTSIDE, dtype=np.int8)
        standing[domain.ranked] = Standing.TARGET
        evaluable = standing[domain.candidates]
        standing[domain.candidates] = np.where(evaluable == Standing.TARGET, Standing.OPEN, Standing.HELPER)

        def change(arms: np.ndarray | list[int], new: Standing, *old: Standing) -> None:
            if len(arms):
                standing[arms] = np.where(having(standing[arms], *old), new, standing[arms])

        if domain.unexplored is not None:
            change(domain.unexplored, Standing.UNEXPLORED, Standing.OPEN)
        if len(self.closed):
            change(self.closed[self.counts[self.closed] == 0], Standing.SET_ASIDE, *AVAILABLE)
        if self.viability is not None:
            change(self.viability.broken, Standing.SET_ASIDE, *AVAILABLE)
            change(self.viability.excluded(), Standing.CUT_OFF, *AVAILABLE)
        for arms, new in ((self._spent(), Standing.SPENT), (self.closed, Standing.CLOSED)):
            change(arms, new, Standing.OPEN)
            change(arms, Standing.OUTSIDE, *AVAILABLE)
        if domain.barred is not None:
            standing[domain.barred] = Standing.BARRED
        if domain.excluded is not None:
            standing[domain.excluded] = Standing.EXCLUDED
        standing[list(self.records.excluded)] = Standing.EXCLUDED
        return standing

    def _spent(self) -> np.ndarray:
        """The arms that have no evaluation left, or that the model has no room for."""
        spent = np.empty(0, dtype=int)
        if self.replicates_left is not None:
            spent = np.flatnonzero(self.replicates_left.max(1) <= 0)
        if len(self.ledger.distinct) >= self.max_arms:
            spent = np.append(spent, np.setdiff1d(np.arange(len(self.domain)), self.ledger.tally.arms))
        return spent

    def arms_that_are(self, *kinds: Standing) -> np.ndarray:
        return np.flatnonzero(having(self.standing, *kinds))

    @cached_property
    def set_aside(self) -> np.ndarray:
        return self.arms_that_are(Standing.SET_ASIDE)

    @cached_property
    def available(self) -> np.ndarray:
        """``K``: which arms can be evaluated now."""
        return having(self.standing, *AVAILABLE)

    @cached_property
    def ranked(self) -> np.ndarray:
        """The arms that an answer is judged against, in the domain's order."""
        return self.domain.ranked[having(self.standing[self.domain.ranked], *RANKED)]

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

        None is taken on trust if it may not run as it stands, or once any has broken, gone wild or jumped.
        """
        if self._needs_evaluations:
            return self.evaluated
        if self.domain.has_targets or not self.surrogate.learns:
            return None
        evidence = self.data.evidence
        on_trust = self.domain.exact and not (
            len(self.set_aside) or evidence.wild.any() or evidence.rare.any()
        )
        return None if on_trust else self.counts > 0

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
    def is_searched(self) -> bool:
        """Whether a model seeks new arms in a space."""
        return self.domain.grows and self.surrogate.form == "smooth" and self.ready

    @property
    def stalled(self) -> bool:
        """Whether so many evaluations in a row have failed that nothing seems to work any more."""
        ledger = self.ledger
        if not (failures := ledger.streak.total()):
            return False
        arms = int(self.available.sum())
        failed_often = sum(count >= FAILURES for count in ledger.streak.values())
        every_arm_failed = not ledger.distinct and failed_often >= arms > 0
        return every_arm_failed or failures >= np.clip(FAILURES * arms, *OUTAGE_BOUNDS)

    def controls(self) -> np.ndarray:
        """The available arms, the likeliest to succeed first: their success shows that there is no outage."""
        arms = np.flatnonzero(self.available)
        failures = np.bincount(list(self.ledger.streak.elements()), minlength=len(self.domain))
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
        data = self.data
        surrogate = self.surrogate
        records = self.records
        fit = surrogate.fit(data, previous or self.state.fit, refit)
        evidence = cache(lambda: surrogate.evidence(data, fit))
        context = Context(
            guarantee=self.guarantee,
            make_belief=cache(lambda: self._completed(surrogate.belief(data, evidence(), fit), evidence())),
            make_rare=cache(lambda: self._rare_events(evidence())),
            ranked=self.ranked,
            available=self.available,
            counts=self.counts,
            pending=records.pending,
            evaluations=records.count,
            seed=self.problem.seed,
            fresh=records.count != self.state.plan.decided,
            sample_means=lambda: surrogate.form == "independent" and _noise_is_known(data),
            eligible=self.evaluated if self._needs_evaluations else None,
            preferred=self.counts > 0 if self.domain.grows or self.ledger.strikes else None,
            asked=self.state.asked,
            prospects=self._prospects(),
        )
        return Posterior(fit, evidence, context, cache(lambda: surrogate.predictor(data, evidence(), fit)))

    def _rare_events(self, evidence: Evidence) -> RareEvents | None:
        if not evidence.rare.any():
            return None
        parts = np.zeros((3, len(self.domain), len(self.problem.metrics)))
        parts[:2, evidence.arms] = self.problem.widened(evidence.rare)
        parts[2] = 1
        parts[2, evidence.arms] = self.problem.widened(evidence.support, 1)
        return RareEvents(*self.domain.features.new_tensor(parts))

    def _completed(self, belief: Belief, evidence: Evidence) -> Belief:
        """With the jumps and the known metrics. The blocks' average offset matters only to constraints."""
        known = self.domain.known
        measured = torch.as_tensor(self.problem.is_measured, device=self.domain.features.device)
        belief = with_jumps(belief, evidence)
        if self.problem.constraints:
            belief = with_offset(belief, evidence.common)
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
