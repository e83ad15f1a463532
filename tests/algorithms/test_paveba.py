import numpy as np
import pytest
import torch

from botorch_vecopt import Cone, PaVeBa, PaVeBaIH, Study, score
from botorch_vecopt.algorithms.elimination import Sets, _first_above, eliminate
from botorch_vecopt.order.geometry import Geometry
from botorch_vecopt.regions.pairs import Pairs, may_lead
from botorch_vecopt.regions.shapes import Balls, Boxes
from tests.helpers import arc, noisy, random_cone, run, tensor


@pytest.mark.parametrize("shape", [Balls, Boxes])
@pytest.mark.parametrize("count", [12, 400])
def test_a_round_equals_the_papers_loops_over_all_pairs(shape, count):
    generator = np.random.default_rng(count)
    geometry = Geometry(random_cone(generator, 3).W)
    centres = generator.standard_normal((count, 3))
    centres -= 0.9 * centres.mean(1, keepdims=True)
    regions = shape(tensor(centres), tensor(0.1 * generator.random((count, 3)[: 1 + (shape is Boxes)])))
    lead, (low, high) = 0.05 * geometry.alpha, regions.bounds(geometry.W)
    x, y = torch.cartesian_prod(*[torch.arange(count)] * 2).T
    leads = (may_lead(regions[x], regions[y], geometry, lead) & (x != y)).view(count, count)
    left = ~(low[None] >= high[:, None]).all(-1).any(1)
    undecided = left & leads[:, left].any(1)
    found = eliminate(Pairs(regions, geometry), Sets.opened(count, low.device), lead)
    assert torch.equal(found.undecided, undecided) and torch.equal(found.accepted, left & ~undecided)
    assert torch.equal(found.useful, left & ~undecided & leads[undecided].any(0))


@pytest.mark.parametrize("strictly", [False, True])
def test_a_long_front_beats_the_arms_that_all_pairs_say_it_does(strictly):
    generator = np.random.default_rng(0)
    high = tensor(generator.multinomial(40, [0.25] * 4, 900))
    low = tensor(generator.multinomial(40, [0.25] * 4, 900) + (generator.random((900, 4)) < 0.05))
    arms, front = torch.arange(100, 900), torch.arange(700)
    beats = (low[None] >= high[:, None]).all(-1) & ((low[None] > high[:, None]).any(-1) | (not strictly))
    beaten, by = _first_above(high, arms, low, front, strictly)
    assert beaten.sort().values.tolist() == arms[beats[arms][:, front].any(1)].tolist()
    assert beats[beaten, by].all() and 0 < len(beaten) < len(arms)


def test_discards_by_slack_do_not_chain():
    steps = np.arange(30)[:, None] * [0.06, -0.05]
    geometry, none = Geometry(torch.eye(2, dtype=torch.float64)), tensor(np.zeros((30, 2)))
    pairs = Pairs(Boxes(tensor(steps), none), geometry)
    sets = eliminate(pairs, Sets.opened(30, none.device), 0.1 * geometry.alpha, 0.1 * geometry.distance.axis)
    assert sets.accepted.sum() < 30 and score(steps, sets.accepted.nonzero()[:, 0], 0.1).cover


def test_plain_paveba_asks_no_further_than_its_round():
    study = Study(4, 2, 0.1, algorithm=PaVeBa(), noise_std=1, seed=0)
    for _ in range(3):
        arms = study.ask(100)
        assert sorted(arms) == [0, 1, 2, 3] and not len(study.ask(1))
        study.tell(arms, np.zeros((4, 2)))


@pytest.mark.parametrize("intersect", [False, True])
def test_the_theorem_certifies_definition_1(intersect):
    means, cone = arc(5)[1], Cone.from_angle(120)
    study = Study(5, 2, 0.3, cone, algorithm=PaVeBa(intersect=intersect), noise_std=0.05, seed=0)
    run(study, noisy(means, 0.05), 5)
    assert "theorem" in study.result().reason and score(means, study.result().pareto, 0.3, cone).contain


def test_batches_take_the_largest_traces_and_count_pending_arms():
    study = Study(3, 2, 0.01, algorithm=PaVeBaIH(), noise_std=1, seed=0)
    study.tell([0] + [1] * 3 + [2] * 9, np.zeros((13, 2)))
    assert study.ask(2).tolist() == [0, 0]
    assert sorted(study.ask(2)) == [0, 1]
