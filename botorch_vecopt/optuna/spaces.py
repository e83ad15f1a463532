"""The space that a study's trials have shown so far. Optuna defines it as they run."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import combinations, groupby
from typing import Any

import numpy as np
from optuna.distributions import BaseDistribution, CategoricalDistribution, IntDistribution
from optuna.trial import FrozenTrial, TrialState

from botorch_vecopt.domains.space import MAX_LEVELS, Axis

_MAX_EDITS = 2  # A range that has changed more often than this depends on the trial.
_MAX_BRANCHES = 16  # the values of an integer on which other parameters may depend

Conditions = tuple[tuple[int, tuple[float, ...]], ...]


def distributions_of(trials: Sequence[FrozenTrial]) -> dict[str, BaseDistribution]:
    """Every parameter that has been suggested, in order of first sight.

    A range that the user has edited is its latest. One that varies from trial to trial is their hull.
    """
    seen: dict[str, list[Any]] = {}
    for trial in trials:
        for name, distribution in trial.distributions.items():
            seen.setdefault(name, []).append(distribution)
    return {name: _merged([each for each, _ in groupby(history)]) for name, history in seen.items()}


def _merged(history: list[Any]) -> BaseDistribution:
    last = history[-1]
    if isinstance(last, CategoricalDistribution) or len(set(history)) == len(history) <= _MAX_EDITS + 1:
        return last
    alike = [each for each in history if type(each) is type(last) and each.log == last.log]
    low, high = min(each.low for each in alike), max(each.high for each in alike)
    step = {} if len({(each.low, each.step) for each in alike}) > 1 else {"step": last.step}
    return type(last)(low, high, log=last.log, **step)


def axes_of(distributions: Mapping[str, BaseDistribution], trials: Sequence[FrozenTrial]) -> dict[str, Axis]:
    """An axis for each parameter, active where the completed ``trials`` show it to be.

    One whose absence no choice explains is always active. A trial that never asks for it ignores its value.
    """
    axes = {name: _axis(distribution) for name, distribution in distributions.items()}
    rows = [trial.params for trial in trials if trial.state == TrialState.COMPLETE]
    present = np.array([[name in row for name in axes] for row in rows], dtype=bool).reshape(-1, len(axes))
    if present.all():
        return axes
    numbers = np.array(
        [[axis.number(row[name]) if name in row else np.nan for name, axis in axes.items()] for row in rows]
    )
    parents: list[int] = []
    for column, name in enumerate(names := list(axes)):
        own = next(_explanations(numbers, present[:, column], parents), ())
        inherited = (condition for parent, _ in own for condition in axes[names[parent]].parameter.conditions)
        axes[name] = replace(
            axes[name], parameter=replace(axes[name].parameter, conditions=(*inherited, *own))
        )
        if axes[name].parameter.size <= _MAX_BRANCHES or not axes[name].parameter.ordered:
            parents.append(column)
    return axes


def _explanations(numbers: np.ndarray, present: np.ndarray, parents: list[int]) -> Iterator[Conditions]:
    """Conditions on one or two columns of ``n × d`` numbers that hold in just the ``n`` rows ``present``."""
    if present.all() or not present.any():
        return
    values = {parent: np.unique(numbers[present, parent]) for parent in parents}
    usable = sorted(
        (p for p in parents if not np.isnan(values[p]).any()), key=lambda parent: len(values[parent])
    )
    holds = {parent: np.isin(numbers[:, parent], values[parent]) for parent in usable}
    for chosen in (*combinations(usable, 1), *combinations(usable, 2)):
        if np.array_equal(np.all([holds[parent] for parent in chosen], axis=0), present):
            yield tuple((parent, tuple(values[parent].tolist())) for parent in chosen)


def _axis(distribution: Any) -> Axis:
    if isinstance(distribution, CategoricalDistribution):
        return Axis.of_choices(distribution.choices)
    low, high, step = distribution.low, distribution.high, distribution.step
    integer = isinstance(distribution, IntDistribution)
    if step is None or (integer and step == 1) or (high - low) / step >= MAX_LEVELS:
        return Axis.of_range(low, high, distribution.log, integer)
    return Axis.of_choices(
        [min(low + k * step, high) for k in range(round((high - low) / step) + 1)], log=False
    )


def nearest(value: Any, distribution: Any) -> Any:
    """The closest number that ``distribution`` allows. A choice stays as it is."""
    if isinstance(distribution, CategoricalDistribution):
        return value
    if distribution.step is not None:
        value = distribution.low + round((value - distribution.low) / distribution.step) * distribution.step
    value = min(max(value, distribution.low), distribution.high)
    return int(value) if isinstance(distribution, IntDistribution) else float(value)
