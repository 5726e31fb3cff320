"""Scores, window means and intervals."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from trackalt_analysis.scores import Scores, rmse_gain_interval, score, window_mean
from trackalt_bridge.records import ANSWER, WINDOW_UPDATES, blank_updates, track_ids


def five_updates():
    updates, answers = blank_updates(5), np.zeros(5, ANSWER)
    track_ids(updates)[:] = ["a", "b", "a", "b", "a"]
    updates["time"], updates["alt_m"] = np.arange(5), 100.0
    return updates, answers


def test_scores_agree_with_a_worked_example():
    updates, answers = five_updates()
    answers["correction_m"], answers["bound95_m"] = [30, 20, 40, np.nan, 999], [5, 10, 5, np.nan, 999]
    answers["error_m"], answers["window_error_m"] = 22.5, [30, 10, 35, 10, 999]
    scores = score(updates, answers, np.array([130, 90, 140, 110, np.nan]))
    assert (scores.updates, scores.matched) == (5, 4)
    assert (scores.tracker_rmse_m, scores.corrected_rmse_m) == pytest.approx((675**0.5, 250**0.5))
    assert (scores.tracker_bias_m, scores.corrected_bias_m) == (17.5, -5)
    assert (scores.tracker_p95_m, scores.corrected_p95_m) == (40, 30)
    assert (scores.tracks_worse, scores.coverage95, scores.mean_bound95_m) == (0.5, 0.5, 5)
    assert (scores.error_r2, scores.window_r2) == pytest.approx((0, 1))


def test_undefined_scores_are_none():
    updates, answers = five_updates()
    assert score(updates, answers, np.full(5, np.nan)) == Scores(updates=5, matched=0)
    assert score(updates, answers, np.full(5, 110.1)).error_r2 is None


@settings(derandomize=True, deadline=None)
@given(st.lists(st.tuples(st.integers(0, 2), st.floats(0, 1e4) | st.just(np.nan)), min_size=40, max_size=90))
def test_window_mean_equals_a_plain_loop(rows):
    track, values = map(np.array, zip(*rows, strict=True))
    windows = [values[: i + 1][track[: i + 1] == track[i]][-WINDOW_UPDATES:] for i in range(len(rows))]
    expected = [np.nanmean(window) if np.isfinite(window).any() else np.nan for window in windows]
    np.testing.assert_allclose(window_mean(values, track), expected, atol=1e-6)


def test_interval_finds_a_real_gain():
    a, b = np.random.default_rng(0).normal(0, [[100], [50]], (2, 4000))
    low, high = rmse_gain_interval(a, b, np.arange(4000) % 40, 0)
    assert 45 < low < 50 < high < 55


def test_gain_on_one_flight_in_ten_is_not_clear():
    flight = np.arange(10_000) % 10
    low, high = rmse_gain_interval(np.where(flight == 0, 500.0, 50.0), np.full(10_000, 51.0), flight, 0)
    assert low < 0 < high


def test_one_flight_gives_no_interval():
    assert rmse_gain_interval(np.full(9, 9.0), np.ones(9), np.zeros(9, int), 0) == (-np.inf, np.inf)
