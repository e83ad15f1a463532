"""Allowances widen, and never reweight."""

import re

import numpy as np
import pytest

from botorch_vecopt import Study
from tests.helpers import run

X = np.linspace(0, 1, 30)[:, None]
YIELDS = 20 + 79.8 * np.exp(-60 * (X[:, 0] - 20 / 29) ** 2)


def told(pool, **settings):
    generator = np.random.default_rng(0)
    arms = np.r_[np.arange(0, 30, 2), np.arange(0, 30, 4)]
    study = Study(pool, ["yield"], 2, seed=0, **settings)
    study.tell(arms, generator.normal(YIELDS[arms], 0.5).clip(0, 100))
    return study


@pytest.mark.parametrize("pool", [30, X], ids=["independent", "smooth"])
def test_bounds_move_no_measured_estimate_and_hold_every_interval(pool):
    free = told(pool).result().to_frame()
    bounded = told(pool, bounds={"yield": (0, 100)}).result().to_frame()
    measured = free["evaluations"] > 0
    np.testing.assert_allclose(bounded["yield"][measured], free["yield"][measured], atol=0.5)
    assert bounded.loc[20, "yield"] == pytest.approx(99.8, abs=1) and bounded.loc[20, "yield_low"] > 96
    assert free["yield_high"].max() > 100 >= bounded["yield_high"].max()


def test_a_printed_interval_stays_within_the_bounds():
    assert re.search(r"arm 20 .* \(9\d\.\d+ to 100\)", repr(told(X, bounds={"yield": (0, 100)}).result()))


@pytest.mark.parametrize("places", [[1], [1, 6], [0, 2, 4]])
def test_frequent_divergences_stay_in_their_arms_mean(places):
    arms = np.r_[np.arange(60) % 30, [29] * 6]
    losses = np.random.default_rng(0).normal(0.5 - 0.3 * X[arms, 0], 0.01)
    losses[np.flatnonzero(arms == 29)[places]] = 5
    study = Study(X, ["-loss"], 0.05, seed=0)
    study.tell(arms, losses)
    assert study.result().to_frame().loc[29, "loss"] == pytest.approx(losses[arms == 29].mean(), abs=0.05)
    assert not study.done and "rare extremes of ['loss']" in study.result().reason


def test_an_arm_that_diverged_twice_is_not_taken_as_always_bad():
    generator = np.random.default_rng(0)
    study = Study(X, ["-loss"], 0.05, seed=0)
    study.tell([15, 15], [5.0, 5.0])
    asked = run(study, lambda arms: generator.normal(0.5 - 0.3 * X[arms, 0], 0.01), until=120)
    assert 15 in asked and not study.done


def test_an_arm_that_jumped_keeps_its_mean_and_its_neighbours_keep_theirs():
    arms = np.arange(300) % 30
    values = np.random.default_rng(0).normal(0.9 + 0.02 * X[arms, 0], 0.002)
    values[29] = 0.1
    study = Study(X, ["accuracy"], 0.01, seed=0)
    study.tell(arms, values)
    frame = study.result().to_frame()
    assert frame.loc[29, "accuracy"] == pytest.approx(values[29::30].mean(), abs=0.003)
    assert frame.loc[29, "accuracy_high"] > 0.91
    np.testing.assert_allclose(frame["accuracy"][:29], 0.9 + 0.02 * X[:29, 0], atol=0.003)
    assert not study.done


@pytest.mark.parametrize(
    ("settings", "named"),
    [
        ({}, True),
        ({"bounds": {"a": (None, 2)}}, True),
        ({"bounds": {"a": (-1, None)}}, False),
        ({"noise_std": 0.01}, False),
    ],
)
def test_a_certificate_names_the_disaster_that_it_cannot_see(settings, named):
    generator = np.random.default_rng(0)
    study = Study(3, ["a"], 0.1, seed=0, **settings)
    run(study, lambda arms: generator.normal(arms / 2, 0.01))
    result = study.result()
    warning = f"if it strikes under 1 in {result.num_evaluations / 2.9957:.0f} evaluations"
    assert result.certified and (warning in repr(result)) == named == ("disaster" in result.reason)
