from statistics import median_low

import numpy as np
import pytest

from botorch_vecopt.observations.tally import lower_medians


@pytest.mark.parametrize("size", [1, 7, 256, 300])
def test_lower_medians_equal_those_of_each_group_alone(size):
    generator = np.random.default_rng(size)
    groups, numbers = generator.integers(size, size=500), generator.normal(size=500).round(1)
    expected = [median_low(numbers[groups == group].tolist() or [0]) for group in range(size)]
    assert lower_medians(groups, numbers, size).tolist() == expected
