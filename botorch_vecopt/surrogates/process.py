"""The package's own Gaussian process as a surrogate."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial

import numpy as np
import torch
from torch import Tensor

from botorch_vecopt.constants import REFIT_GROWTH, STRATA
from botorch_vecopt.models.calibration import basis_for, condition, warped
from botorch_vecopt.models.conditioning import Conditioned
from botorch_vecopt.models.learning import Fit, data_size, learn
from botorch_vecopt.models.linalg import own_products
from botorch_vecopt.models.prior import Structure
from botorch_vecopt.observations.evidence import Evidence
from botorch_vecopt.surrogates.base import Data, Predictor, Surrogate
from botorch_vecopt.surrogates.beliefs.base import Belief
from botorch_vecopt.surrogates.beliefs.gaussian_process import GaussianProcessBelief, pool_posterior
from botorch_vecopt.surrogates.beliefs.mixture import MixtureBelief
from botorch_vecopt.surrogates.beliefs.own_effects import with_arms_apart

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
        directions = data.directions
        no_widening = np.stack([np.ones_like(fit.spread), fit.widening[1]])
        separable = not (self.num_latents or evidence.correlated)
        basis = cache(lambda: basis_for(mode, features, tame.typical()))

        def under(seen: Evidence) -> Callable[[np.ndarray, int | None], Belief]:
            """Gives the belief for some widths and a component, or the mode. Each is conditioned once."""
            on_scale = cache(lambda: warped(mode, features[seen.arms], seen, basis()))
            priors = partial(fit.prior, structure, features.device)
            posterior = cache(lambda index: pool_posterior(priors(index), features, on_scale(), basis()))
            return lambda widths, index: GaussianProcessBelief(
                seen, posterior(index), mode.warp, widths, directions
            )

        likely = under(tame.typical())
        cautious = likely if np.array_equal(tame.single, tame.expected) else under(tame)
        typical = cache(partial(likely, no_widening, None))
        unwidened = partial(MixtureBelief, STRATA, partial(likely, no_widening), typical, separable)
        whole = MixtureBelief(STRATA, partial(cautious, fit.widening), typical, separable, unwidened)
        return with_arms_apart(whole, evidence)

    def finest_scales(self, data: Data, fit: Fit | None) -> Tensor | None:
        assert fit is not None
        prior = fit.prior(self._structure(data), data.domain.features.device, None)
        return prior.covar_module.latent.finest_scales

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
