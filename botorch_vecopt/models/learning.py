"""One refit: hyperparameters, what is left open of them, and their widening, as plain data."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import torch
from torch import Tensor

from botorch_vecopt.models.averaging import components, shifted
from botorch_vecopt.models.calibration import widening
from botorch_vecopt.models.evidence import Evidence
from botorch_vecopt.models.fitting import Parameters, most_probable, sample_of
from botorch_vecopt.models.prior import Prior, Structure
from botorch_vecopt.models.tally import Tally


@dataclass(frozen=True, eq=False)
class Fit:
    """Fitted parameters, the scale that they refer to, and the data that they saw."""

    parameters: Parameters  # the mode
    components: np.ndarray  # C × 3 × T: see `averaging.components`
    centre: np.ndarray
    spread: np.ndarray
    widening: np.ndarray  # 2 × T: see `calibration.widening`
    surprising: np.ndarray  # the arms whose values the others predict very badly
    unexplained: np.ndarray  # those that they miss by more than ε and the noise
    size: np.ndarray  # see `data_size`

    @property
    def noise_factor(self) -> np.ndarray:
        return np.exp(self.parameters["log_noise_factor"])

    @lru_cache(maxsize=12)  # noqa: B019 (a fit is small, and serves many steps)
    def prior(self, structure: Structure, device: torch.device, component: int | None = None) -> Prior:
        """The prior at the mode, or of a component. It is shared, so it must not be changed."""
        parameters = (
            self.parameters if component is None else shifted(self.parameters, self.components[component])
        )
        return built(structure, parameters, self.centre, self.spread, device)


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
    evidence: Evidence,
    size: np.ndarray,
    resolution: np.ndarray,
    start: Parameters | None,
    delta: float = 0.05,
) -> Fit:
    """Fit to evidence whose arms have the ``n × d`` features ``X``.

    The fit takes the best guess of the noise. A cautious one would explain away the arms' own effects.
    """
    evidence = evidence.typical()
    sample = sample_of(structure, X, evidence)
    mode = most_probable(structure, sample, evidence, resolution, start)
    parameters = {name: value.cpu().numpy() for name, value in mode.named_parameters()}
    prior = built(structure, parameters, evidence.centre, evidence.spread, X.device)
    refined = evidence.scaled(np.exp(parameters["log_noise_factor"]))
    widths, surprising, unexplained = widening(prior, X, refined, resolution, delta)
    mixture = components(mode, sample, (resolution / evidence.spread).astype(np.float32).astype(float))
    odd = evidence.arms[surprising], evidence.arms[unexplained]
    return Fit(parameters, mixture, evidence.centre, evidence.spread, widths, *odd, size)
