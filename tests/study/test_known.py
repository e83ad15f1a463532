import numpy as np
import pandas as pd
import pytest

from botorch_vecopt import PSIPS, Challenger, LMCModel, PaVeBa, PaVeBaDE, Space, Study, plotting, score
from tests.helpers import arc, noisy, run

X, Y = arc(30)
POOL = pd.DataFrame({"a": X[:, 0], "price": -Y[:, 1], "b": X[:, 1], "heat": np.arange(30) % 3 * 15 + 90})


@pytest.mark.parametrize(
    "settings",
    [
        *({"algorithm": each} for each in (Challenger(), PSIPS(), PaVeBa(), PaVeBaDE())),
        {"model": LMCModel},
        {"noise_std": [0.02]},
    ],
    ids=str,
)
def test_a_known_metric_is_exact_no_feature_and_never_told(settings):
    study = Study(POOL, ["-price", "gain"], 0.1, known=["price"], seed=0, **settings)
    run(study, noisy(Y[:, :1], 0.02))
    result = study.result()
    assert (
        study.metrics == list(study.observations) == ["gain"]
        and study._engine.run.domain.features.shape[1] == 3
    )
    assert result.certified and score(Y, result.pareto, 0.1).cover and plotting.front(result).data
    for column in ("price", "price_low", "price_high"):
        np.testing.assert_allclose(result.to_frame()[column], POOL["price"])


def test_only_measured_metrics_are_asked_for_singly():
    study = Study(POOL, ["-price", "p", "q"], 0.3, known=["price"], costs=[1, 2], noise_std=0.02, seed=0)
    evaluate = noisy(np.c_[Y[:, 0], X[:, 1]], 0.02)
    while not study.done:
        for arm, metric in study.ask_measurements(8):
            study.tell([arm], {metric: evaluate(arm)[["p", "q"].index(metric)]})
    assert study.result().certified and not len(study.pending)


@pytest.mark.parametrize(
    ("constraint", "query"),
    [
        ("heat <= 105", "heat <= 105"),
        ("heat == 90", "heat == 90"),
        ("a >= b", "a >= b"),
        ("price >= -1", "price >= -1"),
    ],
)
def test_a_constraint_on_columns_removes_arms(constraint, query):
    study = Study(
        POOL, ["-price", "gain"], 0.1, known=["price"], constraints=[constraint], noise_std=0, seed=0
    )
    allowed, asked = POOL.query(query).index, run(study, lambda arms: Y[arms, :1])
    assert study.metrics == ["gain"] and set(asked) <= set(allowed) and study.result().certified
    assert score(Y[allowed], allowed.get_indexer(study.result().pareto), 0.1).cover


def test_a_function_of_a_spaces_parameters_is_given_again_on_loading(tmp_path):
    known, space = (
        {"size": lambda point: point["width"] * point["depth"]},
        Space({"width": (1, 9), "depth": range(1, 4)}),
    )
    study = Study(
        space, ["gain", "-size"], [0.1, 1], known=known, constraints=["size <= 12", "width >= 2"], seed=0
    )
    asked = run(study, lambda arms: np.log(study.pool.iloc[arms].sum(axis=1)).to_numpy(), until=20)
    assert study.pool.iloc[asked].eval("width * depth <= 12 and width >= 2").all()
    assert study.result().to_frame().eval("abs(size - width * depth)").max() < 1e-9
    study.save(tmp_path / "study")
    with pytest.raises(ValueError, match="Pass them again"):
        Study.load(tmp_path / "study")
    assert Study.load(tmp_path / "study", known=known).ask(3).tolist() == study.ask(3).tolist()


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"known": None}, r"pass known=\['price'\]"),
        ({"known": ["prize"]}, "'prize', which is not among"),
        ({"objectives": ["-price"]}, "nothing is left to evaluate"),
        ({"pool": POOL.assign(price=POOL["price"].mask(POOL.index == 4))}, "missing or infinite at row 4"),
        ({"constraints": ["heat <= 5"]}, "No arm meets"),
        ({"pool": POOL.assign(kind="x"), "constraints": ["kind <= 5"]}, "holds no numbers"),
    ],
)
def test_faults_are_named(settings, message):
    with pytest.raises(ValueError, match=message):
        Study(**{"pool": POOL, "objectives": ["-price", "gain"], "known": ["price"]} | settings)


@pytest.mark.parametrize("algorithm", [Challenger(), PSIPS()], ids=str)
@pytest.mark.parametrize("seed", range(2))
def test_many_cheap_arms_are_not_trusted_to_hold_one_at_the_bound(algorithm, seed):
    generator, price = np.random.default_rng(seed), np.repeat([1.0, 2, 3, 4], 100)
    pool = pd.DataFrame(generator.random((400, 3)), columns=[*"abc"]).assign(price=price)
    gain = generator.exponential(size=400) ** 1.5 * price**0.5
    gain = np.minimum(150 * gain / gain.max(), np.where(price == 1, 80, 100))
    settings = {"noise_std": 0, "known": ["price"], "bounds": {"gain": (0, 100)}, "seed": seed}
    study = Study(pool, ["gain", "-price"], [5, 0.5], algorithm=algorithm, **settings)
    while not study.done:
        arms = study.ask(max(8, study.num_evaluations // 3))
        study.tell(arms, gain[arms, None])
    result = study.result()
    assert result.certified and score(np.c_[gain, -price], result.pareto, [5, 0.5]).cover


def test_bounds_certify_an_arm_that_comes_close_to_them():
    generator = np.random.default_rng(0)
    pool, gain = generator.random((400, 3)), np.r_[99, 90 * generator.random(399)]
    for bounds in (None, {"gain": (0, 100)}):
        study = Study(pool, ["gain"], 2, noise_std=0, bounds=bounds, seed=0)
        study.tell(np.arange(40), gain[:40, None])
        assert study.result().certified == bool(bounds)
    assert study.result().pareto.tolist() == [0]
