import numpy as np
import pandas as pd
import pytest
from scipy.stats import beta

from botorch_vecopt.observations.evidence import KnownNoise, fold
from botorch_vecopt.observations.tally import Tally

UNKNOWN = KnownNoise(np.full(2, np.nan))


def folded(arms, values, errors=np.nan, known=UNKNOWN):
    tally = Tally.of(np.asarray(arms), np.asarray(values, float), np.broadcast_to(errors, np.shape(values)))
    return fold(tally, known, np.full(2, 0.1))


def repeats(seed=0, arms=10, count=200):
    """The arms of some rows, and standard normal noise about the means 0, 1, 2 and so on."""
    rows = np.arange(count) % arms
    return rows, rows[:, None] + np.random.default_rng(seed).standard_normal((count, 2))


@pytest.mark.parametrize("seed", range(3))
def test_means_and_noise_agree_with_a_plain_group_by(seed):
    arms, values = repeats(seed, count=3000)
    values[np.random.default_rng(seed).random(values.shape) < 0.2] = np.nan
    evidence, groups = folded(arms, values), pd.DataFrame(values).groupby(arms)
    np.testing.assert_allclose(evidence.values, groups.mean().loc[evidence.arms])
    np.testing.assert_allclose(evidence.variance, groups.sem().loc[evidence.arms] ** 2, rtol=0.25)


def test_only_a_far_rougher_row_is_weighted_down():
    evidence = folded([7, 7, 7], [[1, 5], [3, np.nan], [90, 7]], [[1, 1], [0.5, 1], [300, 2]])
    np.testing.assert_allclose(evidence.values, [[2, 6]], atol=0.01)


def test_a_zero_standard_error_does_not_override_later_rows():
    arms, values = repeats(arms=1, count=101)
    values[0], errors = 9, np.r_[0, np.ones(100)][:, None]
    evidence = folded(arms, values, errors)
    assert (np.abs(evidence.values) < 0.4).all() and (evidence.variance > 0.008).all()


@pytest.mark.parametrize(("stated", "errors"), [(0.25, np.nan), (0, np.nan), (np.nan, 0.5), (np.nan, 0)])
def test_repeats_overrule_a_stated_noise(stated, errors):
    evidence = folded(*repeats(), errors, KnownNoise(np.full(2, stated)))
    assert evidence.contradicted.all()
    np.testing.assert_allclose(evidence.expected[-1], 1, rtol=0.3)


def test_a_true_stated_noise_is_kept():
    found = [folded(*repeats(seed), known=KnownNoise(np.ones(2))) for seed in range(20)]
    assert sum((evidence.single == 1).all() for evidence in found) >= 16
    assert not any(evidence.contradicted.any() for evidence in found)


def test_a_rate_of_only_zeros_keeps_the_tail_of_its_beta_law():
    evidence = folded(np.zeros(300, int), np.zeros((300, 2)))
    assert 2.33 * np.sqrt(evidence.variance[0, 0]) == pytest.approx(beta(0.5, 300.5).ppf(0.99), rel=0.15)
    assert not folded([0], np.zeros((1, 2)), known=KnownNoise(np.zeros(2))).variance.any()


@pytest.mark.parametrize("wild", [1e9, -2147483647])
@pytest.mark.parametrize("rows", [slice(3, None, 10), [13]])
def test_a_wild_value_moves_its_own_mean_and_nothing_else(wild, rows):
    arms, values = repeats()
    before = folded(arms, values)
    values[rows, 0] = wild
    after = folded(arms, values)
    assert after.values[3, 0] == pytest.approx(values[3::10, 0].mean()) and after.wild.sum() == 1
    np.testing.assert_allclose(after.variance, before.variance, rtol=0.15)
    np.testing.assert_allclose(after.spread, before.spread, rtol=0.15)


def test_a_jump_at_one_arm_or_a_far_bound_is_allowed_for_at_all_and_reweights_none():
    arms, values = repeats()
    plain = folded(arms, values)
    bounds = np.array([[-np.inf, 40], [-np.inf, np.inf]])
    bounded = folded(arms, values, known=KnownNoise(UNKNOWN.variance, None, bounds))
    values[13, 0] += 40
    for evidence in (bounded, folded(arms, values)):
        down, up = evidence.rare
        assert (up[:, 0] ** 2 > 5 * plain.variance[:, 0]).all() and not (down[:3].any() or up[:, 1].any())
        np.testing.assert_allclose(evidence.variance, plain.variance, rtol=0.1)


def test_two_wild_values_may_happen_at_any_arm():
    arms, values = repeats()
    values[[13, 24], 0] = -1e9
    evidence = folded(arms, values)
    assert evidence.rare[0, :, 0].all() and not evidence.wild.any()
    assert evidence.shift[3, 0] == pytest.approx(-1e9 / 20)


def test_exact_repeats_of_other_kinds_leave_a_noisy_kind_its_noise():
    arms = np.r_[np.tile(np.arange(9), 3), [9] * 8, 10, 11]
    noisy = (arms >= 9)[:, None] * np.random.default_rng(0).standard_normal((len(arms), 2))
    tally = Tally.of(arms, arms[:, None] + noisy, np.full(noisy.shape, np.nan))
    evidence = fold(tally, UNKNOWN, np.full(2, 0.1), levels=np.arange(12)[:, None] // 3)
    assert evidence.expected[10:12].min() > 20 * evidence.expected[:9].max()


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
