import numpy as np
import pytest
import torch
from scipy.stats import norm

from botorch_vecopt import PSIPS, Challenger, Study, score
from botorch_vecopt.inference.answer import Answer, best_answer
from botorch_vecopt.inference.assessment import needed_tolerance
from botorch_vecopt.inference.contenders import bounded
from botorch_vecopt.inference.risk import allowed_risk
from botorch_vecopt.inference.union import risk_bound
from tests.helpers import arc, noisy, random_cone, run


def told(means, noise, **settings):
    study = Study(len(means), means.shape[1], noise_std=noise, seed=0, **settings)
    study.tell(np.arange(len(means)), means)
    return study


@pytest.mark.parametrize(("size", "extra"), [(2, 0), (3, 0), (3, 2)])
@pytest.mark.parametrize(("guarantee", "epsilon"), [("cover", 0.5), ("contain", 0.5), ("cover", 0)])
def test_batched_failures_agree_with_the_scorer(size, extra, guarantee, epsilon):
    generator = np.random.default_rng(size)
    cone, means = random_cone(generator, size, extra), generator.standard_normal((36, size))
    study = told(means, 0.15 if epsilon else 0.03, epsilon=epsilon, cone=cone, guarantee=guarantee)
    contenders = bounded(study._engine.run.posterior().context, 0, 36)
    draws, indices = contenders.draw(40, generator), contenders.indices(study.result().pareto)
    slow = [
        score(means[contenders.arms] + error, indices, epsilon, cone) for error in draws.metric_errors.numpy()
    ]
    assert (~Answer(contenders, draws, indices).refuted).tolist() == [getattr(s, guarantee) for s in slow]
    if epsilon:
        needed = needed_tolerance(contenders.context.goal, draws, indices)
        assert needed.tolist() == pytest.approx([found.error for found in slow])


def test_arms_left_undrawn_are_almost_never_optimal():
    generator = np.random.default_rng(0)
    context = (
        told(generator.standard_normal((200, 2)), 0.15, epsilon=0.1)._engine.run.posterior(False).context
    )
    kept = bounded(context, 0.01, 200).arms
    everything = bounded(context, 0, 200)
    assert len(kept) < 100
    assert everything.draw(1000, generator).optimal[:, ~torch.isin(everything.arms, kept)].any(1).sum() <= 5


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("features", [False, True])
def test_the_union_bound_is_no_less_than_the_share_of_failing_draws(seed, features):
    generator = np.random.default_rng(seed)
    X, means = arc(9, seed)
    study = Study(X if features else 9, 2, 0, random_cone(generator, 2, seed % 2), noise_std=0.03, seed=0)
    study.tell(np.arange(9), means)
    contenders = bounded(study._engine.run.posterior(False).context, 0, 9)
    answer = contenders.indices(study.result().pareto)
    failures = int(Answer(contenders, contenders.draw(4000, generator), answer).refuted.sum())
    assert failures - 4 * failures**0.5 <= 4000 * risk_bound(contenders, answer) <= 5 * failures + 40


def test_the_union_bound_claims_nothing_for_arms_known_to_be_equal():
    contenders = bounded(told(np.ones((2, 2)), 0, epsilon=0)._engine.run.posterior(False).context, 0, 2)
    assert risk_bound(contenders, torch.tensor([0])) >= 1


def test_no_arm_that_could_block_the_stop_is_hidden_from_the_sampling():
    means, arms = np.array([[10, 0.0], [0, 10], [6, -20]]), np.r_[[0, 1] * 5000, 2]
    study = Study(3, 2, 0, delta=0.01, noise_std=1, seed=0)
    study.tell(arms, means[arms])
    context = study._engine.run.posterior(False).context
    assert norm.sf(4) > allowed_risk(context) / 10
    assert 2 in best_answer(context)[0].contenders.arms


def test_a_large_batch_is_spread_over_the_arms_in_doubt():
    front = np.linspace(0, 40, 80)
    study = Study(80, 2, 0.1, noise_std=0.3, seed=0)
    study.tell(np.tile(np.arange(80), 6), np.tile(np.c_[front, -front], (6, 1)))
    assert len(set(study.ask(160))) > 60


def test_an_early_answer_is_filled_no_further_than_the_expected_front():
    generator = np.random.default_rng(0)
    study = told(generator.standard_normal((200, 2)), 0.5, epsilon=0.2)
    context = study._engine.run.posterior().context
    scenarios = bounded(context, 0, 200).draw(200, generator)
    lean = context.guarantee.select(scenarios)
    full = context.guarantee.padded(scenarios, lean)
    assert set(lean.tolist()) < set(full.tolist()) and len(full) <= scenarios.optimal.sum() / 200 + 0.5
    draws = scenarios.values.numpy()[:60]
    assert np.mean([score(draw, full, 1).f1 - score(draw, lean, 1).f1 for draw in draws]) > 0


@pytest.mark.parametrize("lead", [1.5, 3.5, 5.5])
def test_confidence_is_the_posterior_probability(lead):
    result = told(np.array([[lead, 29], [0, 0.5]]), 1, epsilon=0).result()
    chance = norm.cdf(lead / np.sqrt(2))
    assert result.confidence == pytest.approx(chance, abs=4 * np.sqrt(chance * (1 - chance) / 1024))


def test_an_arm_that_only_ties_on_one_objective_stays_out():
    means = np.array([[1, 0.0], [0, 1], *[[0, -depth] for depth in range(1, 6)], [-3, 1]])
    assert told(means, 0, epsilon=0.1).result().pareto.tolist() == [0, 1]


@pytest.mark.parametrize("algorithm", [Challenger(), PSIPS()], ids=repr)
def test_true_ties_end_at_the_budget_and_are_named(algorithm):
    """At δ = 0.05, three false certificates in eight runs have a chance of 0.006."""
    named = 0
    for seed in range(8):
        study = Study(3, 2, 0, algorithm=algorithm, noise_std=0.1, max_evaluations=300, seed=seed)
        run(study, noisy(np.array([[-2.0, -2], [1, 1], [1, 1]]), 0.1, seed), 20)
        named += "arms 1 and 2" in study.result().reason and "budget" in study.result().reason
    assert named >= 6


def test_certificates_and_early_tolerances_hold_on_a_rough_table():
    """At δ = 0.05, four misses in twelve runs have a chance of 0.002."""
    early = final = 0
    for seed in range(12):
        X, Y = arc(100, seed)
        Y += 0.1 * np.random.default_rng(seed).standard_t(3, Y.shape)
        study = Study(X, 2, 0.1, noise_std=0, seed=seed)
        run(study, Y.__getitem__, 8, until=24)
        early += 0.1 * score(Y, study.result().pareto, 0.1).error <= study.result().achieved_epsilon[0]
        run(study, Y.__getitem__, 8)
        final += study.result().certified and score(Y, study.result().pareto, 0.1).cover
    assert min(early, final) >= 9


def test_a_narrow_peak_in_the_plane_is_found_before_the_stop():
    X = np.random.default_rng(0).random((300, 2))
    peak = np.exp(-np.square(X - [0.75, 0.2]).sum(1) / (2 * 0.05**2))
    Y = np.stack([X[:, 1] + 3 * peak, X[:, 1] - X[:, 0]], axis=1)
    for seed in range(3):
        study = Study(X, 2, 0.1, noise_std=0, seed=seed)
        run(study, Y.__getitem__)
        assert score(Y, study.result().pareto, 0.1).cover


def test_features_that_predict_nothing_do_not_mislead():
    X, Y = arc(60)
    study = Study(np.random.default_rng(1).permutation(X), 2, 0.1, noise_std=0, seed=0)
    assert len(run(study, Y.__getitem__)) >= 55
    assert score(Y, study.result().pareto, 0.1).cover
