"""A prior conditioned on noisy, possibly partial rows."""

import torch
from torch import Tensor

from botorch_vecopt.models.linalg import cholesky, expand, own_products, stack, unstack
from botorch_vecopt.models.prior import Prior
from botorch_vecopt.order.pareto import blocks

# Of a larger pool than this, so few rows are read again that keeping them costs more than it saves.
_MAX_KEPT, _MAX_KEPT_ARMS = 2**25, 2**14


def observed_system(
    prior: Prior, X: Tensor, same: Tensor, Y: Tensor, noise: Tensor, shared: Tensor | None = None
) -> tuple[Tensor, ...]:
    """The covariance blocks of the observations, their residuals, and which entries were measured.

    ``X`` is ``... × n × d``, ``same`` is ``... × n × n`` and ``Y`` is ``... × n × T``.
    ``noise`` is ``... × n × T`` variances or, where metrics are coupled, ``... × n × T × T`` covariances.
    ``shared``, ``T × n × r``, holds the loadings of any noise that the arms share.
    A missing entry gets a row of the identity and a residual of zero, so it changes nothing.
    """
    coupled = noise.ndim > Y.ndim
    gram, seen = prior.covar_module.blocks(X, X, same, coupled), stack(~Y.isnan(), coupled)
    if coupled:
        by_arm = torch.diag_embed(noise.movedim(-3, -1), dim1=-4, dim2=-2)
        gram = gram + by_arm.flatten(-2).flatten(-3, -2).unsqueeze(-3)
    else:
        gram = gram + torch.diag_embed(noise.mT)
    if shared is not None:
        products = shared @ shared.mT
        gram = gram + (expand(products, len(shared)).flatten(2).flatten(0, 1) if coupled else products)
    if not seen.all():
        gram = gram * (seen[..., None] & seen[..., None, :]) + torch.diag_embed(~seen)
    return gram, stack((Y - prior.centre).nan_to_num(0), coupled), seen


class Conditioned:
    """The posterior given ``Y`` at ``X``. The arguments are those of `observed_system`."""

    def __init__(
        self, prior: Prior, X: Tensor, same: Tensor, Y: Tensor, noise: Tensor, shared: Tensor | None = None
    ) -> None:
        self.prior, self.X, self.coupled = prior, X, noise.ndim > Y.ndim
        gram, residuals, self._seen = observed_system(prior, X, same, Y, noise, shared)
        self._factor = cholesky(gram)
        self._whitened = torch.linalg.solve_triangular(self._factor, residuals[..., None], upper=False)

    def explain(self, X: Tensor, same: Tensor) -> Tensor:
        """Blocks V for ``... × q × d`` features, so that the posterior covariance is the prior's less VVᵀ."""
        cross = self.prior.covar_module.blocks(X, self.X, same, self.coupled)
        if not self._seen.all():
            cross = cross * self._seen[..., None, :]
        return torch.linalg.solve_triangular(self._factor, cross.mT, upper=False).mT

    def mean(self, explained: Tensor) -> Tensor:
        """``... × q × T``: the posterior mean, from the blocks that `explain` gave."""
        return self.prior.centre + unstack((explained @ self._whitened).squeeze(-1), len(self.prior.centre))

    @property
    def weights(self) -> Tensor:
        """``n × T``: the residuals times the inverse of their covariance."""
        weights = torch.linalg.solve_triangular(self._factor.mT, self._whitened, upper=True)
        return unstack(weights.squeeze(-1), len(self.prior.centre))

    def held_out(self) -> tuple[Tensor, Tensor]:
        """``n × T`` each: an observation's error when it is left out, and the variance expected of it."""
        precision = torch.cholesky_inverse(self._factor).diagonal(dim1=-2, dim2=-1)
        variance = unstack(1 / precision, len(self.prior.centre))
        return self.weights * variance, variance


class OnPool:
    """A posterior at ``K × d`` features, of which the ``n`` rows ``measured`` are its data's."""

    def __init__(self, posterior: Conditioned, features: Tensor, measured: Tensor) -> None:
        self._posterior = posterior
        self._features = features
        self._measured = measured
        self.coupled = posterior.coupled
        arms, T = torch.arange(len(features), device=features.device), len(posterior.prior.centre)
        cost = len(measured) * T * (T if self.coupled else 1)
        self._kept: Tensor | None = None
        self._recent: tuple[Tensor, Tensor] | None = None
        self.mean, explained = features.new_empty(len(arms), T), features.new_empty(len(arms), T, T)
        kept = []
        for part in blocks(len(arms), 8 * cost if len(measured) < 512 else cost):
            V = self._explain(arms[part])
            self.mean[part], explained[part] = posterior.mean(V), own_products(V, T)
            if cost * len(arms) <= _MAX_KEPT and len(arms) <= _MAX_KEPT_ARMS:
                kept.append(V)
        self._kept = torch.cat(kept, dim=1) if kept else None
        self.covariance = posterior.prior.covar_module.marginal - explained

    def _explain(self, arms: Tensor) -> Tensor:
        """`Conditioned.explain` at ``n`` arms."""
        if self._kept is None:
            return self._posterior.explain(self._features[arms], arms[:, None] == self._measured)
        if self.coupled:
            return self._kept.view(*self.mean.shape, -1)[arms].flatten(0, 1)[None]
        return self._kept.index_select(1, arms)

    def blocks(self, rows: Tensor, columns: Tensor) -> Tensor:
        """The `linalg` blocks between ``n`` and ``m`` arms."""
        kernel, same = self._posterior.prior.covar_module, rows[:, None] == columns
        result = kernel.blocks(self._features[rows], self._features[columns], same, self.coupled)
        # Each pick of a batch asks for the same rows.
        if self._recent is None or not torch.equal(self._recent[0], rows):
            self._recent = rows, self._explain(rows)
        explained = self._recent[1]
        return result.baddbmm_(
            explained, (explained if columns is rows else self._explain(columns)).mT, alpha=-1
        )
