"""Arms that fail, and outages in which all do."""

import numpy as np
import pytest

from botorch_vecopt import PSIPS, Challenger, PaVeBa, PaVeBaIH, Study, score
from tests.helpers import arc, noisy, run

X, Y = arc(40)
BEST = int(Y.sum(1).argmax())


def failing(evaluate, fails):
    """``fails(call, arm)`` says which evaluations give nothing."""
    calls = iter(range(10**6))
    return lambda arms: np.where([[fails(next(calls), arm)] for arm in arms], np.nan, evaluate(arms))


@pytest.mark.parametrize("algorithm", [Challenger(), PSIPS(), PaVeBa(), PaVeBaIH()], ids=repr)
@pytest.mark.parametrize("pool", [len(X), X], ids=["independent", "features"])
@pytest.mark.parametrize("q", [1, 4])
def test_an_arm_that_keeps_failing_is_set_aside_and_named(algorithm, pool, q):
    study = Study(pool, 2, 0.1, algorithm=algorithm, noise_std=0, seed=0)
    asked = run(study, failing(Y.__getitem__, lambda _, arm: arm == BEST), q)
    result = study.result()
    assert result.certified
    if BEST in asked:
        assert result.failed.tolist() == [BEST] and f"arm {BEST}," in result.reason
        assert BEST not in result.pareto and 4 <= asked.count(BEST) <= 5


@pytest.mark.parametrize("noise", [0, 0.05])
@pytest.mark.parametrize("pool", [len(X), X], ids=["independent", "features"])
@pytest.mark.parametrize(("start", "length"), [(0, 30), (10, 30), (27, 30), (39, 30), (39, 3), (39, 5)])
def test_an_outage_sets_nothing_aside(noise, pool, start, length):
    study = Study(pool, 2, 0.1, noise_std=noise, seed=0)
    run(study, failing(noisy(Y, noise), lambda call, _: start <= call < start + length), 1)
    result = study.result()
    assert result.certified and not len(result.failed) and score(Y, result.pareto, 0.1).cover


def test_a_success_brings_a_set_aside_arm_back():
    study = Study(40, 2, 0.1, noise_std=0, seed=0)
    run(study, failing(Y.__getitem__, lambda _, arm: arm == BEST))
    assert study.result().failed.tolist() == [BEST]
    study.tell([BEST], Y[BEST])
    assert BEST in study.result().pareto and not len(study.result().failed)


def test_an_instrument_that_is_down_sets_nothing_aside():
    study, calls = Study(4, 2, 0.1, noise_std=0, seed=0), iter(range(1000))
    run(
        study,
        lambda arms: np.array([Y[arm] * [1, np.nan if 2 <= next(calls) < 60 else 1] for arm in arms]),
        1,
    )
    assert study.result().certified and not len(study.result().failed)


@pytest.mark.parametrize("pool", [3, X[:3]])
def test_when_everything_fails_the_study_ends_until_something_succeeds(pool):
    study = Study(pool, 2, 0.1, noise_std=0, seed=0)
    run(study, lambda arms: np.full((len(arms), 2), np.nan))
    assert study.result().reason == "Not certified: every arm failed." and not len(study.result().failed)
    study.tell([0], Y[0])
    run(study, Y.__getitem__)
    assert study.result().certified and score(Y[:3], study.result().pareto, 0.1).cover
