import copy

import numpy as np
import pytest

from botorch_vecopt import Study
from tests.helpers import arc, noisy, run


@pytest.mark.parametrize("featured", [True, False])
def test_the_range_mostly_holds_the_stop_and_changes_nothing(featured):
    """An 80% range holds fewer than 7 of 12 with a chance of 0.02, and a 40% range with 0.84."""
    held = 0
    for seed in range(12):
        X, Y = arc(25, seed)
        study = Study(X if featured else 25, 2, 0.1, noise_std=0.15, seed=seed)
        run(study, evaluate := noisy(Y, 0.15, seed), until=30)
        twin, start, (low, high) = copy.deepcopy(study), study.num_evaluations, study.forecast()
        arms = twin.ask(4)
        assert study.ask(4).tolist() == arms.tolist()
        study.tell(arms, evaluate(arms))
        run(study, evaluate)
        held += low <= study.num_evaluations - start <= high
        assert study.forecast() == (0, 0)
    assert held >= 7


def test_it_looks_past_the_budget_and_grows_as_epsilon_shrinks():
    X, Y = arc(25)
    study = Study(X, 2, 0.2, noise_std=0.3, max_evaluations=30, seed=0)
    run(study, noisy(Y, 0.3))
    coarse = study.forecast()
    study.revise(epsilon=0.02)
    assert 1 <= coarse[0] < study.forecast()[0]


def test_without_noise_it_is_at_most_the_rest_of_a_rough_pool():
    generator = np.random.default_rng(0)
    X, Y = generator.random((900, 6)), generator.standard_normal((900, 2))
    study = Study(X, 2, 0.05, noise_std=0, seed=0)
    study.tell(np.arange(150), Y[:150])
    low, high = study.forecast()
    assert 100 < low <= high <= 750  # Nothing predicts these values, so most arms must be seen.


def test_it_needs_the_initial_design():
    with pytest.raises(ValueError, match="initial design"):
        Study(arc()[0], 2, 0.1).forecast()
