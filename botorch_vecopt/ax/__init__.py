"""Pareto set identification inside Ax. Import this module before loading an experiment that uses it."""

from botorch_vecopt.ax.cards import ConfidenceAnalysis, FrontAnalysis
from botorch_vecopt.ax.result import AxResult, AxShortlist, forecast, get_result
from botorch_vecopt.ax.strategy import ParetoSetStrategy

__all__ = [
    "AxResult",
    "AxShortlist",
    "ConfidenceAnalysis",
    "FrontAnalysis",
    "ParetoSetStrategy",
    "forecast",
    "get_result",
]
