"""The strategy's arguments, and the problem that they make with an experiment."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from ax.core.experiment import Experiment
from ax.core.multi_type_experiment import MultiTypeExperiment
from ax.core.optimization_config import OptimizationConfig, PreferenceOptimizationConfig
from ax.core.outcome_constraint import OutcomeConstraint
from ax.core.types import ComparisonOp
from ax.exceptions.core import UnsupportedError

from botorch_vecopt.algorithms.base import Algorithm
from botorch_vecopt.domains.base import check_size
from botorch_vecopt.engine.engine import chosen_algorithm
from botorch_vecopt.order.cone import Cone
from botorch_vecopt.order.tables import as_numbers, by_name
from botorch_vecopt.problem.constraints import Constraint, Terms
from botorch_vecopt.problem.problem import Problem, check_choices, whole_number


@dataclass(frozen=True)
class Settings:
    """The arguments of `ParetoSetStrategy`, as plain data."""

    algorithm: Algorithm[Any] | None = None
    cone: Cone | None = None
    epsilon: Any = None
    delta: float = 0.05
    guarantee: str = "cover"
    pool: list[dict[str, Any]] | None = None
    noise_std: Any = None
    max_evaluations: int | None = None
    seed: int | None = None
    has_model: bool = False
    bounds: Any = None

    def __post_init__(self) -> None:
        chosen_algorithm(self.algorithm)
        check_choices(self.cone, self.delta, self.guarantee)
        if self.seed is not None:
            whole_number(self.seed, "seed", 0)
        if self.max_evaluations is not None:
            whole_number(self.max_evaluations, "max_evaluations", 1)

    def to_dict(self) -> dict[str, Any]:
        return vars(self) | {
            "algorithm": self.algorithm and self.algorithm.to_dict(),
            "cone": self.cone and self.cone.to_dict(),
            "epsilon": _pack(self.epsilon, "epsilon"),
            "noise_std": _pack(self.noise_std, "noise_std"),
            "bounds": _pack(self.bounds, "bounds"),
        }

    @classmethod
    def from_dict(cls, data: dict[str, Any]) -> "Settings":
        parts: dict[str, Any] = {
            "algorithm": data["algorithm"] and Algorithm.from_dict(data["algorithm"]),
            "cone": data["cone"] and Cone.from_dict(data["cone"]),
            "epsilon": _unpack(data["epsilon"]),
            "noise_std": _unpack(data["noise_std"]),
            "bounds": _unpack(data.get("bounds")),
        }
        return cls(**(data | parts))

    def problem(self, experiment: Experiment) -> tuple[Problem, list[Terms]]:
        """The problem, and what each of its metrics is in terms of Ax's."""
        _check_question(experiment)
        config = experiment.optimization_config
        objectives = objective_terms(config)
        # A single metric keeps its own units, whatever its weight.
        sums = {_name(terms): terms if len(terms) > 1 else [(terms[0][0], 1.0)] for terms in objectives}
        names = ["-" * (len(terms) == 1 and terms[0][1] < 0) + _name(terms) for terms in objectives]
        # Storage may reorder the constraints and their terms, and that order sets the order of the metrics.
        limits = sorted(
            (sorted(limit.weights.items()), limit.bound)
            for limit in map(translated, outcome_constraints(config))
        )
        constraints = [Constraint(dict(terms), bound) for terms, bound in limits]
        problem = Problem.parse(
            names,
            epsilon=self.epsilon,
            cone=self.cone,
            delta=self.delta,
            guarantee=self.guarantee,
            noise_std=self.noise_std,
            bounds=self.bounds,
            constraints=constraints,
            max_evaluations=self.max_evaluations,
            seed=self.seed or 0,
        )
        metrics = [sums.get(str(name), [(str(name), 1.0)]) for name in problem.metrics]
        if np.isscalar(self.noise_std):  # One number is the noise of each of Ax's metrics.
            squares = [sum(weight**2 for _, weight in terms) for terms in metrics]
            problem = replace(
                problem, noise=replace(problem.noise, variance=problem.noise.variance * squares)
            )
        return problem, metrics


def objective_terms(config: OptimizationConfig) -> list[Terms]:
    return [[(name, float(weight)) for name, weight in terms] for terms in config.objective._parsed[1]]


def outcome_constraints(config: OptimizationConfig) -> list[OutcomeConstraint]:
    return [*config.outcome_constraints, *getattr(config, "objective_thresholds", ())]


def translated(bound: OutcomeConstraint) -> Constraint:
    sign = 1 if bound.op == ComparisonOp.GEQ else -1
    terms = zip(bound.metric_names, bound.metric_weights, strict=True)
    return Constraint({name: sign * float(weight) for name, (_, weight) in terms}, sign * float(bound.bound))


def _check_question(experiment: Experiment) -> None:
    """Refuse what would change the meaning of an answer."""
    if (config := experiment.optimization_config) is None:
        raise UnsupportedError("The experiment has no objectives yet: call configure_optimization first.")
    if isinstance(config, PreferenceOptimizationConfig):
        raise UnsupportedError(
            "A PreferenceOptimizationConfig is not supported: state preferences as a cone."
        )
    if isinstance(experiment, MultiTypeExperiment):
        raise UnsupportedError(
            "A MultiTypeExperiment is not supported: its trial types measure different things."
        )
    if relative := [bound.expression for bound in outcome_constraints(config) if bound.relative]:
        raise UnsupportedError(f"ParetoSetStrategy needs absolute bounds; {relative[0]!r} is relative.")


def pool_rows(pool: Any) -> list[dict[str, Any]]:
    """A DataFrame's rows as parameterizations. A missing cell is a parameter that is switched off."""
    if not isinstance(pool, pd.DataFrame):
        raise ValueError(f"pool must be a DataFrame with a column per parameter; got {type(pool).__name__}.")
    check_size(pool.shape, "The pool")
    if pool.columns.has_duplicates:
        raise ValueError(f"The pool has two columns of one name: {list(pool)}.")
    return [
        {name: value for name, value in row.items() if not pd.isna(value)} for row in pool.to_dict("records")
    ]


def _name(terms: Terms) -> str:
    """A weighted sum's name, such as "accuracy + 2*f1"."""
    if len(terms) == 1:
        return terms[0][0]
    ordered = sorted(terms, key=lambda term: (term[1] < 0, term[0]))
    text = " ".join(f"{'+-'[w < 0]} {f'{abs(w):g}*' * (abs(w) != 1)}{name}" for name, w in ordered)
    return text[2:] if ordered[0][1] > 0 else f"({text})"


def _pack(value: Any, what: str) -> Any:
    """JSON has no integer keys, so a dict is stored as pairs."""
    if isinstance(value := by_name(value), Mapping | pd.Series):
        return {"pairs": [[name, as_numbers(entry, what).tolist()] for name, entry in value.items()]}
    return None if value is None else as_numbers(value, what).tolist()


def _unpack(value: Any) -> Any:
    return dict(value["pairs"]) if isinstance(value, dict) else value
