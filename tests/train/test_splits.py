import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from trackalt_train.splits import split_flights


def flights(count, updates=50, interval_s=4.0):
    return np.repeat(np.arange(count), updates), np.arange(count * updates) * interval_s


def test_with_enough_flights_the_latest_are_held_out_whole_for_two_separate_jobs():
    flight, time = flights(100)
    (fold,) = split_flights(flight, time).folds
    fit, choose, report = (set(flight[rows]) for rows in (fold.fit, fold.choose, fold.report))
    assert max(fit) < min(choose | report)
    assert len(fit) + len(choose) + len(report) == 100
    assert len(choose) == len(report) == 12


@settings(derandomize=True, deadline=None)
@given(count=st.integers(3, 39))
def test_with_few_flights_each_is_held_out_once_from_a_model_that_never_saw_it(count):
    flight, time = flights(count)
    folds = split_flights(flight, time).folds
    assert (sum(fold.report.astype(int) for fold in folds) == 1).all()
    assert all(not set(flight[fold.fit]) & set(flight[fold.report]) for fold in folds)


def test_one_long_flight_is_cut_into_stretches():
    assert len(split_flights(*flights(1, updates=600)).folds) == 4


def test_one_short_flight_holds_nothing_out_and_says_how_much_to_record():
    split = split_flights(*flights(1))
    assert not split.folds
    assert "Record at least" in split.method
