"""From a study's data to a belief, and the evaluations that the belief needs for its own sake."""

from functools import cached_property

import numpy as np
import torch
from scipy.spatial import KDTree

from botorch_vecopt.beliefs.base import Belief
from botorch_vecopt.beliefs.gaussian_process import GaussianProcessBelief
from botorch_vecopt.beliefs.independent import IndependentBelief
from botorch_vecopt.beliefs.linear import LinearBelief, linear_basis
from botorch_vecopt.models.evidence import Evidence, fold
from botorch_vecopt.models.fitting import Structure
from botorch_vecopt.models.learning import Fit, data_size, learn
from botorch_vecopt.models.tally import Tally
from botorch_vecopt.order.goal import Goal
from botorch_vecopt.study.pool import Space
from botorch_vecopt.study.problem import Problem

MAX_DISTINCT, _MAX_COUPLED_ENTRIES = 5000, 12_000
# Distinct arms behind any certificate. The second is for a metric that has not varied yet: by then, a region
# that holds a fiftieth of the pool has been seen 19 times in 20.
BREADTH, _BREADTH_IF_FLAT = 30, 150
# A narrow peak can hide between those arms. With one or two numeric features it is affordable to leave no arm
# farther from an evaluated one than a quarter of the scale on which the metrics vary, within these bounds.
_HOLES = 0.04, 0.15


class Learner:
    """Independent arms: each is evaluated once before anything is decided."""

    max_distinct = np.inf

    def __init__(self, problem: Problem, space: Space) -> None:
        self.problem, self.space = problem, space

    def evidence(self, tally: Tally, resolution: np.ndarray, fit: Fit | None) -> Evidence:
        return fold(tally, self.problem.noise, resolution)

    def refit(self, tally: Tally, resolution: np.ndarray, last: Fit | None, now: bool) -> Fit | None:
        """New hyperparameters if they are due, or ``now`` if there is any new data; else ``last`` itself."""
        return None

    def belief(self, evidence: Evidence, fit: Fit | None, goal: Goal) -> Belief:
        return IndependentBelief(evidence, len(self.space.values), self.space.values)

    def shortfall(self, tally: Tally, counts: np.ndarray, available: np.ndarray) -> int:
        """How many more arms the initial design needs. ``counts`` are complete evaluations."""
        return int((counts[available] == 0).sum())

    def breadth(self, evidence: Evidence, resolution: np.ndarray) -> int:
        """How many distinct arms a certificate needs."""
        return 0

    def holes(self, fit: Fit | None, taken: np.ndarray, free: np.ndarray) -> list[int]:
        """Those of the arms ``free`` that a certificate needs, to fill the space between those ``taken``."""
        return []

    def explore(
        self, taken: np.ndarray, free: np.ndarray, count: int, generator: np.random.Generator
    ) -> list[int]:
        """Up to ``count`` of the arms ``free``, which add the most to those ``taken``."""
        return free[:count].tolist()


class LinearLearner(Learner):
    """Means linear in the features: the design spans them."""

    @cached_property
    def _basis(self) -> torch.Tensor:
        return linear_basis(self.space.regressors)

    def _rank(self, arms: np.ndarray) -> int:
        return int(torch.linalg.matrix_rank(self._basis[arms], rtol=1e-6)) if len(arms) else 0

    def belief(self, evidence: Evidence, fit: Fit | None, goal: Goal) -> Belief:
        return LinearBelief(evidence, self._basis)

    def shortfall(self, tally: Tally, counts: np.ndarray, available: np.ndarray) -> int:
        seen = self._rank(np.flatnonzero(counts))
        return (
            0 if seen == self._basis.shape[1] else self._rank(np.flatnonzero(available | (counts > 0))) - seen
        )

    def explore(
        self, taken: np.ndarray, free: np.ndarray, count: int, generator: np.random.Generator
    ) -> list[int]:
        rows = self._basis[free]
        picks: list[int] = []
        information = self._basis[taken].T @ self._basis[taken]
        information.diagonal().add_(1e-8)
        for _ in range(min(count, len(free))):
            leverage = (torch.linalg.solve(information, rows.T).T * rows).sum(1)
            leverage[picks] = -1
            picks.append(int(leverage.argmax()))
            information = information + torch.outer(rows[picks[-1]], rows[picks[-1]])
        return free[picks].tolist()


class ProcessLearner(Learner):
    """A Gaussian process: the design fills the space, and refits follow a geometric schedule."""

    def __init__(self, problem: Problem, space: Space, latents: int) -> None:
        super().__init__(problem, space)
        size = len(problem.metrics)
        self.structure = Structure(
            space.features.shape[1],
            size,
            latents,
            "mixed",
            space.categorical,
            skewed=True,
            discrete=space.discrete,
        )
        self.max_distinct = min(MAX_DISTINCT, _MAX_COUPLED_ENTRIES // size) if latents else MAX_DISTINCT

    def evidence(self, tally: Tally, resolution: np.ndarray, fit: Fit | None) -> Evidence:
        assert fit is not None
        return fold(tally, self.problem.noise, resolution, self.structure.noise_factor(fit.parameters))

    def refit(self, tally: Tally, resolution: np.ndarray, last: Fit | None, now: bool) -> Fit:
        if last is not None:
            size, learning = data_size(tally), np.isnan(self.problem.noise.variance)
            grown = size >= last.size * np.array([[1.15], [1.3], [1.3]]) + 1
            grown[2] &= learning
            if not (size != last.size if now else grown).any():
                return last
        return learn(
            self.structure,
            self.space.features[tally.arms],
            tally,
            self.problem.noise,
            resolution,
            last,
            self.problem.delta,
        )

    def belief(self, evidence: Evidence, fit: Fit | None, goal: Goal) -> Belief:
        assert fit is not None
        features = self.space.features
        prior = fit.prior(self.structure, features)
        return GaussianProcessBelief(evidence, features, prior, fit.widening, goal.directions)

    def shortfall(self, tally: Tally, counts: np.ndarray, available: np.ndarray) -> int:
        wanted = int(np.clip(self.structure.num_features + 5, 8, 24))
        return max(
            min(wanted - int(data_size(tally)[0].min()), super().shortfall(tally, counts, available)), 0
        )

    def breadth(self, evidence: Evidence, resolution: np.ndarray) -> int:
        scatter = np.nanvar(evidence.values, axis=0) - 2 * evidence.variance.mean(0)
        return _BREADTH_IF_FLAT if (scatter < (resolution / 2) ** 2).any() else BREADTH

    def holes(self, fit: Fit | None, taken: np.ndarray, free: np.ndarray) -> list[int]:
        if fit is None or self.structure.num_features > 2 or self.space.categorical or not len(free):
            return []
        radii = (fit.prior(self.structure, self.space.features).finest_scales / 4).clamp(*_HOLES)
        points, picks = (self.space.features / radii).cpu().numpy(), []
        nearest = KDTree(points[taken]).query(points[free])[0]
        while nearest.max() > 1:
            picks.append(int(free[nearest.argmax()]))
            nearest = np.minimum(nearest, np.linalg.norm(points[free] - points[picks[-1]], axis=1))
        return picks

    def explore(
        self, taken: np.ndarray, free: np.ndarray, count: int, generator: np.random.Generator
    ) -> list[int]:
        """Each pick is the farthest, from all before it, of a few random candidates."""
        free = generator.choice(free, min(len(free), 1024 + count), replace=False)
        points = self.space.features[np.concatenate([free, taken[:1024]])].cpu().numpy()
        candidates, codes = points[: len(free)], np.isin(np.arange(points.shape[1]), self.space.categorical)

        def distances(point: np.ndarray) -> np.ndarray:
            return np.where(codes, (candidates != point) / 2, (candidates - point) ** 2).sum(1)

        nearest, picks = np.full(len(free), np.inf), []
        for point in points[len(free) :]:
            nearest = np.minimum(nearest, distances(point))
        for _ in range(min(count, len(free))):
            some = generator.permutation(np.flatnonzero(nearest >= 0))[:64]
            picks.append(some[nearest[some].round(9).argmax()])
            nearest = np.minimum(nearest, distances(candidates[picks[-1]]))
            nearest[picks[-1]] = -1
        return free[picks].tolist()


def learner_for(problem: Problem, space: Space) -> Learner:
    model = problem.algorithm.model
    if model == "linear" and not space.has_features:
        raise ValueError("PSIPS(linear=True) needs a pool with features that vary.")
    if model == "independent" or not space.has_features:
        return Learner(problem, space)
    return LinearLearner(problem, space) if model == "linear" else ProcessLearner(problem, space, model)


def replicates_owed(
    learner: Learner, evidence: Evidence, tally: Tally, final: bool, available: np.ndarray
) -> int:
    """How many more repeats the noise estimate needs: a few early, and a dozen behind a certificate."""
    learning = evidence.learned.any(0) & ~tally.stating
    if not learning.any():
        return 0
    wanted = 12 if final else min(2 + len(evidence.arms) // 8, 12)
    owed = int(wanted - evidence.freedom[learning].min())
    if final and evidence.doubtful[learning].all():
        return 1  # One more exact repeat may settle it.
    if final and type(learner) is Learner:  # With no model to check it against, no arm rests on one value.
        owed = max(owed, int((tally.counts[available[tally.arms]][:, learning].min(1) < 2).sum()))
    return max(owed, int(final and evidence.doubtful[learning].any()))
