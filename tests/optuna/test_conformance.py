"""The sampler tests that Optuna ships."""

import pytest
from optuna.testing import pytest_samplers

from botorch_vecopt.optuna import ParetoSetSampler


class TestSampler(
    pytest_samplers.BasicSamplerTestCase,
    pytest_samplers.RelativeSamplerTestCase,
    pytest_samplers.MultiObjectiveSamplerTestCase,
):
    @pytest.fixture
    def sampler(self):
        return lambda: ParetoSetSampler(seed=0)
