"""On a GPU, the results are those of the CPU."""

import numpy as np
import pytest
import torch
from botorch.models import SingleTaskGP

from botorch_vecopt import Cone, LMCModel, ParetoSetAcquisition, ParetoSetSampling, Study, score
from tests.helpers import arc, noisy, run, tensor

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
X, Y = arc(40)
SETTINGS = [
    {},
    {"guarantee": "regret"},
    {"cone": Cone.from_angle(70)},
    {"bounds": {"a": (-1, 4), "b": (-1, 4)}},
    {"constraints": ["a <= 2"]},
    {"max_replicates": 8},
    {"model": LMCModel},
]


@pytest.mark.parametrize("settings", SETTINGS, ids=str)
def test_estimates_agree_with_blocks_a_jump_and_failures(settings):
    arms = np.arange(120) % 30
    values = noisy(Y, 0.03)(arms)
    values[40, 0] -= 0.8
    values[[5, 50]] = np.nan
    frames = []
    for device in ("cpu", "cuda"):
        study = Study(tensor(X).to(device), ["a", "b"], 0.1, seed=0, **settings)
        study.tell(arms, values, block=np.arange(120) // 30)
        frames.append(study.result().to_frame()[["a", "b"]])
        assert len(study.result().shortlist().arms) and (study.done or len(study.ask(4)))
    np.testing.assert_allclose(*frames, atol=0.02)


@pytest.mark.parametrize("settings", SETTINGS, ids=str)
def test_a_run_is_certified_and_saved(settings, tmp_path):
    study = Study(tensor(X).cuda(), ["a", "b"], 0.2, seed=0, **settings)
    run(study, evaluate := noisy(Y, 0.03), until=16)
    assert study.forecast()[0] > 0
    run(study, evaluate)
    study.save(tmp_path / "study")
    assert study.result().certified and "Certified" in repr(study.result())
    assert Study.load(tmp_path / "study", **{key: settings[key] for key in settings.keys() & {"model"}}).done


@pytest.mark.parametrize("build", [SingleTaskGP, LMCModel])
def test_the_botorch_doors_keep_the_models_device(build):
    points, values = tensor(X).cuda(), tensor(Y).cuda()
    model = build(points[:30], values[:30], torch.full_like(values[:30], 1e-3))
    sampler = ParetoSetSampling(model, epsilon=0.02, seed=0)
    assert sampler(points, 3).is_cuda and score(Y, sampler.result().pareto, 0.3).cover
    assert ParetoSetAcquisition(model, points[:30], epsilon=0.05)(points[30:, None]).is_cuda
