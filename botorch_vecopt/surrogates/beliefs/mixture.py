"""A belief that averages over several Gaussian ones."""

from collections.abc import Callable, Sequence
from functools import cache, cached_property

import numpy as np
import torch
from scipy.special import ndtr, ndtri
from torch import Tensor

from botorch_vecopt.constants import CAUTIOUS_SHARE, SURE, TINY
from botorch_vecopt.surrogates.beliefs.base import Belief, Sampler

_BISECTIONS = 40


class MixtureBelief(Belief):
    """Each draw picks one of C Gaussian components. They are built only when they are needed.

    The Gaussian moments, which only plan evaluations, are those of one rather cautious component.

    Args:
        weights: ``C``, from the most confident component to the least.
        component: Builds a component, given its number.
        typical: Builds the `typical` belief.
        unwidened: Builds the `unwidened` belief, if that is another.
        separable: Whether the metrics are independent, so that each can pick a component of its own.
    """

    def __init__(
        self,
        weights: Sequence[float],
        component: Callable[[int], Belief],
        typical: Callable[[], Belief],
        separable: bool,
        unwidened: Callable[[], Belief] | None = None,
    ) -> None:
        self._weights, self._separable = np.array(weights), separable
        self._component, self._typical = cache(component), cache(typical)
        self._unwidened = cache(unwidened) if unwidened else None

    @property
    def components(self) -> list[tuple[float, Belief]]:
        return [(weight, self._component(index)) for index, weight in enumerate(self._weights.tolist())]

    def typical(self) -> Belief:
        return self._typical()

    def unwidened(self) -> Belief:
        return self._unwidened() if self._unwidened else self

    def gaussian(self) -> Belief:
        return self._component(int(np.searchsorted(self._weights.cumsum(), 1 - CAUTIOUS_SHARE / 2)))

    def mapped(self, change: Callable[[Belief], Belief]) -> Belief:
        weights = self._weights.tolist()
        return MixtureBelief(
            weights,
            lambda index: change(self._component(index)),
            lambda: change(self.typical()),
            self._separable,
            self._unwidened and (lambda: self.unwidened().mapped(change)),
        )

    @cached_property
    def mean(self) -> Tensor:  # type: ignore[override]
        """``K × T``. Where the components agree exactly, so does this."""
        first = self._component(0).mean
        return first + sum(weight * (belief.mean - first) for weight, belief in self.components[1:])

    @property
    def covariance(self) -> Tensor:  # type: ignore[override]
        return self.gaussian().covariance

    def cross(self, rows: Tensor, columns: Tensor) -> Tensor:
        return self.gaussian().cross(rows, columns)

    def noise(self, arms: Tensor) -> Tensor:
        return self.gaussian().noise(arms)

    def expected_noise(self, arms: Tensor) -> Tensor:
        return self.gaussian().expected_noise(arms)

    def deviations(self, arms: Tensor, rows: Tensor) -> Tensor:
        """The tails are matched far out, where it is decided which arms cannot matter."""
        reaches = []
        for weight, belief in self.components:
            quantile = -ndtri(ndtr(-SURE) / (weight * len(self._weights)))
            offset = (belief.mean[arms] - self.mean[arms]) @ rows.T
            reaches.append(offset.abs() + quantile * belief.deviations(arms, rows))
        return torch.stack(reaches).amax(0) / SURE

    def quantile(self, level: float) -> Tensor:
        ends = torch.stack([belief.quantile(level) for _, belief in self.components])
        low, high = ends.aminmax(dim=0)
        parts = [
            (weight, belief.mean, belief.covariance.diagonal(0, 1, 2).clamp_min(TINY**2).sqrt())
            for weight, belief in self.components
        ]
        for _ in range(_BISECTIONS if len(low) < 10**5 else _BISECTIONS // 4):
            middle = (low + high) / 2
            below = (
                sum(weight * torch.special.ndtr((middle - mean) / sd) for weight, mean, sd in parts) < level
            )
            low, high = middle.where(below, low), high.where(below, middle)  # type: ignore[arg-type]
        return (low + high) / 2

    def sampler(self, arms: Tensor) -> Sampler:
        samplers = cache(lambda index: self._component(index).sampler(arms))
        offsets = [belief.mean[arms] - self.mean[arms] for _, belief in self.components]

        def draw(count: int, generator: np.random.Generator) -> Tensor:
            # Systematic sampling gives each component its share of the draws, to within one.
            ends = np.floor(self._weights.cumsum() * count + generator.random()).astype(int).clip(max=count)
            sizes = np.diff(np.append(ends[:-1], count), prepend=0).tolist()
            draws = torch.cat(
                [
                    samplers(index)(size, generator) + offsets[index]
                    for index, size in enumerate(sizes)
                    if size
                ]
            )
            orders = [generator.permutation(count) for _ in range(draws.shape[-1] if self._separable else 1)]
            order = torch.as_tensor(np.stack(orders, axis=1), device=draws.device)
            return draws.gather(0, order[:, None].expand_as(draws))

        return draw
