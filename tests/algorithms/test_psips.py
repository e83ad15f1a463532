import numpy as np
import pandas as pd
import pytest

from botorch_vecopt import PSIPS, Challenger, Cone, Study, score
from botorch_vecopt.algorithms.psips import _hedge, _mixability_gap
from tests.helpers import arc, noisy, run


def test_adahedge_keeps_its_regret_bound():
    gains = np.random.default_rng(0).random((500, 4)) * [1, 0.9, 0.5, 0.5]
    totals, gap, earned = np.zeros(4), 0.0, 0.0
    for row in gains:
        earned += _hedge(totals, gap) @ row
        totals, gap = totals + row, gap + _mixability_gap(totals, gap, row)
    assert totals.max() - earned <= 2 * gap <= 2 * np.sqrt(500 * np.log(4))


def test_linear_means_are_ranked_from_few_arms():
    X = np.random.default_rng(0).integers(0, 5, (200, 3))
    X = np.unique(X, axis=0)
    means = 100 + X @ np.array([[1, -1], [0.5, 0.7], [-0.3, -0.6]])
    study = Study(X, 2, 0, algorithm=PSIPS(linear=True), noise_std=0.05, seed=0)
    asked = run(study, noisy(means, 0.05))
    assert len(set(asked)) < len(X) / 2
    assert study.result().pareto.tolist() == np.flatnonzero(Cone.orthant(2).pareto_mask(means)).tolist()


@pytest.mark.parametrize("algorithm", [PSIPS(linear=True), PSIPS(), Challenger()], ids=repr)
def test_targets_are_ranked_without_being_evaluated(algorithm):
    pool, targets, weights = arc(60)[0], arc(9, seed=1)[0], np.array([[1, -1], [0.5, 0.7]])
    study = Study(pool, 2, 0.1, algorithm=algorithm, noise_std=0.02, targets=targets, seed=0)
    run(study, noisy(pool @ weights, 0.02))
    result = study.result()
    assert result.certified and score(targets @ weights, result.pareto, 0.1).cover
    assert result.to_frame()["evaluations"].tolist() == [0] * 9


def test_a_concentrated_posterior_still_gives_a_proposal():
    study = Study(3, 2, 0, algorithm=PSIPS(), noise_std=1e-9, delta=1e-12, seed=0)
    run(study, noisy(np.array([[1.0, 0], [0, 1], [-1, -1]]), 1e-9))
    assert study.result().certified and study.result().pareto.tolist() == [0, 1]


def test_a_category_too_large_for_a_linear_model_is_refused():
    pool = pd.DataFrame({"kind": [f"k{number % 3000}" for number in range(6000)]})
    with pytest.raises(ValueError, match="1,024 features at most"):
        Study(pool, 2, algorithm=PSIPS(linear=True))
