"""Times of day get the same dates in a table, in ASTERIX, in a folder and on a line."""

import datetime

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from trackalt_analysis.readers.recordings import read_tracks, stream_tracks
from trackalt_analysis.readers.truth_reading import read_truth
from trackalt_bridge.days import Calendar
from trackalt_bridge.errors import InputError
from trackalt_bridge.feed import Feed
from trackalt_bridge.records import UPDATE, blank_updates, joined, track_ids
from trackalt_bridge.wire.csv.encoder import UPDATE_HEADER
from trackalt_bridge.wire.formats import FORMATS

DATE, MIDNIGHT, DAY = datetime.date(2026, 3, 1), 1772323200, 86400


def undated(seconds, ids=None, wrap=DAY):
    updates = blank_updates(len(seconds))
    updates["time"], updates["plot_time"] = np.array(seconds) % wrap, (np.array(seconds) - 2) % wrap
    updates["lat_deg"] = updates["lon_deg"] = updates["alt_m"] = 1
    track_ids(updates)[:] = [b"%d" % id for id in (np.arange(len(seconds)) % 3 if ids is None else ids)]
    return updates


def save(path, updates, form="csv"):
    if form == "asterix":  # which carries a plot's age
        updates["plot_time"] = updates["time"] - 2
    path.write_bytes(UPDATE_HEADER * (form == "csv") + FORMATS[form].encode(updates))
    return path


def seconds_in(path):
    updates = joined(stream_tracks(path, None, Feed(date=DATE)), UPDATE)
    assert (updates["time"] - updates["plot_time"] == 2).all()
    return (updates["time"] - MIDNIGHT).tolist()


def nights(hours, step_s):
    return [[day * DAY + 79200 + s for s in range(0, int(hours * 3600), step_s)] for day in range(3)]


@pytest.mark.parametrize("form", ["csv", "asterix", "jsonl", "frames"])
@pytest.mark.parametrize(("hours", "step_s"), [(8, 1800), (4, 60), (0.5, 60)])
def test_each_night_follows_the_last_in_a_file_and_in_a_folder(tmp_path, form, hours, step_s):
    each = nights(hours, step_s)
    together = [second for night in each for second in night]
    assert seconds_in(save(tmp_path / "all", undated(together), form)) == together
    (folder := tmp_path / "nights").mkdir()
    for number, night in enumerate(each):
        save(folder / f"night{8 + number}", undated(night), form)
    assert seconds_in(folder) == together


def test_seconds_may_count_on_past_midnight_each_night(tmp_path):
    for number in range(2):
        save(tmp_path / str(number), undated(nights(8, 300)[0], wrap=10**6))
    assert seconds_in(tmp_path) == [second for night in nights(8, 300)[:2] for second in night]


@pytest.mark.parametrize("order", ["by track", "shuffled", "reversed"])
def test_a_table_of_one_night_need_not_be_in_time_order(tmp_path, order):
    seconds = np.array(nights(8, 60)[0])
    ids = np.arange(len(seconds)) % 5
    rows = {
        "by track": np.argsort(ids, kind="stable"),
        "shuffled": np.r_[0, np.random.default_rng(0).permutation(len(ids))],
        "reversed": np.arange(100)[::-1],
    }[order]
    assert seconds_in(save(tmp_path / "night", undated(seconds[rows], ids[rows]))) == seconds[rows].tolist()


@settings(derandomize=True, deadline=None, database=None, max_examples=100)
@given(st.integers(30, 900), st.lists(st.integers(0, DAY - 1), min_size=1, max_size=6), st.integers(1, 200))
def test_a_few_damaged_times_change_no_other_date_however_the_feed_is_split(at, damaged, size):
    seconds = np.arange(1000) * 20 + 80000 - np.arange(1000) % 4 * 25
    damaged = [time for time in damaged if 1300 < (time - seconds[at]) % DAY < DAY - 1300]
    updates, calendar = undated(np.insert(seconds, at, damaged)), Calendar(DATE, in_order=True)
    dated = joined((calendar.date(updates[row : row + size]) for row in range(0, len(updates), size)), UPDATE)
    assert (np.delete(dated["time"], range(at, at + len(damaged))) - MIDNIGHT).tolist() == seconds.tolist()


def test_days_are_never_sorted_into_each_other(tmp_path):
    first, second, _ = nights(4, 60)
    with pytest.raises(InputError, match=r"several days.*--date"):
        read_tracks([save(tmp_path / "both", undated(first + second))])
    files = [save(tmp_path / name, undated(night)) for name, night in (("1", first), ("2", second))]
    with pytest.raises(InputError, match=r"same hours.*one folder"):
        read_tracks(files, None, Feed(date=DATE))


def test_a_device_dates_a_line_as_a_file_is_dated(trackalt, model_path):
    seconds = [second for night in nights(8, 1800) for second in night]
    lines = FORMATS["csv"].encode(undated(seconds)).decode()
    answers = trackalt("run", model_path, "--in", "-", "--date", DATE, input=lines).stdout.splitlines()
    assert [float(line.partition(",")[0]) - MIDNIGHT for line in answers if line[0] != "#"] == seconds


def test_truth_follows_the_nights_of_a_folder_too(tmp_path):
    for number, night in enumerate(nights(4, 60)):
        rows = (f"{second % DAY},a,{50 + second / 1e6},8,{1000 + second % 977}\n" for second in night)
        (tmp_path / str(number)).write_text("time,aircraft_id,lat_deg,lon_deg,alt_m\n" + "".join(rows))
    time = read_truth([tmp_path], feed=Feed(date=DATE)).points["time"]
    assert (time - MIDNIGHT).tolist() == [second for night in nights(4, 60) for second in night]


def test_nights_of_one_target_at_a_time_follow_each_other(tmp_path):
    each = nights(4, 60)
    together = np.concatenate(each)
    assert seconds_in(save(tmp_path / "all", undated(together, together // 3000))) == together.tolist()
    (folder := tmp_path / "sorties").mkdir()
    for number, night in enumerate(each):
        save(folder / str(number), undated(night, [number] * len(night)))
    assert seconds_in(folder) == together.tolist()


def test_files_given_singly_carry_on_across_midnight(tmp_path):
    night = nights(4, 60)[0]
    files = [save(tmp_path / name, undated(part)) for name, part in (("a", night[:120]), ("b", night[120:]))]
    assert (read_tracks(files, None, Feed(date=DATE))["time"] - MIDNIGHT).tolist() == night
