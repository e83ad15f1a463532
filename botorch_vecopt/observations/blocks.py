"""Blocks: plates, days, seeds or test examples, each of which adds one random offset to all of its rows.

    value = the arm's mean + the block's offset + noise

Integrating the offsets out leaves one mean for each arm, with noise that the arms share. Means are taken
relative to the average of the blocks seen. The doubt about that average is common to all arms, so it
changes no ranking.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from botorch_vecopt import constants
from botorch_vecopt.observations.noise import Estimate, Reading, estimate, row_weights
from botorch_vecopt.observations.outliers import rounding_step
from botorch_vecopt.observations.tally import Column
from botorch_vecopt.observations.variances import arm_variances

MAX_CELLS = 50_000_000  # arms times blocks
_ROUNDS = 4


@dataclass(frozen=True)
class Offsets:
    """What the blocks add to one metric's `Estimate`."""

    loadings: np.ndarray  # n × r: the means' shared noise is LLᵀ
    variance: float  # of one block's offset
    count: int  # the blocks seen
    paired: bool  # whether arms come back to the same blocks, as to seeds, or each batch has a new one


class _Margin(NamedTuple):
    """The posterior of one factor's ``m`` effects."""

    mean: np.ndarray
    variance: np.ndarray


@dataclass(frozen=True)
class TwoWay:
    """The posterior of the arms' means, under a flat prior, and of the blocks' offsets."""

    arms: _Margin
    blocks: _Margin
    spent: np.ndarray  # n: the degrees of freedom that the offsets take from each arm's repeats
    weights: np.ndarray  # n × B: the cells' precisions
    joint: np.ndarray  # the covariance of the factor that has fewer effects
    offset_variance: float

    @classmethod
    def of(cls, weights: np.ndarray, sums: np.ndarray, offset_variance: float) -> TwoWay:
        """From the cells' ``n × B`` precisions, and their sums of values times precisions."""
        if weights.shape[1] <= len(weights):
            blocks, arms, joint, cells = _eliminated(weights, sums, 0, 1 / offset_variance)
        else:
            arms, blocks, joint, cells = _eliminated(weights.T, sums.T, 1 / offset_variance, 0)
            cells = cells.T
        return cls(arms, blocks, (weights * cells).sum(1) - 1, weights, joint, offset_variance)

    def loadings(self) -> np.ndarray:
        """``n × r``: see `Offsets`."""
        (size, count), totals = self.weights.shape, self.weights.sum(1)
        if count <= size:
            return (self.weights / totals[:, None] - 1 / count) @ _root(self.joint)
        given = 1 / (self.weights.sum(0) + 1 / self.offset_variance)  # an offset's variance, given the means
        centring = np.eye(size) - self.weights @ given / count
        return _root(centring @ self.joint @ centring.T + given.sum() / count**2 - np.diag(1 / totals))


def _eliminated(
    weights: np.ndarray, sums: np.ndarray, row_prior: float, column_prior: float
) -> tuple[_Margin, _Margin, np.ndarray, np.ndarray]:
    """Solve for the ``m`` column effects of ``l × m`` cells, with the row effects eliminated.

    The priors are precisions. Returns the columns, the rows, the columns' ``m × m`` covariance, and the
    ``l × m`` variances of the sums of both.
    """
    own = 1 / (weights.sum(1) + row_prior)
    shares, alone = weights * own[:, None], sums.sum(1) * own
    joint = np.linalg.inv(np.diag(weights.sum(0) + column_prior) - weights.T @ shares)
    effects, cross = joint @ (sums.sum(0) - weights.T @ alone), shares @ joint
    rows = _Margin(alone - shares @ effects, own + (cross * shares).sum(1))
    return (
        _Margin(effects, joint.diagonal()),
        rows,
        joint,
        rows.variance[:, None] + joint.diagonal() - 2 * cross,
    )


def _root(covariance: np.ndarray) -> np.ndarray:
    values, vectors = np.linalg.eigh(covariance)
    return vectors * np.sqrt(values.clip(0))


def with_blocks(column: Column, blocks: np.ndarray, reading: Reading) -> tuple[Estimate, Offsets] | None:
    """A metric's estimate once each value's code in ``blocks`` is allowed for. −1 is a block of its own.

    One block for all rows, or one for each, cannot be told from none, and gives None.
    """
    reading = replace(reading, jumps_apart=False)  # They may be a whole block's.
    stated = reading.stated
    resolution = reading.resolution
    raw = estimate(column, reading)
    rows = np.flatnonzero(~raw.wild[column.slots])
    arms, slots = _dense(column.slots[rows])
    _, codes = _dense(np.where(blocks < 0, blocks.max(initial=0) + 1 + np.arange(len(blocks)), blocks)[rows])
    if not 1 < (count := int(codes.max(initial=0)) + 1) < len(rows):
        return None

    def cells(numbers: np.ndarray | None) -> np.ndarray:
        return np.bincount(slots * count + codes, numbers, len(arms) * count).reshape(len(arms), count)

    filled, centre = cells(None), column.values[rows].mean()
    if not raw.residuals.any() and ((filled > 0).sum(1) > 1).any():  # Repeats in other blocks were exact.
        return None
    values, shares = column.values[rows] - centre, row_weights(column, stated)[rows]
    weights, sums = cells(shares), cells(shares * values)
    floor = max(constants.LEAST_NOISE * resolution, 1e-5 * values.std()) ** 2
    # Until links between the blocks say otherwise, offsets may explain all that their averages differ by.
    vague = max((sums.sum(0) / weights.sum(0)).var(ddof=1) + values.var() * count / len(rows), floor)
    noise, variance = np.full(len(arms), np.fmax(vague / 100 if np.isnan(stated) else stated, floor)), vague
    for _ in range(_ROUNDS):
        fit = TwoWay.of(weights / noise[:, None], sums / noise[:, None], variance)
        residuals = values - fit.arms.mean[slots] - fit.blocks.mean[codes]
        freedom = (filled.sum(1) - 1 - fit.spent).clip(0)
        squares = np.bincount(slots, shares * residuals**2)
        if freedom.sum() >= 1 and squares.any():
            noise = np.fmax(arm_variances(freedom, squares)[0, :-1], np.fmax(stated, floor))
        # MacKay's update. While few offsets are determined, the vague guess makes up their number.
        determined = max(count - fit.blocks.variance.sum() / variance, 0)
        lacking = max(constants.GUESS_FREEDOM - determined, 0)
        variance = max((fit.blocks.mean @ fit.blocks.mean + lacking * vague) / (determined + lacking), floor)

    # The residuals, stretched to the size of the noise, stand in for the values.
    kept, adjusted = np.ones(len(column.counts)), column.values.copy()
    kept[arms] = (freedom.sum() >= 1) * freedom / np.maximum(filled.sum(1) - 1, 1)
    stretch = (kept > 0) / np.sqrt(kept.clip(1e-4))
    adjusted[rows] = centre + fit.arms.mean[slots] + residuals * stretch[arms[slots]]
    found = estimate(replace(column, values=adjusted), reading, kept)
    found = _with_departures(found, raw, column, _departure(column.values[rows], codes), floor)

    variance *= 1 + constants.TAIL**2 / 2 / (determined + lacking)  # the tail of Student's law
    fit = TwoWay.of(weights / found.expected[arms, None], sums / found.expected[arms, None], variance)
    mean = raw.mean.copy()
    mean[arms] = centre + fit.arms.mean
    loadings = np.zeros((len(raw.mean), min(len(arms), count)))
    loadings[arms] = fit.loadings() * np.sqrt(np.median(found.cautious / found.expected))
    balanced = arms[(weights == weights[:, :1]).all(1)]  # No offset can move an arm that has them all alike.
    mean[balanced] = raw.mean[balanced]
    loadings[balanced] = 0
    paired = filled.max() == 1 and filled.sum(0).max() >= constants.PAIRED_SHARE * len(arms)
    return replace(found, mean=mean), Offsets(loadings, variance, count, bool(paired))


def _departure(values: np.ndarray, codes: np.ndarray) -> float:
    """By how much an arm may depart from its block on a scale of few levels, though none has yet."""
    levels = pd.factorize(values)[0]
    tied = pd.Series(codes * (levels.max() + 1) + levels).duplicated(keep=False)[
        np.bincount(codes)[codes] > 1
    ]
    return max(rounding_step(values), float(values.std()) * (tied.mean() > constants.TIED_SHARE))


def _with_departures(found: Estimate, raw: Estimate, column: Column, size: float, floor: float) -> Estimate:
    """Arms that have agreed on every example so far may differ on the next, by ``size``.

    That is never taken for more noise than the values show without their blocks.
    """
    rate, counts = raw.source == "rate", np.append(column.counts, 0)
    unseen = max(size, rate) ** 2 * constants.UNSEEN_COUNT / (counts + 2 * constants.UNSEEN_COUNT)
    cautious = np.maximum(found.cautious, np.minimum(found.expected + unseen, raw.cautious)).clip(floor)
    expected = np.maximum(found.expected, np.minimum(unseen / 4, raw.expected)).clip(floor)
    found = replace(found, expected=expected, cautious=np.maximum(cautious, expected))
    return replace(found, source="rate", doubtful=False, unsure=raw.unsure) if rate else found


def _dense(codes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The codes that occur, and each entry's index among them."""
    present = np.bincount(codes) > 0
    return np.flatnonzero(present), (present.cumsum() - 1)[codes]
