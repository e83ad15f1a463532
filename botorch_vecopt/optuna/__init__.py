"""Pareto set identification inside Optuna. It needs the extra: ``pip install ".[optuna]"``."""

from botorch_vecopt.optuna.result import forecast, get_result
from botorch_vecopt.optuna.sampler import ParetoSetSampler
from botorch_vecopt.trials.result import TrialResult, TrialShortlist

__all__ = ["ParetoSetSampler", "TrialResult", "TrialShortlist", "forecast", "get_result"]
