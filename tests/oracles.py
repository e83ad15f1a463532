"""Slow, obvious definitions that the package's fast paths are tested against."""

import torch


def mixed_correlation(squares, share, rate):
    root = (5 * rate * squares).clamp_min(1e-300).sqrt()
    return torch.lerp((-squares / 2).exp(), (1 + root + root.square() / 3) * (-root).exp(), share)


def normal_loss(gram, residuals):
    factor = torch.linalg.cholesky(gram)
    whitened = torch.linalg.solve_triangular(factor, residuals[..., None], upper=False)
    return whitened.square().sum((-1, -2)) / 2 + factor.diagonal(dim1=-2, dim2=-1).log().sum(-1)
