import doctest

import pytest

from botorch_vecopt.models import lmc
from botorch_vecopt.order import cone
from botorch_vecopt.study import study


@pytest.mark.parametrize("module", [cone, lmc, study], ids=lambda module: module.__name__)
def test_examples(module):
    failed, tried = doctest.testmod(module)
    assert tried and not failed
