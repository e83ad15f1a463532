import copy

import gpytorch
import numpy as np
import pytest
import torch
from ax.adapter.registry import Generators
from ax.core.observation import ObservationFeatures
from ax.generators.torch.botorch_modular.surrogate import ModelConfig, SurrogateSpec
from botorch.acquisition.multi_objective.logei import qLogNoisyExpectedHypervolumeImprovement
from botorch.fit import fit_gpytorch_mll
from botorch.models import ModelListGP
from botorch.models.model import Model
from botorch.models.transforms import Normalize
from botorch.sampling import SobolQMCNormalSampler
from gpytorch.mlls import SumMarginalLogLikelihood
from torch.testing import assert_close

from botorch_vecopt import LMCModel
from botorch_vecopt.models.fitting import _FastNormalLoss
from botorch_vecopt.models.kernels import _FastMixed
from tests.ax.loop import PLANE, client_for, run
from tests.helpers import arc, noisy, tensor
from tests.oracles import mixed_correlation, normal_loss


def data(noise=0.1):
    X, Y = arc(20)
    rows = np.r_[:20, :6, :6]
    return tensor(X[rows]), tensor(noisy(Y, noise)(rows))


def textbook(prior, A, B):
    """The prior covariance, entry by entry."""
    kernel, latent = prior.covar_module, prior.covar_module.latent
    blocks = torch.zeros(len(A), 2, len(B), 2, dtype=torch.float64)
    for i, a in enumerate(A):
        for j, b in enumerate(B):
            for lengths, bend, share, rate, matrix in zip(
                latent.lengthscale[:, 0], latent.bend, *latent.roughness, kernel.matrices, strict=True
            ):
                u, v = ((x - 0.5) / (1 - bend * (x - 0.5)) for x in (a, b))
                r = ((u - v) / lengths).norm()
                s = r * (5 * rate).sqrt()
                blocks[i, :, j] += matrix * (
                    (1 - share) * (-r * r / 2).exp() + share * (1 + s + s * s / 3) * (-s).exp()
                )
            blocks[i, :, j] += torch.diag(kernel.spread**2 + kernel.own_variance * torch.equal(a, b))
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
    mean = prior.centre + (cross @ torch.linalg.solve(gram, (Y - prior.centre).flatten()[seen])).view(-1, 2)
    posterior = model.posterior(new)
    assert_close(posterior.mean, mean)
    assert_close(
        posterior.covariance_matrix, textbook(prior, new, new) - cross @ torch.linalg.solve(gram, cross.T)
    )


@pytest.mark.parametrize("latents", [0, 2])
def test_our_solver_gives_gpytorchs_exact_posterior(latents):
    class Exact(gpytorch.models.ExactGP):
        def forward(self, X):
            return model.prior(X)

    X, Y = (part[:20] for part in data())
    bounds, new = tensor([[0, 0], [1, 1]]), torch.cat([X[:2], tensor(arc(3, seed=1)[0])])
    model = LMCModel(X, Y, torch.full_like(Y, 0.01), num_latents=latents, bounds=bounds, calibrate=False)
    likelihood = gpytorch.likelihoods.MultitaskGaussianLikelihood(2, has_task_noise=False).double()
    likelihood.noise = 0.01
    exact, ours = Exact(X, Y, likelihood).eval()(new), model.posterior(new)
    assert_close(ours.mean, exact.mean, atol=1e-6, rtol=0)
    assert_close(ours.covariance_matrix, exact.covariance_matrix, atol=1e-6, rtol=0)


@pytest.mark.parametrize("seed", range(3))
def test_written_gradients_agree_with_autograd(seed):
    generator = np.random.default_rng(seed)
    squares, share, rate, root, residuals = (
        tensor(generator.random(shape)).requires_grad_()
        for shape in [(2, 3, 3), (2, 1, 1), (2, 1, 1), (2, 4, 4), (2, 4)]
    )
    for fast, slow, arguments, inputs in [
        (_FastMixed.apply, mixed_correlation, (9 * squares, share, rate), (squares, share, rate)),
        (_FastNormalLoss.apply, normal_loss, (root @ root.mT + torch.eye(4), residuals), (root, residuals)),
    ]:
        values = [function(*arguments).sum().exp() for function in (fast, slow)]
        assert_close(*values)
        assert_close(*(torch.autograd.grad(value, inputs, retain_graph=True) for value in values))


def test_every_parameter_has_a_prior_and_bounds():
    prior = LMCModel(*data()).prior
    assert {f"{name}_prior" for name, _ in prior.named_parameters()} == {
        law[0] for law in prior.named_priors()
    }
    assert all(
        bounds.check(value) or bounds.check(value.float())
        for _, value, bounds in prior.named_parameters_and_constraints()
    )


def test_a_state_dict_carries_the_fit():
    X, Y = data()
    model, other = LMCModel(X, Y), LMCModel(X, Y, previous=LMCModel(X[:8] * 2, Y[:8]), refit=False)
    assert not torch.allclose(other.posterior(X / 2).variance, model.posterior(X / 2).variance)
    other.load_state_dict(model.state_dict())
    for twin in (other, copy.deepcopy(model), copy.deepcopy(model).float()):
        assert_close(twin.posterior(X / 2).covariance_matrix, model.posterior(X / 2).covariance_matrix)


def test_a_subset_of_the_outputs_keeps_their_law():
    X, Y = data()
    model = LMCModel(X, Y)
    second = model.subset_output([1])
    assert second.num_outputs == 1 and model.num_outputs == 2
    assert_close(second.posterior(X / 2).variance, model.posterior(X / 2).variance[:, 1:])
    assert second.fantasize(X[:2] / 2, SobolQMCNormalSampler(torch.Size([3]))).posterior(X).mean.shape == (
        3,
        32,
        1,
    )


def test_fantasies_of_some_outputs_and_of_no_points():
    X, Y = data()
    model, point = LMCModel(X, Y, num_latents=0, calibrate=False), X[:1] + 0.3
    sampler, before = SobolQMCNormalSampler(torch.Size([3])), model.posterior(point).variance[0]
    after = (
        model.fantasize(point, sampler, evaluation_mask=torch.tensor([[True, False]]))
        .posterior(point)
        .variance[0, 0]
    )
    assert after[0] < 0.9 * before[0] and after[1] == pytest.approx(before[1])
    assert_close(model.fantasize(X[:0], sampler).posterior(point).variance, before.expand(3, 1, 2))


def test_an_observation_that_says_nothing_changes_nothing_in_a_list_either():
    X, Y = data()
    model, point = ModelListGP(LMCModel(X, Y[:, :1]), LMCModel(X, Y[:, 1:])), X[:1] + 0.3
    told = model.condition_on_observations([point, point], Y[:1], noise=torch.full_like(Y[:1], 1e12))
    assert_close(told.posterior(point).variance, model.posterior(point).variance)


def test_it_serves_axs_own_generator():
    run(client := client_for(PLANE), rounds=3)
    adapter = Generators.BOTORCH_MODULAR(
        experiment=client._experiment,
        surrogate_spec=SurrogateSpec([ModelConfig(botorch_model_class=LMCModel)]),
    )
    assert adapter.predict([ObservationFeatures({"a": 3, "b": 1})])[0]["loss"] == pytest.approx(
        [0.9], abs=0.05
    )
    options = {"optimizer_kwargs": {"num_restarts": 1, "raw_samples": 8, "options": {"maxiter": 2}}}
    assert len(adapter.gen(1, model_gen_options=options).arms) == 1


def test_conditioning_equals_a_model_built_on_all_rows():
    X, Y = data()
    variance = torch.full_like(Y, 0.01)
    first = LMCModel(X[:15], Y[:15], variance[:15], calibrate=False)
    whole = LMCModel(X, Y, variance, previous=first, refit=False, calibrate=False).posterior(X[10:20] * 0.9)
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
    qLogNoisyExpectedHypervolumeImprovement(model, [0, 0], X[:8])(point).sum().backward()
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


def normalised(X, Y):
    return LMCModel(X, Y, input_transform=Normalize(2))


def test_training_mode_leaves_the_input_transform_as_it_was_fitted():
    X, Y = data()
    model = normalised(50 * X + 3, Y)
    before = model.posterior(50 * X[:3] + 4).mean
    assert_close(model.train().posterior(50 * X[:3] + 4).mean, before)
    assert_close(model.eval().posterior(50 * X[:3] + 4).mean, before)


def test_a_list_that_is_fitted_again_predicts_as_its_members_did():
    X, Y = data()
    model = ModelListGP(normalised(50 * X, Y[:, :1]), normalised(50 * X, Y[:, 1:]))
    before = model.posterior(50 * X[:3] + 1).mean
    fit_gpytorch_mll(SumMarginalLogLikelihood(model.likelihood, model))
    assert_close(model.posterior(50 * X[:3] + 1).mean, before, atol=0.05, rtol=0)


def test_another_fits_state_brings_its_input_transform():
    X, Y = data()
    inner = (X > 0.25).all(1)
    source, model = normalised(50 * X[inner], Y[inner]), normalised(50 * X, Y)
    model.load_state_dict(source.state_dict())
    expected = LMCModel(50 * X, Y, input_transform=Normalize(2), previous=source, refit=False)
    assert_close(model.posterior(50 * X + 1).mean, expected.posterior(50 * X + 1).mean)
    assert_close(model.posterior(50 * X).mean, Y, atol=0.35, rtol=0)


@pytest.mark.parametrize("sizes", [(1, 1), (2, 1), (1, 2), (2, 2)])
def test_a_list_adds_a_tensor_of_noise_to_each_output(sizes):
    X, Y = data()
    model = ModelListGP(*(LMCModel(X, Y[:, :size]) for size in sizes))
    noise = tensor(np.arange(1, 1 + 3 * sum(sizes)).reshape(3, -1))
    added = model.posterior(X[:3], observation_noise=noise).variance - model.posterior(X[:3]).variance
    assert_close(added, noise)
