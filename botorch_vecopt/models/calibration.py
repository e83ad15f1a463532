"""Widening a fitted prior by what the fit cannot vouch for."""

import numpy as np
import torch
from scipy.special import ndtri
from torch import Tensor

from botorch_vecopt.models.conditioning import Conditioned
from botorch_vecopt.models.evidence import Evidence
from botorch_vecopt.models.prior import Prior
from botorch_vecopt.knobs import K

_MAX_COUPLED_ENTRIES = 2000


def observation_noise(prior: Prior, evidence: Evidence) -> np.ndarray:
    """The noise of the evidence: covariances if the metrics are to be coupled, or else variances."""
    if not prior.separate or (evidence.correlated and evidence.values.size <= _MAX_COUPLED_ENTRIES):
        return evidence.covariance
    # Independent noise this large bounds the correlated noise, and keeps the metrics apart.
    return evidence.variance * np.linalg.eigvalsh(evidence.correlation)[-1]


def condition(prior: Prior, X: Tensor, evidence: Evidence) -> Conditioned:
    """The prior given the evidence, whose arms have the features ``X``."""
    same = torch.eye(len(X), dtype=X.dtype, device=X.device)
    return Conditioned(prior, X, same, X.new_tensor(evidence.values), X.new_tensor(observation_noise(prior, evidence)))


def widening(prior: Prior, X: Tensor, evidence: Evidence) -> np.ndarray:
    errors, expected = (part.cpu().numpy() for part in condition(prior, X, evidence).held_out())
    out = []
    nuggets = prior.nugget.cpu().numpy()
    for t, seen in enumerate(evidence.seen.T):
        e, v, noise = errors[seen, t], expected[seen, t], evidence.variance[seen, t]
        n = len(e)
        if n < 3:
            out.append((4, 4 * nuggets[t], nuggets[t])); continue
        model = np.maximum(v - noise, 1e-12 * v)
        grid = np.exp(np.linspace(0, np.log(25), 33))[:, None]
        z2 = np.sort(e**2 / (grid * model + noise), axis=1)
        top = max(2, int(n * K("top", 0.05)))
        ref = (ndtri((np.arange(top) + 0.625) / (n + 0.25) / 2) ** 2).sum()
        ok = (z2.mean(1) <= 1.0) & (z2[:, -top:].sum(1) <= K("tailslack", 1.3) * ref)
        measured = grid[np.argmax(ok) if ok.any() else -1, 0]
        p = X.shape[1] + 2
        info = ((model / v) ** 2).sum() / 2
        doubt = np.exp(K("z", 1.0) / np.sqrt(info + 1)) * (1 + K("p", 1.0) * p / n)
        base = K("base", 1.0)
        factor = measured * doubt * base
        ninfo = ((nuggets[t] / v) ** 2).sum() / 2
        nug = nuggets[t] * measured * np.exp(K("zn", 1.0) / np.sqrt(ninfo + 1))
        out.append((factor, nug, nug * K("unseen", 0.0)))
    return np.array(out).T
