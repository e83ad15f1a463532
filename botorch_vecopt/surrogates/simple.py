"""Surrogates with nothing to fit."""

from dataclasses import dataclass

from botorch_vecopt.models.learning import Fit
from botorch_vecopt.observations.evidence import Evidence
from botorch_vecopt.surrogates.base import Data, Surrogate
from botorch_vecopt.surrogates.beliefs.base import Belief
from botorch_vecopt.surrogates.beliefs.independent import IndependentBelief
from botorch_vecopt.surrogates.beliefs.linear import LinearBelief, linear_basis
from botorch_vecopt.surrogates.beliefs.own_effects import with_wild_arms


@dataclass(frozen=True)
class IndependentSurrogate(Surrogate):
    """Arms that say nothing about each other."""

    form = "independent"

    def belief(self, data: Data, evidence: Evidence, fit: Fit | None) -> Belief:
        return IndependentBelief(evidence, len(data.domain), data.domain.features)


@dataclass(frozen=True)
class LinearSurrogate(Surrogate):
    """Means that are linear in the features."""

    form = "linear"

    def evidence(self, data: Data, fit: Fit | None) -> Evidence:
        return data.evidence.unshared()

    def belief(self, data: Data, evidence: Evidence, fit: Fit | None) -> Belief:
        tame = evidence.tamed(data.directions.cpu().numpy())
        return with_wild_arms(LinearBelief(tame, linear_basis(data.domain)), evidence)
