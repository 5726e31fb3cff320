import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from trackalt_train.splits import split_flights


def flights(count, updates=50, interval_s=4.0):
    return np.repeat(np.arange(count), updates), np.arange(count * updates) * interval_s


def nights(*counts):
    flight, time = flights(sum(counts))
    return flight, time + 86_400 * np.repeat(np.arange(len(counts)), counts)[flight]


@settings(derandomize=True, deadline=None)
@given(counts=st.lists(st.integers(1, 70), min_size=1, max_size=9).filter(lambda counts: sum(counts) >= 3))
def test_each_flight_is_held_out_once_and_whole_and_no_fold_leaves_too_little_to_learn_from(counts):
    flight, time = nights(*counts)
    split = split_flights(flight, time)
    assert (np.sum(split.folds, axis=0) == 1).all()
    assert sum(len(set(flight[fold])) for fold in split.folds) == sum(counts)
    assert max(fold.mean() for fold in split.folds) <= 0.7


@pytest.mark.parametrize(
    ("counts", "sizes"), [((30, 40, 35), [30, 40, 35]), ((50, 30), [50, 30]), ((20,) * 6, [40, 40, 40])]
)
def test_several_days_are_held_out_day_by_day(counts, sizes):
    split = split_flights(*nights(*counts))
    assert split.across_days
    assert [fold.sum() // 50 for fold in split.folds] == sizes


@pytest.mark.parametrize("counts", [(90,), (85, 5)])
def test_one_day_is_held_out_by_hours_and_is_known_to_show_no_other(counts):
    split = split_flights(*nights(*counts))
    assert not split.across_days
    assert [np.flatnonzero(fold)[0] // 50 for fold in split.folds] == [0, 30, 60]


def test_one_long_flight_is_cut_into_stretches():
    assert len(split_flights(*flights(1, updates=600)).folds) == 4


def test_one_short_flight_holds_nothing_out_and_says_how_much_to_record():
    split = split_flights(*flights(1))
    assert not split.folds
    assert "Record at least" in split.method
