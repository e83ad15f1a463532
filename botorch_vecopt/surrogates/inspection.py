"""What a BoTorch model shows of its data."""

import hashlib
from typing import Any

import torch
from botorch.models.gpytorch import BatchedMultiOutputGPyTorchModel
from botorch.models.model import Model, ModelList
from torch import Tensor


def training_data(model: Any, width: int) -> list[tuple[Tensor, Tensor]] | None:
    """For each output, its ``n × width`` training points and ``n`` raw values, if the model shows them."""
    if isinstance(model, ModelList):
        members = [training_data(member, width) for member in model.models]
        return None if None in members else [output for member in members for output in member or ()]
    transformed = getattr(model, "_has_transformed_inputs", False)
    inputs = (
        model._original_train_inputs if transformed else (getattr(model, "train_inputs", None) or [None])[0]
    )
    if inputs is None or (targets := getattr(model, "train_targets", None)) is None:
        return None
    inputs = inputs.reshape(-1, *inputs.shape[-2:])[0]
    # BoTorch keeps the outputs of a batched model first.
    first = isinstance(model, BatchedMultiOutputGPyTorchModel) or targets.ndim == 1
    targets = targets.reshape(-1, len(inputs)).T[:, : model.num_outputs] if first else targets
    if (transform := getattr(model, "outcome_transform", None)) is not None:
        targets = transform.untransform(targets, X=inputs)[0]
    if (column := getattr(model, "_task_feature", None)) is not None and inputs.shape[1] == width + 1:
        # The rows of other tasks inform the model, but are no evaluations of its outputs.
        features = inputs[:, torch.arange(width + 1, device=inputs.device) != column % (width + 1)]
        rows = [inputs[:, column] == task for task in model._output_tasks]
        return [(features[own], targets[own, 0]) for own in rows]
    if targets.shape != (len(inputs), model.num_outputs) or inputs.shape[1] != width:
        return None
    return [(inputs[~values.isnan()], values[~values.isnan()]) for values in targets.T]


def fingerprint(model: Model) -> bytes:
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
    return digest.digest()
