"""The evaluations that a surrogate needs for its own sake, whatever the algorithm wants."""

from dataclasses import dataclass

import numpy as np
import torch

from botorch_vecopt import constants
from botorch_vecopt.domains.base import Domain
from botorch_vecopt.engine.coverage import covering
from botorch_vecopt.models.learning import Fit
from botorch_vecopt.models.linalg import cholesky
from botorch_vecopt.observations.evidence import Evidence, column_moments
from botorch_vecopt.observations.tally import Tally
from botorch_vecopt.surrogates.base import Form
from botorch_vecopt.surrogates.beliefs.linear import linear_basis

_MAX_COMPARED, _CANDIDATES, _MAX_AT_ONCE = 1024, 64, 64


@dataclass(frozen=True)
class Design:
    """For independent arms: each is evaluated once before anything is decided."""

    domain: Domain
    tally: Tally
    counts: np.ndarray  # K: complete evaluations
    available: np.ndarray  # K

    @property
    def untried(self) -> int:
        return int((self.counts[self.available] == 0).sum())

    def shortfall(self) -> int:
        """How many more arms the initial design needs."""
        return self.untried

    def lacking_breadth(self, evidence: Evidence, resolution: np.ndarray) -> int:
        """How many more distinct arms a certificate needs."""
        return 0

    def unseen_pairs(self, possible: np.ndarray, coming: list[int]) -> list[int]:
        """Of the ``K`` arms ``possible``, some that a certificate needs beside those ``coming``."""
        return []

    def unrepeated_levels(self, evidence: Evidence, coming: list[int]) -> list[int]:
        """The arms to repeat, beside those ``coming``, before the noise of all can be taken as learned."""
        return []

    def explore(
        self, taken: np.ndarray, free: np.ndarray, count: int, generator: np.random.Generator
    ) -> list[int]:
        """Up to ``count`` of the arms ``free``, which add the most to the arms ``taken``."""
        return free[:count].tolist()

    def lacking_repeats(self, evidence: Evidence, resolution: np.ndarray, final: bool) -> int:
        """The repeats that the noise lacks: a few early if it is learned, and more behind a certificate."""
        learning = evidence.learned
        freedom = evidence.freedom
        if not final:
            early = constants.FIRST_REPEATS
            if not self.domain.grows:
                early += len(evidence.arms) // constants.ARMS_PER_REPEAT
            return int(((min(early, constants.REPEATS) - freedom) * learning).clip(0).max())
        matters = evidence.expected[-1] > (constants.NOISE_THAT_MATTERS * resolution) ** 2
        wanted = np.where(
            learning & ~evidence.doubtful,
            constants.REPEATS,
            constants.CHECKING_REPEATS * (matters & (evidence.source == "stated")),
        )
        # While all repeats have been exact, one more may settle it.
        return max(int((wanted - freedom).max()), int(evidence.doubtful.any()))

    def lone_values(self, evidence: Evidence, fit: Fit | None, answer: np.ndarray) -> np.ndarray:
        """The arms that a certificate for ``answer`` may not leave at so few values."""
        learned = evidence.source == "repeats"
        may_vary = learned | (evidence.source == "stated") & evidence.expected.any(0)
        odd = self._odd(evidence, fit)[:, None]
        returned = np.isin(evidence.arms, answer)[:, None]
        counts = self.tally.counts
        lacking = (counts == 1) & (odd & may_vary | returned & evidence.learned)
        if fit is not None:  # What the model cannot explain may be a disaster that struck twice.
            lacking |= (counts == 2) & odd & learned
        return evidence.arms[(lacking & ~evidence.doubtful).any(1)]

    def _odd(self, evidence: Evidence, fit: Fit | None) -> np.ndarray:
        """``n``: the arms whose value may be a jump. With no model, all, unless the noise is stated."""
        return np.full(len(evidence.arms), (evidence.source == "repeats").any())


class ModelDesign(Design):
    """For arms that inform each other."""

    def _odd(self, evidence: Evidence, fit: Fit | None) -> np.ndarray:
        return np.isin(evidence.arms, fit.surprising if fit else []) | evidence.wild.any(1)

    def unrepeated_levels(self, evidence: Evidence, coming: list[int]) -> list[int]:
        """Repeats at some levels of a feature say little of the noise at another."""
        if not (learning := evidence.source == "repeats").any():
            return []
        repeated = (self.tally.counts[:, learning] > 1).all(1)
        covered = np.append(evidence.arms[repeated], np.intersect1d(coming, evidence.arms)).astype(int)
        candidates = evidence.arms[~repeated & self.available[evidence.arms]][::-1]
        return covering(self.domain.levels, covered, candidates, pairs=False, limit=_MAX_AT_ONCE)


class LinearDesign(ModelDesign):
    """For linear means: the design spans the features."""

    def _rank(self, arms: np.ndarray) -> int:
        rows = linear_basis(self.domain)[torch.as_tensor(arms)]
        return int(torch.linalg.matrix_rank(rows, rtol=1e-6)) if len(rows) else 0

    def shortfall(self) -> int:
        size, reachable = linear_basis(self.domain).shape[1], self.available | (self.counts > 0)
        if (seen := self._rank(self.counts > 0)) == size:
            return 0
        return (size if reachable.all() else self._rank(reachable)) - seen

    def explore(
        self, taken: np.ndarray, free: np.ndarray, count: int, generator: np.random.Generator
    ) -> list[int]:
        basis = linear_basis(self.domain)
        rows, information = basis[free], basis[taken].T @ basis[taken]
        information.diagonal().add_(1e-6)
        # Whitened rows, whose squared lengths are their leverages. Each pick shrinks them along its own.
        rows = torch.linalg.solve_triangular(cholesky(information), rows.T, upper=False).T
        picks: list[int] = []
        for _ in range(min(count, len(free))):
            leverage = torch.linalg.vector_norm(rows, dim=1).square()
            leverage[picks] = -1
            picks.append(int(leverage.float().argmax()))
            row, size = rows[picks[-1]].clone(), leverage[picks[-1]]
            rows.addr_(rows @ row, row, alpha=-float((1 - (1 + size).rsqrt()) / size))
        return free[picks].tolist()


class SpaceFillingDesign(ModelDesign):
    """For a smooth model: the design fills the space."""

    def shortfall(self) -> int:
        measured = int((self.tally.counts > 0).sum(0).min())
        return max(min(constants.FIRST_ARMS - measured, self.untried), 0)

    def lacking_breadth(self, evidence: Evidence, resolution: np.ndarray) -> int:
        if not evidence.seen.any(0).all():
            return min(constants.BREADTH, self.untried)
        scatter = column_moments(np.where(evidence.wild, np.nan, evidence.values))[1] ** 2
        scatter -= 2 * (evidence.typical().variance * ~evidence.wild).mean(0)
        wanted = constants.FULL_BREADTH if (scatter < (resolution / 2) ** 2).any() else constants.BREADTH
        return max(min(wanted - int(evidence.seen.sum(0).min()), self.untried), 0)

    def unseen_pairs(self, possible: np.ndarray, coming: list[int]) -> list[int]:
        """A model vouches only for the pairs of levels of two features that it has seen."""
        covered = np.append(np.flatnonzero(self.counts), coming).astype(int)
        candidates = np.flatnonzero(self.available & possible & (self.counts == 0))
        candidates = np.random.default_rng(len(covered)).permutation(candidates)
        return covering(self.domain.levels, covered, candidates, pairs=True, limit=_MAX_AT_ONCE)

    def explore(
        self, taken: np.ndarray, free: np.ndarray, count: int, generator: np.random.Generator
    ) -> list[int]:
        """Each pick is the farthest, from all before it, of a few random candidates.

        That favours the corners. A space's sample is evenly spread as it stands, so it is taken in order.
        """
        if self.domain.grows and len(taken) < constants.FIRST_ARMS and not self.domain.categorical:
            return free[:count].tolist()
        free = generator.choice(free, min(len(free), _MAX_COMPARED + count), replace=False)
        points = self.domain.features[np.concatenate([free, taken[:_MAX_COMPARED]])].cpu().numpy()
        candidates, codes = points[: len(free)], np.isin(np.arange(points.shape[1]), self.domain.categorical)

        def distances(point: np.ndarray) -> np.ndarray:
            return np.where(codes, (candidates != point) / 2, (candidates - point) ** 2).sum(1)

        nearest, picks = np.full(len(free), np.inf), []
        for point in points[len(free) :]:
            nearest = np.minimum(nearest, distances(point))
        for _ in range(min(count, len(free))):
            some = generator.permutation(np.flatnonzero(nearest >= 0))[:_CANDIDATES]
            picks.append(some[nearest[some].round(9).argmax()])
            nearest = np.minimum(nearest, distances(candidates[picks[-1]]))
            nearest[picks[-1]] = -1
        return free[picks].tolist()


def design_for(form: Form) -> type[Design]:
    return {"independent": Design, "linear": LinearDesign, "smooth": SpaceFillingDesign}[form]
