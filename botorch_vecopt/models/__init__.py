"""Noise estimates and Gaussian-process models."""

from botorch_vecopt.models.lmc import LMCModel

__all__ = ["LMCModel"]
