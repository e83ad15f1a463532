"""The package's own Gaussian process as a surrogate."""

from dataclasses import dataclass
from functools import cache, partial

import numpy as np
import torch
from torch import Tensor

from botorch_vecopt.constants import REFIT_GROWTH, STRATA
from botorch_vecopt.models.calibration import basis_for, condition, warped
from botorch_vecopt.models.conditioning import Conditioned, OnPool
from botorch_vecopt.models.learning import Fit, data_size, learn
from botorch_vecopt.models.linalg import own_products
from botorch_vecopt.models.low_rank import LowRankOnPool
from botorch_vecopt.models.prior import Structure
from botorch_vecopt.observations.evidence import Evidence
from botorch_vecopt.surrogates.base import Data, Predictor, Surrogate
from botorch_vecopt.surrogates.beliefs.base import Belief
from botorch_vecopt.surrogates.beliefs.gaussian_process import GaussianProcessBelief, pool_posterior
from botorch_vecopt.surrogates.beliefs.mixture import MixtureBelief
from botorch_vecopt.surrogates.beliefs.own_effects import with_wild_arms

MAX_DISTINCT, _MAX_COUPLED_ENTRIES = 5000, 12_000


@dataclass(frozen=True)
class ProcessSurrogate(Surrogate):
    """A Gaussian process, refitted on a geometric schedule."""

    form = "smooth"
    num_latents: int = 0

    def max_arms(self, num_metrics: int) -> float:
        return min(MAX_DISTINCT, _MAX_COUPLED_ENTRIES // num_metrics) if self.num_latents else MAX_DISTINCT

    def _structure(self, data: Data) -> Structure:
        domain, size = data.domain, len(data.problem.measured)
        return Structure(
            domain.features.shape[1],
            size,
            self.num_latents,
            "mixed",
            domain.categorical,
            skewed=True,
            searched=domain.grows,
        )

    def fit(self, data: Data, previous: Fit | None, now: bool) -> Fit:
        size = data_size(data.tally)
        if previous is not None:
            grown = size >= previous.size * np.array(REFIT_GROWTH)[:, None] + 1
            # Replicates matter only if the noise is learned.
            grown[2] &= np.isnan(data.problem.noise.variance)
            if not (size != previous.size if now else grown).any():
                return previous
        evidence, features = _tamed(data, data.evidence), data.domain.features[data.tally.arms]
        # On quite another scale, as when a wild value has just been recognised, the last mode is no guide.
        alike = previous is not None and (np.abs(np.log(previous.spread / evidence.spread)) < 1).all()
        start = previous.parameters if previous and alike else None
        return learn(
            self._structure(data), features, evidence, size, data.resolution, start, data.problem.delta
        )

    def evidence(self, data: Data, fit: Fit | None) -> Evidence:
        assert fit is not None
        return data.evidence.scaled(fit.noise_factor)

    def belief(self, data: Data, evidence: Evidence, fit: Fit | None) -> Belief:
        assert fit is not None
        features = data.domain.features
        structure = self._structure(data)
        tame = _tamed(data, evidence)
        mode = fit.prior(structure, features.device, None)
        likely = tame.typical()
        basis = cache(lambda: basis_for(mode, features, likely))
        on_scale = cache(lambda: warped(mode, features[likely.arms], likely, basis()))

        @cache
        def posterior(component: int | None) -> OnPool | LowRankOnPool:
            return pool_posterior(
                fit.prior(structure, features.device, component), features, on_scale(), basis()
            )

        def unwidened(component: int | None) -> Belief:
            widths = np.stack([np.ones_like(fit.spread), fit.widening[1]])
            return GaussianProcessBelief(likely, posterior(component), mode.warp, widths, data.directions)

        def widened(component: int) -> Belief:
            return GaussianProcessBelief(tame, posterior(component), mode.warp, fit.widening, data.directions)

        separable = not (self.num_latents or evidence.correlated)
        typical = cache(partial(unwidened, None))
        estimates = partial(MixtureBelief, STRATA, unwidened, typical, separable)
        return with_wild_arms(MixtureBelief(STRATA, widened, typical, separable, estimates), evidence)

    def roughness(self, data: Data, fit: Fit | None) -> np.ndarray:
        assert fit is not None
        structure = self._structure(data)
        device = data.domain.features.device
        # Beside noise, the mode's own effect is erratic. The first component averages over the likelier half.
        own = fit.prior(structure, device, 0).covar_module.own_variance
        ripples = fit.prior(structure, device, None).covar_module.ripple_variance
        return torch.stack([own, ripples]).sqrt().cpu().numpy()

    def predictor(self, data: Data, evidence: Evidence, fit: Fit | None) -> Predictor:
        """Only the smooth part counts. Each new point's own effect would never let a search end."""
        assert fit is not None
        evidence, seen = _tamed(data, evidence).typical(), data.domain.features[evidence.arms]
        prior = fit.prior(self._structure(data), seen.device, None)
        posterior = condition(prior, seen, warped(prior, seen, evidence))
        warp = prior.warp
        kernel = prior.covar_module
        assert isinstance(posterior, Conditioned)
        marginal = kernel.marginal - torch.diag(kernel.own_variance)

        def moments(features: Tensor) -> tuple[Tensor, Tensor]:
            explained = posterior.explain(features, features.new_zeros(len(features), 1))
            median, covariance = posterior.mean(explained), marginal - own_products(explained, len(marginal))
            reach = covariance.diagonal(0, 1, 2).clamp_min(0).sqrt() * data.directions
            slope = warp.secant(median, reach)
            return warp.inverse(median), covariance * slope[:, :, None] * slope[:, None, :]

        return moments


def _tamed(data: Data, evidence: Evidence) -> Evidence:
    return evidence.tamed(data.directions.cpu().numpy())
