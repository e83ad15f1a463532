import numpy as np
import pytest
import torch

from benchmarks.tables import CONES, PAPER
from botorch_vecopt import Cone, score
from botorch_vecopt.order.pareto import nondominated, weakly_above


@pytest.mark.parametrize("facets", [1, 2, 3, 6])
@pytest.mark.parametrize("count", [1, 20, 70])
@pytest.mark.parametrize("tied", [False, True])
def test_filter_agrees_with_the_definition(facets, count, tied):
    Z = np.random.default_rng(count).standard_normal((3, count, facets))
    Z = Z.round() if tied else Z
    slow = [[not any((b >= a).all() and (b > a).any() for b in table) for a in table] for table in Z]
    assert nondominated(torch.as_tensor(Z)).tolist() == slow


def test_the_49_published_sets(read):
    published = read("paveba/published_pareto_sets")
    assert len(published) == 49
    for table, name, rows in published.itertuples(index=False):
        Y = read(f"paveba/{PAPER.get(table, table)}").filter(regex="^y")
        if name.endswith("deg"):
            cone = Cone.from_angle(float(name.removesuffix("deg")))
        else:
            cone = Cone(CONES[name]) if name in CONES else Cone.orthant(Y.shape[1])
        # Row 218 of the marine table beats two published rows on three objectives, and ties on the fourth.
        expected = set(map(int, rows.split())) - ({342, 411} if table == "marine" else set())
        assert set(np.flatnonzero(cone.pareto_mask((Y - Y.mean()) / Y.std()))) == expected, (table, name)


@pytest.mark.parametrize(
    ("returned", "f1", "cover", "contain"),
    [
        ([0, 1], 1, True, True),
        ([0, 2], 1, True, False),
        ([0], 2 / 3, False, False),
        ([0, 1, 3], 0.8, False, False),
        ([], 0, False, False),
    ],
)
def test_scores(returned, f1, cover, contain):
    found = score([[1, 0], [0, 1], [-0.05, 0.95], [-1, -1]], returned, 0.1)
    assert (found.f1, found.cover, found.contain) == (pytest.approx(f1), cover, contain)


def test_at_zero_epsilon_only_the_exact_set_succeeds():
    Y = [[1, 0], [1, 0], [1, -1]]
    assert [score(Y, arms, 0).cover for arms in ([0, 1], [0], [0, 1, 2])] == [True, False, False]


@pytest.mark.parametrize("facets", [2, 9, 20])
@pytest.mark.parametrize("strictly", [False, True])
def test_comparisons_agree_with_broadcasting(facets, strictly):
    generator = torch.Generator().manual_seed(facets)
    lower, upper = (torch.randint(30, (3, size, facets), generator=generator).double() for size in (40, 50))
    upper[:, :2] = lower[:, :2] + torch.tensor([[0], [1]])
    gaps = upper[:, None] - lower[:, :, None]
    assert weakly_above(lower, upper, strictly).equal((gaps > 0 if strictly else gaps >= 0).all(-1))
