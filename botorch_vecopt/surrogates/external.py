"""The user's own BoTorch model as a surrogate."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from botorch.models.model import Model
from botorch.utils.sampling import manual_seed
from torch import Tensor

from botorch_vecopt.models.learning import Fit
from botorch_vecopt.observations.evidence import Evidence
from botorch_vecopt.observations.tally import Tally
from botorch_vecopt.surrogates.base import Data, Predictor, Surrogate
from botorch_vecopt.surrogates.beliefs.base import Belief
from botorch_vecopt.surrogates.beliefs.external import model_belief
from botorch_vecopt.surrogates.beliefs.own_effects import with_own_effects
from botorch_vecopt.surrogates.process import MAX_DISTINCT

Factory = Callable[[Tensor, Tensor, Tensor | None], Model]
"""Maps ``n × d`` features, ``n × T`` raw means and their noise variances, if known, to a fitted model."""

_LEAST_NOISE = 2e-6  # of the values' variance. GPyTorch takes no less than half of this.


@dataclass(frozen=True)
class FactorySurrogate(Surrogate):
    """A model that the user's function builds anew from the data. Nothing of it is stored."""

    form = "smooth"
    jumps_apart = False
    factory: Factory

    def max_arms(self, num_metrics: int) -> float:
        return MAX_DISTINCT

    def can_model(self, tally: Tally) -> bool:
        return bool(tally.counts.all(1).any())

    def evidence(self, data: Data, fit: Fit | None) -> Evidence:
        return data.evidence.unshared()

    def _model(self, data: Data) -> Model:
        """The factory is called once for the same data."""
        if self.factory not in data.models:
            data.models[self.factory] = self._built(data)
        return data.models[self.factory]

    def _built(self, data: Data) -> Model:
        evidence = data.evidence.typical().unshared().tamed(data.directions.cpu().numpy())
        domain, complete = data.domain, evidence.seen.all(1)
        X = domain.one_hot(domain.features[evidence.arms[complete]])
        unknown = evidence.learned & (evidence.freedom == 0)
        variance = np.maximum(evidence.variance, _LEAST_NOISE * evidence.spread**2)[complete]
        with manual_seed(data.problem.seed), torch.enable_grad():  # so that a resumed run gets the same model
            Yvar = None if unknown.all() else X.new_tensor(variance)
            model = self.factory(X, X.new_tensor(evidence.values[complete]), Yvar)
        if getattr(model, "num_outputs", None) != len(data.problem.measured):
            raise ValueError(
                f"model must return a BoTorch model with an output for each of {data.problem.measured}; got "
                f"a {type(model).__name__} with {getattr(model, 'num_outputs', 'no')} outputs."
            )
        return model

    def belief(self, data: Data, evidence: Evidence, fit: Fit | None) -> Belief:
        belief = model_belief(self._model(data), data.domain.one_hot(data.domain.features))
        unmodelled = evidence.wild | ~evidence.seen.all(1, keepdims=True)
        return with_own_effects(
            belief, evidence, data.resolution, evidence.seen & unmodelled | evidence.exact
        )

    def predictor(self, data: Data, evidence: Evidence, fit: Fit | None) -> Predictor:
        def moments(features: Tensor) -> tuple[Tensor, Tensor]:
            there = model_belief(self._model(data), data.domain.one_hot(features))
            return there.mean, there.covariance

        return moments


@dataclass(frozen=True)
class FittedSurrogate(Surrogate):
    """A model that the user has fitted.

    The ledger holds its training data, with its noise as their errors.
    """

    form = "smooth"
    learns = False
    jumps_apart = False
    fitted: Belief
    digest: str  # of the model

    @property
    def fingerprint(self) -> str:
        return self.digest

    def can_model(self, tally: Tally) -> bool:
        return True

    def belief(self, data: Data, evidence: Evidence, fit: Fit | None) -> Belief:
        belief = self.fitted
        if not evidence.seen.any(0).all():  # The model hides its data.
            return belief
        return with_own_effects(belief, evidence, data.resolution, evidence.wild)
