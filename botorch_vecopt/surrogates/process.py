"""The package's own Gaussian process as a surrogate."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from botorch_vecopt.constants import REFIT_GROWTH
from botorch_vecopt.domains.base import Outlook
from botorch_vecopt.models.evidence import Evidence, fold
from botorch_vecopt.models.learning import Fit, data_size, learn
from botorch_vecopt.models.prior import Structure
from botorch_vecopt.surrogates.base import Data, Surrogate
from botorch_vecopt.surrogates.beliefs.base import Belief, deviations
from botorch_vecopt.surrogates.beliefs.gaussian_process import GaussianProcessBelief

MAX_DISTINCT, _MAX_COUPLED_ENTRIES = 5000, 12_000


@dataclass(frozen=True)
class ProcessSurrogate(Surrogate):
    """A Gaussian process, refitted on a geometric schedule."""

    form = "smooth"
    num_latents: int = 0

    def max_arms(self, num_metrics: int) -> float:
        return min(MAX_DISTINCT, _MAX_COUPLED_ENTRIES // num_metrics) if self.num_latents else MAX_DISTINCT

    def _structure(self, data: Data) -> Structure:
        domain, size = data.domain, len(data.problem.metrics)
        return Structure(
            domain.features.shape[1],
            size,
            self.num_latents,
            "mixed",
            domain.categorical,
            True,
            domain.discrete,
        )

    def fit(self, data: Data, previous: Fit | None, now: bool) -> Fit:
        problem, tally = data.problem, data.tally
        if previous is not None:
            size = data_size(tally)
            grown = size >= previous.size * np.array(REFIT_GROWTH)[:, None] + 1
            grown[2] &= np.isnan(problem.noise.variance)  # Replicates matter only if the noise is learned.
            if not (size != previous.size if now else grown).any():
                return previous
        features = data.domain.features[tally.arms]
        return learn(
            self._structure(data),
            features,
            tally,
            problem.noise,
            data.resolution,
            previous.parameters if previous else None,
            problem.delta,
        )

    def evidence(self, data: Data, fit: Fit | None) -> Evidence:
        assert fit is not None
        return fold(
            data.tally,
            data.problem.noise,
            data.resolution,
            fit.noise_factor,
        )

    def belief(self, data: Data, evidence: Evidence, fit: Fit | None) -> Belief:
        assert fit is not None
        features = data.domain.features
        prior = fit.prior(self._structure(data), features.device)
        return GaussianProcessBelief(evidence, features, prior, fit.widening, data.goal.directions)

    def finest_scales(self, data: Data, fit: Fit | None) -> Tensor | None:
        return (
            fit.prior(self._structure(data), data.domain.features.device).covar_module.latent.finest_scales
            if fit
            else None
        )

    def outlook(
        self, data: Data, evidence: Evidence, belief: Callable[[], Belief], fit: Fit | None
    ) -> Outlook:
        """Only the smooth part counts: every new point has an effect of its own, which would never let a
        search end.
        """
        assert fit is not None
        goal, seen = data.goal, data.domain.features[evidence.arms]
        prior, evidence = (
            fit.prior(self._structure(data), seen.device),
            replace(evidence, arms=np.arange(len(seen))),
        )

        def scores(features: np.ndarray) -> Tensor:
            there = GaussianProcessBelief(evidence, torch.cat([seen, seen.new_tensor(features)]), prior)
            smooth = (there.covariance - torch.diag_embed(there.own_variance))[len(seen) :]
            mean = goal.scores(there.mean[len(seen) :])
            return torch.stack([mean, mean + deviations(smooth, goal.rows)])

        return scores
