"""The user's own BoTorch model as a surrogate."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from botorch.models.model import Model
from botorch.utils.sampling import manual_seed
from torch import Tensor

from botorch_vecopt.domains.base import Outlook
from botorch_vecopt.models.evidence import Evidence
from botorch_vecopt.models.learning import Fit
from botorch_vecopt.surrogates.base import Data, Surrogate
from botorch_vecopt.surrogates.beliefs.base import Belief, deviations
from botorch_vecopt.surrogates.beliefs.external import ModelBelief
from botorch_vecopt.surrogates.beliefs.pinned import PinnedBelief
from botorch_vecopt.surrogates.process import MAX_DISTINCT

Factory = Callable[[Tensor, Tensor, Tensor | None], Model]
"""Maps ``n × d`` features, ``n × T`` raw means and their noise variances, if known, to a fitted model."""

_LEAST_NOISE = 2e-6  # of the values' variance. GPyTorch takes no less than half of this.


@dataclass(frozen=True)
class FactorySurrogate(Surrogate):
    """A model that the user's function builds anew from the data. Nothing of it is stored."""

    form = "smooth"
    factory: Factory

    def max_arms(self, num_metrics: int) -> float:
        return MAX_DISTINCT

    def _model(self, data: Data, evidence: Evidence) -> Model:
        domain, complete = data.domain, evidence.seen.all(1)
        if not complete.any():
            raise ValueError("model= needs an arm with a value of every metric.")
        X = domain.one_hot(domain.features[evidence.arms[complete]])
        unknown = evidence.learned.any(0) & (evidence.freedom == 0)
        variance = np.maximum(evidence.variance, _LEAST_NOISE * evidence.spread**2)[complete]
        with manual_seed(data.problem.seed), torch.enable_grad():  # so that a resumed run gets the same model
            Yvar = None if unknown.all() else X.new_tensor(variance)
            model = self.factory(X, X.new_tensor(evidence.values[complete]), Yvar)
        if getattr(model, "num_outputs", None) != len(data.problem.metrics):
            raise ValueError(
                f"model must return a BoTorch model with an output for each of {data.problem.metrics}; got a "
                f"{type(model).__name__} with {getattr(model, 'num_outputs', 'no')} outputs."
            )
        return model

    def belief(self, data: Data, evidence: Evidence, fit: Fit | None) -> Belief:
        belief = ModelBelief(self._model(data, evidence), data.domain.one_hot(data.domain.features))
        exact = evidence.seen & (evidence.variance == 0)
        return PinnedBelief(belief, evidence, exact | (evidence.seen & ~evidence.seen.all(1, keepdims=True)))

    def outlook(
        self, data: Data, evidence: Evidence, belief: Callable[[], Belief], fit: Fit | None
    ) -> Outlook:
        pinned = belief()
        assert isinstance(pinned, PinnedBelief) and isinstance(pinned.base, ModelBelief)
        model, domain, goal = pinned.base.model, data.domain, data.goal

        def scores(features: np.ndarray) -> Tensor:
            there = ModelBelief(model, domain.one_hot(domain.features.new_tensor(features)))
            mean = goal.scores(there.mean)
            return torch.stack([mean, mean + deviations(there.covariance, goal.rows)])

        return scores


@dataclass(frozen=True)
class FittedSurrogate(Surrogate):
    """The belief of a model that the user has fitted, noise and all."""

    form, learns = "smooth", False
    make_belief: Callable[[], Belief]

    def belief(self, data: Data, evidence: Evidence, fit: Fit | None) -> Belief:
        return self.make_belief()
