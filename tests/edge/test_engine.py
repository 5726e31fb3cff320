import dataclasses

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from trackalt_bridge.records import ANSWER_NUMBERS, UPDATE_COLUMNS, Status, track_ids
from trackalt_bridge.wire.csv.encoder import encode_answers
from trackalt_edge.engine import Engine
from trackalt_edge.estimation.tracks import MAX_TRACKS


def numbers(answers):
    return np.column_stack([answers[name] for name in (*ANSWER_NUMBERS, "status")])


@pytest.fixture(scope="module")
def one_track(updates):
    ids, counts = np.unique(track_ids(updates), return_counts=True)
    return updates[track_ids(updates) == ids[counts.argmax()]][:60]


@pytest.fixture(scope="module")
def engine(model):
    return Engine(model)


@settings(derandomize=True, max_examples=20, deadline=None)
@given(cuts=st.lists(st.integers(0, 4000), max_size=300))
def test_answers_do_not_depend_on_how_the_input_is_split(engine, answer, updates, cuts):
    engine.reset()
    parts = [encode_answers(engine.answer(part)) for part in np.split(updates, sorted(cuts))]
    assert b"".join(parts) == encode_answers(answer(updates))


def test_one_update_at_a_time_gives_the_same_answers(engine, answer, updates):
    engine.reset()
    singly = np.concatenate([engine.answer(updates[row : row + 1]) for row in range(1500)])
    np.testing.assert_array_equal(numbers(singly), numbers(answer(updates)[:1500]))


@pytest.mark.parametrize("gap_s", [61, 100, 5000])
def test_reused_track_id_starts_a_fresh_track(answer, one_track, gap_s):
    again = one_track.copy()
    for name in ("time", "plot_time"):
        again[name] += one_track["time"][-1] - one_track["time"][0] + gap_s
    renamed = again.copy()
    track_ids(renamed)[:] = b"another"
    reused, fresh = (answer(np.concatenate([one_track, second]))[len(one_track) :] for second in (again, renamed))
    np.testing.assert_array_equal(numbers(reused), numbers(fresh))
    assert reused["status"][0] == Status.WARMING
    assert reused["status"][-1] == Status.OK


@pytest.mark.parametrize(
    ("name", "change", "status"),
    [
        ("alt_m", 8000, Status.OUTSIDE),
        ("alt_m", np.nan, Status.UNUSABLE),
        ("alt_m", 9_999_999, Status.UNUSABLE),
        ("lat_deg", 0.5, Status.OUTSIDE),
        ("snr_db", 900, Status.OUTSIDE),
        ("v_east_mps", 1e6, Status.OUTSIDE),
        ("time", -20, Status.LATE),
        ("time", -1e6, Status.LATE),
        ("time", 1e6, Status.COASTING),
    ],
)
def test_one_wild_update_is_not_ok_and_leaves_all_state_untouched(answer, updates, name, change, status):
    clean = answer(updates)
    row = np.flatnonzero(clean["status"] == Status.OK)[2000]
    wild = updates[row : row + 1].copy()
    wild[name] += change
    answers = answer(np.concatenate([updates[:row], wild, updates[row:]]))
    assert answers["status"][row] == status
    np.testing.assert_array_equal(numbers(np.delete(answers, row)), numbers(clean))


@pytest.mark.parametrize(("name", "change"), [("lat_deg", 0.3), ("time", -7200)])
def test_three_updates_that_agree_restart_the_track(answer, one_track, name, change):
    moved = one_track.copy()
    moved[name][30:] += change
    moved["plot_time"] = moved["time"]
    status = answer(moved)["status"]
    assert set(status[30:32]) <= {Status.OUTSIDE, Status.LATE}
    assert status[32] == Status.WARMING
    assert status[-1] == Status.OK


def test_seconds_of_the_day_carry_over_midnight(answer, one_track):
    undated = one_track.copy()
    undated["time"] = undated["plot_time"] = (one_track["time"] - one_track["time"][30]) % 86400
    np.testing.assert_allclose(numbers(answer(undated)), numbers(answer(one_track)), atol=0.11)


def test_a_repeated_plot_counts_once_and_the_track_then_coasts(answer, one_track):
    stale = one_track.copy()
    stale["plot_time"] = stale["time"]
    for name in ("radar_id", "snr_db", "plot_alt_m", "plot_time"):
        stale[name][20:] = stale[name][20]
    answers, fresh = answer(stale), answer(one_track)
    assert answers["status"][-1] == Status.COASTING
    assert answers["bound95_m"][-1] > fresh["bound95_m"][-1]


def test_a_flood_of_tracks_evicts_the_longest_silent(engine, one_track):
    flood = np.repeat(one_track[10:11], MAX_TRACKS + 100)
    track_ids(flood)[:] = np.arange(len(flood)).astype("S8") + b"x"
    engine.reset()
    engine.answer(np.concatenate([one_track[:10], flood]))
    assert (engine.health().tracks, engine.health().evicted) == (MAX_TRACKS, 101)
    assert engine.answer(one_track[10:11])["status"][0] == Status.WARMING


@settings(derandomize=True, max_examples=150, deadline=None)
@given(
    damage=st.lists(
        st.tuples(
            st.integers(0, 299), st.sampled_from([name for name in UPDATE_COLUMNS if name != "track_id"]), st.floats()
        ),
        max_size=40,
    )
)
def test_no_number_in_an_update_puts_nan_or_infinity_in_an_answer(answer, updates, damage):
    damaged = updates[:300].copy()
    for row, name, value in damage:
        damaged[name][row] = value
    answers = answer(damaged)
    assert np.isfinite(numbers(answers[answers["status"] != Status.UNUSABLE])).all()


def test_the_trackers_own_word_on_coasting_and_track_end_is_taken(answer, one_track):
    flagged = one_track.copy()
    flagged["coasting"][20] = flagged["ended"][30] = True
    assert list(answer(flagged)["status"][[20, 30, 31]]) == [Status.COASTING, Status.OK, Status.WARMING]


def test_a_last_update_with_no_altitude_still_ends_its_track(answer, one_track):
    updates = one_track.copy()
    updates["ended"][30], updates["alt_m"][30] = True, np.nan
    assert answer(updates)["status"][29:32].tolist() == [Status.OK, Status.UNUSABLE, Status.WARMING]


def test_an_altitude_source_that_training_never_saw_is_outside(model, one_track):
    trained_on_radar = dataclasses.replace(model, site_model=model.site_model.copy())
    trained_on_radar.site_model.site["new_alt_source"][0, 4:] = 1
    sourced = one_track.copy()
    sourced["alt_source"], sourced["alt_source"][40] = 3, 8
    answers = Engine(trained_on_radar).answer(sourced)
    assert list(answers["status"][39:42]) == [Status.OK, Status.OUTSIDE, Status.OK]
    assert answers["correction_m"][40] == 0
