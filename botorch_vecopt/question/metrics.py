"""Which metrics a question has, and settings for some of them as dicts by name."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from botorch_vecopt.inputs.names import Name, position
from botorch_vecopt.inputs.numbers import as_numbers, named_columns, objective_tolerances, per_name
from botorch_vecopt.problem.constraints import Constraint
from botorch_vecopt.question.settings import Default

Correlations = dict[tuple[Name, Name], float]

_BELOW_ONE = 1 - 2e-6  # A correlation of 1 would leave the noise's covariance singular.


@dataclass(frozen=True)
class Metrics:
    """The objectives, followed by the metrics that only constraints name."""

    names: list[Name]
    num_objectives: int
    measured: list[Name]  # those that are not known in advance
    constraints: list[Constraint]
    filters: list[Constraint]  # the constraints on parameters alone

    def numbers(self, given: Any, what: str, measured_only: bool = False) -> dict[Name, float | Default]:
        """From one number for all, a dict, or a list.

        A list is for all metrics or for the objectives, or with ``measured_only`` for just the measured ones.
        """
        if isinstance(given, Mapping):
            stated = {name: value for name, value in given.items() if not isinstance(value, Default)}
            values = per_name(stated, self.names, what)
            places = {position(name, self.names, what): value for name, value in given.items()}
            return {
                self.names[place]: value if isinstance(value, Default) else float(values[place])
                for place, value in places.items()
            }
        names = self.names
        if measured_only and np.shape(given) == (len(self.measured),):
            names = self.measured
        elif np.shape(given) == (self.num_objectives,):
            names = self.names[: self.num_objectives]
        return dict(zip(names, per_name(given, names, what).tolist(), strict=True))

    def tolerances(self, given: Any, was_exact: bool) -> tuple[dict[Name, float | Default], bool]:
        """The entries of ``epsilon``, and whether the question is then for the exact set."""
        if isinstance(given, Mapping):  # A filter is exact, and has no use for a tolerance.
            filtered = {name for each in self.filters for name in each.weights} - set(self.names)
            given = {name: value for name, value in given.items() if name not in filtered}
        entries = self.numbers(given, "epsilon")
        stated = {name: value for name, value in entries.items() if not isinstance(value, Default)}
        objectives = self.names[: self.num_objectives]
        exact = was_exact
        if entries.keys() & set(objectives):
            unstated = 0 if was_exact and 0 in stated.values() else np.nan
            exact = not objective_tolerances(np.array([stated.get(name, unstated) for name in objectives]))
        if exact and any(stated.values()):
            raise ValueError("With epsilon = 0 the answer is exact, so constraints cannot have a tolerance.")
        return entries, exact

    def bounds(self, given: Mapping[Name, Any]) -> dict[Name, tuple[float, float] | Default]:
        found: dict[Name, tuple[float, float] | Default] = {}
        for key, pair in given.items():
            name = self.names[position(key, self.names, "bounds")]
            if isinstance(pair, Default):
                found[name] = pair
                continue
            if np.shape(pair) != (2,) or pair[0] >= pair[1]:
                raise ValueError(
                    f"The bounds of {key!r} must be (low, high), with None for an open end; got {pair!r}."
                )
            low, high = np.where(np.isnan(pair), [-np.inf, np.inf], pair).tolist()
            found[name] = low, high
        return found

    def covariance(self, given: Any) -> tuple[dict[Name, float], Correlations]:
        """The variances and the correlations in ``noise_cov``, which may stop after the objectives."""
        num_objectives = len(set(self.measured) & set(self.names[: self.num_objectives]))
        if isinstance(given, pd.DataFrame) and isinstance(self.measured[0], str):
            names = self.measured[: len(given)] if len(given) >= num_objectives else self.measured
            transposed = pd.DataFrame(named_columns(given, names, "noise_cov").T, columns=given.index)
            given = named_columns(transposed, names, "noise_cov")
        matrix = as_numbers(given, "noise_cov")
        shapes = {(size, size) for size in (num_objectives, len(self.measured))}
        if matrix.shape not in shapes or not np.isfinite(matrix).all():
            raise ValueError(
                f"noise_cov must be a finite square matrix over {self.measured}; got shape {matrix.shape}."
            )
        variances = matrix.diagonal()
        scale = np.sqrt(np.where(variances > 0, variances, 1e-150))
        scaled = matrix / np.outer(scale, scale)
        if not np.allclose(scaled, scaled.T, atol=1e-6) or np.linalg.eigvalsh(scaled)[0] < -1e-6:
            raise ValueError(f"noise_cov must be symmetric and positive semidefinite; got {matrix.tolist()}.")
        names = self.measured[: len(matrix)]
        correlations = {
            (names[row], names[column]): float(value)
            for (row, column), value in np.ndenumerate((scaled + scaled.T) / 2 * _BELOW_ONE)
        }
        return dict(zip(names, variances.tolist(), strict=True)), correlations

    @property
    def flags(self) -> tuple[int, ...]:
        """The places among the measured of the metrics that must only be at most 0, or at least 1.

        No rate can be shown to be exactly 0 or 1, so values of 0 and 1 there stand for no and yes.
        """
        flags = set()
        for constraint in self.constraints:
            (name, weight), *others = constraint.weights.items()
            if not others and constraint.bound == max(weight, 0):
                flags.add(name)
        flags -= set(self.names[: self.num_objectives])
        return tuple(place for place, name in enumerate(self.measured) if name in flags)


def merged[ValueT](
    earlier: Mapping[Name, ValueT], entries: Mapping[Name, ValueT | Default]
) -> dict[Name, ValueT]:
    """A setting by name, after these ``entries`` have changed or removed theirs."""
    return {name: value for name, value in {**earlier, **entries}.items() if not isinstance(value, Default)}
