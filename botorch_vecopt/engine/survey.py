"""Whether a certificate for a pool speaks for the space that the pool was drawn from."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from botorch_vecopt.constants import FAILURE_MARGIN, ROUGHNESS, TINY, UNEXPLAINED_SHARE
from botorch_vecopt.domains.base import Outlook
from botorch_vecopt.engine.run import Posterior, Run
from botorch_vecopt.inference.context import Stream
from botorch_vecopt.problem.improvement import Improvement
from botorch_vecopt.surrogates.beliefs.adjusted import placed


@dataclass(frozen=True)
class Survey:
    """How well the model knows each of D objectives over a whole space."""

    unexplained: np.ndarray  # D: the share of its variance over the space that is still open
    roughness: np.ndarray  # 2 × D: see `Surrogate.roughness`, in units of ε

    @classmethod
    def of(cls, run: Run, posterior: Posterior) -> Survey:
        size = len(run.problem.signs)
        generator = posterior.context.generator(Stream.SEARCH)
        mean, covariance = run.domain.surveyed(outlook_of(run, posterior, FAILURE_MARGIN), generator)
        open_variance = covariance.diagonal(dim1=1, dim2=2).sum(0).cpu().numpy()
        explained = (mean - mean.mean(0)).square().sum(0).cpu().numpy()
        # A metric that has never varied by ε has nothing to explain.
        estimates = posterior.context.belief.typical().mean.cpu().numpy()[run.counts > 0]
        varies = np.ptp(estimates, axis=0) > run.resolution
        unexplained = varies * open_variance / np.maximum(open_variance + explained, TINY**2)
        roughness = run.problem.widened(run.surrogate.roughness(run.data, posterior.fit)) / run.resolution
        return cls(unexplained[:size], roughness[:, :size])

    @property
    def rough(self) -> np.ndarray:
        """``D``."""
        return (self.roughness.T > ROUGHNESS).any(1)

    @property
    def unexplored(self) -> np.ndarray:
        """``D``."""
        return self.unexplained > UNEXPLAINED_SHARE

    @property
    def suffices(self) -> bool:
        return not (self.rough | self.unexplored).any()


def is_stagnant(run: Run, posterior: Posterior) -> bool:
    """Whether the later half of the evaluations has gained less than ε, under every weighting."""
    goal = posterior.context.goal
    mean = posterior.context.belief.typical().mean
    evaluated = run.ranked[run.counts[run.ranked] > 0]
    early = np.intersect1d(evaluated, run.records.arms[: run.records.count // 2])
    if not len(early):
        return False
    now = Improvement.over(goal, mean[posterior.context.tensor(evaluated)]).best
    then = Improvement.over(goal, mean[posterior.context.tensor(early)]).best
    return bool((now - then).max() < 1)


def outlook_of(run: Run, posterior: Posterior, margin: float) -> Outlook:
    """Predictions of all metrics. A point is viable if it keeps this ``margin`` from any failing region."""

    def outlook(features: Tensor, known: Tensor | None) -> tuple[Tensor, Tensor, Tensor]:
        mean, covariance = posterior.predictor()(features)
        if known is not None:
            measured = torch.as_tensor(run.problem.is_measured, device=known.device)
            mean = placed(mean, measured, 1) + placed(known, ~measured, 1)
            covariance = placed(covariance, measured, 1, 2)
        viable = torch.as_tensor(run.safe(features, margin), device=features.device)
        return mean, covariance, viable

    return outlook
