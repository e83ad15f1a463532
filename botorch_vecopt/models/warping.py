"""A learned change of each metric's scale, on which the process is Gaussian.

Real tables are seldom equally rough everywhere: they level off at one end and run away at the other.
"""

from dataclasses import dataclass

import torch
from torch import Tensor


@dataclass(frozen=True)
class Warp:
    """u + skew (√(1 + u²) − 1) of the standardised value u, taken back to the metric's units.

    It is the skewing half of the sinh-arcsinh map (Jones and Pewsey, 2009). Its tails are straight, so
    nothing explodes beyond the data. Each field has T entries, and ``skew`` lies within (−1, 1).
    """

    centre: Tensor
    spread: Tensor
    skew: Tensor

    def __call__(self, values: Tensor) -> tuple[Tensor, Tensor]:
        """The warped ``... × T`` values, and the slope there."""
        standard = (values - self.centre) / self.spread
        root = (1 + standard.square()).sqrt()
        return values + self.spread * self.skew * (root - 1), 1 + self.skew * standard / root

    def _hyperbola(self, warped: Tensor) -> tuple[Tensor, Tensor]:
        shifted = (warped - self.centre) / self.spread + self.skew
        return shifted, (shifted.square() + 1 - self.skew.square()).sqrt()

    def inverse(self, warped: Tensor) -> Tensor:
        """The ``... × T`` values that map to ``warped``."""
        shifted, root = self._hyperbola(warped)
        rise = (root - self.skew * shifted) / (1 - self.skew.square()) - 1
        return warped - self.spread * self.skew * rise

    def secant(self, warped: Tensor, reach: Tensor) -> Tensor:
        """``... × T``: the mean slope of `inverse` from ``warped`` to ``warped + reach``."""
        shifted, root = self._hyperbola(torch.stack([warped, warped + reach]))
        return (1 - self.skew * shifted.sum(0) / root.sum(0)) / (1 - self.skew.square())
