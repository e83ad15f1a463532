"""A study's settings: checked once, and then plain data."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import asdict, dataclass, field, fields, replace
from numbers import Integral, Real
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from botorch_vecopt.inputs.names import MAX_OBJECTIVES, Name, parse_objectives, position
from botorch_vecopt.inputs.numbers import as_numbers, by_name, named_columns, objective_tolerances, per_name
from botorch_vecopt.observations.evidence import KnownNoise
from botorch_vecopt.order.cone import Cone
from botorch_vecopt.order.geometry import Geometry
from botorch_vecopt.problem.constraints import Constraint, Relation, parse_constraints, split_constraints
from botorch_vecopt.problem.goal import Goal
from botorch_vecopt.problem.guarantees import GUARANTEES, Exact, Guarantee


def whole_number(value: Any, what: str, least: int) -> int:
    if isinstance(value, bool) or not isinstance(value, Real) or value % 1 != 0 or value < least:
        raise ValueError(f"{what} must be a whole number, at least {least}; got {value!r}.")
    return int(value)  # type: ignore[call-overload]


def optional_number(value: Any, what: str, least: int) -> int | None:
    return None if value is None else whole_number(value, what, least)


def check_choices(cone: Any, delta: Any, guarantee: Any) -> None:
    """The checks that need no knowledge of the objectives."""
    if cone is not None and not isinstance(cone, Cone):
        raise ValueError(f"cone must be a Cone, such as Cone(W) or Cone.from_tradeoffs(...); got {cone!r}.")
    if not isinstance(delta, Real) or not 0 < float(delta) < 1:
        raise ValueError(f"delta must lie strictly between 0 and 1; got {delta!r}.")
    if guarantee not in list(GUARANTEES):
        raise ValueError(f"guarantee must be one of {list(GUARANTEES)}; got {guarantee!r}.")


@dataclass(frozen=True)
class Problem:
    """What is asked. The metrics are the objectives, followed by those that only constraints name.

    The noise and the costs are those of the *measured* metrics: all but the ``known`` ones.
    """

    metrics: list[Name]
    signs: np.ndarray
    cone: Cone
    epsilon: np.ndarray  # per metric; NaN where it is to be taken from the data
    delta: float
    guarantee: str
    noise: KnownNoise
    constraints: list[Constraint]
    costs: np.ndarray | None
    max_evaluations: int | None
    seed: int
    known: list[str] = field(default_factory=list)
    filters: list[Relation] = field(default_factory=list)  # An arm that breaks one is left out.
    _promises: dict[Any, Guarantee] = field(default_factory=dict, init=False, repr=False, compare=False)

    def __post_init__(self) -> None:
        if self.exact and not GUARANTEES[self.guarantee].covers:
            raise ValueError(
                f"guarantee={self.guarantee!r} is measured in units of epsilon, so it needs epsilon > 0."
            )

    @classmethod
    def parse(
        cls,
        objectives: int | Sequence[str],
        *,
        epsilon: Any = None,
        cone: Cone | None = None,
        delta: float = 0.05,
        guarantee: str = "cover",
        noise_std: Any = None,
        noise_cov: Any = None,
        constraints: Sequence[str | Constraint | Relation] | None = None,
        costs: Any = None,
        bounds: Any = None,
        max_evaluations: int | None = None,
        seed: int | None = None,
        known: Collection[str] = (),
        columns: Collection[Any] = (),
        max_replicates: int | None = None,
    ) -> "Problem":
        """``columns`` are the pool's. A constraint on those alone is a filter."""
        check_choices(cone, delta, guarantee)
        names, signs = parse_objectives(objectives)
        filters, others = split_constraints(constraints, [name for name in columns if isinstance(name, str)])
        limits = parse_constraints(others, [*names, *known])
        if limits and isinstance(objectives, Integral):
            raise ValueError("Constraints name metrics, so give the objectives as names too.")
        metrics = list(dict.fromkeys([*names, *(name for limit in limits for name in limit.weights)]))
        if len(metrics) > MAX_OBJECTIVES:
            raise ValueError(f"There may be {MAX_OBJECTIVES} metrics at most; got {len(metrics)}.")
        if not (measured := [name for name in metrics if name not in known]):
            raise ValueError(
                "Every metric is known, so nothing is left to evaluate. Cone.pareto_mask ranks a table."
            )
        if isinstance(epsilon, Mapping):  # A filter is exact, and has no use for a tolerance.
            filtered = {name for relation in filters for name in relation.weights} - set(metrics)
            epsilon = {name: value for name, value in epsilon.items() if name not in filtered}
        if costs is not None:
            costs = _of_measured(costs, metrics, measured, len(names), "costs")
            if not (costs > 0).all():
                raise ValueError(f"costs needs a positive cost for each of {measured}.")
        noise = replace(
            _parse_noise(noise_std, noise_cov, metrics, measured, len(names)),
            bounds=_parse_bounds(bounds, metrics, measured),
            max_replicates=optional_number(max_replicates, "max_replicates", 1),
        )
        if (noise.max_replicates or 1) > 1 and not noise.variance.any():
            raise ValueError(
                "noise_std=0 says that all evaluations of an arm are equal, but with max_replicates they are "
                "different examples. Leave noise_std out: their spread is the noise."
            )
        cone = cone or Cone.orthant(len(names))
        cone.facets(names, signs)
        return cls(
            metrics=metrics,
            signs=signs,
            cone=cone,
            epsilon=parse_epsilon(epsilon, metrics, len(names)),
            delta=float(delta),
            guarantee=guarantee,
            noise=noise,
            known=[str(name) for name in metrics if name in known],
            filters=filters,
            constraints=limits,
            costs=costs,
            max_evaluations=optional_number(max_evaluations, "max_evaluations", 1),
            seed=whole_number(np.random.default_rng().integers(2**62) if seed is None else seed, "seed", 0),
        )

    @classmethod
    def of_outputs(cls, count: int, objectives: Sequence[str] | None, **settings: Any) -> "Problem":
        """The problem for a model with ``count`` outputs, which ``objectives`` may name."""
        if objectives is not None and len(objectives) != count:
            raise ValueError(f"The model has {count} outputs, but objectives names {len(objectives)}.")
        return cls.parse(objectives or count, **settings)

    @property
    def objectives(self) -> list[Name]:
        return self.metrics[: len(self.signs)]

    @property
    def measured(self) -> list[Name]:
        return [name for name in self.metrics if name not in self.known]

    @property
    def is_measured(self) -> np.ndarray:
        """``T``."""
        return np.array([name not in self.known for name in self.metrics])

    def widened(self, measured: np.ndarray, known: np.ndarray | float = 0.0) -> np.ndarray:
        """``... × T`` numbers, from those of the measured and of the known metrics."""
        values = np.empty((*measured.shape[:-1], len(self.metrics)))
        values[..., self.is_measured], values[..., ~self.is_measured] = measured, known
        return values

    @property
    def exact(self) -> bool:
        return bool(self.epsilon[0] == 0)

    def check_bounds(self, values: np.ndarray, row_name: Callable[[int], str]) -> None:
        """Refuse ``n × T`` values that lie outside their metrics' bounds."""
        if (bounds := self.noise.bounds) is not None and (
            outside := (values < bounds[:, 0]) | (values > bounds[:, 1])
        ).any():
            row, column = np.argwhere(outside)[0]
            raise ValueError(
                f"{row_name(row)} has {values[row, column]:g} for {self.measured[column]!r}, outside its "
                f"bounds ({bounds[column, 0]:g}, {bounds[column, 1]:g})."
            )

    def promise(self, units: np.ndarray, like: Tensor) -> Guarantee:
        """The guarantee on the `goal`. The last one is kept, since a cone's geometry takes a solver."""
        if (key := (units.tobytes(), like.device)) not in self._promises:
            kind = Exact if self.exact else GUARANTEES[self.guarantee]
            self._promises.clear()
            self._promises[key] = kind(self.goal(units, like))
        return self._promises[key]

    def goal(self, units: np.ndarray, like: Tensor) -> Goal:
        """The goal on the device of ``like``, with the metrics in these ``T`` units: ε, unless it is 0."""
        size = len(self.signs)
        weights = [[limit.weights.get(str(name), 0.0) for name in self.metrics] for limit in self.constraints]
        rows = np.array(weights).reshape(-1, len(self.metrics))
        bounds = None
        # Draws tie at a bound, which only an ε forgives.
        if self.noise.bounds is not None and not self.exact:
            bounds = like.new_tensor(self.widened(self.noise.bounds.T, np.array([[-np.inf], [np.inf]])))
        return Goal(
            bounds=bounds,
            geometry=Geometry(like.new_tensor(self.cone.facets(self.objectives, self.signs) * units[:size])),
            scale=like.new_tensor(self.signs / units[:size]),
            tolerance=float(not self.exact),
            delta=self.delta,
            constraint_rows=like.new_tensor(rows),
            constraint_bounds=like.new_tensor([limit.bound for limit in self.constraints]),
            constraint_slack=like.new_tensor(
                np.abs(rows) @ (units * (self.epsilon != 0)), dtype=torch.float64
            ),
        )

    def to_dict(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(self) if field.init} | {
            "cone": self.cone.to_dict(),
            "noise": asdict(self.noise),
            "constraints": [asdict(limit) for limit in self.constraints],
            "filters": [asdict(relation) for relation in self.filters],
        }

    @classmethod
    def from_dict(cls, data: dict[str, Any]) -> "Problem":
        parts: dict[str, Any] = {
            "cone": Cone.from_dict(data["cone"]),
            "noise": KnownNoise(**data["noise"]),
            "constraints": [Constraint(**limit) for limit in data["constraints"]],
            "filters": [Relation(**relation) for relation in data["filters"]],
        }
        return cls(**(data | parts))


def by_metric(given: Any, metrics: list[Name], num_objectives: int, what: str) -> np.ndarray:
    """As `per_name`, but a sequence may stop after the objectives."""
    named = isinstance(by_name(given), Mapping | pd.Series | None)
    if not named and as_numbers(given, what).shape == (num_objectives,):
        given = dict(enumerate(as_numbers(given, what)))
    return per_name(given, metrics, what)


def parse_epsilon(
    epsilon: Any, metrics: list[Name], num_objectives: int, earlier: np.ndarray | None = None
) -> np.ndarray:
    """One tolerance per metric. Those left out keep an ``earlier`` positive one, or else are NaN."""
    values = by_metric(epsilon, metrics, num_objectives, "epsilon")
    if earlier is not None and earlier[0] != 0 and values[0] != 0:
        values = np.where(np.isnan(values), earlier, values)
    if objective_tolerances(values[:num_objectives]):
        return values
    if (values > 0).any():
        raise ValueError("With epsilon = 0 the answer is exact, so constraints cannot have a tolerance.")
    return np.zeros(len(metrics))


def _of_measured(
    given: Any, metrics: list[Name], measured: list[Name], num_objectives: int, what: str
) -> np.ndarray:
    """As `by_metric`, for the measured metrics. A sequence may hold just those."""
    named = isinstance(by_name(given), Mapping | pd.Series | None)
    if not named and as_numbers(given, what).shape == (len(measured),):
        return per_name(given, measured, what)
    return by_metric(given, metrics, num_objectives, what)[[name in measured for name in metrics]]


def _parse_noise(
    deviation: Any, covariance: Any, metrics: list[Name], measured: list[Name], num_objectives: int
) -> KnownNoise:
    if covariance is None:
        return KnownNoise(_of_measured(deviation, metrics, measured, num_objectives, "noise_std") ** 2)
    metrics, num_objectives = measured, sum(name in measured for name in metrics[:num_objectives])
    if deviation is not None:
        raise ValueError("Give noise_std or noise_cov, not both.")
    if isinstance(covariance, pd.DataFrame) and isinstance(metrics[0], str):
        names = metrics[: len(covariance)] if len(covariance) >= num_objectives else metrics
        covariance = named_columns(
            pd.DataFrame(named_columns(covariance, names, "noise_cov").T, columns=covariance.index),
            names,
            "noise_cov",
        )
    matrix = as_numbers(covariance, "noise_cov")
    if matrix.shape not in {(num_objectives,) * 2, (len(metrics),) * 2} or not np.isfinite(matrix).all():
        raise ValueError(
            f"noise_cov must be a finite square matrix over {metrics}; got shape {matrix.shape}."
        )
    scale = np.sqrt(np.where(matrix.diagonal() > 0, matrix.diagonal(), 1e-150))
    scaled = matrix / np.outer(scale, scale)
    if not np.allclose(scaled, scaled.T, atol=1e-6) or np.linalg.eigvalsh(scaled)[0] < -1e-6:
        raise ValueError(f"noise_cov must be symmetric and positive semidefinite; got {matrix.tolist()}.")
    variance, correlation = np.full(len(metrics), np.nan), np.zeros((len(metrics),) * 2)
    variance[: len(matrix)] = matrix.diagonal()
    correlation[: len(matrix), : len(matrix)] = (scaled + scaled.T) / 2 * (1 - 2e-6)
    np.fill_diagonal(correlation, 1)
    return KnownNoise(variance, correlation)


def _parse_bounds(given: Any, metrics: list[Name], measured: list[Name]) -> np.ndarray | None:
    if given is None:
        return None
    if not isinstance(given, Mapping):
        raise ValueError(
            f"bounds must be a dict such as {{'yield': (0, 100), 'size': (0, None)}}; got {given!r}."
        )
    bounds = np.tile([-np.inf, np.inf], (len(metrics), 1))
    for name, pair in given.items():
        ends = as_numbers(pair, f"The bounds of {name!r}")
        if ends.shape != (2,) or ends[0] >= ends[1]:
            raise ValueError(
                f"The bounds of {name!r} must be (low, high), with None for an open end; got {pair!r}."
            )
        bounds[position(name, metrics, "bounds")] = np.where(np.isnan(ends), [-np.inf, np.inf], ends)
    return bounds[[name in measured for name in metrics]]
