"""Means that are linear in the features."""

from functools import lru_cache

import numpy as np
import torch
from torch import Tensor

from botorch_vecopt.domains.base import Domain
from botorch_vecopt.models.linalg import cholesky
from botorch_vecopt.observations.evidence import Evidence
from botorch_vecopt.surrogates.beliefs.base import Belief, EvidenceNoise, Sampler, normals

_VAGUE, _NOISE_FLOOR = 1e-6, 1e-10


@lru_cache(maxsize=1)
def linear_basis(domain: Domain) -> Tensor:
    """``K × p`` orthogonal columns of mean square 1 that span the domain's features and a constant."""
    features = domain.one_hot(domain.linear_features)
    columns = torch.cat([torch.ones_like(features[:, :1]), features], dim=1)
    _, values, vectors = torch.linalg.svd(columns, full_matrices=False)
    # A product, unlike the left singular vectors, keeps equal rows equal.
    return columns @ (vectors.T / values)[:, values > 1e-9 * values[0]] * len(features) ** 0.5


class LinearBelief(EvidenceNoise, Belief):
    """Generalised least squares on ``basis``, with a prior too vague to pull the means anywhere."""

    flat = True

    def __init__(self, evidence: Evidence, basis: Tensor) -> None:
        super().__init__(evidence, len(basis), basis)
        seen, spread = evidence.seen, evidence.spread
        size, T = basis.shape[1], len(spread)
        noise = evidence.covariance / np.outer(spread, spread) + np.eye(T) * (
            _NOISE_FLOOR + ~seen[:, None, :]
        )
        precisions = basis.new_tensor(np.linalg.inv(noise) * (seen[:, :, None] & seen[:, None, :]))
        values = basis.new_tensor(np.nan_to_num((evidence.values - evidence.centre) / spread))
        design = basis[self._arms]
        information = torch.einsum(
            "na,nsbt->asbt", design, design[:, None, :, None] * precisions[:, :, None]
        ).reshape(size * T, -1)
        information.diagonal().add_(_VAGUE)
        identity = torch.eye(size * T, dtype=basis.dtype, device=basis.device)
        root = torch.linalg.solve_triangular(cholesky(information).T, identity, upper=True)
        moments = torch.einsum("na,nst,nt->as", design, precisions, values).flatten()
        self._basis, self._root = basis, root.view(size, T, -1) * basis.new_tensor(spread)[:, None]
        self.mean = basis.new_tensor(evidence.centre) + basis @ (self._root @ (root.T @ moments))
        weights = torch.einsum("asr,btr->abst", self._root, self._root).flatten(1)
        self.covariance = torch.einsum("kb,kbst->kst", basis, (basis @ weights).view(-1, size, T, T))

    def _loadings(self, arms: Tensor) -> Tensor:
        return torch.einsum("ka,atr->ktr", self._basis[arms], self._root)

    def cross(self, rows: Tensor, columns: Tensor) -> Tensor:
        return torch.einsum("ksr,mtr->ksmt", self._loadings(rows), self._loadings(columns))

    def sampler(self, arms: Tensor) -> Sampler:
        loadings = self._loadings(arms)

        def draw(count: int, generator: np.random.Generator) -> Tensor:
            return torch.einsum(
                "sr,ktr->skt", normals(loadings, generator, count, loadings.shape[-1]), loadings
            )

        return draw
