"""What really happens in an experiment."""

import numpy as np
import pandas as pd
import pytest

from botorch_vecopt import PSIPS, Cone, PaVeBa, Study, score
from tests.helpers import arc, noisy, run

X, Y = arc(50)


def right(study, values=Y, epsilon=0.1, cone=None):
    result = study.result()
    return result.certified and score(values, result.pareto, epsilon, cone).cover


def test_five_separated_designs_stop_and_say_why():
    means = np.array([[4.0, 0], [0, 4], [3, 3], [1, 1], [-2, -2]])
    study = Study(pd.DataFrame({"design": list("abcde")}), 2, seed=0)
    run(study, noisy(means, 0.1), 1)
    assert study.result().pareto.tolist() == [0, 1, 2] and study.num_evaluations < 40
    assert "Certified under the posterior" in repr(study.result())


def test_equal_designs_certify_at_a_positive_epsilon():
    study = Study(2, 2, 0.1, noise_std=0.1, seed=0)
    run(study, noisy(np.ones((2, 2)), 0.1))
    assert right(study, np.ones((2, 2)))


def test_a_tradeoff_leaves_only_the_first_outcome():
    study = Study(3, 2, 0.05, Cone.from_tradeoffs({(0, 1): (2, 4)}), noise_std=0.02, seed=0)
    run(study, noisy(np.array([[1, 0], [0, 1], [0.6, 0.6]]), 0.02))
    assert study.result().pareto.tolist() == [0]


def test_off_grid_rows_with_duplicates_and_a_constant_column():
    rows = np.r_[:25, :5]
    study = Study(pd.DataFrame({"a": X[rows, 0], "b": X[rows, 1], "c": 7}), 2, 0.1, noise_std=0.03, seed=0)
    assert set(run(study, noisy(Y[rows], 0.03))) <= set(range(30))
    assert right(study, Y[rows])


def test_earlier_results_with_gaps_are_all_used():
    earlier, study = Y[:9].copy(), Study(X, ["a", "b"], 0.1, noise_std=0.001, seed=0)
    earlier[6:, 1] = np.nan
    earlier[8, 0] += 1
    study.tell(range(9), earlier)
    frame = study.result().to_frame()
    assert study.num_evaluations == 9 and frame["evaluations"][:9].tolist() == [1] * 9
    np.testing.assert_allclose(frame["a"][:9], earlier[:, 0], atol=0.01)


def test_a_deterministic_objective_is_recognised_beside_a_noisy_one():
    study = Study(X, 2, 0.1, seed=0)
    asked = run(study, noisy(Y, [0.05, 0]))
    widths = study.result().to_frame().eval("[y0_high - y0_low, y1_high - y1_low]")
    assert right(study) and min(widths[0][asked]) > 0 and max(widths[1][asked]) == 0


def test_standard_errors_weigh_the_values():
    study = Study(2, 2, 0.1, seed=0)
    study.tell([0, 0, 1], [[0, 0], [10, 10], [5, 5]], sem=[[0.01] * 2, [100] * 2, [0.01] * 2])
    assert study.done and study.result().pareto.tolist() == [1]


def test_measurements_favour_the_cheap_metric():
    study, evaluate = Study(X, ["a", "b"], 0.1, noise_std=0.1, costs={"a": 1, "b": 30}, seed=0), noisy(Y, 0.1)
    while not study.done:
        for arm, metric in study.ask_measurements(12):
            study.tell([arm], {metric: evaluate(arm)["ab".index(metric)]})
    counts = study.observations.count()
    assert right(study) and counts["a"] > counts["b"] and not len(study.pending)


@pytest.mark.parametrize("constraint", ["memory <= 50", "a + 2*b >= 4", "b <= 1.5"])
def test_the_answer_is_the_front_of_the_feasible_arms(constraint):
    table = pd.DataFrame({"memory": 100 * X[:, 1], "b": Y[:, 1], "a": Y[:, 0]})
    study = Study(X, ["a", "b"], 1e-4, constraints=[constraint], noise_std=0, seed=0)
    run(study, lambda arms: table.iloc[arms])
    feasible = table.query(constraint)
    assert study.result().certified
    assert (
        study.result().pareto.tolist()
        == feasible.index[Cone.orthant(2).pareto_mask(feasible, ["a", "b"]).numpy()].tolist()
    )


def test_late_results_in_any_order_and_cancelled_arms():
    study, evaluate, generator = (
        Study(X, 2, 0.1, noise_std=0.05, seed=0),
        noisy(Y, 0.05),
        np.random.default_rng(0),
    )
    while not study.done:
        study.ask(8 - len(study.pending))
        waiting = generator.permutation(study.pending)
        study.tell(waiting[:4], evaluate(waiting[:4]))
        study.cancel(waiting[4:5])
        assert sorted(study.pending) == sorted(waiting[5:])
    assert right(study)


def test_a_finished_study_goes_on_with_new_arms_or_another_question():
    study, evaluate, cone = (
        Study(X[:30], 2, 0.3, noise_std=0.05, seed=0),
        noisy(Y, 0.05),
        Cone.from_angle(140),
    )
    run(study, evaluate)
    assert study.add_arms(X[30:]).tolist() == list(range(30, 50))
    run(study, evaluate)
    assert right(study, epsilon=0.3) and study.observations.index.max() >= 30
    study.revise(epsilon=0.05, delta=0.01)
    assert not study.done
    run(study, evaluate)
    assert right(study, epsilon=0.05)
    before = len(study.result().pareto)
    study.revise(cone=cone)
    run(study, evaluate)
    assert right(study, epsilon=0.05, cone=cone) and len(study.result().pareto) < before


def test_epsilon_defaults_to_a_tenth_of_the_interquartile_range():
    study = Study(X, 2, noise_std=0, seed=0)
    design = run(study, Y.__getitem__, 8, until=8)
    run(study, Y.__getitem__)
    np.testing.assert_allclose(
        study.result().epsilon, np.ptp(np.quantile(Y[design], [0.25, 0.75], axis=0), axis=0) / 10
    )


@pytest.mark.parametrize(
    "settings",
    [
        {"algorithm": PaVeBa(), "constraints": ["c <= 1"]},
        {"algorithm": PaVeBa(), "targets": X},
        {"algorithm": PSIPS(), "costs": 1},
    ],
)
def test_an_algorithm_refuses_what_it_lacks(settings):
    with pytest.raises(ValueError, match=r"does not support .* Use Challenger"):
        Study(X, ["a", "b"], **settings)
