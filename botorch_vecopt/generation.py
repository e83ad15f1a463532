"""The BoTorch generator."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
import torch
from botorch.generation.sampling import SamplingStrategy
from botorch.models.model import Model
from torch import Tensor

from botorch_vecopt.algorithms.base import Algorithm
from botorch_vecopt.domains.base import Domain, check_size
from botorch_vecopt.engine.engine import Engine, chosen_algorithm
from botorch_vecopt.engine.ledger import Ledger
from botorch_vecopt.engine.result import Result
from botorch_vecopt.engine.state import RunState
from botorch_vecopt.order.cone import Cone
from botorch_vecopt.problem.problem import Problem, whole_number
from botorch_vecopt.problem.units import estimated_units
from botorch_vecopt.surrogates.beliefs.external import model_belief
from botorch_vecopt.surrogates.external import FittedSurrogate
from botorch_vecopt.surrogates.inspection import fingerprint, training_data

_UNLIMITED = 2**62  # The user's loop has its own budget.


@dataclass(frozen=True)
class _Call:
    """What the last call left behind. The arrays have an entry for each of the N candidates."""

    X: Tensor
    pending: Tensor
    model: bytes  # its fingerprint
    engine: Engine
    proposed: np.ndarray  # proposals that the model has not yet been seen to take in
    threshold: np.ndarray  # a posterior variance that half of an evaluation would reach
    unlisted: np.ndarray  # evaluations that it has taken in, but does not list among its rows


class ParetoSetSampling(SamplingStrategy):
    """Picks rows of a candidate set until their Pareto set is known, under your own Gaussian model.

    The noise is the model's, and the confidence is only as good as the model. Assign ``sampler.model``
    after each refit. The other arguments are those of `Study`; ``objectives`` names the model's outputs.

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
    ) -> None:
        super().__init__()
        self._algorithm = chosen_algorithm(algorithm)
        self._problem = Problem.of_outputs(
            model.num_outputs,
            objectives,
            cone=cone,
            epsilon=epsilon,
            delta=delta,
            guarantee=guarantee,
            max_evaluations=_UNLIMITED,
            seed=seed,
        )
        if self._algorithm.needs.form == "linear":
            raise ValueError(
                "Here the model decides the form of the means: use PSIPS() with a linear kernel."
            )
        self.model = model
        self._last: _Call | None = None

    @property
    def done(self) -> bool:
        """Whether the run on the last ``X`` has ended, under the current model."""
        return self._last is not None and self._engine_now(self._last).done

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
        return self._engine_now(self._last).result()[0]

    def forecast(self) -> tuple[float, float]:
        """An 80% range for the further evaluations that a certificate needs, as `Study.forecast` gives it."""
        return self._engine_now(self._last).forecast()

    def _engine_now(self, last: _Call | None) -> Engine:
        if last is None:
            raise ValueError("There is no result yet: call the sampler on the candidates first.")
        return (
            last.engine
            if last.model == fingerprint(self.model)
            else self._call(last.X, last.pending, last).engine
        )

    def _call(self, X: Tensor, pending: Tensor, last: _Call | None) -> _Call:
        """The engine for the current model, whose training rows are the ledger."""
        model, problem, size = self.model, self._problem, len(X)
        if model.num_outputs != len(problem.metrics):
            raise ValueError(
                f"The model has {model.num_outputs} outputs; the run has {len(problem.metrics)}."
            )
        shown = training_data(model, X.shape[1])
        outputs = shown or [(X[:0], X[:0, 0])] * model.num_outputs
        points, (waiting, *trained) = _located(X, [pending, *(inputs for inputs, _ in outputs)])
        most_rows = max(np.bincount(arms, minlength=1).max() for arms in trained)
        belief = model_belief(model, points)
        mean = belief.mean.cpu().numpy()
        variance = belief.covariance[:size].diagonal(0, 1, 2).sum(1).cpu().numpy()
        noise = belief.noise(torch.zeros(1, dtype=torch.long, device=X.device))[0].diagonal().cpu().numpy()

        identity, (proposed, unlisted) = fingerprint(model), np.zeros((2, size), dtype=int)
        if last is not None:
            proposed, unlisted = last.proposed, last.unlisted
        if last is not None and identity != last.model:
            # A model that hides its rows, or folds replicates, shows a result only by a smaller variance.
            proposed = np.minimum(proposed, np.bincount(waiting, minlength=size)[:size])
            folded = most_rows <= 1 and last.engine.run.counts[:size] > 0
            taken_in = (variance < last.threshold) & (shown is None or folded)
            unlisted = (unlisted + (last.proposed - proposed) * taken_in) * (most_rows <= 1)

        rows = [
            (arms, values.detach().double().cpu().numpy())
            for arms, (_, values) in zip(trained, outputs, strict=True)
        ]
        ledger = _ledger(rows, np.repeat(np.arange(size), unlisted), mean, np.sqrt(noise), waiting)
        if last is None:
            estimates = mean[ledger.arms] if ledger.count > 3 else mean
            state = RunState(estimated_units(problem, estimates))
        else:
            state = last.engine.run.state
            changed_in_place = identity != last.model and ledger.count <= last.engine.run.ledger.count
            state = state.reopened() if changed_in_place else state
        engine = Engine(
            problem, self._algorithm, FittedSurrogate(belief), _domain(points, size), ledger, state
        )
        threshold = variance * 2 * noise.sum() / (variance + 2 * noise.sum())
        return _Call(X, pending, identity, engine, proposed, threshold, unlisted)


def _located(X: Tensor, groups: list[Tensor]) -> tuple[Tensor, list[np.ndarray]]:
    """``N × d`` candidates, then the groups' other points, and the rows of each ``n × d`` group there."""
    points = torch.cat([X, *(group.to(X) for group in groups)]).detach()
    rows = np.ascontiguousarray(points.double().cpu().numpy() + 0.0)  # The sum turns −0 into 0.
    _, first, inverse = np.unique(
        rows.view(f"V{8 * X.shape[1]}")[:, 0], return_index=True, return_inverse=True
    )
    kept = np.union1d(np.arange(len(X)), first)
    arms = np.searchsorted(kept, first[inverse[len(X) :]])
    return points[kept], np.split(arms, np.cumsum([len(group) for group in groups])[:-1])


def _ledger(
    outputs: list[tuple[np.ndarray, np.ndarray]],
    unlisted: np.ndarray,
    mean: np.ndarray,
    noise: np.ndarray,
    pending: np.ndarray,
) -> Ledger:
    """A row for each replicate among the outputs' arms and values, with the model's ``T`` noise deviations.

    The ``unlisted`` arms get a further row, of the values that they have, or else of the ``K × T`` ``mean``.
    """
    columns = [
        pd.Series(values, [arms, pd.Series(arms).groupby(arms).cumcount()]) for arms, values in outputs
    ]
    table = pd.concat(columns, axis=1).sort_index()
    arms, known = table.index.get_level_values(0).to_numpy(int), mean.copy()
    known[arms] = table.to_numpy()
    values = np.vstack([table.to_numpy(), known[unlisted]])
    return Ledger.of(np.concatenate([arms, unlisted]), values, 0 * values + noise, False, pending)


def _domain(points: Tensor, size: int) -> Domain:
    """The first ``size`` of the ``K × d`` points are the candidates."""
    low, high = points[:size].double().aminmax(dim=0)
    features, arms = (points - low) / (high - low).where(high > low, 1), np.arange(size)
    return Domain(features, features, (), arms, arms)
