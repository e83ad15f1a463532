"""The benchmark tables, with standardised and maximised objectives."""

import os
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from scipy.stats import qmc

from botorch_vecopt import Cone

PAPER = {
    "SNW": "snw",
    "DB": "disc_brake",
    "PK2": "pk2",
    "VC": "vehicle_crash",
    "VC1": "vehicle_crash_100",
    "MAR": "marine",
}
MEASURED = {
    "nmt_sw_en": (6, {"dev_bleu": 1, "dev_gpu_time": -1}),
    "edbo_yield_cost": (5, {"yield": 1, "cost": -1}),
    "dye_lasers": (3, {"peak_score": 1, "spectral_overlap": -1, "fluo_rate": 1}),
    "noc": (4, {"energy": -1, "inv_runtime": 1}),
}
FUNCTIONS = {
    "BraninCurrin": {},
    "DTLZ2": {"dim": 4},
    "ZDT1": {"dim": 4},
    "ZDT3": {"dim": 3},
    "Penicillin": {},
    "GMM": {},
}
MADE = ["steps", "plateau", "heavy_tails", "lognormal", "shuffled", "grainy"]
CONES = {
    "acute": [[1, -2, 4], [4, 1, -2], [-2, 4, 1]],
    "obtuse": [[1, 0.4, 1.6], [1.6, 1, 0.4], [0.4, 1.6, 1]],
}


@dataclass(frozen=True)
class Table:
    pool: pd.DataFrame
    values: np.ndarray

    @property
    def features(self) -> torch.Tensor:
        """Numeric features in the unit cube, for the peers. Columns that span a decade are logged."""
        X = pd.get_dummies(self.pool).to_numpy(float)
        logged = (X.min(0) > 0) & (X.max(0) > 30 * X.min(0))
        X = np.where(logged, np.log(np.where(logged, X, 1)), X)
        return torch.as_tensor((X - X.min(0)) / np.ptp(X, axis=0))


def read(name: str) -> pd.DataFrame:
    return pd.read_csv(Path(os.environ.get("VECOPT_DATA", "../shared/data")) / f"{name}.csv")


def cone_named(name: str | int | None) -> Cone | None:
    return None if name is None else Cone(CONES[name]) if name in CONES else Cone.from_angle(float(name))


def standardised(pool, values) -> Table:
    values = np.asarray(values, dtype=float)
    return Table(pd.DataFrame(pool), (values - values.mean(0)) / values.std(0))


@cache
def _stored(name: str) -> Table:
    if name in PAPER:
        frame = read(f"paveba/{PAPER[name]}")
        return standardised(frame.filter(regex="^x"), frame.filter(regex="^y"))
    frame, (inputs, signs) = read(f"tables/{name}"), MEASURED[name]
    return standardised(frame.iloc[:, :inputs], frame[list(signs)] * list(signs.values()))


def load(name: str, seed: int = 0) -> Table:
    """Test functions and made tables get a new pool, and the latter new values, for each seed."""
    if name in PAPER or name in MEASURED:
        return _stored(name)
    if name in FUNCTIONS:
        from botorch.test_functions import multi_objective

        function = getattr(multi_objective, name)(**FUNCTIONS[name], negate=True)
        low, high = function.bounds.numpy()
        X = low + (high - low) * qmc.Sobol(function.dim, rng=seed).random(256)
        return standardised(X, function.evaluate_true(torch.as_tensor(X)).neg())
    return made(name, seed)


def smooth(X: np.ndarray, objectives: int, generator: np.random.Generator) -> np.ndarray:
    """Random smooth objectives with unit variance, the first two in conflict."""
    waves = np.cos(X @ generator.normal(0, 2, (X.shape[1], 24)) + generator.uniform(0, 2 * np.pi, 24))
    values = waves @ generator.standard_normal((24, objectives))
    values = (values - values.mean(0)) / values.std(0)
    values[:, 1] = 0.8 * values[:, 1] - 0.6 * values[:, 0]
    return values


def made(name: str, seed: int, size: int = 256, objectives: int = 2) -> Table:
    generator = np.random.default_rng([seed, 7])
    X = generator.random((size, 3))
    values = smooth(X, objectives, generator)
    if name == "steps":
        values = np.floor(1.5 * values) + 0.1 * smooth(X, objectives, generator)
    elif name == "plateau":
        values[:, 0] = np.maximum(values[:, 0], np.quantile(values[:, 0], 0.75))
    elif name == "heavy_tails":
        values += 0.2 * generator.standard_t(3, values.shape)
    elif name == "grainy":  # Effects of each arm's own, too small to stand out from the noise.
        values += 0.05 * generator.standard_normal(values.shape)
    elif name == "lognormal":
        values = np.exp(values)
    elif name == "shuffled":
        X = generator.permutation(X)
    elif name != "smooth":
        raise ValueError(f"Unknown table {name!r}.")
    return standardised(X, values)
