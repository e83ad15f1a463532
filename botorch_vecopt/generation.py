"""The BoTorch generator."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np
import torch
from botorch.generation.sampling import SamplingStrategy
from botorch.models.model import Model
from torch import Tensor

from botorch_vecopt.algorithms import driver
from botorch_vecopt.algorithms.base import Algorithm, Request, Situation
from botorch_vecopt.algorithms.batches import largest_traces
from botorch_vecopt.algorithms.driver import Progress
from botorch_vecopt.beliefs.external import ModelBelief, training_inputs
from botorch_vecopt.order.cone import Cone
from botorch_vecopt.order.goal import Goal
from botorch_vecopt.study.learner import BREADTH
from botorch_vecopt.study.pool import check_size
from botorch_vecopt.study.problem import Problem, whole_number
from botorch_vecopt.study.result import Result, summarise
from botorch_vecopt.study.units import quartile_units, stand_in_units, stated_units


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
        algorithm: Algorithm | None = None,
        cone: Cone | None = None,
        epsilon: Any = None,
        delta: float = 0.05,
        guarantee: str = "cover",
        seed: int | None = None,
        objectives: Sequence[str] | None = None,
    ) -> None:
        super().__init__()
        if objectives is not None and len(objectives) != model.num_outputs:
            raise ValueError(
                f"The model has {model.num_outputs} outputs, but objectives names {len(objectives)}."
            )
        self._problem = Problem.parse(
            objectives or model.num_outputs,
            algorithm=algorithm,
            cone=cone,
            epsilon=epsilon,
            delta=delta,
            guarantee=guarantee,
            seed=seed,
        )
        if self._problem.algorithm.model == "linear":
            raise ValueError(
                "Here the model decides the form of the means: use PSIPS() with a linear kernel."
            )
        self.model = model
        self._run: _Run | None = None

    @property
    def done(self) -> bool:
        """Whether the last call ended the run."""
        return self._run is not None and self._run.progress.stop is not None

    def forward(self, X: Tensor, num_samples: int = 1, X_pending: Tensor | None = None) -> Tensor:
        """Up to ``num_samples`` rows of the ``N × d`` candidates ``X``; one may repeat, and none when done.

        ``X_pending`` holds the points still being evaluated. Another ``X`` starts a new run.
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
        run = self._run if self._run is not None and torch.equal(self._run.X, X) else _Run(self._problem, X)
        arms = run.step(self.model, pending, count)
        self._run = run
        return X[arms]

    def result(self) -> Result:
        """The answer over the rows of the last ``X``, under the current model."""
        if self._run is None:
            raise ValueError("There is no result yet: call the sampler on the candidates first.")
        return self._run.result(self.model)


def _row_keys(points: Tensor) -> np.ndarray:
    """Each row as one value that sorts."""
    rows = np.ascontiguousarray(points.detach().double().cpu().numpy() + 0.0)  # The sum turns −0 into 0.
    return rows.view(f"V{8 * rows.shape[1]}")[:, 0]


class _Run:
    """The progress on one candidate set."""

    def __init__(self, problem: Problem, X: Tensor) -> None:
        self.problem, self.X, self.progress = problem, X.detach().clone(), Progress()
        self._keys, self._first = np.unique(_row_keys(X), return_index=True)
        self._units, self._proposed = stated_units(problem), np.zeros(len(X), dtype=int)
        self._earlier: np.ndarray | None = None
        self._pending = X[:0]
        self._judged: Model | None = None
        self._goals: dict[bytes, Goal] = {}

    def _places(self, points: Tensor) -> np.ndarray:
        """Each point's row in X, or −1."""
        keys = _row_keys(points)
        found = np.searchsorted(self._keys, keys).clip(max=len(self._keys) - 1)
        return np.where(self._keys[found] == keys, self._first[found], -1)

    def _situation(self, model: Model, pending: Tensor) -> tuple[Situation, np.ndarray, int | None]:
        """Also the goal's units, and how many distinct points the model has seen, if it shows them."""
        size = len(self.X)
        if model.num_outputs != len(self.problem.metrics):
            raise ValueError(
                f"The model has {model.num_outputs} outputs; the run has {len(self.problem.metrics)}."
            )
        waiting = self._places(pending) if len(pending) else np.empty(0, dtype=int)
        points = torch.cat([self.X, pending[torch.as_tensor(waiting < 0, device=pending.device)]])
        waiting[waiting < 0] = np.arange(size, len(points))
        # The model's rows count the evaluations, unless it hides them or has folded the replicates.
        seen = training_inputs(model, self.X.shape[1])
        trained = np.bincount(self._places(self.X[:0] if seen is None else seen) + 1, minlength=size + 1)
        self._earlier = trained if self._earlier is None else self._earlier
        returned = self._earlier[1:] + self._proposed - np.bincount(waiting, minlength=size)[:size]
        counts = np.maximum(trained[1:], returned)

        belief = cache(lambda: ModelBelief(model, points))
        units = self._units
        if np.isnan(units).any():
            estimates = (
                belief().mean.cpu().numpy()[np.flatnonzero(counts) if counts.sum() > 3 else slice(None)]
            )
            self._units = quartile_units(units, estimates)
            units = stand_in_units(self._units, estimates)
        if (key := units.tobytes()) not in self._goals:
            self._goals = {key: self.problem.goal(units, self.X.new_empty(0, dtype=torch.float64))}
        situation = Situation(
            goal=self._goals[key],
            make_belief=belief,
            ranked=np.arange(size),
            available=np.arange(len(points)) < size,
            counts=np.pad(counts, (0, len(points) - size)),
            pending=[(arm, None) for arm in waiting.tolist()],
            evaluations=int(counts.sum() + trained[0]),
            seed=self.problem.seed,
            asked=int(self._proposed.sum()),
        )
        return situation, units, None if seen is None else int(np.count_nonzero(counts) + trained[0])

    def step(self, model: Model, pending: Tensor, count: int) -> list[int]:
        situation, _, distinct = self._situation(model, pending)
        algorithm, progress = self.problem.algorithm, self.progress
        self._pending = pending
        if progress.is_due(situation.evaluations) or len(progress.plan) < count:
            review = driver.review(algorithm, progress, situation)
            if review.stop is None:
                progress = driver.plan(algorithm, review, situation, count)
            elif (
                review.stop.basis == "posterior"
                and distinct is not None
                and distinct < min(BREADTH, len(self._keys))
            ):
                unseen = self._first[situation.counts[self._first] == 0]
                plan: list[Request] = largest_traces(situation, situation.tensor(unseen), count)
                progress = replace(progress, plan=tuple(plan), stop=None)
            else:
                self.progress, self._judged = driver.stopped(review, situation), model
                return []
        self.progress, requests = progress.take(count)
        arms = [arm for arm, _ in requests]
        np.add.at(self._proposed, arms, 1)
        return arms

    def result(self, model: Model) -> Result:
        situation, units, _ = self._situation(model, self._pending)
        stop = self.progress.stop
        if stop is not None and model is not self._judged:  # A certificate is a statement about one model.
            stop = driver.review(self.problem.algorithm, self.progress, situation).stop
        counts = situation.counts[: len(self.X)]
        return summarise(
            self.problem,
            situation,
            stop,
            arms=situation.ranked,
            evaluations=counts,
            total=situation.evaluations,
            units=units,
        )
