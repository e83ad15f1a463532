"""BoTorch's acquisition functions and VOPy's algorithms, on the protocol's tables."""

import json
import subprocess
import time
from pathlib import Path
from typing import Any

import numpy as np
import torch
from botorch.acquisition.multi_objective.joint_entropy_search import (
    qLowerBoundMultiObjectiveJointEntropySearch,
)
from botorch.acquisition.multi_objective.logei import qLogNoisyExpectedHypervolumeImprovement
from botorch.acquisition.multi_objective.max_value_entropy_search import (
    qLowerBoundMultiObjectiveMaxValueEntropySearch,
)
from botorch.acquisition.multi_objective.utils import compute_sample_box_decomposition
from botorch.fit import fit_gpytorch_mll
from botorch.models import SingleTaskGP
from botorch.sampling.pathwise import get_matheron_path_model
from botorch.utils.multi_objective import is_non_dominated
from botorch.utils.multi_objective.hypervolume import infer_reference_point
from gpytorch.mlls import ExactMarginalLogLikelihood

from benchmarks.runs import measure
from benchmarks.tables import load
from botorch_vecopt import score

_FRONTS, _FRONT_POINTS = 5, 8


def fitted(X: torch.Tensor, Y: np.ndarray, known: bool = True) -> SingleTaskGP:
    outcomes = torch.as_tensor(Y)
    model = SingleTaskGP(X, outcomes, torch.full_like(outcomes, 0.01) if known else None)
    fit_gpytorch_mll(ExactMarginalLogLikelihood(model.likelihood, model))
    return model


def _acquisition(name: str, model: SingleTaskGP, X: torch.Tensor, seen: torch.Tensor) -> Any:
    if name.startswith("qLogNEHVI"):
        means = model.posterior(seen).mean
        inferred = infer_reference_point(means[is_non_dominated(means)])
        reference = means.median(0).values if name.endswith("medians") else inferred
        return qLogNoisyExpectedHypervolumeImprovement(model, reference, seen, prune_baseline=True)
    draws = get_matheron_path_model(model, torch.Size([_FRONTS]))(X)
    optima = [is_non_dominated(draw).nonzero()[:, 0] for draw in draws]
    size = min(_FRONT_POINTS, *map(len, optima))
    arms = torch.stack([found[torch.randperm(len(found))[:size]] for found in optima])
    fronts = draws[torch.arange(_FRONTS)[:, None], arms]
    boxes = compute_sample_box_decomposition(fronts)
    if name == "JES":
        return qLowerBoundMultiObjectiveJointEntropySearch(model, X[arms], fronts, boxes)
    return qLowerBoundMultiObjectiveMaxValueEntropySearch(model, boxes)


def botorch_run(
    seed: int, table: str, name: str, start: int = 10, budgets: tuple[int, ...] = (50, 100)
) -> dict[str, Any]:
    """Refit, then take the pool's best point. The answer is the Pareto set of the posterior mean."""
    torch.manual_seed(seed)
    data, found = load(table), {}
    X, evaluate = data.features, measure(data.values, 0.1, seed)
    arms = np.random.default_rng(seed).choice(len(X), start, replace=False)
    Y, began = evaluate(arms), time.process_time()
    while True:
        model = fitted(X[arms], Y, known=name != "JES")  # BoTorch's JES raises with known noise.
        with torch.no_grad():
            if len(arms) in budgets:
                answer = is_non_dominated(model.posterior(X).mean, deduplicate=False).nonzero()[:, 0]
                found[f"f1 at {len(arms)}"] = score(data.values, answer, 0.1).f1
            if len(arms) == budgets[-1]:
                return found | {"seconds": (time.process_time() - began) / (len(arms) - start)}
            acquisition = _acquisition(name, model, X, X[np.unique(arms)])
            best = [int(torch.cat([acquisition(part[:, None]) for part in X.split(256)]).argmax())]
        arms, Y = np.r_[arms, best], np.r_[Y, evaluate(best)]


def vopy_run(seed: int, name: str, table: str, degrees: int = 90, cap: int = 120) -> dict[str, Any]:
    """Run VOPy in its own environment. It starts no round after ``cap`` CPU seconds."""
    here, arguments = Path(__file__).parent, json.dumps([seed, name, table, degrees, cap])
    command = [here.parent / ".venv-vopy/bin/python", "-P", here / "vopy_script.py", arguments]
    found = json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout.splitlines()[-1])
    return found | {"f1": score(found.pop("values"), found.pop("answer"), 0.1).f1}
