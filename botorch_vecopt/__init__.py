"""Pareto set identification under preference cones, for BoTorch and Ax."""

from botorch_vecopt.algorithms.challenger import Challenger
from botorch_vecopt.algorithms.paveba import PaVeBa, PaVeBaDE, PaVeBaIH
from botorch_vecopt.algorithms.psips import PSIPS
from botorch_vecopt.generation import ParetoSetSampling
from botorch_vecopt.models.lmc import LMCModel
from botorch_vecopt.order.cone import Cone
from botorch_vecopt.order.scores import Score, score
from botorch_vecopt.study.result import Result
from botorch_vecopt.study.study import Study

__all__ = [
    "PSIPS",
    "Challenger",
    "Cone",
    "LMCModel",
    "PaVeBa",
    "PaVeBaDE",
    "PaVeBaIH",
    "ParetoSetSampling",
    "Result",
    "Score",
    "Study",
    "score",
]
