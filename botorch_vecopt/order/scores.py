"""Scores of an answer against the true values, for benchmarks and tests."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from botorch_vecopt.inputs.numbers import as_numbers, as_positions, is_mask, objective_tolerances, per_name
from botorch_vecopt.order.cone import Cone
from botorch_vecopt.order.geometry import Geometry
from botorch_vecopt.order.pareto import blocks, facet_values, nondominated


@dataclass(frozen=True)
class Score:
    """How an answer fares against the truth."""

    f1: float
    """The PaVeBa paper's ε-F1."""
    cover: bool
    """No returned arm has a gap above ε, and every Pareto arm is within ε of a returned one."""
    contain: bool
    """No returned arm has a gap above ε, and every Pareto arm is returned (the paper's Definition 1)."""
    error: float
    """The smallest multiple of ε at which ``cover`` would hold (in raw units when ε = 0)."""


def score(
    Y: Any,
    returned: Any,
    epsilon: Any,
    cone: Cone | None = None,
    objectives: int | Sequence[str] | None = None,
) -> Score:
    """Score the rows ``returned``, as positions or as a Boolean mask, against the true values ``Y``.

    At ε = 0 both success conditions mean equality with `Cone.pareto_mask`.
    """
    cone = cone or Cone.orthant(len(objectives) if isinstance(objectives, Sequence) else np.shape(Y)[1])
    values, W, names = cone.resolve(Y, objectives)
    tolerances = per_name(epsilon, names, "epsilon")
    if np.isnan(tolerances).any():
        raise ValueError(f"epsilon needs a value for each of {names}.")
    positive = objective_tolerances(tolerances)
    units = values.new_tensor(tolerances if positive else np.ones(len(names)))
    geometry = Geometry(W * units)
    Z = facet_values(values / units, geometry.W)
    pareto = nondominated(Z)
    chosen = torch.zeros_like(pareto)
    chosen[_rows(returned, len(Z))] = True
    if not chosen.any():
        return Score(0.0, cover=False, contain=False, error=np.inf)
    front, answer = Z[pareto], Z[chosen]
    gaps = torch.cat(
        [geometry.lead(answer[s, None], front).amax(1) for s in blocks(len(answer), front.numel())]
    )
    misses = torch.cat(
        [geometry.shortfall(front[s, None], answer).amin(1) for s in blocks(len(front), answer.numel())]
    )
    left_out = ~chosen[pareto]
    bad, uncovered = (gaps > 1, misses > 1) if positive else (~pareto[chosen], left_out)
    good, errors = int((~bad).sum()), int(bad.sum() + uncovered.sum())
    return Score(
        f1=2 * good / (2 * good + errors),
        cover=not errors,
        contain=not (bad.any() or left_out.any()),
        error=float(max(gaps.max(), misses.max())),
    )


def _rows(returned: Any, size: int) -> np.ndarray:
    if not is_mask(returned):
        return as_positions(returned, size, "returned")
    if (mask := as_numbers(returned, "returned")).shape != (size,):
        raise ValueError(f"returned is a mask of shape {mask.shape}, but Y has {size} rows.")
    return np.flatnonzero(mask)
