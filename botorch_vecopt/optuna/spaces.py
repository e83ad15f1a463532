"""The space that a study's trials have shown so far. Optuna defines it as they run."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from itertools import combinations, groupby
from typing import Any

import numpy as np
from optuna.distributions import BaseDistribution, CategoricalDistribution, IntDistribution
from optuna.trial import FrozenTrial, TrialState

from botorch_vecopt.domains.axis import MAX_LEVELS, Axis, Conditions
from botorch_vecopt.domains.search_space import Parameters, SearchSpace
from botorch_vecopt.inputs.labels import choice_key
from botorch_vecopt.inputs.numbers import as_number
from botorch_vecopt.problem.constraints import Constraint

_MAX_EDITS = 2  # A range that has changed more often than this depends on the trial.
_MAX_BRANCHES = 16  # the values of an integer on which other parameters may depend
_PLAIN = (str, int, float, type(None))


def distributions_of(trials: Sequence[FrozenTrial]) -> dict[str, BaseDistribution]:
    """Every parameter that has been suggested, in order of first sight.

    A range that the user has edited is its latest. One that varies from trial to trial is their hull.
    """
    return {name: _merged(history) for name, history in _histories(trials).items()}


def _histories(trials: Sequence[FrozenTrial]) -> dict[str, list[Any]]:
    """Each parameter's distributions, with an entry for every change. Optuna lets no choices change."""
    seen: dict[str, list[Any]] = {}
    for trial in trials:
        for name, distribution in trial.distributions.items():
            seen.setdefault(name, []).append(distribution)
    return {name: [next(run) for _, run in groupby(history, _range_key)] for name, history in seen.items()}


def _range_key(distribution: Any) -> Any:
    if distribution is None or isinstance(distribution, CategoricalDistribution):
        return type(distribution)
    return type(distribution), distribution.low, distribution.high, distribution.step, distribution.log


def _merged(history: list[Any]) -> BaseDistribution:
    last = history[-1]
    edited = len(set(map(_range_key, history))) == len(history) <= _MAX_EDITS + 1
    if edited or isinstance(last, CategoricalDistribution):
        return last
    alike = [each for each in history if type(each) is type(last) and each.log == last.log]
    low = min(each.low for each in alike)
    high = max(each.high for each in alike)
    if len({(each.low, each.step) for each in alike}) > 1:
        return type(last)(low, high, log=last.log)
    return type(last)(low, high, log=last.log, step=last.step)


def space_of(
    trials: Sequence[FrozenTrial], filters: Sequence[Constraint] = (), order: Sequence[str] = ()
) -> SearchSpace:
    """An axis for each parameter, active where the completed trials show it to be.

    One whose range follows from earlier choices gets an axis for each range. One whose absence no
    choice explains is always active: a trial that never asks for it ignores its value.

    Some storages lose the order of a trial's parameters. So the axes keep an earlier ``order``, and one that
    the axes before it do not explain waits for the others.
    """
    completed = [trial for trial in trials if trial.state == TrialState.COMPLETE]
    histories = _histories(trials)

    tree = _Tree([trial.params for trial in completed])
    waiting = {}
    for name in dict.fromkeys([*order, *histories]):
        if name in histories:
            waiting[name] = [trial.distributions.get(name) for trial in completed]
    while waiting:
        explained = ((name, tree.explained(name, own, histories[name])) for name, own in waiting.items())
        name, axes = next(((name, axes) for name, axes in explained if axes), ("", []))
        if not axes:
            name = min(waiting, key=lambda name: sum(each is None for each in waiting[name]))
            present = np.array([each is not None for each in waiting[name]])
            axes = [(_axis(name, _merged(histories[name])), tree.explanation(present))]
        del waiting[name]
        for axis, conditions in axes:
            tree.add(axis, conditions)
    varying = any(len(history) > 1 for history in histories.values())
    exact = not varying and not any(axis.conditions for axis in tree.axes)
    return SearchSpace(tuple(tree.axes), tuple(filters), inferred=True, exact=exact)


def space_of_pool(rows: Sequence[Parameters], filters: Sequence[Constraint]) -> SearchSpace:
    """An axis for each column. A missing cell that no choice explains is the choice None."""
    tree = _Tree(rows)
    for name, _ in Counter(name for row in rows for name in row).most_common():
        present = np.array([name in row for row in rows])
        conditions = tree.explanation(present)
        choices = list({choice_key(row[name]): row[name] for row in rows if name in row}.values())
        if not (conditions or present.all()):
            choices.append(None)
        tree.add(Axis.of_choices(name, choices), conditions)
    return SearchSpace(tuple(tree.axes), tuple(filters), inferred=True)


class _Tree:
    """Axes that are added one by one, each of which may depend on the choices before it."""

    def __init__(self, rows: Sequence[Parameters]) -> None:
        self._rows = rows
        self.axes: list[Axis] = []
        self._parents: dict[int, np.ndarray] = {}  # by column: the rows' numbers, NaN where inactive

    def add(self, axis: Axis, conditions: Conditions) -> None:
        inherited = [condition for parent, _ in conditions for condition in self.axes[parent].conditions]
        if axis.size <= _MAX_BRANCHES or not axis.ordered:
            numbers = axis.numbers([row.get(axis.name) for row in self._rows])
            active = np.all([np.isin(self._parents[parent], values) for parent, values in conditions], axis=0)
            self._parents[len(self.axes)] = np.where(active, numbers, np.nan)
        self.axes.append(replace(axis, conditions=(*inherited, *conditions)))

    def explained(self, name: str, own: list[Any], history: list[Any]) -> list[tuple[Axis, Conditions]]:
        """The axes of a parameter with the distribution ``own`` in each row, if those so far explain it."""
        keys = [_range_key(each) for each in own]
        ranges = {key: each for key, each in zip(keys, own, strict=True) if each is not None}
        if len(ranges) > 1:
            if len(ranges) > _MAX_BRANCHES:
                return []
            branches = [self.explanation(np.array([other == key for other in keys])) for key in ranges]
            axes = [_axis(name, each) for each in ranges.values()]
            return list(zip(axes, branches, strict=True)) if all(branches) else []
        present = np.array([each is not None for each in own])
        conditions = self.explanation(present)
        if conditions or present.all() or not present.any():
            return [(_axis(name, _merged(history)), conditions)]
        return []

    def explanation(self, present: np.ndarray) -> Conditions:
        """Any conditions on one or two earlier axes that hold in just the ``n`` rows ``present``."""
        if present.all() or not present.any():
            return ()
        values = {parent: np.unique(numbers[present]) for parent, numbers in self._parents.items()}
        usable = [parent for parent in values if not np.isnan(values[parent]).any()]
        usable.sort(key=lambda parent: len(values[parent]))
        holds = {parent: np.isin(self._parents[parent], values[parent]) for parent in usable}
        for chosen in (*combinations(usable, 1), *combinations(usable, 2)):
            if np.array_equal(np.all([holds[parent] for parent in chosen], axis=0), present):
                return tuple((parent, tuple(values[parent].tolist())) for parent in chosen)
        return ()


def _axis(name: str, distribution: Any) -> Axis:
    if isinstance(distribution, CategoricalDistribution):
        return Axis.of_choices(name, distribution.choices)
    low = distribution.low
    high = distribution.high
    step = distribution.step
    integer = isinstance(distribution, IntDistribution)
    if step is None or (integer and step == 1) or (high - low) / step >= MAX_LEVELS:
        return Axis.of_range(name, low, high, distribution.log, integer)
    levels = [min(low + index * step, high) for index in range(round((high - low) / step) + 1)]
    return Axis.of_choices(name, levels, log=False)


def is_plain(distribution: BaseDistribution) -> bool:
    """Whether a storage gives it back as it was. Optuna refuses a relative one that has become another."""
    return all(isinstance(choice, _PLAIN) for choice in getattr(distribution, "choices", ()))


def storable(value: Any) -> Any:
    """Parameters as JSON can hold them. A choice that it cannot hold is known by its text."""
    if isinstance(value, np.generic):
        return value.item()
    if isinstance(value, dict):
        return {str(name): storable(item) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return [storable(item) for item in value]
    return value if isinstance(value, _PLAIN) else str(value)


def nearest(value: Any, distribution: Any) -> Any:
    """The closest value that ``distribution`` allows."""
    if isinstance(distribution, CategoricalDistribution):
        code = Axis.of_codes("", distribution.choices, ordered=False).number(value)
        return value if np.isnan(code) else distribution.choices[int(code)]
    number = as_number(value)
    if distribution.step is not None:
        number = distribution.low + round((number - distribution.low) / distribution.step) * distribution.step
    number = min(max(number, distribution.low), distribution.high)
    return int(number) if isinstance(distribution, IntDistribution) else float(number)
