"""Small fixed kinds of ordinary data, each of which a plain Gaussian process gets wrong."""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
from sklearn import linear_model
from sklearn.datasets import load_diabetes
from sklearn.ensemble import ExtraTreesRegressor
from sklearn.kernel_ridge import KernelRidge
from sklearn.model_selection import KFold, cross_val_score
from sklearn.neighbors import KNeighborsRegressor
from sklearn.svm import SVR

from benchmarks.cases import Case, finished
from benchmarks.structured import paired
from benchmarks.tables import read
from botorch_vecopt import Cone


def _line(
    seed: int, size: int, first: Callable[..., np.ndarray], epsilon: float, featured: bool = True
) -> Case:
    """Arms along one feature, which is also their exact cost."""
    generator, x = np.random.default_rng([seed, 17]), np.linspace(0, 1, size)
    truth = np.c_[first(x, generator), -x]
    return Case(x[:, None], truth, np.array([epsilon, 0.02]), np.zeros(2), generator, featured, None)


def trend(seed: int, featured: bool = True) -> Case:
    case = _line(seed, 20, lambda x, generator: 2.5 * x + generator.normal(0, 0.3, 20), 0.25, featured)
    case.noise[0] = 0.4
    return case


def rare_failures(seed: int) -> Case:
    case = _line(seed, 30, lambda x, generator: generator.uniform(0.95, 1, 30), 0.01, bool(seed % 2))
    case.first = lambda arms: case.generator.random(len(arms)) < case.truth[arms, 0]
    return case


def diverged_arm(seed: int) -> Case:
    case = trend(seed)
    case.truth[case.generator.integers(20), 0] = -1e9
    return case


def latency(seed: int) -> Case:
    """3% of requests take 200 ms longer, at half of the arms. No bounds are given."""
    case = _line(seed, 20, lambda x, generator: -60 + 20 * x + generator.normal(0, 2, 20), 2, bool(seed % 2))
    usual, chance = case.truth[:, 0].copy(), 0.03 * (case.generator.permutation(20) < 10)
    case.truth[:, 0] -= 200 * chance
    case.first = lambda arms: (
        usual[arms] + 3 * case.normal(arms) - 200 * (case.generator.random(len(arms)) < chance[arms])
    )
    return case


def failing_band(seed: int) -> Case:
    """A 15 × 15 grid, whose optimum lies where it always fails."""
    X = np.mgrid[0:1:15j, 0:1:15j].reshape(2, -1).T
    truth = np.c_[X[:, 0] + X[:, 1], X[:, 1] - X[:, 0] ** 2]
    case = Case(
        X, truth, np.full(2, 0.05), np.full(2, 0.02 * (seed % 2)), np.random.default_rng(seed), True, None
    )
    case.failing = X[:, 1] > 0.8
    return case


def language_models(seed: int, table: str) -> Case:
    """Real scores and costs: each evaluation is one test example, drawn at random."""
    frame = read(f"examples/{table}")
    names = list(frame.columns[: frame.columns.get_loc("example")])
    rows = [group[["score", "cost_usd"]].to_numpy() * [1, -1] for _, group in frame.groupby(names)]
    truth, generator = np.array([part.mean(0) for part in rows]), np.random.default_rng(seed)
    cone = Cone.from_tradeoffs({(0, 1): (0.02, 0.2)})
    case = Case(truth, truth, np.array([0.05, 0.001]), np.zeros(2), generator, False, cone)
    case.measure = lambda arms: (
        np.array([rows[arm][generator.integers(len(rows[arm]))] for arm in arms]),
        None,
    )
    return case


@cache
def _diabetes_scores() -> np.ndarray:
    models = [
        linear_model.LinearRegression(),
        *(linear_model.Ridge(alpha) for alpha in (0.01, 0.1, 0.3, 1)),
        *(linear_model.Lasso(alpha) for alpha in (0.03, 0.1, 0.5)),
        KNeighborsRegressor(20),
        ExtraTreesRegressor(30, min_samples_leaf=4, random_state=0),
        SVR(C=60),
        KernelRidge(0.05, kernel="rbf", gamma=3),
    ]
    X, y = load_diabetes(return_X_y=True)
    folds = KFold(20, shuffle=True, random_state=0)
    return np.array([cross_val_score(model, X, y, cv=folds) for model in models])


def diabetes(seed: int) -> Case:
    """The R² of eight regressors out of twelve, on 20 shared folds of scikit-learn's diabetes data."""
    generator = np.random.default_rng([seed, 47])
    scores = generator.permutation(generator.permutation(_diabetes_scores())[:8], axis=1)
    return paired(scores, 0.005, generator)


SAMPLES: dict[str, Callable[[int], Case]] = {
    "trend": trend,
    "trend without features": lambda seed: trend(seed, featured=False),
    "rare failures": rare_failures,
    "diverged arm": diverged_arm,
    "latency": latency,
    "failing band": failing_band,
    "diabetes": diabetes,
    "hotpotqa": lambda seed: language_models(seed, "hotpotqa"),
    "bfcl": lambda seed: language_models(seed, "bfcl"),
}


def sample_run(seed: int, name: str, share: float = 0.05) -> dict[str, Any]:
    return finished(SAMPLES[name](seed), seed, share)
