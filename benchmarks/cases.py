"""A generated table with its noise, and one run on it. Only `measure` and `is_right` see the truth."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from botorch_vecopt import Cone, Result, Study

Measure = Callable[[np.ndarray], tuple[np.ndarray, np.ndarray | None]]


@dataclass
class Case:
    """A table with up to four objectives to maximise, and maybe a metric "c" of at most ``limit``."""

    X: np.ndarray | pd.DataFrame
    truth: np.ndarray
    epsilon: np.ndarray
    noise: np.ndarray
    generator: np.random.Generator
    featured: bool
    cone: Cone | None
    settings: dict[str, Any] = field(default_factory=dict)
    first: Callable[[np.ndarray], Any] | None = None  # the values of "a", or those and their standard errors
    failing: np.ndarray | None = None
    limit: float | None = None
    objectives: int = 2
    examples: np.ndarray | None = None  # arms × examples × metrics, if the evaluations are paired
    joining: int = 0  # the last so many arms join after the first certificate
    # Given the observations: whether any method could have been right. A disaster must have been seen.
    foreseeable: Callable[[pd.DataFrame], bool] | None = None

    def normal(self, arms: np.ndarray) -> np.ndarray:
        return self.generator.standard_normal(len(arms))

    def measure(self, arms: np.ndarray) -> tuple[np.ndarray, np.ndarray | None]:
        values = self.truth[arms] + self.noise * self.generator.standard_normal(self.truth[arms].shape)
        sem = None
        if self.first is not None:
            if isinstance(found := self.first(arms), tuple):
                sem = np.full_like(values, np.nan)
                found, sem[:, 0] = found
            values[:, 0] = found
        if self.failing is not None:
            values[self.failing[arms]] = np.nan
        return values, sem

    @property
    def pool(self) -> pd.DataFrame:
        return pd.DataFrame(self.X).add_prefix("x")

    def study(self, seed: int, **settings: Any) -> Study:
        pool = self.pool.iloc[: len(self.X) - self.joining] if self.featured else len(self.X)
        constraints = None if self.limit is None else [f"c <= {self.limit}"]
        return Study(
            pool,
            list("abde"[: self.objectives]),
            self.epsilon,
            self.cone,
            constraints=constraints,
            seed=seed,
            **self.settings | settings,
        )

    @property
    def feasible(self) -> np.ndarray:
        able = np.ones(len(self.X), dtype=bool) if self.failing is None else ~self.failing
        return able if self.limit is None else able & (self.truth[:, -1] <= self.limit)

    def is_right(self, result: Result) -> bool:
        """The "cover" guarantee, among the arms that can succeed."""
        size = self.objectives
        answer, units = result.pareto, self.epsilon[:size]
        if not len(answer) or not self.feasible.any():
            return not self.feasible.any()
        if self.failing is not None and self.failing[answer].any():
            return False
        if self.limit is not None and self.truth[answer, -1].max() > self.limit + self.epsilon[-1]:
            return False
        cone = Cone((self.cone or Cone.orthant(size)).W.numpy() * units)
        rivals, own = self.truth[self.feasible, :size] / units, self.truth[answer, :size] / units
        rivals = rivals[cone.pareto_mask(rivals).numpy()]
        return bool(
            cone.m(own[:, None], rivals).max() <= 1 and cone.M(rivals[:, None], own).amin(1).max() <= 1
        )


def advance(case: Case, study: Study, share: float) -> None:
    """Ask and tell to the end, in batches of this ``share`` of the count so far."""
    while not study.done:
        arms = study.ask(max(2, int(share * study.num_evaluations)))
        if case.examples is None:
            study.tell(arms, *case.measure(arms))
        else:
            numbers = study.replicates(arms)
            study.tell(arms, case.examples[arms, numbers], block=numbers)


def finished(case: Case, seed: int, share: float, **settings: Any) -> dict[str, Any]:
    """One run to its end. Any arms that join later do so after the first certificate."""
    study = case.study(seed, max_evaluations=100_000, **settings)
    advance(case, study, share)
    if case.joining:
        study.add_arms(case.pool.iloc[-case.joining :])
        advance(case, study, share)
    result = study.result()
    return {
        "certified": result.certified,
        "wrong": result.certified and not case.is_right(result),
        "foreseeable": case.foreseeable is None or case.foreseeable(study.observations),
        "confidence": result.confidence,
        "evaluations": result.num_evaluations,
        "failures": int(study.observations.isna().all(axis=1).sum()),
        "arms": len(case.X),
        "featured": case.featured,
    }
