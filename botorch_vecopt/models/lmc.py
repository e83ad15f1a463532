"""The package's Gaussian process as a BoTorch model."""

import copy
from typing import Any, Self

import numpy as np
import torch
from botorch.acquisition.objective import PosteriorTransform
from botorch.models.model import Model
from botorch.posteriors.gpytorch import GPyTorchPosterior
from botorch.sampling.base import MCSampler
from gpytorch.distributions import MultitaskMultivariateNormal, MultivariateNormal
from linear_operator import to_linear_operator
from torch import Tensor

from botorch_vecopt.models.calibration import extrapolated, observation_noise
from botorch_vecopt.models.conditioning import Conditioned
from botorch_vecopt.models.evidence import KnownNoise, column_moments, fold, with_correlation
from botorch_vecopt.models.fitting import Structure
from botorch_vecopt.models.learning import Fit, learn
from botorch_vecopt.models.linalg import expand, stack, unstack
from botorch_vecopt.models.prior import Kernel
from botorch_vecopt.models.tally import Tally


class LMCModel(Model):
    """A linear model of coregionalization with full-rank matrices, fitted when it is built.

    Equal rows of ``train_X`` are replicates of one arm, and share an effect of their own beside the smooth
    part. The model standardises inputs and outputs itself, and computes in float64.

    Args:
        train_X: ``n × d`` features.
        train_Y: ``n × m`` outcomes, NaN where not measured.
        train_Yvar: ``n × m`` noise variances. By default the noise is learned.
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

    def __init__(
        self,
        train_X: Tensor,
        train_Y: Tensor,
        train_Yvar: Tensor | None = None,
        *,
        num_latents: int = 1,
        kernel: Kernel = "mixed",
        bounds: Tensor | None = None,
        calibrate: bool = True,
        previous: "LMCModel | None" = None,
        refit: bool = True,
    ) -> None:
        super().__init__()
        _check(train_X, train_Y, train_Yvar, num_latents, kernel)
        X, values = train_X.detach().double(), train_Y.detach().double().cpu().numpy()
        structure = Structure(X.shape[1], values.shape[1], num_latents, kernel)
        if (previous is None and not refit) or (previous is not None and previous._structure != structure):
            raise ValueError(
                "previous must be an LMCModel with the same features, outputs, latents and kernel."
            )
        low, high = (X.amin(0), X.amax(0)) if bounds is None else bounds.to(X)
        self._low: Tensor = low if refit or previous is None else previous._low
        self._range: Tensor = (
            torch.where(high > low, high - low, 1) if refit or previous is None else previous._range
        )

        distinct, arms = X.unique(dim=0, return_inverse=True)
        errors = (
            np.full_like(values, np.nan)
            if train_Yvar is None
            else train_Yvar.detach().double().sqrt().cpu().numpy()
        )
        tally, known = Tally(values.shape[1]), KnownNoise(np.full(values.shape[1], np.nan))
        tally.add(arms.cpu().numpy(), values, errors)
        features, spread = self._scaled(distinct[tally.arms]), column_moments(values)[1]
        resolution = np.where(spread > 0, spread / 10, 1)
        # Lengthscales have no meaning on features that are scaled otherwise.
        alike = previous is not None and bool(((self._range / previous._range).log().abs() < 0.2).all())
        last = previous._fit if previous is not None and alike else None
        fit = last if last and not refit else learn(structure, features, tally, known, resolution, last)
        evidence = fold(tally, known, resolution, structure.noise_factor(fit.parameters))

        self._structure: Structure = structure
        self._fit: Fit = fit
        self.prior = fit.prior(structure, X)
        self._widths = X.new_tensor(fit.widening) if calibrate else None
        self.train_inputs = (X,)
        noise = observation_noise(self.prior, evidence)
        single = (
            with_correlation(evidence.single, evidence.correlation) if noise.ndim == 3 else evidence.single
        )
        self._noise = X.new_tensor(single[-1])
        self._condition(features, X.new_tensor(evidence.values), X.new_tensor(noise))

    @property
    def num_outputs(self) -> int:
        return self._structure.num_metrics

    @property
    def batch_shape(self) -> torch.Size:
        return self._data[1].shape[:-2]

    def _scaled(self, X: Tensor) -> Tensor:
        return (X.double() - self._low) / self._range

    def _condition(self, X: Tensor, Y: Tensor, noise: Tensor) -> None:
        self._data = X, Y, noise
        self._posterior = Conditioned(self.prior, X, _same(X, X), Y, noise)

    def _noise_of(self, variance: Tensor | None, shape: torch.Size) -> Tensor:
        """The noise of ``... × q`` evaluations, in the form that the data have."""
        if variance is None:
            return self._noise.expand(*shape, *self._noise.shape)
        variance = variance.double().expand(*shape, self.num_outputs)
        return torch.diag_embed(variance) if self._posterior.coupled else variance

    def posterior(
        self,
        X: Tensor,
        output_indices: list[int] | None = None,
        observation_noise: bool | Tensor = False,
        posterior_transform: PosteriorTransform | None = None,
    ) -> Any:
        """The joint posterior at ``batch × q × d`` points, with the outputs' true cross-covariance."""
        points, fitted = self._scaled(X), self._posterior
        same = _same(points, fitted.X)
        explained = fitted.explain(points, same)
        mean = fitted.mean(explained)
        blocks = (
            self.prior.covariance(points, points, _same(points, points), fitted.coupled)
            - explained @ explained.mT
        )
        if self._widths is not None:
            variance = unstack(blocks.diagonal(dim1=-2, dim2=-1), self.num_outputs).clamp_min(1e-300)
            seen = (same[..., None] & ~self._data[1].isnan().unsqueeze(-3)).any(-2)
            factors = stack(self._widths[0] ** extrapolated(self._widths[1], variance, seen), fitted.coupled)
            blocks = blocks * factors[..., None] * factors[..., None, :]
        covariance = expand(blocks, self.num_outputs)
        if observation_noise is not False:
            noise = self._noise_of(None if observation_noise is True else observation_noise, mean.shape[:-1])
            noise = noise if fitted.coupled else torch.diag_embed(noise)
            covariance = covariance + torch.diag_embed(noise.movedim(-3, -1), dim1=-4, dim2=-2)
        if output_indices is not None:
            mean = mean[..., output_indices]
            covariance = covariance[..., output_indices][..., output_indices, :, :]
        matrix = covariance.flatten(-2).flatten(-3, -2)
        lazy = to_linear_operator(((matrix + matrix.mT) / 2).to(X.dtype))
        mean = mean.to(X.dtype)
        law = (
            MultitaskMultivariateNormal(mean, lazy)
            if mean.shape[-1] > 1
            else MultivariateNormal(mean[..., 0], lazy)
        )
        posterior = GPyTorchPosterior(law)
        return posterior if posterior_transform is None else posterior_transform(posterior=posterior, X=X)

    def condition_on_observations(
        self, X: Tensor, Y: Tensor, noise: Tensor | None = None, **kwargs: Any
    ) -> Self:
        """A copy that has also seen ``Y`` at ``X``, with ``noise`` as variances. Nothing is refitted."""
        batch = torch.broadcast_shapes(X.shape[:-2], Y.shape[:-2], self.batch_shape)
        new = self._scaled(X), Y.double(), self._noise_of(noise, torch.Size([*batch, X.shape[-2]]))
        trailing = 2, 2, 2 + self._posterior.coupled
        twin = copy.copy(self)
        twin.train_inputs = (_joined(self.train_inputs[0], X.double(), batch, 2),)
        parts = zip(self._data, new, trailing, strict=True)
        twin._condition(*(_joined(old, added, batch, rank) for old, added, rank in parts))
        return twin

    def fantasize(
        self, X: Tensor, sampler: MCSampler, observation_noise: Tensor | None = None, **kwargs: Any
    ) -> Self:
        """A batch of models, each conditioned on one draw of noisy outcomes at ``X``."""
        outcomes = sampler(
            self.posterior(X, observation_noise=True if observation_noise is None else observation_noise)
        )
        return self.condition_on_observations(X, outcomes, observation_noise)


def _same(X1: Tensor, X2: Tensor) -> Tensor:
    return (X1.unsqueeze(-2) == X2.unsqueeze(-3)).all(-1)


def _joined(old: Tensor, new: Tensor, batch: torch.Size, rank: int) -> Tensor:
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
