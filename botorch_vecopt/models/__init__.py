"""The Gaussian process: its kernels, its fit and its solvers."""

from botorch_vecopt.models.lmc import LMCModel

__all__ = ["LMCModel"]
