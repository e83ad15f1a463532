"""Any Gaussian or fully Bayesian BoTorch model, on a pool."""

from collections.abc import Callable
from functools import cached_property, partial
from typing import Any

import torch
from botorch.models import KroneckerMultiTaskGP
from botorch.models.model import Model, ModelList
from botorch.posteriors.fully_bayesian import GaussianMixturePosterior
from gpytorch import settings
from torch import Tensor

from botorch_vecopt.order.pareto import blocks
from botorch_vecopt.surrogates.beliefs.base import Belief
from botorch_vecopt.surrogates.beliefs.mixture import MixtureBelief

_GROUP, _MAX_JOINT = 32, 640
_MAX_MEMBERS, _MAX_REMEMBERED = 16, 8

Query = Callable[[Tensor, bool], tuple[Tensor, Tensor]]
"""Gives the `moments` at some points, with or without noise."""


class ModelBelief(Belief):
    """Asks the model for small groups of arms in one batch, so that nothing is quadratic in the pool."""

    @torch.no_grad()
    def __init__(self, model: Model, X: Tensor, query: Query | None = None) -> None:
        self._X = X
        self._query = query or partial(moments, model)
        self._indices: Tensor | None = None
        parts = [self._grouped(arms, arms[:0]) for arms in torch.arange(len(X), device=X.device).split(4096)]
        self.mean = torch.cat([mean.flatten(0, 1) for mean, _ in parts])[: len(X)]
        self._size = self.mean.shape[1]
        own = [
            covariance.diagonal(dim1=1, dim2=3).permute(0, 3, 1, 2).flatten(0, 1) for _, covariance in parts
        ]
        self.covariance = torch.cat(own)[: len(X)]
        if not (self.mean.isfinite().all() and self.covariance.isfinite().all()):
            raise ValueError("The model's posterior holds NaN or infinite values.")

    def _grouped(self, arms: Tensor, shared: Tensor) -> tuple[Tensor, Tensor]:
        """The moments of groups of ``arms``, each followed by the ``shared`` ones. The last is padded."""
        size = max(_GROUP, len(shared))
        groups = torch.cat([arms, arms[-1:].expand(-len(arms) % size)]).view(-1, size)
        return self._query(self._X[torch.cat([groups, shared.expand(len(groups), -1)], dim=1)], False)

    @torch.no_grad()
    def cross(self, rows: Tensor, columns: Tensor) -> Tensor:
        arms = torch.cat([rows, columns]).unique()
        if self._indices is None or (self._indices[arms] < 0).any():
            if len(arms) > max(_MAX_JOINT, 2 * len(columns)):
                parts = [
                    rows[part] for part in blocks(len(rows), 8 * max(_GROUP, len(columns)) * self._size**2)
                ]
                size = max(_GROUP, len(columns))
                found = [
                    self._grouped(part, columns)[1][:, :size, :, size:].flatten(0, 1)[: len(part)]
                    for part in parts
                ]
                return torch.cat(found)
            self._joint = self._query(self._X[arms], False)[1]
            self._indices = arms.new_full((len(self._X),), -1)
            self._indices[arms] = torch.arange(len(arms), device=arms.device)
        return self._joint.index_select(2, self._indices[columns]).index_select(0, self._indices[rows])

    @cached_property
    @torch.no_grad()
    def _noise(self) -> Tensor:
        noisy, plain = (self._query(self._X[:1], noise)[1][0, :, 0] for noise in (True, False))
        # The floor stands for rounding in that difference: a model's evaluations are never exact.
        return noisy - plain + torch.diag(1e-6 * noisy.diagonal())

    def noise(self, arms: Tensor) -> Tensor:
        return self._noise.expand(len(arms), -1, -1)


def output_moments(
    model: Any, X: Tensor, noise: bool, outputs: list[int] | None, members: int = 0
) -> tuple[Tensor, Tensor]:
    """The `moments` of some of the outputs, or of all."""
    mean, covariance = moments(model, X, noise, members)
    if outputs is None or outputs == list(range(mean.shape[-1])):
        return mean, covariance
    return mean[..., outputs], covariance[..., outputs][..., outputs, :, :]


def check_outputs(model: Model, names: list[Any]) -> None:
    if model.num_outputs != len(names):
        raise ValueError(f"The model has {model.num_outputs} outputs, but the metrics are {names}.")


def model_belief(model: Model, X: Tensor, outputs: list[int] | None = None) -> Belief:
    """A model's belief about these ``outputs`` at ``K × d`` points: a mixture, if it is fully Bayesian."""
    if not (size := _num_members(model)):
        return ModelBelief(model, X, partial(output_moments, model, outputs=outputs))
    members = torch.linspace(0, size - 1, min(size, _MAX_MEMBERS), device="cpu").round().long().tolist()
    remembered: dict[tuple[bytes, torch.Size, bool], tuple[Tensor, Tensor]] = {}

    def member(index: int) -> Belief:
        def query(points: Tensor, noise: bool) -> tuple[Tensor, Tensor]:
            """The model answers for all members at once, and they all ask the same."""
            if (key := (points.cpu().numpy().tobytes(), points.shape, noise)) not in remembered:
                if len(remembered) >= _MAX_REMEMBERED:
                    remembered.pop(next(iter(remembered)))
                remembered[key] = output_moments(model, points, noise, outputs, size)
            mean, covariance = remembered[key]
            return mean.select(-3, index), covariance.select(-5, index)

        return ModelBelief(model, X, query)

    beliefs = sorted(
        map(member, members), key=lambda belief: float(belief.covariance.diagonal(0, 1, 2).log().mean())
    )
    return MixtureBelief(
        [1 / len(beliefs)] * len(beliefs), beliefs.__getitem__, lambda: beliefs[len(beliefs) // 2], False
    )


def _num_members(model: Any) -> int:
    """The number of hyperparameter samples in a fully Bayesian model, or 0."""
    if isinstance(model, ModelList):
        sizes = set(map(_num_members, model.models))
        if len(sizes) > 1:
            raise ValueError(
                "The models in a list must all be fully Bayesian, with as many samples, or none."
            )
        return sizes.pop()
    return model.num_mcmc_samples if getattr(model, "_is_fully_bayesian", False) else 0


def moments(model: Any, X: Tensor, noise: bool, members: int = 0) -> tuple[Tensor, Tensor]:
    """The ``... × q × T`` mean and the ``... × q × T × q × T`` covariance at ``... × q × d`` points.

    With ``members``, the model is fully Bayesian, and each has that dimension before q.
    """
    if isinstance(model, ModelList):
        means, parts = zip(*(moments(member, X, noise, members) for member in model.models), strict=True)
        mean, start = torch.cat(means, dim=-1), 0
        covariance = mean.new_zeros(*mean.shape, *mean.shape[-2:])
        for part in parts:
            own = slice(start, start := start + part.shape[-1])
            covariance[..., own, :, own] = part
        return mean, covariance
    if isinstance(model, KroneckerMultiTaskGP):
        return _kronecker_moments(model, X, noise)
    posterior = model.posterior(X.to(next(model.parameters(), X).dtype), observation_noise=noise)
    law = getattr(posterior, "distribution", None)
    if (isinstance(posterior, GaussianMixturePosterior) and not members) or not hasattr(
        law, "covariance_matrix"
    ):
        raise ValueError(f"The model's posterior must be Gaussian; it is a {type(posterior).__name__}.")
    if not members and posterior.mean.shape[:-1] != X.shape[:-1]:
        raise ValueError("The model must not be a batch of models.")
    return _arranged(posterior.mean, law)


def _kronecker_moments(model: Any, X: Tensor, noise: bool) -> tuple[Tensor, Tensor]:
    """This model's ``posterior`` reports a diagonal covariance, so it is called as a GPyTorch model."""
    model.eval()
    with settings.fast_computations(False, False, False), settings.debug(False):
        law = model(model.transform_inputs(X.to(model.train_inputs[0])))
        law = model.likelihood(law) if noise else law
        mean, covariance = _arranged(law.mean, law)
    if (transform := getattr(model, "outcome_transform", None)) is None:
        return mean, covariance
    if not transform._is_linear:
        raise ValueError(
            f"The model's posterior must be Gaussian, which {type(transform).__name__} does not keep."
        )
    steps = torch.arange(2, dtype=X.dtype, device=X.device)[:, None].expand(-1, mean.shape[-1])
    offset, one = transform.untransform(steps)[0].double()
    return offset + mean * (one - offset), covariance * (one - offset)[:, None, None] * (one - offset)


def _arranged(mean: Tensor, law: Any) -> tuple[Tensor, Tensor]:
    count, size = mean.shape[-2:]
    matrix = law.covariance_matrix.double()
    if getattr(law, "_interleaved", True):
        return mean.double(), matrix.reshape(*mean.shape, count, size)
    return mean.double(), matrix.reshape(*mean.shape[:-2], size, count, size, count).transpose(
        -1, -2
    ).transpose(-3, -4)
