"""Choosing arms so that each level of a feature, or each pair of levels of two, is held by one of them."""

import numpy as np

from botorch_vecopt.order.pareto import blocks

_CANDIDATES = 2048


def covering(
    levels: np.ndarray, covered: np.ndarray, candidates: np.ndarray, pairs: bool, limit: int
) -> list[int]:
    """Up to ``limit`` of the ``candidates``, each with the most that the arms before it have not had.

    Args:
        levels: ``K × d``: the arms' levels.
        covered: The arms that count already.
        candidates: In order of preference.
        pairs: Whether pairs of levels count, or single levels.
    """
    lacking = _lacking(levels, covered, candidates, pairs)
    own = levels[lacking]
    seen = _Seen(levels[covered], own)
    gains = seen.gains(own, pairs)
    picks: list[int] = []
    while len(picks) < limit and gains.max(initial=0) > 0:
        best = int(gains.argmax())
        picks.append(int(lacking[best]))
        seen.add(own[best])
        gains = seen.gains(own, pairs)
    return picks


def _lacking(levels: np.ndarray, covered: np.ndarray, candidates: np.ndarray, pairs: bool) -> np.ndarray:
    """The first few of the ``candidates`` that hold something new."""
    seen = _Seen(levels[covered], levels[:0])
    found = [candidates[:0]]
    for part in blocks(len(candidates), seen.size):
        found.append(candidates[part][seen.gains(levels[candidates[part]], pairs) > 0])
        if sum(map(len, found)) >= _CANDIDATES:
            break
    return np.concatenate(found)[:_CANDIDATES]


class _Seen:
    """Which pairs of levels the ``n × d`` rows ``held`` have. It has room for those of ``others``."""

    def __init__(self, held: np.ndarray, others: np.ndarray) -> None:
        self._levels = np.unique(self._keys(np.vstack([held, others])))
        self.size = len(self._levels) + 1  # The last place stands for any other level.
        indicators = self._indicators(held)
        self._pairs = (indicators.T @ indicators > 0).astype(np.float32)

    @staticmethod
    def _keys(rows: np.ndarray) -> np.ndarray:
        return rows * rows.shape[1] + np.arange(rows.shape[1])

    def _places(self, rows: np.ndarray) -> np.ndarray:
        keys = self._keys(rows)
        places = np.searchsorted(self._levels, keys)
        return np.where(np.append(self._levels, -1)[places] == keys, places, self.size - 1)

    def _indicators(self, rows: np.ndarray) -> np.ndarray:
        indicators = np.zeros((len(rows), self.size), dtype=np.float32)
        np.put_along_axis(indicators, self._places(rows), 1, axis=1)
        return indicators

    def add(self, row: np.ndarray) -> None:
        places = self._places(row[None])[0]
        self._pairs[np.ix_(places, places)] = 1

    def gains(self, rows: np.ndarray, pairs: bool) -> np.ndarray:
        """``n``: how many of each row's levels, or ordered pairs of them, have not been seen."""
        indicators = self._indicators(rows)
        width = rows.shape[1]
        if pairs:
            return width**2 - ((indicators @ self._pairs) * indicators).sum(1)
        return width - indicators @ self._pairs.diagonal()
