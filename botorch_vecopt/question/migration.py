"""Settings as format versions 1 to 4 stored them."""

from typing import Any

from botorch_vecopt.algorithms.base import Algorithm
from botorch_vecopt.codec import restored
from botorch_vecopt.order.cone import Cone
from botorch_vecopt.question.question import Unsaved


def old_cone(data: dict[str, Any]) -> Cone:
    return restored("Cone", {f"_{name}": value for name, value in data.items()})


def old_algorithm(data: dict[str, Any]) -> Algorithm[Any]:
    return restored(data["name"], data["settings"])


def old_arguments(data: dict[str, Any]) -> dict[str, Any]:
    """Those of a strategy or a sampler."""
    given = {name: value for name, value in data.items() if value is not None}
    for name, read in (
        ("cone", old_cone),
        ("algorithm", old_algorithm),
        ("pool", tuple),
        ("constraints", tuple),
    ):
        if name in given:
            given[name] = read(given[name])
    for name in ("epsilon", "noise_std", "bounds"):
        if isinstance(given.get(name), dict):
            given[name] = dict(given[name]["pairs"])
    if given.pop("has_model", False):
        given["model"] = Unsaved()
    given["known"] = dict.fromkeys(given.get("known", ()))  # Which of them had functions was not noted.
    return given
