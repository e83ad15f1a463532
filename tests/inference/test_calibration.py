"""Certificates on ordinary data. The benchmarks run the same tables many more times."""

import numpy as np
import pandas as pd
import pytest
import torch
from ax.api.configs import RangeParameterConfig
from ax.exceptions.core import OptimizationComplete
from botorch.models import SingleTaskGP
from botorch.posteriors.fully_bayesian import GaussianMixturePosterior

from benchmarks.cases import finished
from benchmarks.families import FAMILIES, family_run
from benchmarks.samples import failing_band, sample_run, trend
from botorch_vecopt import ParetoSetSampling, Study
from botorch_vecopt.ax import get_result
from tests.ax.loop import PLANE, client_for
from tests.helpers import assert_calibrated, run, tensor
from tests.surrogates.test_external import single_task


def assert_certified_and_calibrated(runs):
    runs = pd.DataFrame(runs)
    assert runs["certified"].all()
    assert_calibrated(runs["wrong"] & runs["foreseeable"])


def test_a_slice_of_all_families():
    """At most 6 of 44 may be wrong, which an error rate of 25% meets in one case of 19."""
    assert_certified_and_calibrated([family_run(seed, family) for family in FAMILIES for seed in range(2)])


@pytest.mark.parametrize("family", ["late_level", "seeded_kind", "sorted_examples"])
def test_each_rule_on_the_family_that_needs_it(family):
    """At most 4 of 24 may be wrong, which an error rate of 30% meets in one case of nine."""
    assert_certified_and_calibrated([family_run(seed, family) for seed in range(3, 27)])


def test_what_a_plain_gaussian_process_gets_wrong():
    """At most 3 of 16, which an error rate of 40% meets in one case of 15."""
    names = ["trend", "rare failures", "diverged arm", "latency"]
    assert_certified_and_calibrated([sample_run(seed, name, 0.15) for name in names for seed in range(4)])


def through_a_factory(case, seed):
    return not finished(case, seed, 0.3, model=single_task)["wrong"]


def through_the_sampler(case, seed, build=single_task):
    arms = np.arange(20)
    values, sampler = case.measure(arms)[0], None
    while True:
        model = build(tensor(case.X[arms]), tensor(values), tensor(0 * values + [0.16, 1e-6]))
        sampler = sampler or ParetoSetSampling(model, epsilon=case.epsilon, seed=seed)
        sampler.model = model
        if not len(points := sampler(tensor(case.X), len(arms) // 3)):
            return case.is_right(sampler.result())
        new = (19 * points[:, 0]).round().long().numpy()
        arms, values = np.r_[arms, new], np.r_[values, case.measure(new)[0]]


def through_ax(case, seed):
    parameters = [RangeParameterConfig("x", (0, 19), "int")]
    client = client_for(parameters, "a, b", epsilon=case.epsilon, noise_std=None, seed=seed)
    with pytest.raises(OptimizationComplete):
        while True:
            for index, point in client.get_next_trials(4 + len(client._experiment.trials) // 4).items():
                client.complete_trial(index, dict(zip("ab", case.measure([point["x"]])[0][0], strict=True)))
    return case.is_right(get_result(client))


def test_own_effects_count_through_every_door():
    """At most 3 of 12, which an error rate of 50% meets in one case of 14."""
    doors = [through_a_factory, through_the_sampler, through_ax]
    assert_calibrated([not door(trend(seed), seed) for door in doors for seed in range(4)])


def test_five_zeros_at_each_arm_settle_nothing():
    study = Study(np.arange(30.0)[:, None], ["-rate"], 0.01, constraints=["breaks <= 0.01"], seed=0)
    study.tell(np.arange(150) % 30, np.zeros((150, 2)))
    frame = study.result().to_frame()
    assert not study.done and study.result().confidence < 0.8
    assert (frame["rate_low"] == 0).all() and (frame["rate_high"] > 0.02).all()


@pytest.mark.parametrize("wild", [1e9, -2147483647])
def test_a_wild_arm_does_not_set_the_default_epsilon(wild):
    def tolerance(values):
        study = Study(8, 2, noise_std=0)
        study.tell(np.arange(8), values)
        return study.result().epsilon[0]

    values = np.random.default_rng(0).random((8, 2))
    assert tolerance(np.where(np.arange(8)[:, None] < 3, wild, values)) == pytest.approx(
        tolerance(values), rel=0.8
    )


@pytest.mark.parametrize("featured", [False, True])
def test_one_wild_replicate_does_not_stall_the_run(featured):
    case = trend(0, featured)
    study = case.study(0, max_evaluations=3000)
    run(study, lambda arms: case.measure(arms)[0], until=60)
    study.tell([10], [-1e9, -10 / 19])
    run(study, lambda arms: case.measure(arms)[0])
    assert study.result().certified and 10 not in study.result().pareto


def test_contradicted_noise_is_named_and_bounds_hold():
    study = Study(2, ["a", "b"], 0.1, noise_std=0, bounds={"a": (0, 100), "b": (None, 5)})
    study.tell([0, 1] * 4, np.c_[[99, 2, 100, 1, 90, 9, 100, 0], [5, 1] * 4])
    frame = study.result().to_frame()
    assert "['a'] contradict the stated noise" in study.result().reason
    assert frame["a_high"][0] == 100 > frame["a"][0] > frame["a_low"][0] and frame["a_low"][1] == 0
    with pytest.raises(ValueError, match=r"Row 0 of Y has 363 for 'a', outside its bounds \(0, 100\)"):
        study.tell([0], [363, 1])


@pytest.mark.parametrize("seed", range(2))
def test_a_failing_band_is_neither_peeled_nor_returned(seed):
    found = finished(failing_band(seed), seed, 0.05)
    assert found["certified"] and not found["wrong"] and found["failures"] < found["evaluations"] / 2


@pytest.mark.parametrize("failure", ["failed", "infinite"])
def test_a_continuous_run_stops_beside_a_failing_region(failure):
    client, failed = client_for(PLANE, epsilon=0.2, max_evaluations=300), 0
    with pytest.raises(OptimizationComplete):
        while True:
            for index, point in client.get_next_trials(4).items():
                a, b = point.values()
                failed += b > 3
                if b > 3 and failure == "failed":
                    client.mark_trial_failed(index)
                else:
                    client.complete_trial(
                        index, {"gain": a / 4 + b, "loss": np.inf if b > 3 else a * a / 20 - b}
                    )
    result = get_result(client)
    assert result.certified and failed < result.num_evaluations / 2
    assert all(2.6 < point["b"] <= 3 for point in result.parameterizations)


def test_a_fully_bayesian_model_is_a_mixture_of_its_samples():
    class Sampled(SingleTaskGP):
        """Two samples of the hyperparameters, which agree on the measured arms and on nothing else."""

        _is_fully_bayesian, num_mcmc_samples, num_outputs = True, 2, 1

        def posterior(self, X, observation_noise=False, **kwargs):
            return GaussianMixturePosterior(
                super().posterior(X.unsqueeze(-3), None, observation_noise).distribution
            )

    X = tensor([[0.0], [0.1], [1.0]])
    Y = tensor([[0.0], [0.2]]).expand(2, -1, -1)
    model = Sampled(X[:2].expand(2, -1, -1), Y, torch.full_like(Y, 1e-4), outcome_transform=None)
    model.mean_module.constant.data = tensor([-9.0, 9.0])
    model.covar_module.lengthscale = 0.01
    sampler = ParetoSetSampling(model, epsilon=0.05, seed=0)
    assert sampler(X).tolist() == [[1.0]]
    frame = sampler.result().to_frame()
    assert frame["pareto_probability"].tolist() == pytest.approx([0, 0.5, 0.5], abs=0.02)
    assert frame.loc[2, ["y0_low", "y0_high"]].tolist() == pytest.approx([-10.645, 10.645], abs=0.1)


@pytest.mark.parametrize("guarantee", ["cover", "regret"])
@pytest.mark.parametrize("seed", range(2))
def test_a_noisy_region_is_not_taken_for_lucky_arms(guarantee, seed):
    x, generator = np.linspace(0, 1, 100), np.random.default_rng(seed)
    truth, noise = np.c_[np.sin(2.5 * x), 1 - x**2], np.where(x > 0.7, 0.5, 0.01)[:, None]
    study = Study(x[:, None], 2, 0.05, guarantee=guarantee, noise_std=0.01, max_evaluations=130, seed=seed)
    run(study, lambda arms: generator.normal(truth[arms], noise[arms]), 8)
    assert not study.result().certified or x[study.result().pareto].max() <= 0.7
