"""What a BoTorch model shows of its data."""

import hashlib
from typing import Any, NamedTuple

import torch
from botorch.models.gpytorch import BatchedMultiOutputGPyTorchModel
from botorch.models.model import Model, ModelList
from gpytorch.likelihoods import FixedNoiseGaussianLikelihood
from torch import Tensor


class Output(NamedTuple):
    """The ``n`` training rows of one output, in its own units."""

    X: Tensor  # n × d
    values: Tensor
    variances: Tensor  # NaN where the model was given none


def training_data(model: Any, width: int) -> list[Output] | None:
    """The rows of each output, if the model shows them and their points have this ``width``."""
    if isinstance(model, ModelList):
        members = [training_data(member, width) for member in model.models]
        return None if None in members else [output for member in members for output in member or ()]
    inputs = (getattr(model, "train_inputs", None) or [None])[0]
    if getattr(model, "_has_transformed_inputs", False):
        inputs = model._original_train_inputs
    targets = getattr(model, "train_targets", None)
    if inputs is None or targets is None:
        return None
    inputs = inputs.reshape(-1, *inputs.shape[-2:])[0]
    variances = torch.full_like(targets, torch.nan)
    likelihood = getattr(model, "_modules", {}).get("likelihood")
    if isinstance(likelihood, FixedNoiseGaussianLikelihood) and likelihood.noise.shape == targets.shape:
        variances = likelihood.noise.detach()
    if isinstance(model, BatchedMultiOutputGPyTorchModel) or targets.ndim == 1:  # The outputs come first.
        targets = targets.reshape(-1, len(inputs)).T[:, : model.num_outputs]
        variances = variances.reshape(-1, len(inputs)).T[:, : model.num_outputs]
    if (transform := getattr(model, "outcome_transform", None)) is not None:
        stated = None if variances.isnan().all() or not transform._is_linear else variances
        targets, stated = transform.untransform(targets, stated, X=inputs)
        variances = torch.full_like(targets, torch.nan) if stated is None else stated
    if (column := getattr(model, "_task_feature", None)) is not None and inputs.shape[1] == width + 1:
        # The rows of other tasks inform the model, but are no evaluations of its outputs.
        features = inputs[:, torch.arange(width + 1, device=inputs.device) != column % (width + 1)]
        tasks = [inputs[:, column] == task for task in model._output_tasks]
        return [Output(features[own], targets[own, 0], variances[own, 0]) for own in tasks]
    if targets.shape != (len(inputs), model.num_outputs) or inputs.shape[1] != width:
        return None
    columns = zip(targets.T, variances.T, ~targets.isnan().T, strict=True)
    return [Output(inputs[seen], values[seen], noise[seen]) for values, noise, seen in columns]


def fingerprint(model: Model) -> str:
    """A digest that changes with the model, also when its data or parameters are changed in place."""
    model.eval()  # Models move their training inputs about on the way into this mode.
    digest = hashlib.sha256()
    tensors = list(model.state_dict().values())
    for module in model.modules():
        for value in vars(module).values():
            tensors += value if isinstance(value, tuple) else [value]
    for tensor in tensors:
        if isinstance(tensor, Tensor):
            digest.update(tensor.detach().cpu().numpy().tobytes())
    return digest.hexdigest()
