"""All that a run is asked, as one frozen value."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from hashlib import sha256
from typing import Any, Self

import numpy as np

from botorch_vecopt.algorithms.base import Algorithm
from botorch_vecopt.algorithms.challenger import Challenger
from botorch_vecopt.codec import Storable
from botorch_vecopt.inputs.names import MAX_OBJECTIVES, Name, parse_objectives
from botorch_vecopt.observations.evidence import KnownNoise
from botorch_vecopt.order.cone import Cone
from botorch_vecopt.problem.constraints import Constraint, parse_constraints
from botorch_vecopt.problem.guarantees import GUARANTEES
from botorch_vecopt.problem.problem import Problem
from botorch_vecopt.question.metrics import Correlations, Metrics, merged
from botorch_vecopt.question.settings import DEFAULT, Default, checked


@dataclass(frozen=True)
class Unsaved(Storable):
    """Stands for a function of the user's in what is stored."""

    def __call__(self, *arguments: Any) -> Any:
        raise ValueError("A function is never saved, so give it again after loading.")


@dataclass(frozen=True)
class Signs:
    """Objectives as a host names them, whatever their names hold: 1 to maximise, and −1 to minimise."""

    by_name: dict[Name, float]


@dataclass(frozen=True)
class Question(Storable):
    """The settings of a run. Those of a metric go by its name, and stay when it is no longer asked about."""

    objectives: tuple[Name, ...] = ()
    signs: tuple[float, ...] = ()
    parameters: tuple[str, ...] = ()  # the arms' own, on which a constraint is a filter
    constraints: tuple[str | Constraint, ...] = ()
    host_constraints: tuple[Constraint, ...] = ()  # the bounds on metrics that Ax or Optuna itself holds
    known: dict[str, Any] = field(default_factory=dict)  # see `Known`
    cone: Cone | None = None
    exact: bool = False  # whether ε is 0
    epsilon: dict[Name, float] = field(default_factory=dict)
    delta: float = 0.05
    guarantee: str = "cover"
    noise_variance: dict[Name, float] = field(default_factory=dict)
    noise_correlation: Correlations = field(default_factory=dict)
    bounds: dict[Name, tuple[float, float]] = field(default_factory=dict)
    costs: dict[Name, float] = field(default_factory=dict)
    max_replicates: int | None = None
    max_evaluations: int | None = None
    seed: int | None = None
    algorithm: Algorithm[Any] = field(default_factory=Challenger)
    model: Any = None  # a `Factory`

    def revised(self, **changes: Any) -> Self:
        """This question with the settings that are given. None keeps one, and `DEFAULT` removes it.

        A dict by metric changes just the metrics that it names.
        """
        changes = checked(changes)
        question = self
        if "objectives" in changes:
            question = self._with_objectives(changes.pop("objectives"), keeps_cone="cone" not in changes)
        by_metric = {name: changes.pop(name) for name in _BY_METRIC if name in changes}
        defaults = type(self)()
        for name, value in changes.items():
            if isinstance(value, Default):
                changes[name] = getattr(defaults, name)
        question = replace(question, **changes)
        metrics = question.metrics
        for name, value in by_metric.items():
            question = replace(question, **_BY_METRIC[name](question, metrics, value))
        question._check(metrics)
        return question

    def _with_objectives(self, given: Any, keeps_cone: bool) -> Self:
        if isinstance(given, Default):
            raise ValueError("objectives have no default. Leave them out to keep them.")
        if isinstance(given, Signs):
            names = tuple(given.by_name)
            signs = tuple(given.by_name.values())
        else:
            parsed = parse_objectives(given)
            names = tuple(parsed[0])
            signs = tuple(parsed[1].tolist())
        cone = self.cone
        if cone is not None and keeps_cone and names != self.objectives:
            # One that goes by position cannot follow, unless it is the orthant.
            if np.array_equal(cone.facets(self.objectives, np.array(self.signs)), np.eye(len(self.signs))):
                cone = None
            elif not cone.named or not set(cone.named) <= set(names):
                raise ValueError(
                    f"The cone is for the objectives {list(self.objectives)}. Give one for {list(names)} "
                    "too, or remove it with cone=DEFAULT."
                )
        return replace(self, objectives=names, signs=signs, cone=cone)

    def renamed(self, names: Mapping[Name, Name]) -> Self:
        """This question, with other ``names`` for some of its objectives."""

        def rename(name: Name) -> Name:
            return names.get(name, name)

        settings: dict[str, Any] = {
            setting: {rename(name): value for name, value in getattr(self, setting).items()}
            for setting in ("epsilon", "noise_variance", "bounds", "costs")
        }
        objectives = tuple(map(rename, self.objectives))
        return replace(self, objectives=objectives, cone=self.cone and self.cone._renamed(names), **settings)

    @property
    def metrics(self) -> Metrics:
        declared = [*map(str, self.objectives), *self.known]
        filters, constraints = parse_constraints(self.constraints, self.parameters, declared)
        constraints += self.host_constraints
        if constraints and not isinstance(self.objectives[0], str):
            raise ValueError("Constraints name metrics, so give the objectives as names too.")
        constrained = [name for each in constraints for name in each.weights]
        names: list[Name] = list(dict.fromkeys([*self.objectives, *constrained]))
        measured = [name for name in names if name not in self.known]
        if len(names) > MAX_OBJECTIVES:
            raise ValueError(f"There may be {MAX_OBJECTIVES} metrics at most; got {len(names)}.")
        if not measured:
            raise ValueError(
                "Every metric is known, so nothing is left to evaluate. Cone.pareto_mask ranks a table."
            )
        return Metrics(names, len(self.objectives), measured, constraints, filters)

    def _check(self, metrics: Metrics) -> None:
        """Refuse settings that do not go together."""
        if self.cone is not None:
            self.cone.facets(self.objectives, np.array(self.signs))
        if self.exact and not GUARANTEES[self.guarantee].covers:
            raise ValueError(
                f"guarantee={self.guarantee!r} is measured in units of epsilon, so it needs epsilon > 0."
            )
        noiseless = all(self.noise_variance.get(name) == 0 for name in metrics.measured)
        if noiseless and (self.max_replicates or 1) > 1:
            raise ValueError(
                "noise_std=0 says that all evaluations of an arm are equal, but with max_replicates they are "
                "different examples. Leave noise_std out: their spread is the noise."
            )

    @cached_property
    def problem(self) -> Problem:
        """The question as arrays over its metrics."""
        metrics = self.metrics
        epsilon = np.array([self.epsilon.get(name, np.nan) for name in metrics.names])
        # A metric that was a constraint's may have had no tolerance, which an objective must have.
        epsilon[: len(self.signs)][epsilon[: len(self.signs)] == 0] = np.nan
        costs = None
        if self.costs:  # A new metric is taken to cost as much as the dearest.
            costs = np.array([self.costs.get(name, max(self.costs.values())) for name in metrics.measured])
        return Problem(
            metrics=metrics.names,
            signs=np.array(self.signs),
            cone=self.cone or Cone.orthant(len(self.signs)),
            epsilon=np.zeros_like(epsilon) if self.exact else epsilon,
            delta=self.delta,
            guarantee=self.guarantee,
            noise=self._known_noise(metrics),
            constraints=metrics.constraints,
            costs=costs,
            max_evaluations=self.max_evaluations,
            seed=self.seed or 0,
            known=[str(name) for name in metrics.names if name in self.known],
            filters=metrics.filters,
        )

    def _known_noise(self, metrics: Metrics) -> KnownNoise:
        names = metrics.measured
        correlation = None
        if self.noise_correlation:
            correlation = np.array([[self.noise_correlation.get((a, b), 0.0) for b in names] for a in names])
            np.fill_diagonal(correlation, 1)
        bounds = np.array([self.bounds.get(name, (-np.inf, np.inf)) for name in names])
        return KnownNoise(
            variance=np.array([self.noise_variance.get(name, np.nan) for name in names]),
            correlation=correlation,
            bounds=bounds if np.isfinite(bounds).any() else None,
            max_replicates=self.max_replicates,
            flags=metrics.flags,
        )

    @cached_property
    def fingerprint(self) -> str:
        """A digest of the settings that a fit and a plan rest on. The budget is no part."""
        problem = replace(self.problem, max_evaluations=None)
        with np.printoptions(precision=17, threshold=10**6):
            text = repr([problem, problem.cone._rows, self.algorithm, self.model is None])
        return sha256(text.encode()).hexdigest()

    def seeded(self) -> Self:
        """This question, with a random seed if it has none."""
        if self.seed is not None:
            return self
        return replace(self, seed=int(np.random.default_rng().integers(2**62)))

    def without_functions(self) -> Self:
        """The question as it is stored."""
        return replace(self, **without_functions({"model": self.model, "known": self.known}))

    def with_functions(self, model: Any = None, known: Any = None) -> Self:
        """A stored question with its functions again. What it has no use for in ``known`` is passed over."""
        given = checked({"model": model, "known": known})
        functions = given.get("known", {})
        known = {name: source and (functions.get(name) or source) for name, source in self.known.items()}
        return replace(self, model=given.get("model", self.model), known=known)

    def check_functions(self, remedy: str) -> None:
        """Refuse to go on without a function that storage lost. ``remedy`` takes ``name`` and ``it``."""
        rule = "A function is never saved, so give it again after loading."
        if isinstance(self.model, Unsaved):
            raise ValueError(
                f"This run has a model of your own. {rule} {remedy.format(name='model', it='it')}"
            )
        if lacking := [name for name, source in self.known.items() if isinstance(source, Unsaved)]:
            raise ValueError(
                f"This run has functions for {lacking}. {rule} {remedy.format(name='known', it='them')}"
            )


def without_functions(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Checked settings, with `Unsaved` in the place of each function."""
    settings = dict(settings)
    if callable(settings.get("model")):
        settings["model"] = Unsaved()
    if isinstance(settings.get("known"), dict):
        settings["known"] = {name: source and Unsaved() for name, source in settings["known"].items()}
    return settings


def _epsilon(question: Question, metrics: Metrics, given: Any) -> dict[str, Any]:
    if given == DEFAULT:
        return {"epsilon": {}, "exact": False}
    entries, exact = metrics.tolerances(given, question.exact)
    return {"epsilon": {} if exact else merged(question.epsilon, entries), "exact": exact}


def _noise_std(question: Question, metrics: Metrics, given: Any) -> dict[str, Any]:
    if given == DEFAULT:
        return {"noise_variance": {}, "noise_correlation": {}}
    deviations = metrics.numbers(given, "noise_std", measured_only=True)
    variances = {name: each if isinstance(each, Default) else each**2 for name, each in deviations.items()}
    correlations = {
        pair: value for pair, value in question.noise_correlation.items() if not deviations.keys() & set(pair)
    }
    return {"noise_variance": merged(question.noise_variance, variances), "noise_correlation": correlations}


def _noise_cov(question: Question, metrics: Metrics, given: Any) -> dict[str, Any]:
    if isinstance(given, Default):
        return _noise_std(question, metrics, given)
    variances, correlations = metrics.covariance(given)
    return {"noise_variance": question.noise_variance | variances, "noise_correlation": correlations}


def _bounds(question: Question, metrics: Metrics, given: Any) -> dict[str, Any]:
    return {"bounds": {} if given == DEFAULT else merged(question.bounds, metrics.bounds(given))}


def _costs(question: Question, metrics: Metrics, given: Any) -> dict[str, Any]:
    if given == DEFAULT:
        return {"costs": {}}
    costs = merged(question.costs, metrics.numbers(given, "costs", measured_only=True))
    if not all(costs.get(name, 0) > 0 for name in metrics.measured):
        raise ValueError(f"costs needs a positive cost for each of {metrics.measured}.")
    return {"costs": costs}


# These are read once the metrics are settled. Each gives the fields that it changes.
_BY_METRIC = {
    "epsilon": _epsilon,
    "noise_cov": _noise_cov,
    "noise_std": _noise_std,
    "bounds": _bounds,
    "costs": _costs,
}
