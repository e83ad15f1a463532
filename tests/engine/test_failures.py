import pytest

from botorch_vecopt.engine.failures import Failures


def tries_until_broken(failures, arm=0, other=1):
    for tries in range(1, 1000):
        failures.fail(arm)
        failures.succeed(other)
        if arm in failures.broken:
            return tries
    pytest.fail("The arm was never set aside.")


@pytest.mark.parametrize("successes", [0, 1, 30, 1000])
def test_where_nothing_else_fails_six_tries_are_enough(successes):
    failures = Failures()
    failures.succeed(1, 20 + successes)
    assert tries_until_broken(failures) <= 6


def test_bad_luck_does_not_outweigh_thirty_successes():
    failures = Failures()
    for call in range(200):
        if call % 10 < 3:
            failures.fail(call % 3 + 1)
        failures.succeed(call % 3 + 1)
    failures.succeed(0, 30)
    assert failures.rate ** tries_until_broken(failures) < 1e-9
