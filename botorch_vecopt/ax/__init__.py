"""Pareto set identification inside Ax. Import this module before loading an experiment that uses it."""

from botorch_vecopt.ax.cards import ConfidenceAnalysis, FrontAnalysis
from botorch_vecopt.ax.result import forecast, get_result
from botorch_vecopt.ax.strategy import ParetoSetStrategy
from botorch_vecopt.trials.result import TrialResult, TrialShortlist

__all__ = [
    "ConfidenceAnalysis",
    "FrontAnalysis",
    "ParetoSetStrategy",
    "TrialResult",
    "TrialShortlist",
    "forecast",
    "get_result",
]
