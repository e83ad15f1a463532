"""Hyperparameters by penalised marginal likelihood."""

import copy
from typing import Any, NamedTuple

import numpy as np
import torch
from scipy.optimize import minimize
from torch import Tensor
from torch.nn.utils import parameters_to_vector, vector_to_parameters

from botorch_vecopt.models.conditioning import observed_system
from botorch_vecopt.models.linalg import cholesky
from botorch_vecopt.models.prior import Prior, Structure
from botorch_vecopt.observations.evidence import Evidence

Parameters = dict[str, np.ndarray]
"""A `Prior`'s parameters, by name."""

_MAX_ROWS, _MAX_COUPLED_ENTRIES = 400, 600
_COLD_STEPS, _WARM_STEPS = 60, 20


class Sample(NamedTuple):
    """Standardised evidence at n arms."""

    X: Tensor  # n × d
    Y: Tensor  # n × T, NaN where not measured
    noise: Tensor  # n × T variances
    learned: Tensor  # T: 1 where the noise factor applies
    freedom: Tensor  # T: the replicates behind the learned noise
    shared: Tensor | None = None  # T × n × r: see `Evidence`


def sample_of(structure: Structure, X: Tensor, evidence: Evidence, limit: int = _MAX_ROWS) -> Sample:
    """The evidence, whose arms have the ``n × d`` features ``X``.

    Past a few hundred, an even sample of it.
    """
    if structure.num_latents:
        limit = min(limit, max(_MAX_COUPLED_ENTRIES // structure.num_metrics, 60))
    rows = np.unique(np.linspace(0, len(X) - 1, min(limit, len(X))).round().astype(int))
    # Rounding makes the search take the very same path whatever the metrics' units and offsets.
    Y = ((evidence.values[rows] - evidence.centre) / evidence.spread).round(6)
    noise = (evidence.variance[rows] / evidence.spread**2).astype(np.float32)
    shared = None
    if evidence.shared is not None:
        shared = X.new_tensor(evidence.shared[:, rows] / evidence.spread[:, None, None])
    parts = Y, noise, evidence.learned, evidence.freedom * ~evidence.doubtful
    return Sample(X[torch.as_tensor(rows, device=X.device)], *map(X.new_tensor, parts))._replace(
        shared=shared
    )


class _FastNormalLoss(torch.autograd.Function):
    """Minus the log density of ``B × n`` residuals under ``B × n × n`` covariances, but for a constant.

    Its gradient is written out.
    """

    @staticmethod
    def forward(context: Any, gram: Tensor, residuals: Tensor) -> Tensor:
        factor = cholesky(gram)
        inverse = torch.cholesky_inverse(factor)
        weights = inverse @ residuals[..., None]
        context.save_for_backward(inverse, weights)
        return (weights[..., 0] * residuals).sum() / 2 + factor.diagonal(dim1=-2, dim2=-1).log().sum()

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, Tensor]:
        inverse, weights = context.saved_tensors
        half = float(gradient) / 2
        return torch.baddbmm(inverse, weights, weights.mT, beta=half, alpha=-half), gradient * weights[..., 0]


def loss(prior: Prior, sample: Sample) -> Tensor:
    """Minus the log likelihood of the arms' means and of their replicates' scatter, as a scalar."""
    factors, missing = prior.log_noise_factor, 0 * sample.Y
    warped, slopes = prior.warp(sample.Y.nan_to_num())
    variance = sample.noise * (sample.learned * factors).exp() * slopes.square()
    noise = torch.diag_embed(variance) if prior.structure.num_latents else variance
    same = torch.eye(len(sample.X), dtype=sample.X.dtype, device=sample.X.device)
    shared = None if sample.shared is None else sample.shared * slopes.T[..., None]
    gram, residuals, _ = observed_system(prior, sample.X, same, warped + missing, noise, shared)
    scatter = (sample.freedom * (factors + (-factors).exp() - 1)).sum() / 2
    return _FastNormalLoss.apply(gram, residuals) + scatter - slopes.log().sum()


@torch.inference_mode(False)
@torch.enable_grad()
def most_probable(structure: Structure, sample: Sample, start: Parameters | None) -> Prior:
    """The prior of standardised metrics at its parameters' mode, searched from ``start`` if there is one."""
    sample = copy.deepcopy(sample)  # Tensors made in inference mode take no gradient.
    X = sample.X
    prior = Prior(structure, *X.new_tensor([[0.0], [1.0]]).repeat(1, structure.num_metrics)).requires_grad_()
    named = dict(prior.named_parameters())
    parameters = list(named.values())
    centre, width, lower, upper = _hyperprior(prior)

    def objective(point: np.ndarray) -> tuple[float, np.ndarray]:
        vector_to_parameters(X.new_tensor(point), parameters)
        value, distance = loss(prior, sample), (point - centre) / width
        gradient = parameters_to_vector(torch.autograd.grad(value, parameters)).cpu().numpy()
        return value.item() + distance @ distance / 2, gradient + distance / width

    first = centre if start is None else np.concatenate([start[name].ravel() for name in named])
    found = minimize(
        objective,
        first.clip(lower, upper),
        jac=True,
        method="L-BFGS-B",
        bounds=np.stack([lower, upper], axis=1),
        options={
            "maxfun": _COLD_STEPS if start is None else _WARM_STEPS,
            "gtol": 0.1,
            "ftol": 1e-5,
            "maxcor": 20,
        },
    )
    vector_to_parameters(X.new_tensor(found.x), parameters)
    return prior.requires_grad_(False)


def _hyperprior(prior: Prior) -> np.ndarray:
    """``4 × P``: the priors' centres and widths, and the bounds, of all parameters in a row."""
    laws = {name.removesuffix("_prior"): law for name, _, law, _, _ in prior.named_priors()}
    parts = []
    for name, _, bounds in prior.named_parameters_and_constraints():
        columns = (
            laws[name].loc.cpu().numpy(),
            laws[name].scale.cpu().numpy(),
            float(bounds.lower_bound),
            float(bounds.upper_bound),
        )
        parts.append(np.stack(np.broadcast_arrays(*columns)).reshape(4, -1))
    return np.concatenate(parts, axis=1)
