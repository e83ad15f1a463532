import numpy as np
import pytest
import torch
from botorch.acquisition.multi_objective.logei import qLogNoisyExpectedHypervolumeImprovement
from botorch.models.model import Model
from botorch.sampling import SobolQMCNormalSampler
from torch.testing import assert_close

from botorch_vecopt import LMCModel
from botorch_vecopt.models.prior import _Mixed
from tests.helpers import arc, noisy, tensor


def data(noise=0.1):
    X, Y = arc(20)
    rows = np.r_[:20, :6, :6]
    return tensor(X[rows]), tensor(noisy(Y, noise)(rows))


def textbook(prior, A, B):
    """The prior covariance, entry by entry."""
    blocks = torch.zeros(len(A), 2, len(B), 2, dtype=torch.float64)
    for i, a in enumerate(A):
        for j, b in enumerate(B):
            for lengths, bend, (share, rate), matrix in zip(
                prior.lengthscales, prior.bends, prior.roughness.T, prior.matrices, strict=True
            ):
                u, v = ((x - 0.5) / (1 - bend * (x - 0.5)) for x in (a, b))
                r = ((u - v) / lengths).norm()
                s = r * (5 * rate).sqrt()
                blocks[i, :, j] += matrix * (
                    (1 - share) * (-r * r / 2).exp() + share * (1 + s + s * s / 3) * (-s).exp()
                )
            blocks[i, :, j] += torch.diag(prior.offset + prior.nugget * torch.equal(a, b))
    return blocks.reshape(2 * len(A), -1)


@pytest.mark.parametrize("latents", [0, 1, 2])
def test_folded_posterior_equals_the_textbook_one_on_every_row(latents):
    X, Y = data()
    Y[[2, 9, 21], [0, 1, 1]] = torch.nan
    variance = tensor(np.random.default_rng(0).uniform(0.005, 0.02, Y.shape))
    model = LMCModel(X, Y, variance, num_latents=latents, bounds=tensor([[0, 0], [1, 1]]), calibrate=False)
    prior, new, seen = model.prior, torch.cat([X[:2], tensor(arc(3, seed=1)[0])]), ~Y.isnan().flatten()
    gram = (textbook(prior, X, X) + torch.diag(variance.flatten()))[seen][:, seen]
    cross = textbook(prior, new, X)[:, seen]
    mean = prior.mean + (cross @ torch.linalg.solve(gram, (Y - prior.mean).flatten()[seen])).view(-1, 2)
    posterior = model.posterior(new)
    assert_close(posterior.mean, mean)
    assert_close(
        posterior.covariance_matrix, textbook(prior, new, new) - cross @ torch.linalg.solve(gram, cross.T)
    )


def test_kernel_gradient():
    parts = [
        tensor(np.random.default_rng(0).random(shape)).requires_grad_()
        for shape in [(2, 3, 3), (2, 1, 1), (2, 1, 1)]
    ]
    assert torch.autograd.gradcheck(_Mixed.apply, parts)


def test_conditioning_equals_a_model_built_on_all_rows():
    X, Y = data()
    variance = torch.full_like(Y, 0.01)
    first = LMCModel(X[:15], Y[:15], variance[:15])
    whole = LMCModel(X, Y, variance, previous=first, refit=False).posterior(X[10:20] * 0.9)
    grown = first.condition_on_observations(X[15:], Y[15:], variance[15:]).posterior(X[10:20] * 0.9)
    assert_close(grown.mean, whole.mean)
    assert_close(grown.covariance_matrix, whole.covariance_matrix)


def test_it_is_a_botorch_model():
    X, Y = data()
    model = LMCModel(X, Y)
    assert isinstance(model, Model)
    fantasy = model.fantasize(X[:2] / 2, SobolQMCNormalSampler(torch.Size([5]), seed=0))
    assert fantasy.posterior(X[:3]).mean.shape == (5, 3, 2)
    point = tensor([[[0.5, 0.99]]]).requires_grad_()
    qLogNoisyExpectedHypervolumeImprovement(model, [0, 0], X[:8], cache_root=False)(point).sum().backward()
    assert point.grad.isfinite().all() and point.grad.any()


def test_it_learns_the_noise_and_the_outputs_correlation():
    X = tensor(np.random.default_rng(0).random((60, 1)))
    signal = (9 * X).sin()
    model = LMCModel(X, tensor(noisy(torch.cat([signal, -signal], 1).numpy(), 0.1)(np.arange(60))))
    far = model.posterior(X[:1] + 5).covariance_matrix
    assert far[0, 1] < -0.5 * (far[0, 0] * far[1, 1]).sqrt()
    assert_close(
        model.posterior(X[:1], observation_noise=True).variance.sqrt(),
        tensor([[0.1, 0.1]]),
        atol=0.04,
        rtol=0,
    )


def test_heavy_tails_widen_new_points_and_not_measured_ones():
    generator = np.random.default_rng(0)
    X, Y = tensor(generator.random((120, 2))), tensor(generator.standard_normal((120, 2)))
    Y[:4, 1] *= 12
    wide, plain = (
        LMCModel(X, Y, torch.full_like(Y, 1e-4), num_latents=0, calibrate=c) for c in (True, False)
    )
    points = torch.cat([X[:1], X[:1] + 0.1])
    measured, new = (wide.posterior(points).variance / plain.posterior(points).variance).sqrt()
    assert measured.tolist() == pytest.approx([1, 1])
    assert 1 <= new[0] < new[1]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"train_Y": torch.zeros(3, 2)}, "n × m"),
        ({"train_Yvar": -torch.ones(32, 2)}, "negative"),
        ({"refit": False}, "previous"),
    ],
)
def test_bad_arguments(change, message):
    with pytest.raises(ValueError, match=message):
        LMCModel(**dict(zip(["train_X", "train_Y"], data(), strict=True)) | change)
