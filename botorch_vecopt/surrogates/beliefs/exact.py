"""A belief over the measured metrics, joined by those that are known in advance."""

from torch import Tensor

from botorch_vecopt.surrogates.beliefs.base import Belief, Sampler


def placed(values: Tensor, measured: Tensor, *dims: int) -> Tensor:
    """``values`` with each of ``dims`` widened to the ``T`` mask ``measured``, and zeros for the others."""
    for dim in dims:
        shape = list(values.shape)
        shape[dim] = len(measured)
        values = values.new_zeros(shape).index_copy_(dim, measured.nonzero()[:, 0], values)
    return values


def joined(mean: Tensor, covariance: Tensor, known: Tensor, measured: Tensor) -> tuple[Tensor, Tensor]:
    """The ``n × T`` means and ``n × T × T`` covariances of the measured and the ``known`` metrics."""
    return placed(mean, measured, 1) + placed(known, ~measured, 1), placed(covariance, measured, 1, 2)


class PartlyKnownBelief(Belief):
    """``base`` for the metrics in the ``T`` mask ``measured``, and exact ``K × k`` values for the others."""

    def __init__(self, base: Belief, known: Tensor, measured: Tensor) -> None:
        self._base, self._known, self._measured, self.flat = base, known, measured, base.flat
        self.mean, self.covariance = joined(base.mean, base.covariance, known, measured)

    def typical(self) -> Belief:
        typical = self._base.typical()
        return self if typical is self._base else PartlyKnownBelief(typical, self._known, self._measured)

    def cross(self, rows: Tensor, columns: Tensor) -> Tensor:
        return placed(self._base.cross(rows, columns), self._measured, 1, 3)

    def noise(self, arms: Tensor) -> Tensor:
        return placed(self._base.noise(arms), self._measured, 1, 2)

    def expected_noise(self, arms: Tensor) -> Tensor:
        return placed(self._base.expected_noise(arms), self._measured, 1, 2)

    def sampler(self, arms: Tensor) -> Sampler:
        base = self._base.sampler(arms)
        return lambda count, generator: placed(base(count, generator), self._measured, 2)
