"""Challenger's criterion as a BoTorch acquisition function."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from botorch.acquisition.acquisition import AcquisitionFunction
from botorch.acquisition.input_constructors import acqf_input_constructor
from botorch.acquisition.multi_objective.base import MultiObjectiveAnalyticAcquisitionFunction
from botorch.acquisition.multi_objective.objective import WeightedMCMultiOutputObjective
from botorch.models.model import Model
from botorch.utils.transforms import t_batch_mode_transform
from torch import Tensor

from botorch_vecopt.algorithms.challenger import removed_variance
from botorch_vecopt.inference.answer import best_answer
from botorch_vecopt.inference.context import Context
from botorch_vecopt.order.cone import Cone
from botorch_vecopt.problem.constraints import Constraint
from botorch_vecopt.problem.draws import feasible_front
from botorch_vecopt.problem.improvement import log_excess
from botorch_vecopt.problem.units import estimated_units
from botorch_vecopt.question.question import Question
from botorch_vecopt.surrogates.beliefs.external import ModelBelief, check_outputs, output_moments

_MAX_CONTRASTS = 24
_LEAST_VARIANCE = 1e-12  # in units of ε²


class ParetoSetAcquisition(MultiObjectiveAnalyticAcquisitionFunction):
    r"""The log of the doubt about the Pareto set that evaluating the candidates would remove.

    The answer so far is a set of baseline points. Each way for it to be wrong names a contrast c between two
    points, and has a weight w(c). A batch X is worth

        Σ_c w(c) · (the share of the variance of c that observing X removes).

    Among the baseline, the contrasts and their weights are `Challenger`'s. Each candidate is a rival too: its
    contrast is against the point of the answer that comes nearest to covering it, and its weight is the
    amount by which it is expected to escape that point, in units of ε, times its chance of being feasible.
    So maximising this finds the front.

    Args:
        model: A fitted model with a Gaussian posterior, and an output for each metric.
        X_baseline: The ``n × d`` points evaluated so far.
        cone: The preferences. The default is the usual Pareto order.
        epsilon: The differences that do not matter. The default is a tenth of the interquartile range of the
            model's means at the baseline.
        X_pending: ``p × d`` points that are still being evaluated.
        objectives: The first outputs' names, with "-" before those to minimise.
        constraints: Bounds such as ``"memory <= 512"``. Each new name in them is the model's next output.
        outputs: The model's output for each of those metrics, if they stand in another order.
        seed: Fixes the posterior draws. By default it comes from torch's generator.

    Example::

        acquisition = ParetoSetAcquisition(model, train_X, cone=cone, epsilon=0.1)
        candidates, _ = optimize_acqf(acquisition, bounds, q=2, num_restarts=4, raw_samples=256)
    """

    _log = True
    answer: Tensor
    """The ``A × d`` baseline points that are the answer so far."""

    def __init__(
        self,
        model: Model,
        X_baseline: Tensor,
        cone: Cone | None = None,
        epsilon: Any = None,
        X_pending: Tensor | None = None,
        *,
        objectives: Sequence[str] | None = None,
        constraints: Sequence[str | Constraint] | None = None,
        outputs: Sequence[int] | None = None,
        seed: int | None = None,
    ) -> None:
        super().__init__(model)
        if X_baseline.ndim != 2 or not len(X_baseline) or not X_baseline.isfinite().all():
            raise ValueError(
                f"X_baseline must be a finite n × d tensor; got shape {tuple(X_baseline.shape)}."
            )
        seed = int(torch.randint(2**31, ())) if seed is None else seed
        self._outputs = list(range(model.num_outputs) if outputs is None else outputs)
        question = Question().revised(
            objectives=objectives or len(self._outputs), constraints=constraints, cone=cone, epsilon=epsilon
        )
        problem = question.problem
        if outputs is None:
            check_outputs(model, problem.metrics)
        elif len(outputs) != len(problem.metrics):
            raise ValueError(f"outputs must have one entry for each of {problem.metrics}; got {outputs}.")
        baseline = X_baseline.detach().unique(dim=0)
        belief = ModelBelief(model, baseline, self._moments)
        arms = np.arange(len(baseline))
        guarantee = problem.promise(estimated_units(problem, belief.mean.cpu().numpy()), belief.mean)
        context = Context(guarantee, lambda: belief, arms, arms >= 0, np.ones_like(arms), (), len(arms), seed)
        answer = best_answer(context)[0]
        goal = guarantee.goal

        contrasts = answer.contrasts()
        weight, kept = contrasts.weight.topk(min(_MAX_CONTRASTS, len(contrasts.weight)))
        named, coefficients = contrasts.coefficients()
        used = coefficients[..., kept].flatten(1).any(1)
        scores = context.scores[0]
        front = feasible_front(scores, goal.num_facets)
        front[answer.arms] = True
        if not front.any():  # Nothing seems feasible, so any point that is would escape the worst.
            front[scores[:, : goal.num_facets].sum(1).argmin()] = True
        # Half a draw stands for what was too rare to show.
        failure = answer.failure + 0.5 / len(answer.draws)
        self._goal = goal
        self._num_keepers = int(front.sum())
        self.register_buffer("answer", baseline[answer.arms])
        self._anchors = torch.cat([baseline[front], baseline[named[used]]])
        self._coefficients = coefficients[used][..., kept]
        self._log_weight = (failure * weight).log()
        self._noise = belief.noise(named.new_zeros(1))[0]
        self.set_X_pending(X_pending)

    def set_X_pending(self, X_pending: Tensor | None = None) -> None:
        """Unlike BoTorch's analytic acquisition functions, this one allows for pending points."""
        AcquisitionFunction.set_X_pending(self, X_pending)

    def _moments(self, X: Tensor, noise: bool) -> tuple[Tensor, Tensor]:
        """Those of the metrics, at ``... × q × d`` points."""
        return output_moments(self.model, X, noise, self._outputs)

    @t_batch_mode_transform()  # type: ignore[arg-type]
    def forward(self, X: Tensor) -> Tensor:
        """The ``batch`` values of ``batch × q × d`` candidates."""
        pending = X.new_empty(0, X.shape[-1]) if self.X_pending is None else self.X_pending.to(X)
        p = len(pending)
        observed = p + X.shape[-2]
        size = len(self._noise)
        before, after = (part.to(X).expand(*X.shape[:-2], -1, -1) for part in (pending, self._anchors))
        mean, covariance = self._moments(torch.cat([before, X, after], dim=-2), noise=False)

        log_escape, rivals = self._rivals(mean, covariance, p, observed)
        settled = torch.nn.functional.pad(self._coefficients, (0, 0, 0, 0, observed + self._num_keepers, 0))
        coefficients = torch.cat([rivals, settled.expand(*rivals.shape[:-3], -1, -1, -1)], dim=-1).flatten(
            -3, -2
        )
        log_weight = torch.cat([log_escape, self._log_weight.expand(*log_escape.shape[:-1], -1)], dim=-1)

        joint = covariance.flatten(-2).flatten(-3, -2)
        cross = joint @ coefficients
        variance = (coefficients * cross).sum(-2).clamp_min(_LEAST_VARIANCE)
        rows = observed * size
        predictive = joint[..., :rows, :rows] + torch.block_diag(*[self._noise] * observed)
        removed = removed_variance(predictive, cross[..., :rows, :]).unflatten(-2, (observed, size)).sum(-2)
        # A rival's own contrast counts only what it adds to the points before it, so a twin adds little.
        own, others = removed[..., p:, :].tensor_split([observed - p], dim=-1)
        share = torch.cat([own.diagonal(dim1=-2, dim2=-1), others.sum(-2)], dim=-1) / variance
        return (log_weight + share.clamp_min(1e-300).log()).logsumexp(-1).to(X.dtype)

    def _rivals(self, mean: Tensor, covariance: Tensor, first: int, last: int) -> tuple[Tensor, Tensor]:
        """The q candidates as rivals: their ``batch × q`` log weights and ``batch × n × T × q`` contrasts.

        The moments are those of n points. The candidates run from ``first`` to ``last``, then the answer.
        """
        goal = self._goal
        own = slice(first, last)
        keepers = slice(last, last + self._num_keepers)
        facet_rows = goal.rows[: goal.num_facets]
        scores = mean @ facet_rows.T
        shared = torch.einsum("...isjt,rs,rt->...ijr", covariance, facet_rows, facet_rows)
        variance = shared.diagonal(dim1=-3, dim2=-2).mT
        # batch × q × A × N: by how much each candidate escapes each point of the answer, on each facet
        excess = scores[..., own, None, :] - scores[..., None, keepers, :] - goal.lead
        spread = (
            variance[..., own, None, :] + variance[..., None, keepers, :] - 2 * shared[..., own, keepers, :]
        )
        by_keeper, facet = log_excess(excess, spread).max(-1)
        log_escape, nearest = by_keeper.min(-1)

        limits = goal.constraint_rows
        margins = mean[..., own, :] @ limits.T - goal.constraint_bounds
        doubt = torch.einsum("...isit,cs,ct->...ic", covariance[..., own, :, own, :], limits, limits)
        log_escape = log_escape + torch.special.log_ndtr(
            margins / doubt.clamp_min(_LEAST_VARIANCE).sqrt()
        ).sum(-1)
        identity = torch.eye(mean.shape[-2], dtype=mean.dtype, device=mean.device)
        signs = identity[own] - identity[keepers][nearest]
        rows = goal.rows[facet.gather(-1, nearest[..., None])[..., 0]]
        return log_escape, torch.einsum("...qn,...qt->...ntq", signs, rows)


@acqf_input_constructor(ParetoSetAcquisition)
def _construct_inputs(
    model: Model,
    X_baseline: Tensor,
    objective: Any = None,
    constraints_tuple: tuple[Tensor, Tensor] | None = None,
    X_pending: Tensor | None = None,
    cone: Cone | None = None,
    epsilon: Any = None,
    seed: int | None = None,
) -> dict[str, Any]:
    """The arguments, from what Ax gives: weights on some of the outputs, and constraints ``A y ≤ b``."""
    outputs = list(range(model.num_outputs))
    weights = [1.0] * len(outputs)
    if objective is not None:
        if not isinstance(objective, WeightedMCMultiOutputObjective):
            raise ValueError(
                f"ParetoSetAcquisition takes weighted outputs, not a {type(objective).__name__}."
            )
        weights = torch.as_tensor(objective.weights).tolist()
        outputs = torch.as_tensor(getattr(objective, "outcomes", outputs)).tolist()
    objectives = [
        f"-{output}" if weight < 0 else str(output) for output, weight in zip(outputs, weights, strict=True)
    ]
    constraints = []
    for row, bound in zip(*constraints_tuple or (), strict=True):
        named = row.nonzero()[:, 0].tolist()
        constraints.append(
            Constraint.at_most({str(output): float(row[output]) for output in named}, float(bound))
        )
        outputs = list(dict.fromkeys([*outputs, *named]))
    return {
        "model": model,
        "X_baseline": X_baseline,
        "X_pending": X_pending,
        "cone": cone,
        "epsilon": epsilon,
        "objectives": objectives,
        "constraints": constraints,
        "outputs": outputs,
        "seed": seed,
    }
