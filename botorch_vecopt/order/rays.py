"""Extreme weightings, by the double description method in exact arithmetic."""

from fractions import Fraction

import numpy as np

MAX_FACETS = 255


def extreme_weights(conditions: np.ndarray) -> np.ndarray:
    """The extreme rays of ``{w ≥ 0 : conditions @ w ≥ 0}``, one per row.

    Fractions keep this right when the objectives' units differ by many orders of magnitude. Each
    condition is read to 15 digits, so that 0.1 × 10 is 1.
    """
    size = conditions.shape[1]
    axes = range(size)
    # Each ray comes with the set of conditions that it meets with equality.
    rays = [([Fraction(i == j) for j in axes], set(axes) - {i}) for i in axes]
    for label, condition in enumerate(conditions, start=size):
        row = [Fraction(f"{entry:.15g}") for entry in condition]
        values = [sum(a * b for a, b in zip(row, ray, strict=True)) for ray, _ in rays]
        inside = [(*ray, value) for ray, value in zip(rays, values, strict=True) if value >= 0]
        outside = [(*ray, value) for ray, value in zip(rays, values, strict=True) if value < 0]
        kept = [(ray, tight if value else tight | {label}) for ray, tight, value in inside]
        for good, good_tight, above in inside:
            for bad, bad_tight, below in outside if above else ():
                shared = good_tight & bad_tight
                if len(shared) >= size - 2 and sum(shared <= tight for _, tight in rays) == 2:
                    ray = [above * b - below * g for g, b in zip(good, bad, strict=True)]
                    kept.append(([entry / max(ray) for entry in ray], shared | {label}))
        rays = kept
        if len(rays) > 4 * MAX_FACETS:
            raise ValueError(f"These preferences need more than {MAX_FACETS} facets. State fewer of them.")
    return np.array([[float(entry) for entry in ray] for ray, _ in rays]).reshape(-1, size)
