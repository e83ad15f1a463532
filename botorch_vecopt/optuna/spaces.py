"""The space that a study's trials have shown so far. Optuna defines it as they run."""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import replace
from itertools import combinations, groupby
from typing import Any

import numpy as np
from optuna.distributions import BaseDistribution, CategoricalDistribution, IntDistribution
from optuna.trial import FrozenTrial, TrialState

from botorch_vecopt.domains.space import MAX_LEVELS, Axis
from botorch_vecopt.inputs.labels import same

_MAX_EDITS = 2  # A range that has changed more often than this depends on the trial.
_MAX_BRANCHES = 16  # the values of an integer on which other parameters may depend

Conditions = tuple[tuple[int, tuple[float, ...]], ...]


def distributions_of(trials: Sequence[FrozenTrial]) -> dict[str, BaseDistribution]:
    """Every parameter that has been suggested, in order of first sight.

    A range that the user has edited is its latest. One that varies from trial to trial is their hull.
    """
    return {name: _merged(history) for name, history in _histories(trials).items()}


def _histories(trials: Sequence[FrozenTrial]) -> dict[str, list[Any]]:
    """Each parameter's distributions, with an entry for every change."""
    seen: dict[str, list[Any]] = {}
    for trial in trials:
        for name, distribution in trial.distributions.items():
            seen.setdefault(name, []).append(distribution)
    return {name: [each for each, _ in groupby(history)] for name, history in seen.items()}


def _merged(history: list[Any]) -> BaseDistribution:
    last = history[-1]
    if isinstance(last, CategoricalDistribution) or len(set(history)) == len(history) <= _MAX_EDITS + 1:
        return last
    alike = [each for each in history if type(each) is type(last) and each.log == last.log]
    low, high = min(each.low for each in alike), max(each.high for each in alike)
    step = {} if len({(each.low, each.step) for each in alike}) > 1 else {"step": last.step}
    return type(last)(low, high, log=last.log, **step)


def axes_of(trials: Sequence[FrozenTrial], whole: Collection[str] = ()) -> dict[str, Axis]:
    """An axis for each parameter, active where the completed trials show it to be.

    One whose range follows from earlier choices gets an axis for each range, unless it must stay ``whole``.
    One whose absence no choice explains is always active: a trial that never asks for it ignores its value.
    """
    completed = [trial for trial in trials if trial.state == TrialState.COMPLETE]
    tree = _Tree([trial.params for trial in completed])
    for name, history in _histories(trials).items():
        own = [trial.distributions.get(name) for trial in completed]
        ranges = [each for each in dict.fromkeys(own) if each is not None]
        split = 1 < len(ranges) <= _MAX_BRANCHES and name not in whole
        branches = [tree.explanation(np.array([other == each for other in own])) for each in ranges if split]
        if split and all(branches):
            for number, (each, conditions) in enumerate(zip(ranges, branches, strict=True)):
                tree.add(f"{name}\n{number}", replace(_axis(each), name=name), conditions)
        else:
            tree.add(
                name, _axis(_merged(history)), tree.explanation(np.array([each is not None for each in own]))
            )
    return tree.axes


def axes_of_pool(rows: list[dict[str, Any]]) -> dict[str, Axis]:
    """An axis for each column. A missing cell that no choice explains is the choice None."""
    tree = _Tree(rows)
    for name, _ in Counter(name for row in rows for name in row).most_common():
        present = np.array([name in row for row in rows])
        conditions = tree.explanation(present)
        choices = list(dict.fromkeys(row[name] for row in rows if name in row))
        tree.add(name, Axis.of_choices(choices + [None] * (not (conditions or present.all()))), conditions)
    return tree.axes


class _Tree:
    """Axes that are added one by one, each of which may depend on the choices before it."""

    def __init__(self, rows: list[dict[str, Any]]) -> None:
        self._rows = rows
        self.axes: dict[str, Axis] = {}
        self._parents: dict[int, np.ndarray] = {}  # by column: the rows' numbers, NaN where inactive

    def add(self, key: str, axis: Axis, conditions: Conditions) -> None:
        parameters = [each.parameter for each in self.axes.values()]
        inherited = (condition for parent, _ in conditions for condition in parameters[parent].conditions)
        if axis.parameter.size <= _MAX_BRANCHES or not axis.parameter.ordered:
            numbers = np.array([axis.number(row.get(axis.name or key)) for row in self._rows])
            active = np.all([np.isin(self._parents[parent], values) for parent, values in conditions], axis=0)
            self._parents[len(parameters)] = np.where(active, numbers, np.nan)
        self.axes[key] = replace(
            axis, parameter=replace(axis.parameter, conditions=(*inherited, *conditions))
        )

    def explanation(self, present: np.ndarray) -> Conditions:
        """Any conditions on one or two earlier axes that hold in just the ``n`` rows ``present``."""
        if present.all() or not present.any():
            return ()
        values = {parent: np.unique(numbers[present]) for parent, numbers in self._parents.items()}
        usable = sorted(
            (p for p in values if not np.isnan(values[p]).any()), key=lambda parent: len(values[parent])
        )
        holds = {parent: np.isin(self._parents[parent], values[parent]) for parent in usable}
        for chosen in (*combinations(usable, 1), *combinations(usable, 2)):
            if np.array_equal(np.all([holds[parent] for parent in chosen], axis=0), present):
                return tuple((parent, tuple(values[parent].tolist())) for parent in chosen)
        return ()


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
    """The closest value that ``distribution`` allows."""
    if isinstance(distribution, CategoricalDistribution):
        exact = (choice for choice in distribution.choices if type(choice) is type(value) and choice == value)
        return next(exact, next((choice for choice in distribution.choices if same(value, choice)), value))
    if distribution.step is not None:
        value = distribution.low + round((value - distribution.low) / distribution.step) * distribution.step
    value = min(max(value, distribution.low), distribution.high)
    return int(value) if isinstance(distribution, IntDistribution) else float(value)
