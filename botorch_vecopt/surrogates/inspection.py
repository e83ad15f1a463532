"""What a BoTorch model shows of its data."""

import hashlib
from typing import Any

import torch
from botorch.models.model import Model, ModelList
from torch import Tensor


def training_inputs(model: Any, width: int) -> list[Tensor] | None:
    """For each output, the ``n × width`` points at which the model has seen it, if it shows them."""
    if isinstance(model, ModelList):
        members = [training_inputs(member, width) for member in model.models]
        return None if None in members else [inputs for member in members for inputs in member or ()]
    transformed = getattr(model, "_has_transformed_inputs", False)
    inputs = (
        model._original_train_inputs if transformed else (getattr(model, "train_inputs", None) or [None])[0]
    )
    if inputs is None:
        return None
    inputs = inputs.reshape(-1, *inputs.shape[-2:])[0]
    if (column := getattr(model, "_task_feature", None)) is not None and inputs.shape[1] == width + 1:
        # The rows of other tasks inform the model, but are no evaluations of its outputs.
        features = inputs[:, torch.arange(width + 1, device=inputs.device) != column % (width + 1)]
        return [features[inputs[:, column] == task] for task in model._output_tasks]
    if inputs.shape[1] != width:
        return None
    targets = getattr(model, "train_targets", None)
    if targets is not None and targets.shape == (len(inputs), model.num_outputs) and targets.isnan().any():
        return [inputs[~values.isnan()] for values in targets.T]
    return [inputs] * model.num_outputs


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
