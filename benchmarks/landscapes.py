"""Continuous problems, all minimised, and the scoring of points on them. Only a scorer calls `truth`."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, cached_property

import moocore
import numpy as np
import torch
from botorch.test_functions import multi_objective
from scipy.stats import qmc
from sklearn.datasets import load_digits
from sklearn.decomposition import PCA
from sklearn.model_selection import KFold
from sklearn.svm import SVC

from benchmarks.harness import RESULTS
from benchmarks.regret import tradeoffs, weightings
from botorch_vecopt import Cone

# A name's class in BoTorch, its arguments, and whether its reference point serves as thresholds.
TUNED_ON = {
    "DTLZ2": ("DTLZ2", {"dim": 6}, True),
    "DH3": ("DH3", {"dim": 5}, False),
    "BraninCurrin": ("BraninCurrin", {}, True),
    "ZDT1": ("ZDT1", {"dim": 6}, False),
}
HELD_OUT = {
    "GMM": ("GMM", {}, True),
    "ZDT3": ("ZDT3", {"dim": 12}, False),
    "VehicleSafety": ("VehicleSafety", {}, True),
    "CarSideImpact": ("CarSideImpact", {}, False),
}
# One objective with many local optima: its class in BoTorch, its arguments, and its ε.
BUMPY = {
    "Ackley": ("Ackley", {"dim": 4, "bounds": [(-5, 10)] * 4}, 1.0),
    "StyblinskiTang": ("StyblinskiTang", {"dim": 4}, 5.0),
    "Hartmann6": ("Hartmann", {"dim": 6}, 0.1),
    "Levy": ("Levy", {"dim": 5}, 0.5),
    "Michalewicz": ("Michalewicz", {"dim": 5}, 0.2),
    "Shekel": ("Shekel", {}, 0.5),
    "Branin": ("Branin", {}, 0.5),
    "Hartmann3": ("Hartmann", {"dim": 3}, 0.1),
}
_NOISE, _FOLDS = 0.05, 5


@dataclass(frozen=True)
class Landscape:
    """A problem on the unit cube."""

    name: str
    dim: int
    truth: Callable[[np.ndarray], np.ndarray]  # n × dim to n × D
    reference: np.ndarray
    thresholds: bool
    draw: Callable[[np.ndarray, np.random.Generator], np.ndarray] | None = None  # if the noise is its own

    @property
    def names(self) -> list[str]:
        return [f"y{k}" for k in range(len(self.reference))]

    @cached_property
    def spread(self) -> np.ndarray:
        return self.truth(qmc.Sobol(self.dim, rng=0).random(32 if self.draw else 1024)).std(0)

    @property
    def cone(self) -> Cone:
        """Each objective is worth 0.5 to 2 of the first, in standard deviations."""
        rates = self.spread[1:] / self.spread[0]
        return Cone.from_tradeoffs({(0, k + 1): (rate / 2, 2 * rate) for k, rate in enumerate(rates)})

    def measure(self, point: np.ndarray, generator: np.random.Generator) -> list[float]:
        if self.draw:
            return self.draw(point, generator).tolist()
        return generator.normal(self.truth(point[None])[0], _NOISE * self.spread).tolist()

    def _sums(self, points: np.ndarray) -> np.ndarray:
        """``n × J`` weighted sums, in standard deviations. Past a threshold a point is the reference."""
        values, size = self.truth(points), len(self.reference)
        if self.thresholds:
            values = np.where((values <= self.reference).all(1, keepdims=True), values, self.reference)
        return values / self.spread @ weightings(tradeoffs(size), np.ones(size), 100).T

    @cached_property
    def _least(self) -> np.ndarray:
        """``J``: the best sums that a long random search finds."""
        if not (path := RESULTS / f"optima-{self.name}.npy").exists():
            generator, (rounds, size) = np.random.default_rng(0), (12, 48) if self.draw else (80, 4096)
            points = generator.random((4 * size, self.dim))
            sums = self._sums(points)
            for scale in np.geomspace(0.3, 0.01 if self.draw else 1e-3, rounds):
                points, sums = (part[np.unique(sums.argmin(0))] for part in (points, sums))
                steps = generator.normal(0, scale, (size, self.dim)) * (
                    generator.random((size, self.dim)) < 0.5
                )
                new = (generator.choice(points, size) + steps).clip(0, 1)
                points, sums = np.vstack([points, new]), np.vstack([sums, self._sums(new)])
            np.save(path, sums.min(0))
        return np.load(path)

    def regret(self, points: np.ndarray) -> float:
        """The mean loss of the best of ``points`` under each weighting, in standard deviations."""
        return float((self._sums(np.array(points)).min(0) - self._least).clip(0).mean())

    def hypervolume(self, points: np.ndarray) -> float:
        values = self.truth(np.reshape(points, (-1, self.dim)))
        return moocore.hypervolume(np.vstack([values, self.reference]), ref=self.reference)


@cache
def landscape(name: str) -> Landscape:
    if name == "SVC":
        return Landscape(
            name,
            3,
            lambda points: np.array([[_svc(*x, fold) for fold in range(_FOLDS)] for x in points]).mean(1),
            np.array([0.3, 4.7]),
            False,
            lambda point, generator: np.array(_svc(*point, int(generator.integers(_FOLDS)))),
        )
    return from_botorch(name, *(TUNED_ON | HELD_OUT)[name])


def from_botorch(name: str, kind: str, arguments: dict, thresholds: bool) -> Landscape:
    function = getattr(multi_objective, kind)(**arguments)
    low, high = function.bounds

    def truth(points: np.ndarray) -> np.ndarray:
        return function.evaluate_true(torch.lerp(low, high, torch.tensor(points))).numpy()

    # Hardly a run gets within DH3's own reference point.
    reference = np.array([1.1, 11]) if kind == "DH3" else function.ref_point.numpy()
    return Landscape(name, function.dim, truth, reference, thresholds)


@cache
def _digits() -> tuple[np.ndarray, np.ndarray, list]:
    X, y = load_digits(return_X_y=True)
    return (
        PCA().fit_transform(X[:900] / 16),
        y[:900],
        list(KFold(_FOLDS, shuffle=True, random_state=0).split(y[:900])),
    )


@cache
def _svc(penalty: float, width: float, components: float, fold: int) -> tuple[float, float]:
    """A classifier's error on one fold of the digits, and the log of its multiplications per prediction."""
    X, y, folds = _digits()
    (train, test), X = folds[fold], X[:, : round(2 * 25**components)]
    model = SVC(C=10 ** (4 * penalty - 1), gamma=10 ** (3.5 * width - 3)).fit(X[train], y[train])
    return 1 - model.score(X[test], y[test]), np.log10(model.support_vectors_.size)
