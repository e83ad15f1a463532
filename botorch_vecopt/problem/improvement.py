"""What one more point is expected to add to the front of those evaluated."""

import math
from dataclasses import dataclass, replace
from typing import Self

import torch
from botorch.acquisition.analytic import _log_ei_helper
from torch import Tensor

from botorch_vecopt import constants
from botorch_vecopt.problem.draws import feasible_front
from botorch_vecopt.problem.goal import Goal
from botorch_vecopt.problem.guarantees import Regret

_WEIGHTINGS = 16
_LEAST_VARIANCE = 1e-12  # in units of ε²


def log_excess(mean: Tensor, variance: Tensor) -> Tensor:
    """log E max(x, 0) for normal x, in any shape."""
    deviation = variance.clamp_min(_LEAST_VARIANCE).sqrt()
    return _log_ei_helper(mean / deviation) + deviation.log()


@dataclass(frozen=True)
class Improvement:
    """The expected gain in the best weighted sum, averaged over the cone's weightings, in units of ε.

    Weighted sums skip the concave parts of a front. So the amount by which
    a point is expected to escape the nearest evaluated one is added. Both count only if it is feasible.
    """

    goal: Goal
    weightings: Tensor  # N × J
    front: Tensor  # F × N: the estimates to improve on

    @classmethod
    def over(cls, goal: Goal, mean: Tensor) -> Self:
        """For evaluated points with the ``n × T`` estimates ``mean``.

        If none is feasible, any that is gains.
        """
        scores = goal.scores(mean)
        front, facets = feasible_front(scores, goal.num_facets), scores[:, : goal.num_facets]
        weightings = Regret(goal).weightings[:, :_WEIGHTINGS]
        return cls(goal, weightings, facets[front] if front.any() else facets.amin(0)[None])

    @property
    def best(self) -> Tensor:
        """``J``: the front's best sum under each weighting."""
        return (self.front @ self.weightings).amax(0)

    def expecting(self, mean: Tensor) -> Self:
        """As if points with the ``n × T`` estimates ``mean`` had been evaluated too."""
        facets, margins = self.goal.scores(mean).tensor_split([self.goal.num_facets], dim=1)
        return replace(self, front=torch.cat([self.front, facets[(margins >= 0).all(1)]]))

    def __call__(
        self, mean: Tensor, covariance: Tensor, margin: float = 0.0, reach: float = math.inf
    ) -> Tensor:
        """``n``: the log of the gain beyond ``margin``, for ``n × T`` means and ``n × T × T`` covariances.

        An expected escape counts up to ``reach``.
        """
        goal, facets = self.goal, self.goal.num_facets
        covariance = covariance * constants.SEARCH_DOUBT**2
        rows = torch.cat([goal.rows, self.weightings.T @ goal.rows[:facets]])
        sizes = [facets, len(goal.constraint_bounds), self.weightings.shape[1]]
        own, limited, sums = (mean @ rows.T).split(sizes, dim=1)
        variances = ((rows @ covariance) * rows).sum(-1).clamp_min(_LEAST_VARIANCE).split(sizes, dim=1)
        leads, spreads = sums - self.best, variances[2]
        weights = torch.full_like(leads[0], -math.log(sizes[2]))
        # n × F × N. A point escapes by its likeliest facet, and the least likely escape decides.
        excess = own[:, None] - self.front
        ratio, facet = (excess / variances[0].sqrt()[:, None]).max(-1)
        ratio, nearest = ratio.min(-1, keepdim=True)
        spread = variances[0].gather(1, facet.gather(1, nearest))
        leads = torch.cat([leads, (ratio * spread.sqrt()).clamp_max(reach)], 1)
        spreads = torch.cat([spreads, spread], 1)
        weights = torch.cat([weights, weights.new_tensor([math.log(constants.ESCAPE_WEIGHT)])])
        feasible = torch.special.log_ndtr((limited - goal.constraint_bounds) / variances[1].sqrt()).sum(1)
        return (log_excess(leads - margin, spreads) + weights).logsumexp(1) + feasible

    def worthwhile(self, mean: Tensor, covariance: Tensor) -> Tensor:
        """``n``: the points that promise so much that it is too early to work on a certificate.

        A gap in the front that the model can fill without an evaluation is no reason.
        """
        margin, least = constants.WORTHWHILE
        return self(mean, covariance, margin, reach=0) > math.log(least)
