"""A prior conditioned on noisy, possibly partial rows."""

import torch
from torch import Tensor

from botorch_vecopt.models.linalg import cholesky, stack, unstack
from botorch_vecopt.models.prior import Prior


def observed_system(prior: Prior, X: Tensor, same: Tensor, Y: Tensor, noise: Tensor) -> tuple[Tensor, ...]:
    """The covariance blocks of the observations, their residuals, and which entries were measured.

    ``X`` is ``... × n × d``, ``same`` is ``... × n × n`` and ``Y`` is ``... × n × T``.
    ``noise`` is ``... × n × T`` variances or, where metrics are coupled, ``... × n × T × T`` covariances.
    A missing entry gets a row of the identity and a residual of zero, so it changes nothing.
    """
    coupled = noise.ndim > Y.ndim
    gram, seen = prior.covar_module.blocks(X, X, same, coupled), stack(~Y.isnan(), coupled)
    if coupled:
        by_arm = torch.diag_embed(noise.movedim(-3, -1), dim1=-4, dim2=-2)
        gram = gram + by_arm.flatten(-2).flatten(-3, -2).unsqueeze(-3)
    else:
        gram = gram + torch.diag_embed(noise.mT)
    if not seen.all():
        gram = gram * (seen[..., None] & seen[..., None, :]) + torch.diag_embed(~seen)
    return gram, stack((Y - prior.centre).nan_to_num(0), coupled), seen


class Conditioned:
    """The posterior given ``Y`` at ``X``. The arguments are those of `observed_system`."""

    def __init__(self, prior: Prior, X: Tensor, same: Tensor, Y: Tensor, noise: Tensor) -> None:
        self.prior, self.X, self.coupled = prior, X, noise.ndim > Y.ndim
        gram, residuals, self._seen = observed_system(prior, X, same, Y, noise)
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
