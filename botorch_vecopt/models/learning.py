"""One refit: hyperparameters, what is left open of them, and their widening, as plain data."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import torch
from torch import Tensor

from botorch_vecopt.codec import Storable
from botorch_vecopt.models.averaging import components, shifted
from botorch_vecopt.models.calibration import widening
from botorch_vecopt.models.fitting import Parameters, most_probable, sample_of
from botorch_vecopt.models.prior import Prior, Structure
from botorch_vecopt.observations.evidence import Evidence
from botorch_vecopt.observations.tally import Tally

_LARGE_SAMPLE = 300


@dataclass(frozen=True, eq=False)
class Fit(Storable):
    """Fitted parameters, the scale that they refer to, and the data that they saw."""

    parameters: Parameters  # the mode
    components: np.ndarray  # C × 3 × T: see `averaging.components`
    centre: np.ndarray
    spread: np.ndarray
    widening: np.ndarray  # 2 × T: see `calibration.widening`
    surprising: np.ndarray  # the arms whose values the others predict very badly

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
    """A prior with these values. It shares its hyperpriors with others, since those are slow to build."""
    values = parameters | {"centre": centre, "covar_module.spread": spread}
    return _twin(
        _blank(structure, device),
        {name: torch.tensor(value, device=device) for name, value in values.items()},
    )


@lru_cache(maxsize=8)
@torch.inference_mode(False)
def _blank(structure: Structure, device: torch.device) -> Prior:
    return Prior(structure, *torch.ones(2, structure.num_metrics, dtype=torch.float64, device=device))


def _twin[ModuleT: torch.nn.Module](module: ModuleT, values: dict[str, Tensor]) -> ModuleT:
    """A shallow copy, with the parameters and buffers that ``values`` name replaced."""
    twin = object.__new__(type(module))  # A kernel's `copy.copy` would share all of its attributes.
    vars(twin).update(
        vars(module),
        **{name: dict(getattr(module, name)) for name in ("_parameters", "_buffers", "_modules")},
    )
    inner: dict[str, dict[str, Tensor]] = {}
    for name, value in values.items():
        child, _, rest = name.partition(".")
        if rest:
            inner.setdefault(child, {})[rest] = value
        else:
            setattr(twin, name, torch.nn.Parameter(value, False) if name in twin._parameters else value)
    twin._modules |= {child: _twin(getattr(module, child), own) for child, own in inner.items()}
    return twin


def parameters_of(prior: Prior) -> Parameters:
    return {name: value.detach().cpu().numpy() for name, value in prior.named_parameters()}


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
    if start is None and len(sample.X) > _LARGE_SAMPLE:  # A part of it leads most of the way, for far less.
        part = sample_of(structure, X, evidence, _LARGE_SAMPLE // 2)
        start = parameters_of(most_probable(structure, part, None))
    mode = most_probable(structure, sample, start)
    parameters = parameters_of(mode)
    prior = built(structure, parameters, evidence.centre, evidence.spread, X.device)
    refined = evidence.scaled(np.exp(parameters["log_noise_factor"]))
    widths, surprising = widening(prior, X, refined, resolution, delta)
    mixture = components(mode, sample, (resolution / evidence.spread).astype(np.float32).astype(float))
    return Fit(parameters, mixture, evidence.centre, evidence.spread, widths, evidence.arms[surprising], size)
