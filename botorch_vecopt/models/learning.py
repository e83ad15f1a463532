"""One refit: hyperparameters and their widening, as plain data."""

from dataclasses import dataclass

import numpy as np
from torch import Tensor

from botorch_vecopt.models.calibration import widening
from botorch_vecopt.models.evidence import KnownNoise, fold
from botorch_vecopt.models.fitting import Structure, fit
from botorch_vecopt.models.prior import Prior
from botorch_vecopt.models.tally import Tally


@dataclass(frozen=True)
class Fit:
    """Fitted parameters, the scale that they refer to, and the data that they saw."""

    parameters: np.ndarray
    centre: np.ndarray
    spread: np.ndarray
    widening: np.ndarray  # 2 × T: see `calibration.widening`
    size: np.ndarray  # see `data_size`

    def prior(self, structure: Structure, like: Tensor) -> Prior:
        return structure.prior(*map(like.new_tensor, (self.parameters, self.centre, self.spread)))


def data_size(tally: Tally) -> np.ndarray:
    """Per metric: the distinct arms measured, the values told, and the replicates among them."""
    counts = tally.counts
    return np.stack([(counts > 0).sum(0), counts.sum(0), np.maximum(counts - 1, 0).sum(0)])


def learn(
    structure: Structure,
    X: Tensor,
    tally: Tally,
    known: KnownNoise,
    resolution: np.ndarray,
    last: Fit | None,
    delta: float = 0.05,
) -> Fit:
    """Fit to a tally whose arms have the features ``X``, starting from the ``last`` fit."""
    evidence = fold(tally, known, resolution)
    parameters = fit(structure, X, evidence, resolution, last.parameters if last else None)
    prior = structure.prior(*map(X.new_tensor, (parameters, evidence.centre, evidence.spread)))
    refined = fold(tally, known, resolution, structure.noise_factor(parameters))
    return Fit(
        parameters,
        evidence.centre,
        evidence.spread,
        widening(prior, X, refined, resolution, delta),
        data_size(tally),
    )
