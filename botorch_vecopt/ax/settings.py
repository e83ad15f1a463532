"""The strategy's arguments, and the problem that they make with an experiment."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from ax.core.experiment import Experiment
from ax.core.types import ComparisonOp
from ax.exceptions.core import UnsupportedError

from botorch_vecopt.algorithms.base import Algorithm
from botorch_vecopt.order.cone import Cone
from botorch_vecopt.order.tables import as_numbers
from botorch_vecopt.study.pool import check_size
from botorch_vecopt.study.problem import (
    Constraint,
    Problem,
    algorithm_from_dict,
    algorithm_to_dict,
    check_choices,
    whole_number,
)

Terms = list[tuple[str, float]]
"""A weighted sum of Ax's metrics."""


@dataclass(frozen=True)
class Settings:
    """The arguments of `ParetoSetStrategy`, as plain data."""

    algorithm: Algorithm | None = None
    cone: Cone | None = None
    epsilon: Any = None
    delta: float = 0.05
    guarantee: str = "cover"
    pool: list[dict[str, Any]] | None = None
    noise_std: Any = None
    max_evaluations: int | None = None
    seed: int = 0
    #: The objectives as last seen. Ax's SQL storage forgets which metrics are summed, and their weights.
    objectives: list[Terms] | None = None

    def __post_init__(self) -> None:
        check_choices(self.algorithm, self.cone, self.delta, self.guarantee)
        whole_number(self.seed, "seed", 0)
        if self.max_evaluations is not None:
            whole_number(self.max_evaluations, "max_evaluations", 1)

    def to_dict(self) -> dict[str, Any]:
        return vars(self) | {
            "algorithm": self.algorithm and algorithm_to_dict(self.algorithm),
            "cone": self.cone and self.cone.to_dict(),
            "epsilon": _pack(self.epsilon, "epsilon"),
            "noise_std": _pack(self.noise_std, "noise_std"),
        }

    @classmethod
    def from_dict(cls, data: dict[str, Any]) -> "Settings":
        parts: dict[str, Any] = {
            "algorithm": data["algorithm"] and algorithm_from_dict(data["algorithm"]),
            "cone": data["cone"] and Cone.from_dict(data["cone"]),
            "epsilon": _unpack(data["epsilon"]),
            "noise_std": _unpack(data["noise_std"]),
            "objectives": data["objectives"]
            and [[tuple(term) for term in terms] for terms in data["objectives"]],
        }
        return cls(**(data | parts))

    def seeing(self, experiment: Experiment) -> "Settings":
        """These settings with the experiment's objectives."""
        if experiment.optimization_config is None:
            return self
        found = [
            [(name, float(weight)) for name, weight in terms]
            for terms in experiment.optimization_config.objective._parsed[1]
        ]
        flat = [[(name, float(np.sign(weight)))] for terms in self.objectives or () for name, weight in terms]
        forgotten = experiment.db_id is not None and sorted(found) == sorted(flat)
        return self if forgotten else replace(self, objectives=found)

    def problem(self, experiment: Experiment) -> tuple[Problem, list[Terms]]:
        """The problem, and what each of its metrics is in terms of Ax's."""
        config, objectives = experiment.optimization_config, self.seeing(experiment).objectives
        if config is None or objectives is None:
            raise UnsupportedError("The experiment has no objectives yet: call configure_optimization first.")
        # A single metric keeps its own units, whatever its weight.
        sums = {_name(terms): terms if len(terms) > 1 else [(terms[0][0], 1.0)] for terms in objectives}
        names = ["-" * (len(terms) == 1 and terms[0][1] < 0) + _name(terms) for terms in objectives]
        constraints = []
        for bound in [*config.outcome_constraints, *getattr(config, "objective_thresholds", ())]:
            if bound.relative:
                raise UnsupportedError(
                    f"ParetoSetStrategy needs absolute bounds; {bound.expression!r} is relative."
                )
            sign = 1 if bound.op == ComparisonOp.GEQ else -1
            weights = zip(bound.metric_names, bound.metric_weights, strict=True)
            constraints.append(
                Constraint({name: sign * weight for name, (_, weight) in weights}, sign * bound.bound)
            )
        problem = Problem.parse(
            names,
            epsilon=self.epsilon,
            cone=self.cone,
            delta=self.delta,
            algorithm=self.algorithm,
            guarantee=self.guarantee,
            noise_std=self.noise_std,
            constraints=constraints,
            max_evaluations=self.max_evaluations,
            seed=self.seed,
        )
        metrics = [sums.get(str(name), [(str(name), 1.0)]) for name in problem.metrics]
        if np.isscalar(self.noise_std):  # One number is the noise of each of Ax's metrics.
            squares = [sum(weight**2 for _, weight in terms) for terms in metrics]
            problem = replace(
                problem, noise=replace(problem.noise, variance=problem.noise.variance * squares)
            )
        return problem, metrics


def pool_rows(pool: Any) -> list[dict[str, Any]]:
    """A DataFrame's rows as parameterizations. A missing cell is a parameter that is switched off."""
    if not isinstance(pool, pd.DataFrame):
        raise ValueError(f"pool must be a DataFrame with a column per parameter; got {type(pool).__name__}.")
    check_size(pool.shape, "The pool")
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
    if isinstance(value, dict | pd.Series):
        return {"pairs": [[name, float(number)] for name, number in value.items()]}
    return None if value is None else as_numbers(value, what).tolist()


def _unpack(value: Any) -> Any:
    return dict(value["pairs"]) if isinstance(value, dict) else value
