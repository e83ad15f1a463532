"""Gradient ascent over a search space, from several starts at once."""

from collections.abc import Callable

import numpy as np

from botorch_vecopt.domains.sampling import moved
from botorch_vecopt.domains.search_space import SearchSpace

Criterion = Callable[[np.ndarray], np.ndarray]
"""Maps ``n × d`` points to the ``n`` values to maximise."""

_WIDTHS = 0.1, 0.03, 0.01  # of the differences in each step, as shares of a parameter's range
_LONGEST = 3.0  # Newton's step along one parameter, in those widths
_LENGTHS = np.array([0.25, 0.5, 1.0, 2.0, 4.0])[:, None]


def ascend(space: SearchSpace, criterion: Criterion, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Move ``n × d`` points uphill. Returns them, and their ``n`` values.

    Central differences give the gradient and the curvature along each parameter, in one call of the
    criterion. Unlike autograd they suit integers, any model, and functions of the user's. The steps are
    clipped and projected, so an optimum on a face, an edge or a corner is reached exactly.
    """
    columns = np.flatnonzero([axis.ordered and axis.pinned is None for axis in space.axes])
    sizes = np.array([space.axes[column].size for column in columns])
    values = criterion(points)
    each = np.arange(len(points))[:, None]

    def tried(steps: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The ``n × m × d`` points that ``n × m × columns`` steps lead to, and their ``n × m`` values."""
        moves = np.zeros((len(points), steps.shape[-2], space.width))
        moves[..., columns] = steps
        found = moved(space, points.repeat(moves.shape[1], axis=0), moves.reshape(-1, space.width))
        return found.reshape(moves.shape), criterion(found).reshape(moves.shape[:2])

    for width in _WIDTHS if len(columns) else ():
        widths = np.maximum(width, 1 / sizes)
        probes, probed = tried(np.vstack([np.diag(widths), -np.diag(widths)]))
        up, down = np.split(probed - values[:, None], 2, axis=1)
        slope = (up - down) / 2
        curvature = up + down
        newton = slope / np.maximum(-curvature, np.abs(slope) / _LONGEST + 1e-300)
        ahead, reached = tried((newton * widths * (np.maximum(up, down) > 0))[:, None] * _LENGTHS)
        options = np.hstack([points[:, None], probes, ahead])
        scores = np.c_[values, probed, reached]
        best = scores.argmax(1, keepdims=True)
        points = options[each, best][:, 0]
        values = scores[each, best][:, 0]
    return points, values
