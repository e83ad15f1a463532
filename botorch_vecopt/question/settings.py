"""Each setting as plain data, with the checks that need no knowledge of the objectives."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from numbers import Real
from typing import Any, TypedDict

import pandas as pd

from botorch_vecopt.algorithms.base import Algorithm
from botorch_vecopt.codec import Storable
from botorch_vecopt.domains.base import check_size
from botorch_vecopt.domains.known import Known
from botorch_vecopt.inputs.numbers import as_numbers, by_name, listed, whole_number
from botorch_vecopt.order.cone import Cone
from botorch_vecopt.problem.guarantees import GUARANTEES
from botorch_vecopt.surrogates.external import Factory


@dataclass(frozen=True, repr=False)
class Default(Storable):
    """Removes a setting, or one metric's entry in it, so that its default holds again."""

    def __repr__(self) -> str:
        return "DEFAULT"


DEFAULT = Default()


class Changes(TypedDict, total=False):
    """The settings of `Study` that can change at every door. None keeps one, and `DEFAULT` removes it."""

    cone: Cone | Default | None
    epsilon: Any
    delta: float | Default | None
    guarantee: str | Default | None
    algorithm: Algorithm[Any] | Default | None
    noise_std: Any
    bounds: Any
    constraints: Sequence[str] | Default | None
    max_evaluations: int | Default | None
    max_replicates: int | Default | None
    seed: int | Default | None
    model: Factory | Default | None
    known: Sequence[str] | Known | Default | None


def checked(changes: Mapping[str, Any], allowed: Collection[str] | None = None) -> dict[str, Any]:
    """The settings that are not None, as plain data. What this returns passes it unchanged."""
    if allowed is not None and (unknown := [name for name in changes if name not in allowed]):
        raise ValueError(f"Unknown argument {unknown[0]!r}; the known ones are {sorted(allowed)}.")
    given = {name: value for name, value in changes.items() if value is not None}
    if all(not isinstance(given.get(name, DEFAULT), Default) for name in ("noise_std", "noise_cov")):
        raise ValueError("Give noise_std or noise_cov, not both.")
    for name, value in given.items():
        if name in _READERS and not isinstance(value, Default):
            given[name] = _READERS[name](value)
    return given


def _cone(given: Any) -> Cone:
    if not isinstance(given, Cone):
        raise ValueError(f"cone must be a Cone, such as Cone(W) or Cone.from_tradeoffs(...); got {given!r}.")
    return given


def _delta(given: Any) -> float:
    if not isinstance(given, Real) or not 0 < float(given) < 1:
        raise ValueError(f"delta must lie strictly between 0 and 1; got {given!r}.")
    return float(given)


def _guarantee(given: Any) -> str:
    if given not in list(GUARANTEES):
        raise ValueError(f"guarantee must be one of {list(GUARANTEES)}; got {given!r}.")
    return str(given)


def _algorithm(given: Any) -> Algorithm[Any]:
    if not isinstance(given, Algorithm):
        raise ValueError(f"algorithm must be an Algorithm, such as Challenger() or PSIPS(); got {given!r}.")
    return given


def _model(given: Any) -> Factory:
    is_fitted = hasattr(given, "posterior") and not isinstance(given, type)
    if is_fitted or not callable(given):
        raise ValueError(
            "model must be a function of (train_X, train_Y, train_Yvar) that returns a fitted BoTorch "
            f"model; got a {type(given).__name__}."
        )
    return given


def _known(given: Any) -> Known:
    known = dict(given) if isinstance(given, Mapping) else dict.fromkeys(listed(given))
    for name, source in known.items():
        if not isinstance(name, str) or not (source is None or callable(source)):
            raise ValueError(
                f"known must list columns of the pool, or be a dict of functions by name; got {given!r}."
            )
    return known


def _per_metric(given: Any, what: str) -> Any:
    """A number, a list, or a dict of either by name."""
    given = by_name(given)
    if not isinstance(given, Mapping | pd.Series):
        return as_numbers(given, what).tolist()
    return {
        name: value if isinstance(value, Default) else as_numbers(value, f"{name!r} in {what}").tolist()
        for name, value in given.items()
    }


def _bounds(given: Any) -> Any:
    if not isinstance(given, Mapping):
        raise ValueError(
            f"bounds must be a dict such as {{'yield': (0, 100), 'size': (0, None)}}; got {given!r}."
        )
    return _per_metric(given, "bounds")


def _block(given: Any) -> str:
    if not isinstance(given, str):
        raise ValueError(f"block must be the key under which a trial holds its block's label; got {given!r}.")
    return given


def _rows(given: Any, what: str) -> tuple[dict[str, Any], ...]:
    """A DataFrame's rows, or dicts, as parameterizations. A missing cell is left out."""
    if isinstance(given, pd.DataFrame):
        if given.columns.has_duplicates:
            raise ValueError(f"{what} has two columns of one name: {list(given)}.")
        return tuple(
            {name: value for name, value in row.items() if pd.isna(value) is not True}
            for row in given.to_dict("records")
        )
    if isinstance(given, Mapping):
        given = [given]
    if not isinstance(given, list | tuple) or not all(isinstance(row, Mapping) and row for row in given):
        raise ValueError(f"{what} must be a DataFrame or dicts of parameters; got {type(given).__name__}.")
    return tuple(map(dict, given))


def _pool(given: Any) -> tuple[dict[str, Any], ...]:
    if isinstance(given, tuple) and given and isinstance(given[0], dict):
        return given
    if not isinstance(given, pd.DataFrame):
        raise ValueError(f"pool must be a DataFrame with a column per parameter; got {type(given).__name__}.")
    check_size(given.shape, "The pool")
    return _rows(given, "The pool")


_READERS: dict[str, Callable[[Any], Any]] = {
    "cone": _cone,
    "epsilon": partial(_per_metric, what="epsilon"),
    "delta": _delta,
    "guarantee": _guarantee,
    "algorithm": _algorithm,
    "noise_std": partial(_per_metric, what="noise_std"),
    "bounds": _bounds,
    "costs": partial(_per_metric, what="costs"),
    "constraints": lambda given: tuple(listed(given)),
    "max_evaluations": partial(whole_number, what="max_evaluations", least=1),
    "max_replicates": partial(whole_number, what="max_replicates", least=1),
    "seed": partial(whole_number, what="seed", least=0),
    "model": _model,
    "known": _known,
    "block": _block,
    "pool": _pool,
    "exclude": partial(_rows, what="exclude"),
}
