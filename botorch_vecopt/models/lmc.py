"""The package's Gaussian process as a BoTorch model."""

import copy
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, Self

import numpy as np
import torch
from botorch.acquisition.objective import PosteriorTransform
from botorch.models.gpytorch import GPyTorchModel
from botorch.models.transforms.input import InputTransform
from botorch.posteriors.gpytorch import GPyTorchPosterior
from botorch.sampling.base import MCSampler
from botorch.sampling.list_sampler import ListSampler
from gpytorch.distributions import MultitaskMultivariateNormal, MultivariateNormal
from gpytorch.likelihoods import FixedNoiseGaussianLikelihood
from gpytorch.models import GP
from linear_operator import to_linear_operator
from torch import Tensor

from botorch_vecopt.constants import DEFAULT_EPSILON, TINY
from botorch_vecopt.models.calibration import extrapolated, observation_noise
from botorch_vecopt.models.conditioning import Conditioned
from botorch_vecopt.models.kernels import same_points
from botorch_vecopt.models.learning import built, data_size, learn, parameters_of
from botorch_vecopt.models.linalg import expand, posterior_cholesky, stack, unstack
from botorch_vecopt.models.prior import KernelName, Prior, Structure
from botorch_vecopt.observations.evidence import (
    KnownNoise,
    column_moments,
    fold,
    fold_exactly,
    with_correlation,
)
from botorch_vecopt.observations.tally import Tally


class _Rows(NamedTuple):
    """Observations that were added after the fit."""

    X: Tensor  # batch × n × d
    Y: Tensor  # batch × n × m, NaN where not measured
    noise: Tensor  # batch × n × m × m


class LMCModel(GPyTorchModel, GP):
    """A linear model of coregionalization with full-rank matrices, fitted when it is built.

    Equal rows of ``train_X`` are replicates of one arm, and share an effect of their own beside the smooth
    part. The model standardises inputs and outputs itself, and computes in float64. Its hyperparameters are
    in ``prior``, a GPyTorch module.

    Args:
        train_X: ``n × d`` features.
        train_Y: ``n × m`` outcomes, NaN where not measured.
        train_Yvar: ``n × m`` noise variances. By default the noise is learned.
        input_transform: Applied to all features first.
        num_latents: The number of latent kernels. 0 gives each output a kernel of its own.
        kernel: "mixed", a learned sum of an RBF and a Matérn-5/2 kernel on warped features; or "rbf".
        bounds: ``2 × d`` bounds of the features. The default is the range of ``train_X``.
        calibrate: Whether to widen predictions at new points by the fit's held-out errors, as a `Study`
            does. Without it, this is an exact Gaussian process.
        previous: A model of the same form, whose hyperparameters start the search.
        refit: If false, keep the hyperparameters of ``previous`` as they are.

    Example:
        >>> X = torch.linspace(0, 1, 20, dtype=torch.float64)[:, None]
        >>> model = LMCModel(X, torch.cat([X.sin(), X.cos()], dim=1))
        >>> model.posterior(X[:3]).mean.shape
        torch.Size([3, 2])
    """

    _supports_cache_root = False  # BoTorch's low-rank update takes the outputs as independent.
    prior: Prior
    bounds: Tensor
    widths: Tensor

    def __init__(
        self,
        train_X: Tensor,
        train_Y: Tensor,
        train_Yvar: Tensor | None = None,
        input_transform: InputTransform | None = None,
        *,
        num_latents: int = 1,
        kernel: KernelName = "mixed",
        bounds: Tensor | None = None,
        calibrate: bool = True,
        previous: LMCModel | None = None,
        refit: bool = True,
    ) -> None:
        super().__init__()
        _check(train_X, train_Y, train_Yvar, num_latents, kernel)
        self.train_inputs = (train_X.detach(),)
        self.train_targets = train_Y.detach()
        self._calibrate = calibrate
        self._outputs = list(range(train_Y.shape[1]))
        self._added: _Rows | None = None
        self._transform = input_transform
        X = train_X.detach()
        if input_transform is not None:
            X = input_transform(X).detach()
            input_transform.eval()
        self._structure = Structure(X.shape[1], train_Y.shape[1], num_latents, kernel)
        if (previous is None and not refit) or (
            previous is not None and previous._structure != self._structure
        ):
            raise ValueError(
                "previous must be an LMCModel with the same features, outputs, latents and kernel."
            )
        self._fold(train_X.detach(), train_Y, train_Yvar)
        low, high = X.double().aminmax(dim=0) if bounds is None else bounds.to(X.device, torch.float64)
        self.register_buffer("bounds", torch.stack([low, torch.where(high > low, high, low + 1)]))
        self.register_buffer("widths", None)
        self.register_load_state_dict_post_hook(_condition_again)  # also when a parent module loads
        if previous is None or refit:
            # Lengthscales have no meaning on features that are scaled otherwise.
            alike = previous is not None and torch.allclose(
                self.bounds.diff(dim=0), previous.bounds.diff(dim=0), 0.2
            )
            self._learn(previous if alike else None)
        else:
            self.prior = copy.deepcopy(previous.prior)
            self.bounds = previous.bounds.clone()
            self.widths = previous.widths.clone()
            self._transform = copy.deepcopy(previous._transform or input_transform)
            self._condition_on_training_data()

    def _fold(self, X: Tensor, Y: Tensor, Yvar: Tensor | None) -> None:
        """Gather the replicates among ``n × d`` features, ``n × m`` outcomes and their variances."""
        values = Y.detach().double().cpu().numpy()
        errors = np.full_like(values, np.nan)
        if Yvar is not None:
            errors = Yvar.detach().double().sqrt().cpu().numpy()
        # Rows that the transform makes equal, as by rounding them, are one arm.
        arms = self.transform_inputs(X).unique(dim=0, return_inverse=True)[1].cpu().numpy()
        first_rows = np.unique(arms, return_index=True)[1]
        self._tally = Tally.of(arms, values, errors)
        self._points = X[first_rows[self._tally.arms]]
        spread = column_moments(values)[1]
        self._resolution = np.where(spread > 0, DEFAULT_EPSILON * spread, 1)
        if np.isnan(errors[~np.isnan(values)]).any():
            unknown = KnownNoise(np.full(values.shape[1], np.nan))
            self._evidence = fold(self._tally, unknown, self._resolution, jumps_apart=False).typical()
        else:
            self._evidence = fold_exactly(self._tally, self._resolution)

    def _learn(self, start: LMCModel | None) -> None:
        X = self._features(self._points)
        first = None if start is None else parameters_of(start.prior)
        fit = learn(self._structure, X, self._evidence, data_size(self._tally), self._resolution, first)
        self.prior = copy.deepcopy(built(self._structure, fit.parameters, fit.centre, fit.spread, X.device))
        self.widths = X.new_tensor(fit.widening)
        self._condition_on_training_data()

    def _condition_on_training_data(self) -> None:
        factor = self.prior.log_noise_factor.detach().exp().cpu().numpy()
        evidence = self._evidence.scaled(factor)
        X = self._features(self._points).detach()
        noise = X.new_tensor(observation_noise(self.prior, evidence))
        self._Y = X.new_tensor(evidence.values)
        self._mean_noise = X.new_tensor(evidence.variance)
        self._noise = X.new_tensor(with_correlation(evidence.single[-1:], evidence.correlation)[0])
        self._posterior = Conditioned(self.prior, X, same_points(X, X), self._Y, noise)

    def custom_fit(self, mll: Any, **kwargs: Any) -> Any:
        """What ``fit_gpytorch_mll`` calls. The search goes on from the present hyperparameters."""
        self._learn(self)
        return mll

    def train(self, mode: bool = True) -> Self:
        """The input transform stays as it was fitted, since the hyperparameters refer to it."""
        super().train(mode)
        if self._transform is not None:
            self._transform.eval()
        return self

    def load_state_dict(
        self, state_dict: Mapping[str, Any], strict: bool = True, *args: Any, **kwargs: Any
    ) -> None:
        """Take another model's hyperparameters and scales, and condition on this one's training data."""
        torch.nn.Module.load_state_dict(self, state_dict, strict)

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> Self:
        """Follow a move to another device, but stay in float64."""
        device = fn(self.bounds).device
        super()._apply(lambda tensor: tensor.to(device), recurse)
        self._points = self._points.to(device)
        self._added = self._added and _Rows(*(part.to(device) for part in self._added))
        self._condition_on_training_data()
        return self

    @property
    def likelihood(self) -> FixedNoiseGaussianLikelihood:
        """The noise of the arms' means, which BoTorch's fitting routines ask for."""
        return FixedNoiseGaussianLikelihood(self._mean_noise.flatten().clamp_min(1e-6))

    @property
    def num_outputs(self) -> int:
        return len(self._outputs)

    @property
    def batch_shape(self) -> torch.Size:
        return self._added.Y.shape[:-2] if self._added else torch.Size()

    def transform_inputs(self, X: Tensor, input_transform: torch.nn.Module | None = None) -> Tensor:
        """``... × q × d`` features after the input transform."""
        return super().transform_inputs(X, input_transform or self._transform)

    def _features(self, X: Tensor) -> Tensor:
        """``... × q × d`` points as the kernel takes them: transformed, and scaled to the bounds."""
        low, high = self.bounds
        return (self.transform_inputs(X).double() - low) / (high - low)

    def _all_outputs(self, values: Tensor, fill: float) -> Tensor:
        """``... × m`` values of the outputs shown, among all those that the model has."""
        full = values.new_full((*values.shape[:-1], self._structure.num_metrics), fill, dtype=torch.float64)
        full[..., self._outputs] = values.double()
        return full

    def _noise_of(self, variance: Tensor | None, shape: torch.Size) -> Tensor:
        """The ``... × q × m × m`` noise of evaluations, given any ``... × q × m`` variances."""
        if variance is None:
            return self._noise.expand(*shape, *self._noise.shape)
        return torch.diag_embed(self._all_outputs(variance.expand(*shape, self.num_outputs), 0))

    def _moments(self, X: Tensor) -> tuple[Tensor, Tensor]:
        """The ``... × q × m`` mean and ``... × q × m × q × m`` covariance at ``... × q × d`` points.

        Added observations update the widened posterior, so that fantasies average to it.
        """
        if (added := self._added) is None:
            return self._fitted_moments(X)
        batch, size = torch.broadcast_shapes(X.shape[:-2], added.X.shape[:-2]), added.Y.shape[-2:].numel()
        mean, covariance = self._fitted_moments(_joined(added.X.to(X), X, batch, 2))
        mean, joint = mean.flatten(-2), covariance.flatten(-2).flatten(-3, -2)
        seen = ~added.Y.isnan().flatten(-2)
        gram = joint[..., :size, :size] + _block_diagonal(added.noise).flatten(-2).flatten(-3, -2)
        factor = posterior_cholesky(gram * (seen[..., None] & seen[..., None, :]) + torch.diag_embed(~seen))
        loadings = torch.linalg.solve_triangular(
            factor, joint[..., :size, size:] * seen[..., None], upper=False
        )
        residuals = (added.Y.flatten(-2).nan_to_num() - mean[..., :size]) * seen
        whitened = torch.linalg.solve_triangular(factor, residuals[..., None], upper=False)
        mean = (mean[..., size:] + (loadings.mT @ whitened)[..., 0]).unflatten(-1, (X.shape[-2], -1))
        return mean, expand((joint[..., size:, size:] - loadings.mT @ loadings).unsqueeze(-3), mean.shape[-1])

    def _fitted_moments(self, X: Tensor) -> tuple[Tensor, Tensor]:
        """`_moments` at ``... × q × d`` points, given the training data alone."""
        fitted = self._posterior
        size = self._structure.num_metrics
        X = self._features(X)
        same = same_points(X, fitted.X)
        explained = fitted.explain(X, same)
        blocks = (
            self.prior.covar_module.blocks(X, X, same_points(X, X), fitted.coupled) - explained @ explained.mT
        )
        if self._calibrate:
            variance = unstack(blocks.diagonal(dim1=-2, dim2=-1), size).clamp_min(TINY**2)
            seen = (same[..., None] & ~self._Y.isnan().unsqueeze(-3)).any(-2)
            factors = stack(self.widths[0] ** extrapolated(self.widths[1], variance, seen), fitted.coupled)
            blocks = blocks * factors[..., None] * factors[..., None, :]
        return fitted.mean(explained), expand(blocks, size)

    def posterior(  # type: ignore[override]
        self,
        X: Tensor,
        output_indices: list[int] | None = None,
        observation_noise: bool | Tensor = False,
        posterior_transform: PosteriorTransform | None = None,
    ) -> Any:
        """The joint posterior at ``batch × q × d`` points, with the outputs' true cross-covariance."""
        mean, covariance = self._moments(X)
        if observation_noise is True:
            covariance = covariance + _block_diagonal(self._noise_of(None, mean.shape[:-1]))
        shown = self._shown(output_indices)
        mean = mean[..., shown]
        matrix = covariance[..., shown][..., shown, :, :].flatten(-2).flatten(-3, -2)
        if isinstance(observation_noise, Tensor):
            if observation_noise.shape[-1] > len(shown):
                observation_noise = observation_noise[..., output_indices]
            matrix = matrix + torch.diag_embed(observation_noise.expand_as(mean).flatten(-2))
        lazy = to_linear_operator(((matrix + matrix.mT) / 2).to(X.dtype))
        if len(shown) > 1:
            law = MultitaskMultivariateNormal(mean.to(X.dtype), lazy)
        else:
            law = MultivariateNormal(mean[..., 0].to(X.dtype), lazy)
        posterior = GPyTorchPosterior(law)
        return posterior if posterior_transform is None else posterior_transform(posterior=posterior, X=X)

    def _shown(self, indices: list[int] | None) -> list[int]:
        """The outputs at these ``indices``. With a tensor of noise, a list passes its own for all of them."""
        if indices is None or list(indices) == list(range(indices[0], indices[0] + self.num_outputs)):
            return self._outputs
        return [self._outputs[index] for index in indices]

    def _twin(self) -> Self:
        """A copy that shares the data, and has hyperparameters of its own."""
        twin = copy.copy(self)
        twin._modules, twin._buffers = copy.deepcopy((self._modules, self._buffers))
        twin._posterior = copy.copy(self._posterior)
        twin._posterior.prior = twin.prior
        return twin

    def subset_output(self, idcs: list[int]) -> Self:
        """A model that shows only these outputs. The others' data still inform it."""
        twin = self._twin()
        twin._outputs = [self._outputs[index] for index in idcs]
        twin.train_targets = self.train_targets[..., idcs]
        return twin

    def condition_on_observations(
        self, X: Tensor, Y: Tensor, noise: Tensor | None = None, **kwargs: Any
    ) -> Self:
        """A copy that has also seen ``batch × q × m`` outcomes at ``batch × q × d`` points.

        ``noise`` holds their variances, and NaN in ``Y`` means not measured. Nothing is refitted.
        """
        batch, twin = torch.broadcast_shapes(X.shape[:-2], Y.shape[:-2], self.batch_shape), self._twin()
        noise = self._noise_of(noise, torch.Size([*batch, X.shape[-2]]))
        new = X, self._all_outputs(Y, torch.nan), noise
        old = self._added or _Rows(new[0][..., :0, :], new[1][..., :0, :], noise[..., :0, :, :])
        twin._added = _Rows(
            *(_joined(a, b, batch, rank) for a, b, rank in zip(old, new, (2, 2, 3), strict=True))
        )
        twin.train_inputs = (_joined(self.train_inputs[0], X, batch, 2),)
        twin.train_targets = _joined(self.train_targets, Y, batch, 2)
        return twin

    def get_fantasy_model(
        self, inputs: Tensor, targets: Tensor, noise: Tensor | None = None, **kwargs: Any
    ) -> Self:
        """How a ``ModelListGP`` conditions a member on ``batch × q`` values at ``batch × q × d`` points."""
        return self.condition_on_observations(
            inputs, targets[..., None], None if noise is None else noise[..., None]
        )

    def fantasize(
        self,
        X: Tensor,
        sampler: MCSampler,
        observation_noise: Tensor | None = None,
        evaluation_mask: Tensor | None = None,
        **kwargs: Any,
    ) -> Self:
        """A batch of models, each conditioned on one draw of noisy outcomes at ``batch × q × d`` points.

        ``evaluation_mask``, ``q × m``, says which outputs are measured at each point. q may be 0.
        """
        draw = sampler.samplers[0] if isinstance(sampler, ListSampler) else sampler
        if X.shape[-2]:
            noise = True if observation_noise is None else observation_noise
            outcomes = draw(self.posterior(X, observation_noise=noise))
        else:
            batch = torch.broadcast_shapes(X.shape[:-2], self.batch_shape)
            outcomes = X.new_empty(*sampler.sample_shape, *batch, 0, self.num_outputs)
        if evaluation_mask is not None:
            outcomes = outcomes.masked_fill(~evaluation_mask.bool(), torch.nan)
        return self.condition_on_observations(X, outcomes, observation_noise)


def _condition_again(model: LMCModel, incompatible_keys: Any) -> None:
    model._condition_on_training_data()


def _block_diagonal(blocks: Tensor) -> Tensor:
    """``... × q × m × m`` as ``... × q × m × q × m``."""
    return torch.diag_embed(blocks.movedim(-3, -1), dim1=-4, dim2=-2)


def _joined(old: Tensor, new: Tensor, batch: torch.Size, rank: int) -> Tensor:
    """``batch × (n + q) × ...``, from parts with ``rank`` trailing dimensions."""
    return torch.cat([part.expand(*batch, *part.shape[-rank:]) for part in (old, new)], dim=-rank)


def _check(X: Tensor, Y: Tensor, Yvar: Tensor | None, num_latents: int, kernel: str) -> None:
    if X.ndim != 2 or Y.ndim != 2 or len(X) != len(Y) or not X.numel() or not Y.numel():
        raise ValueError(
            f"train_X must be n × d and train_Y n × m; got {tuple(X.shape)} and {tuple(Y.shape)}."
        )
    if not X.isfinite().all() or Y.isinf().any() or Y.isnan().all(0).any():
        raise ValueError("train_X must be finite, and train_Y must have finite values of each output.")
    if Yvar is not None and (Yvar.shape != Y.shape or (Yvar < 0).any() or Yvar.isinf().any()):
        raise ValueError(
            "train_Yvar must have the shape of train_Y, and hold finite variances that are not negative."
        )
    if num_latents < 0 or kernel not in ("mixed", "rbf"):
        raise ValueError(
            f"num_latents must be at least 0 and kernel 'mixed' or 'rbf'; got {num_latents} and {kernel!r}."
        )
