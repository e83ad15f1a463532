"""Pareto set identification under preference cones, for BoTorch, Ax and Optuna."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from botorch_vecopt.acquisition import ParetoSetAcquisition
    from botorch_vecopt.algorithms.base import Algorithm
    from botorch_vecopt.algorithms.challenger import Challenger
    from botorch_vecopt.algorithms.paveba import PaVeBa, PaVeBaDE, PaVeBaIH
    from botorch_vecopt.algorithms.psips import PSIPS
    from botorch_vecopt.domains.space import Space
    from botorch_vecopt.engine.result import Result
    from botorch_vecopt.engine.shortlist import Shortlist
    from botorch_vecopt.generation import ParetoSetSampling
    from botorch_vecopt.models.lmc import LMCModel
    from botorch_vecopt.order.cone import Cone
    from botorch_vecopt.order.scores import Score, score
    from botorch_vecopt.question.settings import DEFAULT
    from botorch_vecopt.study.study import Study

__all__ = [
    "DEFAULT",
    "PSIPS",
    "Algorithm",
    "Challenger",
    "Cone",
    "LMCModel",
    "PaVeBa",
    "PaVeBaDE",
    "PaVeBaIH",
    "ParetoSetAcquisition",
    "ParetoSetSampling",
    "Result",
    "Score",
    "Shortlist",
    "Space",
    "Study",
    "score",
]

# Names load on first use, as BoTorch's do: a cone alone needs neither the models nor GPyTorch.
_MODULES = {
    "engine.shortlist": ["Shortlist"],
    "acquisition": ["ParetoSetAcquisition"],
    "algorithms.base": ["Algorithm"],
    "algorithms.challenger": ["Challenger"],
    "algorithms.paveba": ["PaVeBa", "PaVeBaDE", "PaVeBaIH"],
    "algorithms.psips": ["PSIPS"],
    "domains.space": ["Space"],
    "generation": ["ParetoSetSampling"],
    "models.lmc": ["LMCModel"],
    "order.cone": ["Cone"],
    "order.scores": ["Score", "score"],
    "engine.result": ["Result"],
    "question.settings": ["DEFAULT"],
    "study.study": ["Study"],
}


def __getattr__(name: str) -> Any:
    for module, names in _MODULES.items():
        if name in names:
            return getattr(import_module(f"{__name__}.{module}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*globals(), *__all__]
