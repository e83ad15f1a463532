import numpy as np
import pytest

from botorch_vecopt.observations.blocks import TwoWay
from botorch_vecopt.observations.evidence import KnownNoise, fold
from botorch_vecopt.observations.tally import Tally


def folded(arms, values, blocks, **known):
    tally = Tally.of(arms, values[:, None], np.nan * values[:, None], blocks)
    return fold(tally, KnownNoise(np.array([np.nan]), **known), np.array([0.1]))


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize(("size", "count"), [(9, 4), (4, 9)])
def test_the_two_way_solver_agrees_with_dense_least_squares(size, count, seed):
    generator = np.random.default_rng(seed)
    arms, blocks = (generator.permutation(np.arange(25) % each) for each in (size, count))
    values, precision = generator.normal(size=25), generator.uniform(0.5, 4, size)[arms]
    weights, sums = np.zeros((2, size, count))
    np.add.at(weights, (arms, blocks), precision), np.add.at(sums, (arms, blocks), precision * values)
    fit = TwoWay.of(weights, sums, 2.0)

    design = np.c_[np.eye(size)[arms], np.eye(count)[blocks]]
    covariance = np.linalg.inv(design.T * precision @ design + np.diag([0] * size + [0.5] * count))
    centring = np.c_[np.eye(size), np.full((size, count), 1 / count)]
    np.testing.assert_allclose(
        np.r_[fit.arms.mean, fit.blocks.mean], covariance @ design.T @ (precision * values), atol=1e-9
    )
    np.testing.assert_allclose(fit.blocks.variance, covariance.diagonal()[size:])
    np.testing.assert_allclose(
        fit.spent + 1, np.bincount(arms, precision * (design @ covariance * design).sum(1))
    )
    shared = fit.loadings() @ fit.loadings().T
    np.testing.assert_allclose(
        shared + np.diag(1 / weights.sum(1)), centring @ covariance @ centring.T, atol=1e-9
    )


def test_the_noise_and_the_offsets_are_told_apart():
    generator = np.random.default_rng(0)
    arms, blocks = generator.integers(30, size=400), np.arange(400) // 8
    evidence = folded(arms, arms + generator.normal(0, 1, 50)[blocks] + generator.normal(0, 0.1, 400), blocks)
    assert np.sqrt([evidence.expected[-1, 0], evidence.offset[0]]) == pytest.approx([0.1, 1], rel=0.25)
    assert (evidence.values[:, 0] - evidence.arms).std() < 0.05 and not evidence.paired


@pytest.mark.parametrize("paired", [False, True])
def test_errors_in_a_finite_set_are_as_large_as_stated(paired):
    """Over 150 tables, the mean square of a standardised error is within 30% of 1: 2.6 standard errors."""
    generator, counts, scores = np.random.default_rng(0), [40, 30, 12, 30, 40], []
    arms, blocks = np.repeat(np.arange(5), counts), np.concatenate([np.arange(count) for count in counts])
    for _ in range(150):
        table = generator.normal(0, 1, (5, 40)) + paired * generator.normal(0, 3, 40)
        evidence = folded(arms, table[arms, blocks], blocks if paired else None, max_replicates=40)
        errors, variance = evidence.values[:, 0] - table.mean(1), evidence.typical().variance[:, 0]
        variance = variance + (np.square(evidence.shared[0]).sum(1) if paired else 0)
        assert evidence.exact[:, 0].tolist() == [True, False, False, False, True] and abs(errors[0]) < 1e-12
        scores.append(errors[1:4] ** 2 / variance[1:4])
    assert np.mean(scores) == pytest.approx(1, abs=0.3)
