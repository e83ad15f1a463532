"""Random tables with categories, failures, shared examples and rare disasters."""

import itertools

import numpy as np
import pandas as pd
from scipy.special import expit

from benchmarks.cases import Case


def _single(X, means, epsilon, noise, generator, featured=True) -> Case:
    """One objective."""
    truth = np.asarray(means, dtype=float)[:, None]
    return Case(X, truth, np.array([epsilon]), np.array([noise]), generator, featured, None, objectives=1)


def good_pair(seed: int) -> Case:
    """Yields of ligands, bases and temperatures add up, but one ligand gains much with one base."""
    generator = np.random.default_rng([seed, 19])
    sizes = generator.integers(4, 9), generator.integers(3, 6), generator.integers(3, 7)
    ligand, base, heat = np.array(list(itertools.product(*map(range, sizes)))).T
    effects = generator.uniform(3, 8)
    means = 45 + generator.normal(0, effects, sizes[0])[ligand] + generator.normal(0, effects, sizes[1])[base]
    means -= generator.uniform(5, 25) * (heat / (sizes[2] - 1) - generator.random()) ** 2
    means += generator.uniform(15, 35) * ((ligand == sizes[0] - 1) & (base == generator.integers(sizes[1])))
    X = pd.DataFrame(
        {"ligand": [f"L{k}" for k in ligand], "base": [f"B{k}" for k in base], "heat": 60 + 15 * heat}
    )
    return _single(X, means, generator.uniform(2, 4), generator.uniform(0.5, 2) * (seed % 4 > 0), generator)


def late_level(seed: int) -> Case:
    """The same, but that ligand joins after a certificate."""
    case = good_pair(seed)
    case.joining = int((case.X["ligand"] == case.X["ligand"].iloc[-1]).sum())
    return case


def mishaps(seed: int) -> Case:
    """A few close arms, and any call may fail."""
    generator = np.random.default_rng([seed, 23])
    size = generator.integers(3, 10)
    means = np.zeros(size)
    means[generator.integers(size)] = generator.uniform(0.25, 0.6)
    case = _single(generator.random((size, 1)), means, 0.1, 1, generator, featured=bool(seed % 2))
    chance = generator.uniform(0.1, 0.45)
    case.first = lambda arms: np.where(
        generator.random(len(arms)) < chance, np.nan, means[arms] + case.normal(arms)
    )
    return case


def seeded_kind(seed: int) -> Case:
    """Kinds of model with a setting each. Only one kind depends on the seed, and it is close to the best."""
    generator = np.random.default_rng([seed, 29])
    kinds, settings = generator.integers(3, 7), generator.integers(1, 8)
    kind, setting = np.array(list(itertools.product(range(kinds), range(settings)))).T
    means = 0.9 + generator.normal(0, 0.015, kinds)[kind] + generator.normal(0, 0.004, len(kind))
    noisy = kind == generator.integers(kinds)
    means[noisy] += (
        means[~noisy].max() - means[noisy].max() + generator.choice([-1, 1]) * generator.uniform(0.006, 0.02)
    )
    X = pd.DataFrame({"kind": [f"K{k}" for k in kind], "setting": setting})
    case = _single(X, means, 0.005, 0, generator)
    scatter = generator.uniform(0.01, 0.025) * noisy
    case.first = lambda arms: means[arms] + scatter[arms] * case.normal(arms)
    return case


def paired(scores: np.ndarray, epsilon: float, generator: np.random.Generator) -> Case:
    """Arms without features, and their ``arms × examples`` scores."""
    case = _single(scores, np.nanmean(scores, axis=1), epsilon, 0, generator, featured=False)
    case.examples = scores[..., None]
    case.settings["max_replicates"] = scores.shape[1]
    return case


def sorted_examples(seed: int) -> Case:
    """Classifiers with different thresholds, on a test set that has all negatives first."""
    generator = np.random.default_rng([seed, 31])
    size, count = generator.integers(3, 10), generator.integers(200, 800)
    positive = np.arange(count) >= count * generator.uniform(0.4, 0.7)
    skill, bias = generator.uniform(0.8, 1.6, (size, 1)), generator.normal(0, 0.7, (size, 1))
    ease = generator.normal(0, 0.7, count) + generator.normal(0, 0.7, (size, count))
    return paired((skill + np.where(positive, bias, -bias) + ease > 0).astype(float), 0.02, generator)


def failed_examples(seed: int) -> Case:
    """A test set on which a tenth of the calls fail. An arm's value is the mean of the others."""
    generator = np.random.default_rng([seed, 37])
    size, count = generator.integers(3, 10), generator.integers(100, 500)
    scores = expit(generator.normal(0.5, 0.4, (size, 1)) + generator.normal(0, 1, count))
    scores = (
        (generator.random(scores.shape) < scores).astype(float)
        if seed % 2
        else scores + generator.normal(0, 0.15, scores.shape)
    )
    scores[generator.random(scores.shape) < 0.1] = np.nan
    return paired(scores, 0.02, generator)


def shared_folds(seed: int) -> Case:
    """Regressors on the same folds. Most err together; the rest, maybe the best, go their own way."""
    generator = np.random.default_rng([seed, 41])
    alike, others, count = generator.integers(3, 8), generator.integers(1, 4), generator.integers(10, 41)
    scatter = np.r_[generator.uniform(0.002, 0.012, alike), generator.uniform(0.03, 0.09, others)][:, None]
    means = np.r_[generator.normal(0.45, 0.004, alike), generator.normal(0.46, 0.025, others)][:, None]
    scores = (
        means + generator.normal(0, 0.12, count) + scatter * generator.standard_normal((len(means), count))
    )
    return paired(generator.permutation(scores), 0.01, generator)


def divergence(seed: int) -> Case:
    """Accuracy rises with the learning rate, and so does the chance that a run diverges."""
    generator = np.random.default_rng([seed, 43])
    u = np.linspace(0, 1, generator.integers(10, 31))
    usual, chance = 0.88 + generator.uniform(0.03, 0.06) * u, generator.uniform(0.05, 0.15) * u**3
    noise = generator.uniform(0.001, 0.008) * (seed % 4 > 0)
    case = _single(10 ** (3 * u[:, None] - 4), usual + chance * (0.1 - usual), 0.01, 0, generator)
    case.first = lambda arms: np.where(
        generator.random(len(arms)) < chance[arms], 0.1, usual[arms] + noise * case.normal(arms)
    )
    case.foreseeable = lambda observations: bool((observations["a"] < 0.5).any())
    return case


def bounded_divergence(seed: int) -> Case:
    case = divergence(seed)
    case.settings["bounds"] = {"a": (0, 1)}
    case.foreseeable = None
    return case


FAMILIES = (
    good_pair,
    late_level,
    mishaps,
    seeded_kind,
    sorted_examples,
    failed_examples,
    shared_folds,
    divergence,
    bounded_divergence,
)
