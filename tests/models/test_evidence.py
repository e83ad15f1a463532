import numpy as np
import pytest

from botorch_vecopt.models.evidence import KnownNoise, fold
from botorch_vecopt.models.tally import Tally

UNKNOWN = KnownNoise(np.full(2, np.nan))


def folded(arms, values, errors=np.nan, known=UNKNOWN):
    tally = Tally(2)
    tally.add(np.asarray(arms), np.asarray(values, float), np.broadcast_to(errors, np.shape(values)))
    return fold(tally, known, np.full(2, 0.1))


def test_means_are_weighted_by_precision():
    evidence = folded(
        [7, 7, 7], [[1, 5], [3, np.nan], [9, 7]], [[1, 1], [0.5, 1], [np.nan] * 2], KnownNoise(np.ones(2))
    )
    np.testing.assert_allclose(evidence.values, [[(1 + 4 * 3 + 9) / 6, 6]])
    np.testing.assert_allclose(evidence.variance, [[1 / 6, 1 / 2]])


def test_a_deterministic_metric_is_recognised_beside_a_noisy_one():
    arms = np.arange(40) % 10
    evidence = folded(arms, np.stack([arms * 1e6 + 0.1, np.random.default_rng(0).standard_normal(40)], 1))
    assert not evidence.single[:, 0].any()
    assert evidence.single[-1, 1] == pytest.approx(1, rel=0.6)


def test_noise_that_differs_by_arm_and_is_correlated():
    arms = np.arange(2000) % 10
    errors = np.random.default_rng(0).multivariate_normal([0, 0], [[1, -0.7], [-0.7, 1]], 2000)
    evidence = folded(arms, errors * np.where(arms < 5, 0.1, 1)[:, None])
    np.testing.assert_allclose(np.sqrt(evidence.single[:10, 0]), [0.1] * 5 + [1] * 5, rtol=0.2)
    assert evidence.correlation[0, 1] == pytest.approx(-0.7, abs=0.06)
