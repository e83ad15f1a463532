"""The numbers that a study hands out as seeds or examples."""

from collections import Counter
from functools import lru_cache

import numpy as np

from botorch_vecopt.engine.engine import Engine


def replicate_numbers(
    engine: Engine, order: int | None, arms: np.ndarray, running: list[tuple[int, int]] | None = None
) -> np.ndarray:
    """For each of ``arms``, the first number that none of its results, failures or ``running`` calls has.

    The numbers go 0, 1, 2 and so on. A finite set may be sorted, so its numbers are shuffled with the seed
    ``order``, alike for all arms.

    A row with no number for its block takes the first of those. Unless the numbers of the running calls are
    given, so does each earlier pending request.
    """
    records = engine.records
    limit = engine.question.max_replicates
    numbers = np.empty(len(arms), dtype=int)
    waiting = Counter(arm for arm, _ in records.pending)
    settled = records.unsuccessful | ~np.isnan(records.values).any(1)
    for arm in np.unique(arms).tolist():
        wanted = int((arms == arm).sum())
        codes = records.blocks[settled & (records.arms == arm)].tolist()
        labels = [records.labels[code] for code in codes if code >= 0]
        taken = [label for label in labels if isinstance(label, int)]
        skipped = len(codes) - len(taken)
        if running is None:
            skipped += max(waiting[arm] - wanted, 0)
        else:
            taken += [number for other, number in running if other == arm]
        sequence = np.arange(len(taken) + skipped + wanted)
        if order is not None and limit is not None:
            sequence = _shuffled(order, limit, 1 << len(sequence).bit_length())
        numbers[arms == arm] = sequence[~np.isin(sequence, taken)][skipped : skipped + wanted]
    return numbers


@lru_cache(maxsize=16)
def _shuffled(seed: int, size: int, count: int) -> np.ndarray:
    """The first ``count`` of a permutation of ``size`` numbers, which then goes on with the numbers beyond.

    It is the Fisher-Yates shuffle, cut short so that a vast set costs no more than a small one.
    """
    swapped: dict[int, int] = {}
    sequence = np.arange(count)
    for place, share in enumerate(np.random.default_rng(seed).random(min(count, size)).tolist()):
        other = place + int(share * (size - place))
        sequence[place] = swapped.get(other, other)
        swapped[other] = swapped.get(place, place)
    return sequence
