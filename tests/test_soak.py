"""The short version of `make soak`."""

import msgspec
import pytest

from benchmarks.soak.__main__ import soak


@pytest.fixture(scope="module")
def soaked(model_path, updates):
    return soak(model_path, updates, 300_000, 100_000, seed=1)


def test_a_run_comes_through_every_trouble(soaked):
    assert soaked.failures() == [], soaked.describe()
    assert soaked.damaged > 100
    assert soaked.ok > soaked.sent / 4


def test_one_answer_or_update_unaccounted_for_fails_the_soak(soaked):
    assert "Read is not answered plus dropped." in soaked._replace(answered=soaked.answered - 1).failures()
    uncounted = msgspec.structs.replace(soaked.counts, unreadable=soaked.damaged - 1)
    assert "Unreadable does not fit the damage sent." in soaked._replace(counts=uncounted).failures()
