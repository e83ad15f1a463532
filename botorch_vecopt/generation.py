"""The BoTorch generator."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from botorch.generation.sampling import SamplingStrategy
from botorch.models.model import Model
from torch import Tensor

from botorch_vecopt.algorithms.base import Algorithm
from botorch_vecopt.domains.axis import Axis, encode
from botorch_vecopt.domains.base import Domain, check_size
from botorch_vecopt.domains.search_space import row_bytes
from botorch_vecopt.engine.engine import Engine
from botorch_vecopt.engine.memory import Memory
from botorch_vecopt.engine.records import Records
from botorch_vecopt.engine.result import Result
from botorch_vecopt.engine.rows import new_rows
from botorch_vecopt.engine.state import RunState, Unit
from botorch_vecopt.inputs.names import Name
from botorch_vecopt.inputs.numbers import whole_number
from botorch_vecopt.order.cone import Cone
from botorch_vecopt.problem.problem import UNLIMITED
from botorch_vecopt.problem.units import estimated_units
from botorch_vecopt.question.question import Question
from botorch_vecopt.question.settings import checked
from botorch_vecopt.surrogates.beliefs.external import check_outputs, model_belief
from botorch_vecopt.surrogates.external import FittedSurrogate
from botorch_vecopt.surrogates.inspection import Output, fingerprint, training_data

_REVISABLE = (
    "algorithm",
    "cone",
    "epsilon",
    "delta",
    "guarantee",
    "seed",
    "objectives",
    "constraints",
    "bounds",
)


@dataclass(frozen=True)
class _Call:
    """What the last call left behind. The arrays have an entry for each of the N candidates."""

    X: Tensor
    pending: Tensor
    engine: Engine
    proposed: np.ndarray  # proposals that the model has not yet been seen to take in
    threshold: np.ndarray  # a posterior variance that half of an evaluation would reach
    unlisted: np.ndarray  # evaluations that it has taken in, but does not list among its rows

    @property
    def model(self) -> str:
        """Its fingerprint."""
        return self.engine.run.surrogate.fingerprint


class ParetoSetSampling(SamplingStrategy):
    """Picks rows of a candidate set until their Pareto set is known, under your own Gaussian model.

    The noise is the model's, and the confidence is only as good as the model. Assign ``sampler.model``
    after each refit. The other arguments are those of `Study`. The model's outputs are the ``objectives``,
    followed by any other metrics in the order in which the ``constraints`` name them.

    Example::

        sampler = ParetoSetSampling(model, epsilon=0.1)
        while len(candidates := sampler(X, num_samples=4)):
            ...  # evaluate the candidates, and refit
            sampler.model = model
        front = X[sampler.result().pareto]
    """

    def __init__(
        self,
        model: Model,
        algorithm: Algorithm[Any] | None = None,
        cone: Cone | None = None,
        epsilon: Any = None,
        delta: float = 0.05,
        guarantee: str = "cover",
        seed: int | None = None,
        objectives: Sequence[str] | None = None,
        *,
        constraints: Sequence[str] | None = None,
        bounds: Mapping[Name, tuple[float | None, float | None]] | None = None,
    ) -> None:
        super().__init__()
        self.model = model
        self._last: _Call | None = None
        self._outputs: list[Name] = []  # the names of the model's
        self._question = Question(max_evaluations=UNLIMITED)  # The user's loop has its own budget.
        self.revise(
            objectives=objectives or model.num_outputs,
            algorithm=algorithm,
            cone=cone,
            epsilon=epsilon,
            delta=delta,
            guarantee=guarantee,
            seed=seed,
            constraints=constraints,
            bounds=bounds,
        )

    def revise(self, **changes: Any) -> None:
        """Change any of the constructor's settings, as `Study.revise` does. An output keeps its name."""
        question = self._question.revised(**checked(changes, _REVISABLE)).seeded()
        outputs = list(dict.fromkeys([*self._outputs, *question.problem.metrics]))
        check_outputs(self.model, outputs)
        if question.algorithm.needs.form == "linear":
            raise ValueError(
                "Here the model decides the form of the means: use PSIPS() with a linear kernel."
            )
        self._question = question
        self._outputs = outputs

    @property
    def done(self) -> bool:
        """Whether the run on the last ``X`` has ended, under the current model."""
        return self._last is not None and self._engine_now().done

    def forward(self, X: Tensor, num_samples: int = 1, X_pending: Tensor | None = None) -> Tensor:
        """Up to ``num_samples`` rows of the ``N × d`` candidates ``X``; one may repeat, and none when done.

        ``X_pending`` holds the ``n × d`` points still being evaluated. Another ``X`` starts a new run.
        """
        count = whole_number(num_samples, "num_samples", 1)
        if X.ndim != 2 or not X.isfinite().all():
            raise ValueError(
                f"X must be a finite N × d tensor of candidates, with no batch; got shape {tuple(X.shape)}."
            )
        check_size(X.shape, "X")
        pending = X[:0] if X_pending is None else X_pending.to(X)
        if pending.ndim != 2 or pending.shape[1] != X.shape[1] or not pending.isfinite().all():
            raise ValueError(
                f"X_pending must be finite and n × {X.shape[1]}; got shape {tuple(pending.shape)}."
            )
        last = self._last if self._last is not None and torch.equal(self._last.X, X) else None
        call = self._call(X.detach().clone(), pending.detach().clone(), last)
        arms = [arm for arm, _ in call.engine.ask(count)]
        self._last = replace(call, proposed=call.proposed + np.bincount(arms, minlength=len(X)))
        return X[arms]

    def result(self) -> Result:
        """The answer over the rows of the last ``X``, under the current model."""
        return self._engine_now().result()[0]

    def forecast(self) -> tuple[float, float]:
        """An 80% range for the further evaluations that a certificate needs, as `Study.forecast` gives it."""
        return self._engine_now().forecast()

    def _engine_now(self) -> Engine:
        if (last := self._last) is None:
            raise ValueError("There is no result yet: call the sampler on the candidates first.")
        if last.engine.question is self._question and last.model == fingerprint(self.model):
            return last.engine
        return self._call(last.X, last.pending, last).engine

    def _call(self, X: Tensor, pending: Tensor, last: _Call | None) -> _Call:
        """The engine for the current model, whose training rows are the records."""
        model = self.model
        problem = self._question.problem
        size = len(X)
        check_outputs(model, self._outputs)
        used = [self._outputs.index(name) for name in problem.metrics]
        shown = training_data(model, X.shape[1])
        outputs = [shown[index] if shown else Output(X[:0], X[:0, 0], X[:0, 0]) for index in used]
        points, (waiting, *trained) = _located(X, [pending, *(output.X for output in outputs)])
        surrogate = FittedSurrogate(model_belief(model, points, used), fingerprint(model))
        belief = surrogate.fitted
        mean = belief.mean.cpu().numpy()
        variance = belief.covariance[:size].diagonal(0, 1, 2).sum(1).cpu().numpy()
        noise = belief.noise(torch.zeros(1, dtype=torch.long, device=X.device))[0].diagonal().cpu().numpy()

        proposed, unlisted = np.zeros((2, size), dtype=int)
        if last is not None:
            proposed = last.proposed
            unlisted = last.unlisted
        if last is not None and surrogate.fingerprint != last.model:
            # A model that hides its rows, or folds replicates, shows a result only by a smaller variance.
            proposed = np.minimum(proposed, np.bincount(waiting, minlength=size)[:size])
            taken_in = variance < last.threshold
            if shown is not None:
                taken_in &= last.engine.run.counts[:size] > 0
            unlisted = unlisted + (last.proposed - proposed) * taken_in
            if any(len(np.unique(arms)) < len(arms) for arms in trained):  # It lists its replicates.
                unlisted = np.zeros(size, dtype=int)

        rows = _rows(outputs, trained, np.repeat(np.arange(size), unlisted), mean, noise)
        records = Records(
            tuple(problem.measured), rows, pending=tuple((arm, None) for arm in waiting.tolist())
        )
        memory = Memory(RunState()) if last is None else last.engine.memory()
        if last is None or last.engine.question is not self._question:
            sizes = estimated_units(problem, mean[records.arms] if records.count > 3 else mean)
            units = dict(zip(problem.metrics, map(Unit, sizes), strict=True)) | memory.state.units
            memory = replace(memory, state=replace(memory.state, units=units))
        row_name = "A training row of the model".format
        engine = Engine(self._question, _domain(points, size), records, memory, surrogate, row_name)
        threshold = variance * 2 * noise.sum() / (variance + 2 * noise.sum())
        return _Call(X, pending, engine, proposed, threshold, unlisted)


def _located(X: Tensor, groups: list[Tensor]) -> tuple[Tensor, list[np.ndarray]]:
    """``N × d`` candidates, then the groups' other points, and the rows of each ``n × d`` group there."""
    points = torch.cat([X, *(group.to(X) for group in groups)]).detach()
    _, first, inverse = np.unique(
        row_bytes(points.double().cpu().numpy()), return_index=True, return_inverse=True
    )
    kept = np.union1d(np.arange(len(X)), first)
    arms = np.searchsorted(kept, first[inverse[len(X) :]])
    return points[torch.as_tensor(kept)], np.split(arms, np.cumsum([len(group) for group in groups])[:-1])


def _rows(
    outputs: list[Output],
    trained: list[np.ndarray],
    unlisted: np.ndarray,
    mean: np.ndarray,
    noise: np.ndarray,
) -> np.ndarray:
    """A row for each replicate in the outputs, whose arms are ``trained``.

    One without a variance of its own has the model's ``T`` variances ``noise``. The ``unlisted`` arms get a
    further row, of the values that they have, or else of the ``K × T`` ``mean``.
    """
    replicates = np.max([np.bincount(own, minlength=len(mean)) for own in trained], axis=0)
    first_row = replicates.cumsum() - replicates
    arms = np.concatenate([np.repeat(np.arange(len(mean)), replicates), unlisted])
    values, variances = np.full((2, len(arms), len(outputs)), np.nan)
    for column, (output, own) in enumerate(zip(outputs, trained, strict=True)):
        order = own.argsort(kind="stable")
        rows = first_row[own[order]] + np.arange(len(own)) - np.searchsorted(own[order], own[order])
        values[rows, column] = output.values.detach().cpu().numpy()[order]
        variances[rows, column] = output.variances.cpu().numpy()[order]
    listed = replicates.sum()
    latest = mean.copy()
    latest[arms[:listed]] = values[:listed]
    values[listed:] = latest[unlisted]
    errors = np.sqrt(np.where(np.isnan(variances), noise, variances))
    return new_rows(arms, values, np.where(np.isnan(values), np.nan, errors))


def _domain(points: Tensor, size: int) -> Domain:
    """The first ``size`` of the ``K × d`` points are the candidates."""
    numbers = points.double().cpu().numpy()
    axes = [Axis.spanning(column, values) for column, values in enumerate(numbers[:size].T)]
    features = torch.as_tensor(encode(axes, numbers), device=points.device)
    arms = np.arange(size)
    return Domain(features, features, (), arms, arms)
