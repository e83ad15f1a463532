"""One refit: hyperparameters and their widening, as plain data."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import torch
from torch import Tensor

from botorch_vecopt.models.calibration import widening
from botorch_vecopt.models.evidence import KnownNoise, fold
from botorch_vecopt.models.fitting import Parameters, most_probable
from botorch_vecopt.models.prior import Prior, Structure
from botorch_vecopt.models.tally import Tally


@dataclass(frozen=True, eq=False)
class Fit:
    """Fitted parameters, the scale that they refer to, and the data that they saw."""

    parameters: Parameters
    centre: np.ndarray
    spread: np.ndarray
    widening: np.ndarray  # 2 × T: see `calibration.widening`
    size: np.ndarray  # see `data_size`

    @property
    def noise_factor(self) -> np.ndarray:
        return np.exp(self.parameters["log_noise_factor"])

    @lru_cache(maxsize=4)  # noqa: B019 (a fit is small, and serves many steps)
    def prior(self, structure: Structure, device: torch.device) -> Prior:
        """The fitted prior. It is shared, so it must not be changed."""
        return built(structure, self.parameters, self.centre, self.spread, device)


def built(
    structure: Structure, parameters: Parameters, centre: np.ndarray, spread: np.ndarray, device: torch.device
) -> Prior:
    prior = Prior(structure, torch.tensor(centre, device=device), torch.tensor(spread, device=device))
    for name, value in prior.named_parameters():
        value.copy_(value.new_tensor(parameters[name]))
    return prior


def data_size(tally: Tally) -> np.ndarray:
    """``3 × T``: the distinct arms measured, the values told, and the replicates among them."""
    counts = tally.counts
    return np.stack([(counts > 0).sum(0), counts.sum(0), np.maximum(counts - 1, 0).sum(0)])


def learn(
    structure: Structure,
    X: Tensor,
    tally: Tally,
    known: KnownNoise,
    resolution: np.ndarray,
    start: Parameters | None,
    delta: float = 0.05,
) -> Fit:
    """Fit to a tally whose arms have the ``n × d`` features ``X``."""
    evidence = fold(tally, known, resolution)
    parameters = most_probable(structure, X, evidence, resolution, start)
    prior = built(structure, parameters, evidence.centre, evidence.spread, X.device)
    refined = fold(tally, known, resolution, np.exp(parameters["log_noise_factor"]))
    widths = widening(prior, X, refined, resolution, delta)
    return Fit(parameters, evidence.centre, evidence.spread, widths, data_size(tally))
