"""Random tables of ordinary kinds, on which certificates are checked. A seed fixes a table and its noise."""

from typing import Any

import numpy as np
from scipy.special import expit, ndtr

from benchmarks import structured, unseen
from benchmarks.cases import Case, finished
from benchmarks.tables import smooth
from botorch_vecopt import Cone


def _plain(seed: int, largest: int = 500, metrics: int = 2) -> Case:
    """Smooth objectives of unit variance, with own effects in two tables of three."""
    generator = np.random.default_rng([seed, 13])
    featured = generator.random() < 0.7
    size = round(np.exp(generator.uniform(np.log(5), np.log(largest if featured else min(largest, 120)))))
    X = generator.random((size, generator.integers(1, 6)))
    if generator.random() < 0.3:
        X = np.round(4 * X) / 4
    epsilon = np.exp(generator.uniform(np.log(0.1), np.log(0.4)))
    effect = epsilon * np.exp(generator.uniform(np.log(0.3), np.log(3))) * (generator.random() < 2 / 3)
    truth = smooth(
        X + 1e-9 * generator.random(X.shape), metrics, generator
    ) + effect * generator.standard_normal((size, metrics))
    noise = epsilon * np.exp(generator.uniform(np.log(0.4), np.log(2.5), metrics))
    noise[1] *= generator.random() < 0.7
    cone = Cone.from_angle(130) if generator.random() < 0.3 else None
    return Case(X, truth, np.full(metrics, epsilon), noise, generator, featured, cone)


def _rescale(case: Case, means: np.ndarray, epsilon: float) -> None:
    """Give "a" these means and this ε, and keep the cone as it was in units of ε."""
    if case.cone is not None:
        case.cone = Cone(case.cone.W.numpy() * [case.epsilon[0] / epsilon, 1])
    case.truth[:, 0], case.epsilon[0] = means, epsilon


def own_effects(seed: int) -> Case:
    case = _plain(seed)
    case.truth += (
        case.epsilon * case.generator.uniform(0.5, 1.5) * case.generator.standard_normal(case.truth.shape)
    )
    if seed % 2:
        case.settings["noise_std"] = case.noise
    return case


def no_noise(seed: int) -> Case:
    case = _plain(seed)
    case.noise *= 0
    if seed % 3:
        case.settings["noise_std"] = 0
    return case


def rates(seed: int) -> Case:
    """Successes: all over 95%, or all over the range."""
    case = _plain(seed, 60)
    score = case.truth[:, 0]
    _rescale(case, *((1 - 0.05 * ndtr(-score), 0.015) if seed % 2 else (expit(1.5 * score), 0.1)))
    case.first = lambda arms: case.generator.random(len(arms)) < case.truth[arms, 0]
    return case


def estimated_errors(seed: int) -> Case:
    """Accuracy on 20 items, or the mean of three replicates, each with its sample's standard error."""
    case = _plain(seed, 200)
    if seed % 2:
        _rescale(case, expit(2 + case.truth[:, 0]), case.generator.uniform(0.02, 0.05))

    def first(arms: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        mean = case.truth[arms, :1]
        if seed % 2:
            items = case.generator.random((len(arms), 20)) < mean
        else:
            items = mean + 3**0.5 * case.noise[0] * case.generator.standard_normal((len(arms), 3))
        return items.mean(1), items.std(1, ddof=1) / items.shape[1] ** 0.5

    case.first = first
    return case


def understated_noise(seed: int) -> Case:
    case = _plain(seed, 200)
    case.settings["noise_std"] = case.noise / 2
    return case


def wild_arms(seed: int) -> Case:
    """Up to a tenth of the arms diverge, or return a crash code."""
    case = _plain(seed)
    wild = case.generator.choice(
        len(case.X), 1 + case.generator.integers(len(case.X) // 10 + 1), replace=False
    )
    case.truth[wild, 0] = -2147483647 if seed % 2 else -(10 ** case.generator.uniform(6, 9, len(wild)))
    scale = np.full(len(case.X), case.noise[0])
    scale[wild] = 0 if seed % 2 else -0.1 * case.truth[wild, 0]
    case.first = lambda arms: case.truth[arms, 0] + scale[arms] * case.normal(arms)
    return case


def rounding(seed: int) -> Case:
    """Ratings from 1 to 5."""
    case = _plain(seed, 120)
    latent, noise = 3.3 + case.truth[:, 0], case.generator.uniform(0.2, 0.8)
    _rescale(
        case,
        1 + ndtr((latent[:, None] - np.arange(1.5, 5)) / noise).sum(1),
        case.generator.uniform(0.15, 0.4),
    )
    case.first = lambda arms: np.round(latent[arms] + noise * case.normal(arms)).clip(1, 5)
    return case


def skewed_noise(seed: int) -> Case:
    """Log-normal noise with its tail on either side."""
    case = _plain(seed, 200)
    scale = case.noise[0] / np.sqrt(np.e * (np.e - 1)) * (-1) ** seed
    case.first = lambda arms: case.truth[arms, 0] + scale * (np.exp(case.normal(arms)) - np.exp(0.5))
    return case


def spikes(seed: int) -> Case:
    """At half of the arms, 3% of the values are worse by 50 to 100 ε. The bounds are given."""
    case = _plain(seed, 30)
    usual, jump = case.truth[:, 0].copy(), case.generator.uniform(50, 100) * case.epsilon[0]
    chance = 0.03 * (case.generator.random(len(usual)) < 0.5)
    case.truth[:, 0] -= chance * jump
    case.settings["bounds"] = {"a": (usual.min() - jump - 6 * case.noise[0], None)}
    case.first = lambda arms: (
        usual[arms]
        + case.noise[0] * case.normal(arms)
        - jump * (case.generator.random(len(arms)) < chance[arms])
    )
    return case


def proportional_noise(seed: int) -> Case:
    """A positive metric, maximised or minimised, whose noise is 5 to 20% of it."""
    case = _plain(seed, 200)
    sign, share = (-1) ** seed, case.generator.uniform(0.05, 0.2)
    means = sign * np.exp(0.7 * sign * case.truth[:, 0])
    _rescale(case, means, case.epsilon[0] * (1.5 if sign > 0 else 0.4))
    case.first = lambda arms: means[arms] * (1 + share * case.normal(arms))
    return case


def floors(seed: int) -> Case:
    """A yield that is exactly 0 for about half of the evaluations."""
    case = _plain(seed)
    latent, noise = case.truth[:, 0].copy(), case.noise[0]
    case.truth[:, 0] = latent * ndtr(latent / noise) + noise * np.exp(-((latent / noise) ** 2) / 2) / np.sqrt(
        2 * np.pi
    )
    case.first = lambda arms: np.maximum(latent[arms] + noise * case.normal(arms), 0)
    return case


def failing_regions(seed: int) -> Case:
    """The fifth of the space in which "a" is best always fails."""
    case = _plain(seed)
    along = case.X @ np.linalg.lstsq(case.X - case.X.mean(0), case.truth[:, 0])[0]
    case.failing = along > np.quantile(along, 0.8)
    return case


def constraints(seed: int) -> Case:
    """A bound on a third metric, which in half of the tables is a rare rate."""
    case = _plain(seed, 60 if seed % 2 else 300, metrics=3)
    case.limit = 0.3
    if seed % 2:
        case.truth[:, 2], case.epsilon[2], case.limit = 0.1 * ndtr(case.truth[:, 2]), 0.03, 0.05
        plain = case.measure

        def measure(arms: np.ndarray) -> tuple[np.ndarray, None]:
            values = plain(arms)[0]
            values[:, 2] = case.generator.random(len(arms)) < case.truth[arms, 2]
            return values, None

        case.measure = measure
    return case


FAMILIES = {
    make.__name__: make
    for make in (
        own_effects,
        no_noise,
        rates,
        estimated_errors,
        understated_noise,
        wild_arms,
        rounding,
        skewed_noise,
        spikes,
        proportional_noise,
        floors,
        failing_regions,
        constraints,
        *structured.FAMILIES,
    )
}
UNSEEN = {make.__name__: make for make in unseen.FAMILIES}


def case_of(family: str, seed: int) -> Case:
    """Each family has tables of its own."""
    makers = FAMILIES | UNSEEN
    return makers[family](seed + 10**6 * list(makers).index(family))


def family_run(seed: int, family: str, delta: float = 0.05, offset: int = 0) -> dict[str, Any]:
    """Defaults were chosen on seeds below 1,000, which ``offset`` steps over."""
    return finished(case_of(family, seed + offset), seed, 0.15, delta=delta)
