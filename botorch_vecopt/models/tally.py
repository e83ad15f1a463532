"""Running sums per arm, so that cost follows distinct arms and not replicates."""

import copy

import numpy as np

_TINY_VARIANCE = 1e-200


class Tally:
    """Sufficient statistics of the values told, one slot per distinct arm in order of first sight.

    Sums are taken about each arm's first value, so exact repeats have exactly no scatter. They are
    accumulated row by row, so how the rows were batched changes no bit.
    """

    def __init__(self, num_metrics: int) -> None:
        self._slots: dict[int, int] = {}
        #: Per metric: whether its latest value came with a standard error.
        self.stating = np.zeros(num_metrics, dtype=bool)
        self._first = np.empty((0, num_metrics))
        self._single = np.empty((0, 7, num_metrics))
        self._paired = np.empty((0, 3, num_metrics, num_metrics))

    def copy(self) -> "Tally":
        twin = copy.copy(self)
        vars(twin).update({name: part.copy() for name, part in vars(self).items()})
        return twin

    def add(self, arms: np.ndarray, values: np.ndarray, errors: np.ndarray) -> None:
        """Take rows of values and their standard errors, both NaN where not given."""
        seen = ~np.isnan(values)
        rows = seen.any(1)
        arms, values, errors, seen = arms[rows], values[rows], errors[rows], seen[rows]
        slots = np.array([self._slots.setdefault(arm, len(self._slots)) for arm in arms.tolist()], dtype=int)
        if extra := len(self._slots) - len(self._first):
            self._first = np.concatenate([self._first, np.full((extra, values.shape[1]), np.nan)])
            self._single = np.concatenate([self._single, np.zeros((extra, *self._single.shape[1:]))])
            self._paired = np.concatenate([self._paired, np.zeros((extra, *self._paired.shape[1:]))])
        for row, metric in np.argwhere(seen & np.isnan(self._first[slots]))[::-1]:
            self._first[slots[row], metric] = values[row, metric]
        x = np.where(seen, values - self._first[slots], 0)
        stated = seen & ~np.isnan(errors)
        plain, variance = seen & ~stated, np.where(stated, errors**2, 0)
        if len(seen):
            latest = stated[len(seen) - 1 - seen[::-1].argmax(0), np.arange(seen.shape[1])]
            self.stating = np.where(seen.any(0), latest, self.stating)
        weight = stated / np.maximum(variance, _TINY_VARIANCE)
        single = [plain, plain * x, plain * x**2, stated, weight, weight * x, variance]
        np.add.at(self._single, slots, np.stack(single, axis=1))
        paired = [a[:, :, None] * b[:, None, :] for a, b in ((seen, seen), (x, seen), (x, x))]
        np.add.at(self._paired, slots, np.stack(paired, axis=1))

    @property
    def arms(self) -> np.ndarray:
        return np.fromiter(self._slots, dtype=int, count=len(self._slots))

    @property
    def first(self) -> np.ndarray:
        """``n × T``: each arm's first values."""
        return self._first

    @property
    def shared(self) -> np.ndarray:
        """``n × T × T``: how many rows hold both of two metrics."""
        return self._paired[:, 0]

    @property
    def counts(self) -> np.ndarray:
        """``n × T``: how many values each metric has."""
        return self.shared.diagonal(axis1=1, axis2=2).astype(int)

    def plain(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Of the values without a standard error: count, mean less ``first``, and sum of squares about it."""
        count, total, squares = self._single[:, :3].swapaxes(0, 1)
        mean = total / np.maximum(count, 1)
        return count, mean, np.maximum(squares - total * mean, 0)

    def stated(self) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        """Of the others: count, precision, weighted mean less ``first``, and sum of stated variances."""
        count, precision, total, variance = self._single[:, 3:].swapaxes(0, 1)
        return count, precision, total / np.where(count > 0, precision, 1), variance

    def scatter(self) -> tuple[np.ndarray, np.ndarray]:
        """The ``T × T`` covariance within arms, and its degrees of freedom."""
        count, total, products = self._paired.swapaxes(0, 1)
        freedom = np.maximum(count - 1, 0).sum(0)
        centred = products - total * total.swapaxes(1, 2) / np.maximum(count, 1)
        return centred.sum(0) / np.maximum(freedom, 1), freedom
