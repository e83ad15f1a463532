from itertools import combinations_with_replacement

import numpy as np
import pandas as pd
import pytest

from botorch_vecopt import PSIPS, Challenger, PaVeBaIH, Study
from botorch_vecopt.engine.coverage import covering
from tests.helpers import run

GRID = pd.MultiIndex.from_product([list("ABCDEF"), list("wxyz"), range(60, 135, 15)]).to_frame(index=False)
GRID.columns = ["ligand", "base", "heat"]
FLAT = 50 + 3 * GRID["ligand"].factorize()[0] + 2 * GRID["base"].factorize()[0] + GRID["heat"] / 10


def held(rows, pairs):
    columns = range(rows.shape[1])
    groups = list(combinations_with_replacement(columns, 2 if pairs else 1))
    return {(group, tuple(row[list(group)])) for row in rows for group in groups}


@pytest.mark.parametrize("pairs", [False, True])
@pytest.mark.parametrize("seed", range(8))
def test_each_pick_adds_something_and_nothing_is_left_out(seed, pairs):
    generator = np.random.default_rng(seed)
    levels = generator.integers(generator.integers(2, 7), size=(80, generator.integers(1, 6)))
    covered, candidates = np.split(generator.permutation(80)[:60], [seed])
    picks = covering(levels, covered, candidates, pairs, limit=1000)
    seen = held(levels[covered], pairs)
    for pick in picks:
        assert pick in candidates and held(levels[[pick]], pairs) - seen
        seen |= held(levels[[pick]], pairs)
    assert held(levels[candidates], pairs) <= seen


@pytest.mark.parametrize("guarantee", ["cover", "regret"])
@pytest.mark.parametrize("algorithm", [Challenger(), PSIPS(), PaVeBaIH()], ids=repr)
def test_a_certificate_has_seen_each_pair_of_levels(algorithm, guarantee):
    if guarantee == "regret" and isinstance(algorithm, PaVeBaIH):
        guarantee = "contain"
    values = FLAT + 40 * ((GRID["ligand"] == "A") & (GRID["base"] == "w"))
    study = Study(GRID, 1, 3, algorithm=algorithm, guarantee=guarantee, noise_std=0, seed=0)
    asked = run(study, lambda arms: values.to_numpy()[arms])
    assert held(GRID.to_numpy()[asked], True) == held(GRID.to_numpy(), True)
    assert study.result().certified and values[study.result().pareto].min() >= values.max() - 3


def test_pairs_that_may_not_be_proposed_or_cannot_win_are_not_asked_for():
    pool = GRID.assign(price=np.where(GRID["ligand"] == "B", 99, 1))
    values = np.minimum(FLAT.to_numpy() + 20, 100)
    study = Study(pool, ["y", "-price"], [3, 1], known=["price"], bounds={"y": (0, 100)}, noise_std=0, seed=0)
    study.exclude(GRID["ligand"] == "A")
    tried = GRID.iloc[run(study, lambda arms: values[arms])]
    assert study.result().certified and "A" not in set(tried["ligand"])
    assert held(tried.to_numpy(), True) < held(GRID[GRID["ligand"] != "A"].to_numpy(), True)


def test_a_confident_model_says_that_it_has_pairs_to_try():
    tried = np.flatnonzero((GRID["ligand"] != "A") | (GRID["base"] != "w"))
    study = Study(GRID, 1, 3, noise_std=0, seed=0)
    study.tell(tried, FLAT.to_numpy()[tried])
    assert not study.result().certified and "untried pairs of levels" in study.result().reason
