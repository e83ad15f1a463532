"""Whether a certificate may speak for a whole space."""

import numpy as np
import pytest

from botorch_vecopt import Space, Study
from tests.helpers import run

PLANE = Space({"a": (0, 1), "b": (0, 1)})


def finished(ripple, seed=0):
    study = Study(PLANE, ["-loss"], 0.02, noise_std=0, seed=seed)

    def loss(arms):
        points = study.pool.to_numpy()[arms]
        return ((points - 0.4) ** 2).sum(1) + ripple * np.sin(90 * points).prod(1)

    run(study, loss)
    return study.result()


def test_a_smooth_bowl_is_certified_and_each_figure_names_its_rivals():
    result = finished(0)
    assert result.certified and result.num_evaluations < 100
    rivals = f"the {len(result.to_frame())} points considered (not the whole space)"
    assert repr(result).count(rivals) == 2


@pytest.mark.parametrize("seed", range(2))
def test_a_rough_bowl_ends_by_itself_uncertified_and_says_why(seed):
    result = finished(0.04, seed)
    assert not result.certified and result.num_evaluations < 1000
    assert "the search finds nothing more" in result.reason and "between close points" in result.reason


def test_results_from_one_corner_certify_nothing():
    study = Study(Space(dict.fromkeys("abcd", (0, 1))), ["y"], 0.1, noise_std=0, seed=0)
    points = 0.3 * np.random.default_rng(0).random((60, 4))
    arms = study.add_arms([dict(zip("abcd", point, strict=True)) for point in points])
    study.tell(arms, np.exp(-30 * ((points - 0.15) ** 2).sum(1)))
    asked = study.ask(8)
    assert not study.done and study.pool.iloc[asked].to_numpy().max() > 0.6
