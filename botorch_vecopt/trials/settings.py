"""The arguments of a strategy or a sampler."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from botorch_vecopt.algorithms.base import Algorithm
from botorch_vecopt.domains.base import check_size
from botorch_vecopt.engine.engine import chosen_algorithm
from botorch_vecopt.inputs.numbers import as_numbers, by_name
from botorch_vecopt.order.cone import Cone
from botorch_vecopt.problem.constraints import Constraint, listed
from botorch_vecopt.problem.problem import Problem, check_choices, optional_number, parse_epsilon

_QUESTION = (
    "cone",
    "epsilon",
    "delta",
    "guarantee",
    "noise_std",
    "bounds",
    "constraints",
    "max_replicates",
    "block",
)


@dataclass(frozen=True)
class Settings:
    """The arguments of a strategy or a sampler, as plain data."""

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
    constraints: Sequence[str] = ()
    known: Sequence[str] = ()
    max_replicates: int | None = None
    block: str = "block"
    #: The settings that `changed` replaced. A metric that the new ones do not name keeps these.
    earlier: "Settings | None" = None

    def __post_init__(self) -> None:
        chosen_algorithm(self.algorithm)
        check_choices(self.cone, self.delta, self.guarantee)
        optional_number(self.seed, "seed", 0)
        optional_number(self.max_evaluations, "max_evaluations", 1)
        optional_number(self.max_replicates, "max_replicates", 1)

    @property
    def are_default(self) -> bool:
        """Whether nothing was given but a seed and functions."""
        given = self.to_dict() | {
            "seed": None,
            "has_model": False,
            "known": (),
            "constraints": tuple(self.constraints),
        }
        return given == Settings().to_dict()

    def to_dict(self) -> dict[str, Any]:
        return vars(self) | {
            "algorithm": self.algorithm and self.algorithm.to_dict(),
            "cone": self.cone and self.cone.to_dict(),
            "epsilon": _pack(self.epsilon, "epsilon"),
            "noise_std": _pack(self.noise_std, "noise_std"),
            "bounds": _pack(self.bounds, "bounds"),
            "earlier": None,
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

    def changed(self, changes: Mapping[str, Any]) -> "Settings":
        """These settings, with those of the ``changes`` that are not None."""
        if unknown := [name for name in changes if name not in _QUESTION]:
            raise ValueError(f"Unknown argument {unknown[0]!r}; the known ones are {list(_QUESTION)}.")
        changes = {name: value for name, value in changes.items() if value is not None}
        if not changes:
            return self
        changed = replace(self, **changes)
        return replace(changed, constraints=listed(changed.constraints), earlier=self)

    def problem(
        self,
        objectives: Sequence[str],
        constraints: Sequence[str | Constraint],
        columns: Collection[str] = (),
    ) -> Problem:
        problem = Problem.parse(
            objectives,
            epsilon=self.epsilon,
            cone=self.cone,
            delta=self.delta,
            guarantee=self.guarantee,
            noise_std=self.noise_std,
            bounds=self.bounds,
            constraints=constraints,
            max_evaluations=self.max_evaluations,
            seed=self.seed or 0,
            known=self.known,
            columns=columns,
            max_replicates=self.max_replicates,
        )
        if self.earlier is None:
            return problem
        earlier, variance = self.earlier.problem(objectives, constraints, columns), problem.noise.variance
        return replace(
            problem,
            epsilon=parse_epsilon(self.epsilon, problem.metrics, len(problem.signs), earlier.epsilon),
            noise=replace(
                problem.noise, variance=np.where(np.isnan(variance), earlier.noise.variance, variance)
            ),
        )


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


def _pack(value: Any, what: str) -> Any:
    """JSON has no integer keys, so a dict is stored as pairs."""
    if isinstance(value := by_name(value), Mapping | pd.Series):
        return {"pairs": [[name, as_numbers(entry, what).tolist()] for name, entry in value.items()]}
    return None if value is None else as_numbers(value, what).tolist()


def _unpack(value: Any) -> Any:
    return dict(value["pairs"]) if isinstance(value, dict) else value
