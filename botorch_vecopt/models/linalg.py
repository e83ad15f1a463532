"""Covariances in blocks, and their factors.

Metrics that are independent give T blocks of ``n × m``. Otherwise there is one block of ``nT × mT``, with the
metrics of an arm next to each other.
"""

import torch
from linear_operator.utils.errors import NotPSDError
from torch import Tensor

_JITTERS = 1e-12, 1e-10, 1e-8, 1e-6  # relative to the diagonal


def expand(blocks: Tensor, num_metrics: int) -> Tensor:
    """Blocks as ``... × n × T × m × T``."""
    if blocks.shape[-3] == 1:
        return blocks.squeeze(-3).unflatten(-1, (-1, num_metrics)).unflatten(-3, (-1, num_metrics))
    return torch.diag_embed(blocks.movedim(-3, -1), dim1=-3, dim2=-1)


def stack(values: Tensor, coupled: bool) -> Tensor:
    """``... × n × T`` values as one vector per block."""
    return values.flatten(-2).unsqueeze(-2) if coupled else values.mT


def unstack(vectors: Tensor, num_metrics: int) -> Tensor:
    """One vector per block as ``... × n × T`` values."""
    return vectors.squeeze(-2).unflatten(-1, (-1, num_metrics)) if vectors.shape[-2] == 1 else vectors.mT


def own_products(loadings: Tensor, num_metrics: int) -> Tensor:
    """``n × T × T``: each arm's own part of the blocks LLᵀ."""
    if len(loadings) > 1:
        return torch.diag_embed(loadings.square().sum(-1).T)
    by_arm = loadings.reshape(-1, num_metrics, loadings.shape[-1])
    return by_arm @ by_arm.mT


def cholesky(matrices: Tensor) -> Tensor:
    """The factor of ``... × n × n`` semidefinite matrices, with no more jitter than rounding explains."""
    factor, failed = torch.linalg.cholesky_ex(matrices)
    if not failed.any():
        return factor
    diagonal = matrices.diagonal(dim1=-2, dim2=-1).detach().clamp_min(0)
    diagonal = torch.where(diagonal > 0, diagonal, 1e-9 * diagonal.amax(-1, keepdim=True) + 1e-200)
    for jitter in _JITTERS:
        factor, failed = torch.linalg.cholesky_ex(matrices + torch.diag_embed(jitter * diagonal))
        if not failed.any():
            return factor
    raise NotPSDError(
        "The model's covariance is not positive semidefinite. Check it for NaN, and use float64."
    )


def posterior_cholesky(matrices: Tensor) -> Tensor:
    """As `cholesky`, for ``... × n × n`` posterior covariances.

    These are differences, so where the data leave little variance, rounding can be as large as they are.
    Negative eigenvalues then count as zero, which leaves every other direction's variance as it is.
    """
    try:
        return cholesky(matrices)
    except NotPSDError:
        if not matrices.isfinite().all():
            raise
        values, vectors = torch.linalg.eigh(matrices)
        return cholesky((vectors * values.clamp_min(0).unsqueeze(-2)) @ vectors.mT)
