"""Small problems and loops that several tests share."""

import numpy as np
import torch
from scipy.stats import binom

from botorch_vecopt import Cone
from botorch_vecopt.models.calibration import warped
from botorch_vecopt.surrogates.beliefs.gaussian_process import GaussianProcessBelief, pool_posterior


def arc(size=40, seed=0):
    """Features and two smooth objectives that conflict along the first feature."""
    X = np.random.default_rng(seed).random((size, 2))
    angle, radius = np.pi / 2 * X[:, 0], 1 + 2 * X[:, 1]
    return X, np.stack([radius * np.cos(angle), radius * np.sin(angle)], axis=1)


def noisy(values, noise, seed=0):
    generator = np.random.default_rng(seed)
    return lambda arms: values[arms] + np.asarray(noise) * generator.standard_normal(values[arms].shape)


def run(study, evaluate, q=4, until=np.inf):
    """Ask and tell until done. Returns the positions asked."""
    asked = []
    while not study.done and study.num_evaluations < until:
        arms = study.ask(max(q, study.num_evaluations // 10))
        assert len(arms), "a study that is neither done nor waiting must ask"
        study.tell(arms, evaluate(arms))
        asked += arms.tolist()
    return asked


def random_cone(generator, size, extra=0):
    """A cone about the diagonal, acute in some directions and obtuse in others."""
    while True:
        W = np.eye(size)[np.arange(size + extra) % size] + generator.normal(0.05, 0.3, (size + extra, size))
        if W.sum(1).min() > 0.2 and np.linalg.cond(W) < 30:
            return Cone(W)


def tensor(values):
    return torch.as_tensor(np.asarray(values), dtype=torch.float64)


def process_belief(evidence, features, prior, widths=None):
    on_scale = warped(prior, features[evidence.arms], evidence)
    return GaussianProcessBelief(evidence, pool_posterior(prior, features, on_scale), prior.warp, widths)


def assert_calibrated(wrong):
    """At an error rate of δ = 0.05, this fails with a chance under 0.01."""
    assert sum(wrong) <= binom.ppf(0.99, len(wrong), 0.05)
