"""Preferences as a polyhedral cone."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from numbers import Integral
from typing import Any, Self

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from botorch_vecopt.codec import Storable
from botorch_vecopt.inputs.names import Name, parse_objectives, position
from botorch_vecopt.inputs.numbers import as_numbers, as_tensor, by_name, named_columns
from botorch_vecopt.order.distance import nearest_point
from botorch_vecopt.order.geometry import Complexity, Geometry
from botorch_vecopt.order.pareto import facet_values, nondominated
from botorch_vecopt.order.rays import MAX_FACETS, extreme_weights


class Mask(Tensor):
    """A Boolean tensor that can also select the rows of a DataFrame, as ``frame[mask]``."""

    def __call__(self, frame: Any) -> np.ndarray:
        """pandas takes no tensor as a mask, but it takes a function that returns one."""
        return self.numpy()


@dataclass(init=False, eq=False, repr=False)
class Cone(Storable):
    """The preference order {v : Wv ≥ 0}: y is at least as good as x when y − x lies in the cone.

    The cone acts on objectives in their own units, after minimised ones are negated.

    Args:
        W: An ``N × D`` matrix, N ≥ D. Its rows are the most extreme weightings that you accept.

    Example:
        >>> cone = Cone.from_tradeoffs({(0, 1): (2, 4)})
        >>> cone.pareto_mask([[1, 0], [0, 1], [0.6, 0.6]])
        tensor([ True, False, False])
    """

    _kind: str  # "facets", "trade-offs" or "comparisons"
    _keys: list[Name]
    _rows: np.ndarray

    def __init__(self, W: Any) -> None:
        rows = as_numbers(W, "The cone's matrix")
        _check_facets(rows)
        self._kind = "facets"
        self._keys = list(range(rows.shape[1]))
        self._rows = rows

    @classmethod
    def orthant(cls, num_objectives: int) -> Self:
        """The usual Pareto order."""
        return cls(np.diag(parse_objectives(num_objectives)[1]))

    @classmethod
    def from_angle(cls, degrees: float) -> Self:
        """The two-objective cone of this opening angle about the diagonal; 90 is the orthant."""
        if not 0 < degrees < 180:
            raise ValueError(f"The cone's angle must lie strictly between 0 and 180 degrees; got {degrees}.")
        tilt = math.radians(degrees - 90) / 2
        return cls([[math.cos(tilt), math.sin(tilt)], [math.sin(tilt), math.cos(tilt)]])

    @classmethod
    def from_tradeoffs(cls, tradeoffs: Mapping[tuple[Name, Name], tuple[float, float]]) -> Self:
        """``{(a, b): (low, high)}``: one unit of ``a`` is worth between ``low`` and ``high`` units of ``b``.

        Keys are names or positions; ``high`` may be infinite. Objectives left out trade with nothing.
        """
        if not tradeoffs or not all(isinstance(pair, tuple) and len(set(pair)) == 2 for pair in tradeoffs):
            raise ValueError(
                "Give trade-offs as {(a, b): (low, high)}, for two different objectives a and b."
            )
        keys = list(dict.fromkeys(key for pair in tradeoffs for key in pair))
        axis = dict(zip(keys, np.eye(len(keys)), strict=True))
        rows = []
        for (a, b), given in tradeoffs.items():
            rates = as_numbers(given, f"The trade-off of {a!r} against {b!r}")
            if rates.shape != (2,) or not 0 <= rates[0] < rates[1]:
                raise ValueError(
                    f"The trade-off of {a!r} against {b!r} must be a range (low, high) with 0 ≤ low < high; "
                    f"got {given}. For one exact rate, optimise the weighted sum instead."
                )
            rows.append(axis[a] - rates[0] * axis[b])
            if np.isfinite(rates[1]):
                rows.append(rates[1] * axis[b] - axis[a])
        cone = cls._stated("trade-offs", keys, np.array(rows))
        cone.facets(keys, np.ones(len(keys)))
        return cone

    @classmethod
    def from_comparisons(cls, better: Any, worse: Any) -> Self:
        """The smallest cone that holds the orthant and prefers each row of ``better`` to that of ``worse``.

        Both hold raw outcomes: DataFrames, dicts or lists of dicts by name, or arrays by position. Rows
        are paired by position. The study applies the signs of minimised objectives.
        """
        first, second = _outcomes(better), _outcomes(worse)
        if first.shape != second.shape or set(first) != set(second) or first.empty:
            raise ValueError(
                "better and worse must hold the same objectives and the same number of outcomes; "
                f"got {len(first)} of {list(first)} and {len(second)} of {list(second)}."
            )
        keys = list(first)
        rows = named_columns(first, keys, "better") - named_columns(second, keys, "worse")
        if not np.isfinite(rows).all():
            raise ValueError("The outcomes in a comparison must be finite, with no objective missing.")
        return cls._stated("comparisons", keys, rows)

    @classmethod
    def _stated(cls, kind: str, keys: Sequence[Name], rows: np.ndarray) -> Self:
        cone = cls.__new__(cls)
        cone._kind = kind
        cone._rows = rows
        cone._keys = [int(key) if isinstance(key, Integral) else key for key in keys]
        return cone

    def facets(self, names: Sequence[Name], signs: np.ndarray) -> np.ndarray:
        """The matrix W for these objectives, whose ``signs`` are −1 where minimised."""
        if self._kind == "facets":
            if len(self._keys) != len(names):
                raise ValueError(f"The cone has {len(self._keys)} objectives, but there are {len(names)}.")
            return self._rows.copy()
        conditions = np.zeros((len(self._rows), len(names)))
        for key, column in zip(self._keys, self._rows.T, strict=True):
            conditions[:, position(key, names, f"the cone's {self._kind}")] += column
        W = extreme_weights(conditions * signs if self._kind == "comparisons" else conditions)
        if ignored := [name for name, weights in zip(names, W.T, strict=True) if not weights.any()]:
            raise ValueError(
                f"The {self._kind} contradict each other, or the objectives' directions: no weighting "
                f"that gives {ignored} any value agrees with all of them."
            )
        if np.linalg.matrix_rank(_balanced(W), tol=1e-9) < len(names):
            raise ValueError(
                f"The {self._kind} leave only one exact rate between some objectives. Widen them."
            )
        _check_facets(W)
        return W

    @property
    def named(self) -> list[Name]:
        """The objectives that the cone names, or none if it takes any by position."""
        return list(self._keys) if all(isinstance(key, str) for key in self._keys) else []

    def _renamed(self, names: Mapping[Name, Name]) -> Self:
        return self._stated(self._kind, [names.get(key, key) for key in self._keys], self._rows)

    def bind(self, objectives: int | Sequence[str]) -> Cone:
        """This cone with its names resolved, so that ``W``, ``alpha``, ``beta`` and the gaps are defined."""
        return Cone(self.facets(*parse_objectives(objectives)))

    def _geometry(self, size: int | None = None, device: torch.device | str = "cpu") -> Geometry:
        if not all(isinstance(key, int) for key in self._keys):
            raise ValueError(f"This cone names {self._keys}: call cone.bind(objectives) to order them first.")
        W = self.facets(*parse_objectives(size or max(map(int, self._keys)) + 1))
        return Geometry(torch.as_tensor(W, device=device))

    @property
    def W(self) -> Tensor:
        """The facets, as unit rows."""
        return self._geometry().W

    @property
    def alpha(self) -> Tensor:
        """α: for each facet, the largest value that it takes on a unit vector of the cone."""
        return self._geometry().alpha

    @property
    def beta(self) -> Complexity:
        """The ordering complexity β, and whether it is exact or an estimate."""
        return self._geometry().complexity()

    def m(self, x: Any, y: Any) -> Tensor:
        """How far ``x`` must improve to escape domination by ``y``. Both are ``... × D``, maximised."""
        x, y = as_tensor(x, "x"), as_tensor(y, "y")
        geometry = self._geometry(x.shape[-1], x.device)
        return geometry.lead(x @ geometry.W.T, y @ geometry.W.T)

    def M(self, x: Any, y: Any) -> Tensor:
        """How far ``y`` must improve to dominate ``x``. Both are ``... × D``, maximised."""
        x, y = as_tensor(x, "x"), as_tensor(y, "y")
        geometry = self._geometry(x.shape[-1], x.device)
        return geometry.shortfall(x @ geometry.W.T, y @ geometry.W.T)

    def resolve(self, Y: Any, objectives: int | Sequence[str] | None) -> tuple[Tensor, Tensor, list[Name]]:
        """A table's objectives with their signs applied, the matching W, and the objectives' names."""
        if objectives is not None:
            names, signs = parse_objectives(objectives)
        elif np.ndim(Y) != 2:
            raise ValueError(f"Y must be a table with one row per arm; got shape {tuple(np.shape(Y))}.")
        else:
            names = list(Y) if isinstance(Y, pd.DataFrame) else list(range(np.shape(Y)[1]))
            signs = np.ones(len(names))
        named = isinstance(Y, pd.DataFrame) and not isinstance(objectives, int)
        values = as_tensor(named_columns(Y, names, "Y") if named else Y, "Y")
        if values.ndim != 2 or values.shape[1] != len(names):
            raise ValueError(f"Y must have {len(names)} columns; got shape {tuple(values.shape)}.")
        if not values.isfinite().all():
            raise ValueError("Y holds NaN or infinite values, which cannot be ranked.")
        return values * values.new_tensor(signs), values.new_tensor(self.facets(names, signs)), names

    def pareto_mask(self, Y: Any, objectives: int | Sequence[str] | None = None) -> Tensor:
        """A Boolean tensor over the rows of ``Y``: those that no other row dominates.

        All columns are maximised unless ``objectives`` says otherwise. Equal rows are all kept. For a
        DataFrame, ``Y[mask]`` selects those rows.
        """
        values, W, _ = self.resolve(Y, objectives)
        mask = nondominated(facet_values(values, W))
        return mask.as_subclass(Mask) if isinstance(Y, pd.DataFrame) else mask

    @classmethod
    def _restored(cls, values: dict[str, Any]) -> Self:
        return cls._stated(values["_kind"], values["_keys"], np.array(values["_rows"], dtype=float))

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Cone):
            return False
        return (self._kind, self._keys) == (other._kind, other._keys) and np.array_equal(
            self._rows, other._rows
        )

    def __hash__(self) -> int:
        return hash((self._kind, *self._keys))

    def __repr__(self) -> str:
        if self._kind == "facets":
            return f"Cone({self._rows.tolist()})"
        return f"<Cone from {self._kind} of {self._keys}>"


def _outcomes(given: Any) -> pd.DataFrame:
    if isinstance(given, pd.DataFrame):
        return given
    if isinstance(given := by_name(given), Mapping | pd.Series):
        return pd.DataFrame({name: np.atleast_1d(values) for name, values in given.items()})
    if len(given) and isinstance(by_name(given[0]), Mapping | pd.Series):
        return pd.DataFrame([dict(by_name(row)) for row in given])
    return pd.DataFrame(np.atleast_2d(as_numbers(given, "A comparison")))


def _balanced(W: np.ndarray) -> np.ndarray:
    """W with rows and columns rescaled, so that the objectives' units do not decide its rank."""
    for axis in (0, 1) * 8:
        W = W / np.maximum(np.linalg.norm(W, axis=axis, keepdims=True), 1e-300)
    return W


def _check_facets(W: np.ndarray) -> None:
    if W.ndim != 2 or not W.size:
        raise ValueError(f"The cone's matrix must be N × D, one weighting per row; got shape {W.shape}.")
    if len(W) > MAX_FACETS:
        raise ValueError(f"A cone may have {MAX_FACETS} facets at most; this one has {len(W)}.")
    if not np.isfinite(W).all() or not W.any(1).all():
        raise ValueError("Each row of the cone's matrix must be finite and not all zero.")
    W = _balanced(W)
    if np.linalg.matrix_rank(W, tol=1e-9) < W.shape[1]:
        raise ValueError(
            "The cone holds a line: different outcomes would count as equally good. "
            f"It needs {W.shape[1]} independent weightings, one per objective."
        )
    if nearest_point(W, np.ones(len(W))) is None:
        raise ValueError(
            "The cone is empty or flat: its weightings contradict each other, "
            "so no outcome could be better than another on all of them."
        )
