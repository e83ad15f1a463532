"""Short lists, the regret guarantee, and what a result says."""

import itertools
import pickle

import numpy as np
import pandas as pd
import pytest

from benchmarks.regret import case_named, stop_run, true_regret, weightings
from botorch_vecopt import PSIPS, Challenger, Cone, ParetoSetSampling, PaVeBa, PaVeBaIH, Study
from tests.helpers import arc, assert_calibrated, noisy, run, tensor
from tests.surrogates.test_beliefs import X as CANDIDATES
from tests.test_generation import exact

CONE = Cone.from_tradeoffs({(0, 1): (0.5, 2)})


def known(values, epsilon=0.1, **settings):
    study = Study(len(values), settings.pop("objectives", 2), epsilon, noise_std=0, seed=0, **settings)
    study.tell(np.arange(len(values)), values)
    return study.result()


@pytest.mark.parametrize("cone", [Cone.orthant(2), CONE], ids=["orthant", "trade-offs"])
@pytest.mark.parametrize(("seed", "size"), list(itertools.product(range(3), (1, 2, 3))))
def test_with_known_values_the_regret_is_the_definitions_and_near_the_least(cone, seed, size):
    values, epsilon = arc(14, seed)[1], np.array([0.1, 0.2])
    sums = values @ weightings(cone, epsilon).T

    def regret(arms):
        return (sums.max(0) - sums[list(arms)].max(0)).mean()

    listed = known(values, epsilon, cone=cone).shortlist(size)
    assert 1 <= len(listed.arms) <= size
    assert [listed.regret, listed.regret_bound] == pytest.approx([regret(listed.arms)] * 2, 0.05, 0.01)
    assert listed.regret <= 1.3 * min(map(regret, itertools.combinations(range(14), size))) + 0.02
    np.testing.assert_allclose(listed.in_units["regret"], listed.regret * epsilon)


def test_the_stated_regret_of_two_noisy_arms_is_the_normal_loss():
    """The two means tie, each with an error of 1, so the loss is the positive part of N(0, 2)."""
    study = Study(2, 1, 1.0, noise_std=1, seed=0)
    study.tell([0, 1], [[5.0], [5.0]])
    listed = study.result().shortlist()
    assert listed.regret == pytest.approx(1 / np.sqrt(np.pi), rel=0.2)
    assert listed.regret_bound == pytest.approx(1.645 * np.sqrt(2), rel=0.2)


@pytest.mark.parametrize(
    ("weights", "arm"), [({"gain": 1}, 0), ({"cost": 1}, 2), ({"cost": -1, "gain": 1}, 1), ([1, 1], 1)]
)
def test_one_weighting_takes_one_arm(weights, arm):
    listed = known([[10, 9], [8, 3], [1, 1]], objectives=["gain", "-cost"]).shortlist(weights=weights)
    assert listed.arms.tolist() == [arm] and listed.regret == pytest.approx(0, abs=1e-9)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [({"k": 0}, "k must"), ({"weights": [0, 0]}, "not all 0"), ({"weights": {"z": 1}}, "'z'")],
)
def test_a_bad_request_names_its_cause(arguments, message):
    with pytest.raises(ValueError, match=message):
        known(np.eye(2)).shortlist(**arguments)


def test_what_cannot_give_a_regret_says_so():
    with pytest.raises(ValueError, match="epsilon > 0"):
        known(np.eye(2), 0).shortlist()
    with pytest.raises(ValueError, match="epsilon > 0"):
        Study(2, 2, 0, guarantee="regret")
    for algorithm in (PaVeBa(), PaVeBaIH()):
        with pytest.raises(ValueError, match="regret"):
            Study(arc()[0], 2, 0.1, guarantee="regret", algorithm=algorithm)


def test_only_likely_feasible_arms_are_listed():
    study = Study(3, ["a"], 0.1, constraints=["c <= 1"], noise_std={"a": 0, "c": 0.2}, seed=0)
    study.tell([0, 1, 2], [[3, 2.0], [2, 0.9], [1, 0.0]])
    listed = study.result().shortlist()
    assert listed.arms.tolist() == [1] and "feasible" in repr(listed)
    assert 0.6 < listed.to_frame()["feasible_probability"].item() < 0.95


@pytest.mark.parametrize("algorithm", [Challenger(), PSIPS()], ids=repr)
def test_the_regret_certificate_is_right_and_comes_sooner(algorithm):
    X, Y = arc(150)
    results = {}
    for guarantee in ("regret", "cover"):
        study = Study(X, 2, 0.1, algorithm=algorithm, guarantee=guarantee, noise_std=0.15, seed=0)
        run(study, noisy(Y, 0.15))
        results[guarantee] = study.result()
    result, weights = results["regret"], weightings(Cone.orthant(2), np.full(2, 0.1))
    frame = result.to_frame().iloc[result.pareto]
    taken = result.pareto[(frame[["y0", "y1"]].to_numpy() @ weights.T).argmax(0)]
    assert result.certified and frame["evaluations"].all()
    assert ((Y @ weights.T).max(0) - (Y[taken] * weights).sum(1)).mean() <= 1
    assert result.num_evaluations < results["cover"].num_evaluations


def test_the_regret_certificate_on_generated_tables():
    """At most 4 of 18 may be wrong."""
    families = ["own_effects", "constraints", "failing_regions"]
    runs = pd.DataFrame([stop_run(seed, family) for family in families for seed in range(6)])
    assert runs["certified"].all()
    assert_calibrated(~runs["right"])


def test_the_bound_holds_at_a_budget():
    """It may miss in at most 4 of 24 runs."""
    missed = []
    for seed in range(24):
        case = case_named("own_effects", seed, "orthant")
        run(study := case.study(seed), lambda arms, case=case: case.measure(arms)[0], until=30)
        listed = study.result().shortlist()
        regret = true_regret(case, listed.arms, listed.to_frame()[["a", "b"]].to_numpy())
        missed.append(regret > listed.regret_bound)
    assert_calibrated(missed)


def test_the_sampler_lists_rows_that_the_model_was_trained_on():

    sampler = ParetoSetSampling(exact(slice(12)), epsilon=0.01, guarantee="regret", seed=0)
    assert len(sampler(CANDIDATES, 2)) == 2
    listed, (low, high) = sampler.result().shortlist(), sampler.forecast()
    assert set(listed.arms) <= set(range(12)) and 0 < listed.regret < listed.regret_bound
    assert 1 <= low <= high < np.inf


def test_the_printout_leads_with_the_list_and_survives_pickling():
    X, Y = arc(200)
    pool = pd.DataFrame({"angle": X[:, 0], "<b>radius": X[:, 1]})
    study = Study(pool, ["p", "q"], 0.02, noise_std=0.05, max_evaluations=14, seed=0)
    run(study, noisy(Y, 0.05))
    result = study.result()
    lines = repr(result).splitlines()
    assert lines[0] == "Short list after 14 evaluations (with 95% intervals):"
    assert lines[1].split() == ["angle", "<b>radius", "p", "q", "evaluations"]
    assert lines[2].startswith(f"arm {result.shortlist().arms[0]} ") and "raise max_evaluations" in lines[-1]
    assert ("never evaluated" in repr(result)) and "<b>" not in result._repr_html_()
    assert repr(pickle.loads(pickle.dumps(result))) == repr(result)


def test_a_result_lists_the_run_as_it_was():
    X, Y = arc(60)
    study = Study(X, 2, 0.05, noise_std=0.05, seed=0)
    run(study, noisy(Y, 0.05), until=12)
    read, unread = study.result(), study.result()
    regret = read.shortlist().regret
    run(study, noisy(Y, 0.05), until=40)
    assert unread.shortlist().regret == regret > study.result().shortlist().regret


@pytest.mark.parametrize("seed", range(3))
def test_an_early_answer_on_a_rough_table_is_not_empty_and_its_chances_are_not_junk(seed):
    generator = np.random.default_rng(seed)
    pool = pd.DataFrame(itertools.product("abcdefgh", repeat=3), columns=list("xyz"))
    values = generator.exponential(size=(len(pool), 3)) ** 2
    study = Study(pool, 3, 0.1, noise_std=0, max_evaluations=48, seed=seed)
    run(study, lambda arms: values[arms], q=12)
    frame = study.result().to_frame()
    assert frame["evaluations"][study.result().pareto].any()
    assert frame["pareto_probability"][frame["evaluations"] == 0].max() < 0.6
    assert "Tied" not in study.result().reason


def test_the_chance_of_being_optimal_is_that_of_plain_draws():
    means = np.array([[0, 0.3], [0.2, 0], [-0.2, -0.2], [-1, 1], [-3, -3]])
    study = Study(5, 2, 0.1, noise_std=0.3, seed=0)
    study.tell(np.arange(5), means)
    draws = means + 0.3 * np.random.default_rng(0).standard_normal((3000, 5, 2))
    expected = np.mean([Cone.orthant(2).pareto_mask(tensor(draw)).numpy() for draw in draws], axis=0)
    np.testing.assert_allclose(study.result().to_frame()["pareto_probability"], expected, atol=0.06)


def test_a_run_that_has_hardly_begun_promises_nothing():
    X, Y = arc()
    study = Study(X, 2, 0.1, noise_std=0.01, seed=0)
    study.tell([0, 1], np.full((2, 2), np.nan))
    assert "no evaluated arm has a value of every metric" in repr(study.result())
    study.tell([2, 2, 3], Y[[2, 2, 3]])
    listed = study.result().shortlist()
    assert set(listed.arms) <= {2, 3} and listed.regret == listed.regret_bound == np.inf
    assert "too early" in repr(listed) and "take the short list" not in repr(study.result())


def test_a_front_too_fine_for_any_list_says_so():
    angles = np.linspace(0, np.pi / 2, 40)
    study = Study(40, 2, 1e-5, guarantee="regret", noise_std=0, seed=0)
    run(study, lambda arms: np.c_[np.cos(angles), np.sin(angles)][arms])
    assert "12 arms may be too few" in repr(study.result()) and "Tied" not in study.result().reason
    assert study.forecast() == (np.inf, np.inf)


def test_the_default_list_is_the_certified_one():
    angles = np.linspace(0, np.pi / 2, 40)
    result = known(np.c_[np.cos(angles), np.sin(angles)], 0.003, guarantee="regret")
    assert result.certified and len(result.pareto) > 3
    assert sorted(result.shortlist().arms) == result.pareto.tolist() and result.shortlist().regret <= 1
