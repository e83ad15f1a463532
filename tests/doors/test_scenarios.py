"""The same scenarios through every front door that can express them."""

import warnings

import numpy as np
import pytest
from botorch.models import SingleTaskGP

from botorch_vecopt import DEFAULT, Cone, PaVeBaIH
from tests.doors.drivers import AxDoor, BoTorchDoor, OptunaDoor, StudyDoor

pytestmark = pytest.mark.filterwarnings(
    "ignore::optuna.exceptions.ExperimentalWarning", "ignore::gpytorch.utils.warnings.NumericalWarning"
)

HOSTS = [AxDoor, OptunaDoor]
TOLD = [StudyDoor, *HOSTS]  # The results of a BoTorch loop are its model's.
ALL = [*TOLD, BoTorchDoor]
GRID, LINE = {"a": 6, "b": 3}, {"a": 3}
FRONT = [(a, 0) for a in range(6)]
STEEP = Cone.from_tradeoffs({("gain", "loss"): (5, 10)})


def through(doors):
    return pytest.mark.parametrize("kind", doors, ids=lambda kind: kind.__name__)


@pytest.fixture
def door(kind, tmp_path):
    def opened(sizes=GRID, objectives=("gain", "-loss"), **settings):
        settings = {"epsilon": 0.02, "noise_std": 0} | settings
        given = {name: value for name, value in settings.items() if value is not None}
        return kind(tmp_path, sizes, list(objectives), **given)

    return opened


def outcomes(point):
    a, b = point["a"], point["b"]
    return {"gain": np.sqrt(a + 1) - 0.3 * b, "loss": 0.2 * a + 0.3 * b}


def with_size(point):
    return outcomes(point) | {"size": float(point["a"])}


def worths(means, noise, seed=0):
    generator = np.random.default_rng(seed)
    return lambda point: {"gain": generator.normal(means[point["a"]], noise)}


@through(ALL)
def test_the_front_is_found_and_certified(door):
    run = door()
    run.run(outcomes)
    assert run.result().certified and run.answer() == FRONT


@through(ALL)
def test_an_outcome_constraint(door):
    run = door(constraints=["size <= 3.5"], others=["size"])
    run.run(with_size)
    assert run.result().certified and run.answer() == FRONT[:4]


@through(ALL)
def test_what_is_given_changes_and_the_rest_stays(door):
    run = door(cone=STEEP, constraints=["size <= 3.5"], others=["size"], delta=0.1)
    run.run(with_size, limit=8)
    run.reload()
    run.change(epsilon={"gain": 0.03})
    run.reload()
    run.run(with_size)
    result = run.result()
    assert result.epsilon.tolist() == [0.03, 0.02, 0.02] and result.delta == 0.1
    assert result.certified and run.answer() == [(3, 0)]


@through(ALL)
def test_a_setting_can_be_removed(door):
    run = door(cone=STEEP, delta=0.1, epsilon={"gain": 0.02, "loss": 0.5})
    run.run(outcomes)
    run.change(cone=DEFAULT, delta=DEFAULT, epsilon={"loss": DEFAULT})
    run.reload()
    run.run(outcomes)
    result = run.result()
    assert result.delta == 0.05 and result.epsilon["gain"] == 0.02 and result.epsilon["loss"] < 0.1
    assert result.certified and run.answer() == FRONT


@through(ALL)
def test_metrics_keep_their_values_when_constraints_are_reordered_or_removed(door):
    def evaluate(point):
        return with_size(point) | {"other": 100.0}

    run = door(constraints=["size <= 3.5", "other <= 200"], others=["size", "other"])
    run.run(evaluate)
    for constraints, count in [(["other <= 200", "size <= 3.5"], 4), (DEFAULT, 6)]:
        run.change(constraints=constraints)
        run.run(evaluate)
        assert run.result().certified and run.answer() == FRONT[:count]


@through(TOLD)
def test_constraints_on_parameters_can_be_removed(door):
    run = door(constraints=["a <= 2"])
    run.run(outcomes)
    assert run.answer() == FRONT[:3]
    run.change(constraints=DEFAULT)
    run.run(outcomes)
    assert run.result().certified and run.answer() == FRONT


@through(ALL)
def test_the_guarantee_and_the_algorithm_can_change(door):
    run = door(guarantee="regret")
    run.run(outcomes)
    run.change(guarantee="contain", algorithm=PaVeBaIH())
    run.run(outcomes)
    assert "'contain' guarantee holds" in run.result().reason and run.answer() == FRONT


@through(ALL)
@pytest.mark.parametrize(
    ("changes", "message"), [({"delta": 2}, "delta must"), ({"cone": np.eye(2)}, "must be a Cone")]
)
def test_a_bad_setting_is_refused_and_changes_nothing(door, changes, message):
    run = door(delta=0.1)
    run.run(outcomes, limit=4)
    with pytest.raises(ValueError, match=message):
        run.change(epsilon=0.5, **changes)
    assert run.result().delta == 0.1 and run.result().epsilon["gain"] == 0.02


@through(TOLD)
@pytest.mark.parametrize("evaluate", [outcomes, lambda point: None], ids=["succeeding", "failing"])
def test_the_budget_ends_a_run(door, evaluate):
    run = door(noise_std=None, max_evaluations=4)
    assert len(run.run(evaluate)) == 4


@through(TOLD)
def test_a_model_of_ones_own_is_never_replaced_in_silence(door):
    run = door(model=SingleTaskGP, noise_std=0.1)
    run.run(outcomes, limit=3)
    with pytest.raises(ValueError, match="model of your own"):
        run.reload()
        run.result()


@through(ALL)
@pytest.mark.parametrize(("sem", "confident"), [(0.01, True), (1.0, False)])
def test_standard_errors_decide_how_sure_the_answer_is(door, sem, confident):
    run = door(LINE, ["gain"], epsilon=0.1, noise_std=None)
    for a, value in [(0, 1.3), (1, 0.6), (2, 0.2)]:
        run.add({"a": a}, {"gain": value}, sem={"gain": sem})
    assert (run.result().confidence > 0.95) == confident


@through(TOLD)
def test_an_excluded_arm_is_neither_proposed_nor_returned(door):
    run = door()
    run.run(outcomes, limit=3)
    run.exclude({"b": 0})
    run.reload()
    assert all(b > 0 for _, b in run.run(outcomes))
    assert run.result().certified and run.answer() == [(a, 1) for a in range(6)]


@through(TOLD)
def test_a_slip_is_pointed_out_once(door):
    run = door(noise_std=0.01)
    run.run(outcomes, limit=16)
    with pytest.warns(UserWarning, match="363 for 'gain', far beyond"):
        run.add({"a": 2, "b": 1}, {"gain": 363.0, "loss": 0.7})
        run.run(outcomes, limit=1)
    with warnings.catch_warnings(action="error", category=UserWarning):
        run.run(outcomes, limit=2)


@through(TOLD)
def test_an_arm_that_keeps_failing_is_set_aside(door):
    run = door()
    run.run(lambda point: None if (point["a"], point["b"]) == (3, 0) else outcomes(point))
    result = run.result()
    assert result.certified and len(result.failed) == 1 and (3, 0) not in run.answer()


@through(ALL)
def test_more_values_than_the_bounds_allow_are_refused_or_count_as_a_failure(door, kind):
    run = door(bounds={"gain": (-1, 3)})
    run.run(outcomes, limit=4)
    beyond = {"gain": 3.5, "loss": 0.0}
    if kind not in HOSTS:
        with pytest.raises(ValueError, match=r"3\.5 for 'gain', outside its bounds"):
            run.add({"a": 2, "b": 1}, beyond)
            run.result()
        return
    with pytest.warns(UserWarning, match=r"Trial 4 has 3\.5 for 'gain', outside its bounds"):
        run.add({"a": 2, "b": 1}, beyond)
        run.run(outcomes)
    assert run.result().certified and run.answer() == FRONT and "Trial 4 has 3.5" in run.result().reason


@through(TOLD)
def test_more_values_than_max_replicates_are_refused(door):
    run, evaluate = door(LINE, ["gain"], noise_std=None), worths([0, 0, 0], 1)
    for a in [0, 1, 2] * 7:
        run.add({"a": a}, evaluate({"a": a}))
    with pytest.raises(ValueError, match="7 evaluations, but max_replicates is 3"):
        run.change(max_replicates=3)
        run.result()


@through(TOLD)
def test_no_arm_is_asked_for_more_than_max_replicates(door):
    run = door(LINE, ["gain"], epsilon=1e-3, noise_std=None, max_replicates=3)
    asked = run.run(worths([0, 0, 0], 1))
    assert max(map(asked.count, asked)) == 3 and run.result().certified


@through(TOLD)
@pytest.mark.filterwarnings("ignore:.*ran the example")
def test_an_example_that_is_run_again_for_a_new_metric_counts_once_with_its_new_value(door):
    run = door(LINE, ["gain"], noise_std=None, max_replicates=2)
    cells = [(a, example) for a in range(3) for example in range(2)]
    for a, example in cells:
        run.add({"a": a}, {"gain": a + 0.1 * example}, block=example)
    run.change(constraints=["size <= 5"])
    for a, example in cells:
        run.add({"a": a}, {"gain": a + 0.1 * example + 0.5, "size": 1.5 + example}, block=example)
    assert run.result().num_evaluations == 6
    np.testing.assert_allclose(run.result().to_frame()["gain"], np.arange(3) + 0.55)


@through(TOLD)
def test_a_flag_with_unstated_noise_is_certified(door):
    run = door(noise_std=None, constraints=["crashed <= 0"], others=["crashed"])
    asked = run.run(lambda point: outcomes(point) | {"crashed": float(point["a"] > 3)})
    assert run.result().certified and run.answer() == FRONT[:4] and len(asked) < 100


@through(TOLD)
@pytest.mark.parametrize("known", [False, True])
def test_a_sum_that_misses_its_bound_by_rounding_meets_it(door, known):
    def size(point):
        return 0.1 * point["a"]

    run = door(constraints=["size <= 0.3"], others=["size"], known={"size": size} if known else None)
    run.run(lambda point: outcomes(point) | {"size": size(point)})
    assert size({"a": 3}) > 0.3 and run.result().certified and run.answer() == FRONT[:4]


@through(HOSTS)
def test_an_arm_with_results_stays_ranked_when_a_repeat_is_stopped(door):
    run, evaluate = door(LINE, ["gain"], epsilon=0.5, noise_std=None), worths([10, 5, 0], 0.1)
    for a in [0, 1, 2] * 5:
        run.add({"a": a}, evaluate({"a": a}))
    for _ in range(3):
        run.add({"a": 0}, "stopped")
    assert (0,) not in run.run(evaluate)
    assert run.result().certified and run.answer() == [(0,)] and not len(run.result().failed)


@through(HOSTS)
def test_a_run_that_needs_repeats_of_a_closed_arm_ends_and_says_so(door):
    run, evaluate = door(LINE, ["gain"], epsilon=0.05, noise_std=1), worths([10, 10, 0], 1)
    for value in (9.5, 10.5, "stopped", "stopped", "stopped"):
        run.add({"a": 0}, value if value == "stopped" else {"gain": value})
    asked = run.run(evaluate)
    result = run.result()
    assert len(asked) < 100 and (0,) not in asked
    assert not result.certified and "needs repeats of trial 0" in result.reason


@through(HOSTS)
def test_without_noise_a_stopped_point_is_never_offered_again(door):
    run = door()
    asked = run.run(lambda point: "stopped" if (point["a"], point["b"]) == (3, 0) else outcomes(point))
    assert asked.count((3, 0)) == 1 and run.result().certified and (3, 0) not in run.answer()


@through(HOSTS)
def test_a_metric_that_no_trial_reports_is_named(door):
    with pytest.raises(ValueError, match="'sise', which no trial has reported"):
        door(constraints=["sise <= 1"]).run(with_size)


@through(HOSTS)
def test_a_metric_that_joins_later_is_asked_of_later_trials_only(door):
    run = door()
    run.run(outcomes)
    run.change(constraints=["size <= 3.5"], noise_std=0, epsilon={"size": 0.02})
    run.run(with_size)
    assert run.result().certified and run.answer() == FRONT[:4] and not len(run.result().failed)


@through(HOSTS)
def test_reading_with_other_settings_changes_none(door):
    run = door(cone=STEEP)
    run.run(outcomes)
    assert len(run.answer(run.result(cone=DEFAULT))) > 1 and run.answer() == [(5, 0)]
    with pytest.raises(ValueError, match="Unknown argument 'epsilom'"):
        run.result(epsilom=1)
