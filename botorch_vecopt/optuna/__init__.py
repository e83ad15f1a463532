"""Pareto set identification inside Optuna. It needs the extra: ``pip install ".[optuna]"``."""

from botorch_vecopt.optuna.sampler import ParetoSetSampler, forecast, get_result

__all__ = ["ParetoSetSampler", "forecast", "get_result"]
