"""Registering a hyperparameter with its prior and its bounds."""

from gpytorch import Module
from gpytorch.constraints import Interval
from gpytorch.priors import NormalPrior
from torch import Tensor
from torch.nn import Parameter


def register(module: Module, name: str, centre: Tensor, width: float, bounds: tuple[float, float]) -> None:
    """Add a parameter of the shape of ``centre``, with a normal prior about it, and start it there.

    As in BoTorch's own kernels, the bounds are kept by the optimiser and not by a transform.
    """
    module.register_parameter(name, Parameter(centre.clone(), requires_grad=False))
    module.register_prior(f"{name}_prior", NormalPrior(centre, centre.new_tensor(width)), name)
    module.register_constraint(name, Interval(*bounds, transform=None))
