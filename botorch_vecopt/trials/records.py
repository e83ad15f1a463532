"""What a front door reads from its own records."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

import numpy as np

from botorch_vecopt.domains.search_space import SearchSpace


@dataclass(frozen=True)
class Trials:
    """``n`` evaluations that have ended or are awaited, in the order of the trials."""

    indices: np.ndarray  # n: each one's trial
    parameters: list[dict[str, Any]]
    pending: np.ndarray  # n
    retired: np.ndarray  # n: the arm must not be suggested again
    values: np.ndarray  # n × T, NaN where not measured
    errors: np.ndarray  # n × T
    blocks: list[Any]  # n labels, or None
    closed: Sequence[dict[str, Any]] = ()  # points that stay ranked, but are not suggested again
    shown: Mapping[int, dict[str, Any]] = field(default_factory=dict)  # by trial, if unlike its point


class Conversion(Protocol):
    """Between a front door's parameterizations and the points of `space`."""

    space: SearchSpace

    def parameterizations(self, points: np.ndarray) -> list[dict[str, Any]]:
        """The parameters of ``n × d`` points."""

    def trial_points(self, rows: Sequence[Mapping[str, Any]]) -> tuple[np.ndarray, np.ndarray]:
        """The ``n × d`` points of trials, maybe out of bounds, and which of them could be read."""

    def pool_points(self, rows: list[dict[str, Any]]) -> np.ndarray:
        """The ``n × d`` points of a user's pool, checked against the space."""
