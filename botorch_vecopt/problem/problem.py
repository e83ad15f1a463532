"""A question as numbers."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from torch import Tensor

from botorch_vecopt.inputs.names import Name
from botorch_vecopt.observations.evidence import KnownNoise
from botorch_vecopt.order.cone import Cone
from botorch_vecopt.order.geometry import Geometry
from botorch_vecopt.problem.constraints import Constraint, LinearSystem
from botorch_vecopt.problem.goal import Goal
from botorch_vecopt.problem.guarantees import GUARANTEES, Exact, Guarantee

UNLIMITED = 2**62  # as a budget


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
    filters: list[Constraint] = field(default_factory=list)  # An arm that breaks one is left out.
    _promises: dict[Any, Guarantee] = field(default_factory=dict, init=False, repr=False, compare=False)

    @property
    def objectives(self) -> list[Name]:
        return self.metrics[: len(self.signs)]

    @property
    def measured(self) -> list[Name]:
        return [name for name in self.metrics if name not in self.known]

    @cached_property
    def is_measured(self) -> np.ndarray:
        """``T``."""
        return np.array([name not in self.known for name in self.metrics])

    def widened(self, measured: np.ndarray, known: np.ndarray | float = 0.0) -> np.ndarray:
        """``... × T`` numbers, from those of the measured and of the known metrics."""
        values = np.empty((*measured.shape[:-1], len(self.metrics)))
        values[..., self.is_measured] = measured
        values[..., ~self.is_measured] = known
        return values

    @property
    def exact(self) -> bool:
        return bool(self.epsilon[0] == 0)

    def beyond_bounds(self, values: np.ndarray) -> dict[int, str]:
        """The rows of ``n × T`` measured values that break a metric's bounds, each with words for that."""
        if self.noise.bounds is None:
            return {}
        low, high = self.noise.bounds.T
        causes: dict[int, str] = {}
        for row, column in np.argwhere((values < low) | (values > high)).tolist():
            value = f"{values[row, column]:g} for {self.measured[column]!r}"
            causes.setdefault(row, f"has {value}, outside its bounds ({low[column]:g}, {high[column]:g})")
        return causes

    def promise(self, units: np.ndarray, like: Tensor) -> Guarantee:
        """The guarantee on the `goal`. The last one is kept, since a cone's geometry takes a solver."""
        if (key := (units.tobytes(), like.device)) not in self._promises:
            kind = Exact if self.exact else GUARANTEES[self.guarantee]
            self._promises.clear()
            self._promises[key] = kind(self.goal(units, like))
        return self._promises[key]

    def goal(self, units: np.ndarray, like: Tensor) -> Goal:
        """The goal on the device of ``like``, with the metrics in these ``T`` units: ε, unless it is 0."""
        objective_units = units[: len(self.signs)]
        facets = self.cone.facets(self.objectives, self.signs)
        system = LinearSystem(self.constraints, self.metrics)
        tolerances = np.where(self.epsilon == 0, 0, units)
        bounds = None
        # Draws tie at a bound, which only an ε forgives.
        if self.noise.bounds is not None and not self.exact:
            bounds = like.new_tensor(self.widened(self.noise.bounds.T, np.array([[-np.inf], [np.inf]])))
        return Goal(
            geometry=Geometry(like.new_tensor(facets * objective_units)),
            scale=like.new_tensor(self.signs / objective_units),
            tolerance=float(not self.exact),
            delta=self.delta,
            constraint_rows=like.new_tensor(system.weights),
            constraint_bounds=like.new_tensor(system.bounds),
            constraint_slack=like.new_tensor(np.abs(system.weights) @ tolerances),
            constraint_units=like.new_tensor(np.abs(system.weights) @ units),
            bounds=bounds,
        )
