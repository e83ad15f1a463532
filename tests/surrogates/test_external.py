"""A model of the user's own, through Study and Ax."""

import numpy as np
import pandas as pd
import pytest
from ax.api.client import Client
from botorch.fit import fit_gpytorch_mll
from botorch.models import SingleTaskGP
from gpytorch.mlls import ExactMarginalLogLikelihood

from botorch_vecopt import LMCModel, PaVeBa, Study, score
from botorch_vecopt.ax import get_result
from tests.ax import loop
from tests.helpers import arc, noisy, run

X, Y = arc(40)


def single_task(train_X, train_Y, train_Yvar):
    model = SingleTaskGP(train_X, train_Y, train_Yvar)
    fit_gpytorch_mll(ExactMarginalLogLikelihood(model.likelihood, model))
    return model


@pytest.mark.parametrize(
    ("factory", "noise", "stated"), [(single_task, 0, 0), (single_task, 0.05, None), (LMCModel, 0.05, 0.05)]
)
def test_a_study_certifies_under_the_users_model(factory, noise, stated):
    study = Study(X, 2, 0.15, noise_std=stated, model=factory, seed=0)
    asked = run(study, noisy(Y, noise), 8)
    assert study.result().certified and score(Y, study.result().pareto, 0.15).cover
    assert noise or len(asked) == len(set(asked))


def test_the_factory_gets_encoded_features_and_raw_folded_values():
    def factory(*arguments):
        calls.append(arguments)
        return LMCModel(*arguments)

    calls, pool = [], pd.DataFrame({"kind": list("xyzx"), "dose": [10, 20, 30, 40]})
    study = Study(pool, ["a", "-b"], 0.1, model=factory)
    study.tell([0, 1, 3], [[1, 2], [3, 4], [5, 6]])
    study.result()
    study.tell([0, 0], [[2, 3], [3, 4]])
    study.result()
    assert calls[0][2] is None and calls[-1][2].shape == (3, 2)
    np.testing.assert_allclose(calls[-1][0], [[0, 1, 0, 0], [1 / 3, 0, 1, 0], [1, 1, 0, 0]])
    np.testing.assert_allclose(calls[-1][1], [[2, 3], [3, 4], [5, 6]])


def test_a_saved_study_needs_its_model_again_and_then_goes_on_alike(tmp_path):
    study = Study(X, 2, 0.05, noise_std=0.1, model=single_task, seed=0)
    run(study, noisy(Y, 0.1), until=12)
    study.save(tmp_path / "study")
    with pytest.raises(ValueError, match="Pass it again"):
        Study.load(tmp_path / "study")
    assert Study.load(tmp_path / "study", model=single_task).ask(4).tolist() == study.ask(4).tolist()


def test_ax_grows_its_pool_under_the_users_model_and_needs_it_again(tmp_path):
    loop.run(client := loop.client_for(loop.PLANE, model=single_task), rounds=4)
    assert len(get_result(client).to_frame()) > 256
    client.save_to_json_file(tmp_path / "ax.json")
    loaded = Client.load_from_json_file(tmp_path / "ax.json")
    with pytest.raises(ValueError, match="Assign it again"):
        loaded.get_next_trials(1)
    loaded._generation_strategy.model = single_task
    assert loaded.get_next_trials(3) == client.get_next_trials(3)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"pool": 5}, "features"),
        ({"algorithm": PaVeBa()}, "no use for"),
        ({"model": "GP"}, "must be a function"),
    ],
)
def test_a_model_that_cannot_be_used_is_refused(settings, message):
    with pytest.raises(ValueError, match=message):
        Study(**{"pool": X, "objectives": 2, "model": single_task} | settings)


def test_gaps_in_every_row_are_asked_for():
    study = Study(X, 2, 0.1, noise_std=0, model=LMCModel, seed=0)
    study.tell(np.arange(40), np.where(np.arange(40)[:, None] % 2 == [0, 1], Y, np.nan))
    run(study, Y.__getitem__, 8)
    assert study.result().certified and score(Y, study.result().pareto, 0.1).cover
