"""Every algorithm through every front door."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest
import torch
from ax.api.client import Client
from ax.api.configs import RangeParameterConfig
from ax.exceptions.core import OptimizationComplete

from botorch_vecopt import (
    PSIPS,
    Challenger,
    Cone,
    LMCModel,
    ParetoSetSampling,
    PaVeBa,
    PaVeBaDE,
    PaVeBaIH,
    Study,
    score,
)
from botorch_vecopt.ax import ParetoSetStrategy, get_result
from tests.helpers import arc, noisy, run, tensor

X, TRUTH = arc(24, seed=3)
NOISE, EPSILON = 0.02, 0.15
CERTIFIED = [Challenger(), PSIPS(), PaVeBa(), PaVeBaIH(), PaVeBaDE()]


def through_study(evaluate, q, **settings):
    study = Study(X, 2, noise_std=NOISE, **settings)
    run(study, evaluate, q)
    assert not len(study.ask(q))
    return study.result()


def through_botorch(evaluate, q, **settings):
    def model():
        return LMCModel(
            tensor(X[arms]), tensor(Y), torch.full(Y.shape, NOISE**2, dtype=torch.float64), num_latents=0
        )

    arms = np.arange(12)
    Y = evaluate(arms)
    sampler = ParetoSetSampling(model(), **settings)
    while len(points := sampler(tensor(X), num_samples=q)):
        assert len(points) <= q and len(arms) < 500
        new = (points[:, None] == tensor(X)).all(-1).nonzero()[:, 1].numpy()
        arms, Y = np.r_[arms, new], np.r_[Y, evaluate(new)]
        sampler.model = model()
    assert sampler.done
    return sampler.result()


def through_ax(evaluate, q, **settings):
    client = Client()
    client.configure_experiment([RangeParameterConfig(name, (0, 1), "float") for name in "ab"])
    client.configure_optimization("first, second")
    client.set_generation_strategy(
        ParetoSetStrategy(pool=pd.DataFrame(X, columns=["a", "b"]), noise_std=NOISE, **settings)
    )
    with pytest.raises(OptimizationComplete):
        for _ in range(200):
            for index, point in client.get_next_trials(q).items():
                first, second = evaluate(np.flatnonzero(X[:, 0] == point["a"]))[0]
                client.complete_trial(index, {"first": first, "second": second})
    return get_result(client)


DOORS = pytest.mark.parametrize("door", [through_study, through_botorch, through_ax])


@DOORS
@pytest.mark.parametrize("algorithm", CERTIFIED, ids=lambda algorithm: type(algorithm).__name__)
@pytest.mark.parametrize(
    ("cone", "guarantee", "q"),
    [(None, "cover", 3), (Cone.from_angle(60), "cover", 8), (Cone.from_angle(130), "contain", 8)],
    ids=["orthant", "acute", "obtuse"],
)
def test_it_stops_certified_and_right(door, algorithm, cone, guarantee, q):
    settings = {
        "algorithm": algorithm,
        "cone": cone,
        "guarantee": guarantee,
        "epsilon": EPSILON,
        "delta": 0.01,
    }
    result = door(noisy(TRUTH, NOISE), q, seed=0, **settings)
    assert result.certified and result.reason.startswith("Certified")
    assert getattr(score(TRUTH, result.pareto, EPSILON, cone), guarantee)
    # The stated figures are checked against draws of our own from the stated intervals, which are 99% ones.
    frame = result.to_frame()
    mean, high = frame.iloc[:, -9:-3:3].to_numpy(), frame.iloc[:, -7:-3:3].to_numpy()
    assert (np.abs(mean - TRUTH) <= high - mean).mean() > 0.85
    draws = np.random.default_rng(0).normal(mean, (high - mean) / 2.576, (30, *mean.shape))
    scores = [score(draw, result.pareto, EPSILON, cone) for draw in draws]
    assert np.mean([getattr(each, guarantee) for each in scores]) >= result.confidence - 0.15
    assert np.median([each.error for each in scores]) * EPSILON <= result.achieved_epsilon.iloc[0]
    assert result.to_frame()["evaluations"].sum() == result.num_evaluations


@DOORS
@pytest.mark.parametrize("kind", [PaVeBa, PaVeBaIH, PaVeBaDE])
def test_paper_settings_say_that_they_are_not_certified(door, kind):
    result = door(noisy(TRUTH, NOISE), 8, algorithm=kind.paper(), epsilon=EPSILON, seed=0)
    assert not result.certified and "no guarantee" in result.reason
    assert score(TRUTH, result.pareto, EPSILON).f1 > 0.7


@pytest.mark.parametrize("algorithm", CERTIFIED, ids=repr)
@pytest.mark.parametrize("noise", [0, 0.1, None])
def test_exact_set_of_independent_arms(algorithm, noise):
    means = np.array([[2.0, 0, 1], [0, 2, 0], [1, 1, 2], [-1, -1, -1], [0.4, 0.3, 1]])
    study = Study(5, 3, 0, algorithm=algorithm, noise_std=noise, seed=0)
    asked = run(study, noisy(means, 0.1 if noise is None else noise))
    assert study.result().certified and study.result().pareto.tolist() == [0, 1, 2]
    assert noise != 0 or sorted(asked) == list(range(5))


@pytest.mark.parametrize("algorithm", CERTIFIED, ids=repr)
def test_without_noise_no_arm_is_evaluated_twice(algorithm):
    features, values = arc(80)
    study = Study(features, 2, 0.05, algorithm=algorithm, noise_std=0, seed=0)
    asked = run(study, values.__getitem__, 3)
    assert len(asked) == len(set(asked))
    assert study.result().certified and score(values, study.result().pareto, 0.05).cover


@pytest.mark.parametrize("algorithm", CERTIFIED, ids=repr)
def test_units_and_offsets_change_nothing(algorithm):
    def outcome(scale, offset):
        cone = Cone(Cone.from_angle(110).W.numpy() / scale)
        study = Study(X, 2, EPSILON * scale, cone, algorithm=algorithm, noise_std=NOISE * scale, seed=0)
        evaluate = noisy(TRUTH, NOISE)
        return run(study, lambda arms: evaluate(arms) * scale + offset), study.result().pareto.tolist()

    assert outcome(np.ones(2), 0) == outcome(np.array([1e-5, 3e4]), np.array([2, -1e6]))


@pytest.mark.parametrize("algorithm", CERTIFIED, ids=repr)
def test_tensors_follow_the_pools_device(algorithm):
    """With another default device, a tensor made without regard to the pool's would raise."""
    pool = tensor(X).to("cuda" if torch.cuda.is_available() else "cpu")
    with torch.device("meta"):
        study = Study(pool, 2, EPSILON, Cone.from_angle(70), algorithm=algorithm, noise_std=NOISE, seed=0)
        run(study, noisy(TRUTH, NOISE), 8)
        assert study.result().certified


@dataclass(frozen=True)
class Cycling(Challenger):
    """A user's own algorithm: the least evaluated arms first."""

    stride: int = 1

    def propose(self, decision, context, count):
        arms = np.flatnonzero(context.available)[:: self.stride]
        return decision.state, [(int(arm), None) for arm in arms[context.counts[arms].argsort()[:count]]]


@DOORS
def test_a_users_own_algorithm_needs_no_registration(door, tmp_path):
    result = door(noisy(TRUTH, NOISE), 8, algorithm=Cycling(), epsilon=EPSILON, seed=0)
    assert result.certified and np.ptp(result.to_frame()["evaluations"]) <= 2
    Study(X, 2, algorithm=Cycling(stride=2)).save(tmp_path / "study")
    assert Study.load(tmp_path / "study")._engine.run.algorithm == Cycling(stride=2)
