"""A long recording is a short one with the sizes of pieces and samples made small."""

import dataclasses
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

from trackalt_analysis import progress, replay, spool, stretches
from trackalt_analysis.evaluation import evaluate
from trackalt_analysis.judging import comparison
from trackalt_analysis.judging.comparison import comparison_of
from trackalt_analysis.pairs_file import write_pairs
from trackalt_analysis.readers import labelled, truth_reading
from trackalt_analysis.readers.file_series import Limit
from trackalt_analysis.readers.labelled import spool_labelled
from trackalt_analysis.readers.recordings import read_tracks, track_chunks
from trackalt_analysis.readers.tally import Tally
from trackalt_analysis.readers.truth_reading import read_truth
from trackalt_analysis.report import breakdowns, write_report
from trackalt_analysis.truth import TRUTH
from trackalt_bridge.errors import InputError
from trackalt_bridge.feed import PLAIN_FEED
from trackalt_bridge.records import blank_updates, track_ids
from trackalt_edge.live.waiting import WaitingTruth


@pytest.fixture(scope="module")
def files(site):
    return [site / "test-tracks.csv.gz"], [site / "test-truth.csv.gz"]


@pytest.fixture(scope="module")
def tables(files):
    return [pd.read_csv(path) for (path,) in files]


@pytest.fixture
def small(monkeypatch):
    for module, name, value in (
        (spool, "IN_MEMORY_BYTES", 10_000),
        (spool, "RUN_RECORDS", 3000),
        (spool, "BLOCK_RECORDS", 500),
        (stretches, "PIECE", (7000, 21_000)),
        (stretches, "SAMPLE", (8000, 24_000)),
        (stretches, "EVEN_STRETCHES", 3),
        (stretches, "RARE_STRETCHES", 1),
        (replay, "AT_ONCE_POINTS", 100),
        (breakdowns, "MOST_DRAWN", 3000),
    ):
        monkeypatch.setattr(module, name, value)


@pytest.fixture(scope="module")
def whole(model, files):
    return evaluate(model, *files, live=True, against=model)


def saved(folder, tracks, truth):
    tracks.to_csv(folder / "tracks.csv", index=False)
    truth.to_csv(folder / "truth.csv", index=False)
    return [folder / "tracks.csv"], [folder / "truth.csv"]


def sample_of(*files):
    return stretches.sample_of(spool_labelled(*files, Tally()))


@pytest.mark.parametrize("seed", range(3))
def test_a_spool_gives_back_the_records_of_any_minutes_whatever_their_order(small, seed):
    random, records, kept = np.random.default_rng(seed), np.zeros(10_000, TRUTH), spool.Spool(TRUTH)
    records["time"], records["aircraft"] = random.uniform(0, 6000, len(records)), np.arange(len(records))
    for chunk in np.split(records, np.sort(random.integers(len(records), size=9))):
        kept.add(chunk)
    minutes = np.unique(random.integers(110, size=30))
    expected = records[np.isin(records["time"] // 60, minutes)]
    assert np.array_equal(np.sort(np.concatenate(list(kept.chunks(minutes))), order="aircraft"), expected)
    assert kept.counts(minutes).sum() == len(expected)


@pytest.mark.filterwarnings("error")
def test_a_full_disk_gives_one_clear_error(small, monkeypatch):
    monkeypatch.setattr("tempfile.TemporaryFile", lambda **_: Path("/dev/full").open("w+b"))  # noqa: SIM115
    monkeypatch.setattr(spool, "IN_MEMORY_BYTES", 10)
    shelf = spool.Shelf()
    with pytest.raises(InputError, match=r"No space left.*TMPDIR"):
        shelf.put(list(range(100)))
    del shelf


def test_pieces_give_the_figures_of_the_whole_even_from_shuffled_files(whole, small, model, tables, tmp_path):
    shuffled = saved(tmp_path, *(table.sample(frac=1, random_state=1) for table in tables))
    cut = evaluate(model, *shuffled, live=True, against=model)
    assert len(cut.pieces) > 2 and cut.matching.flights == whole.matching.flights
    assert cut.matching.matched + sum(cut.matching.dropped.values()) == len(tables[0])
    answers = [np.concatenate([fetch().answers["correction_m"] for fetch in each.pieces]) for each in (cut, whole)]
    assert np.array_equal(*answers, equal_nan=True)
    for ours, theirs in ((cut.scores, whole.scores), (cut.without_live, whole.without_live)):
        assert dataclasses.asdict(ours) == pytest.approx(dataclasses.asdict(theirs), rel=0.01, abs=0.02)
    assert cut.against.scores == cut.scores
    assert comparison_of(cut).gain_m.interval == pytest.approx(comparison_of(whole).gain_m.interval, rel=0.02)

    write_pairs(cut, tmp_path / "pairs.csv")
    pairs = pd.read_csv(tmp_path / "pairs.csv")
    assert len(pairs) == cut.scores.matched and pairs["flight"].nunique() == cut.matching.flights
    write_report(cut, tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert "drawn from one in" in page and page.count("<small>Track ") == cut.matching.flights


def test_flights_that_are_resampled_in_lots_give_about_the_same_interval(whole, monkeypatch):
    random, samples = np.random.default_rng(1), comparison.samples_of(whole.pieces[0]())[:3000]
    samples["flight"], samples["after_m"] = np.arange(3000) // 3, random.normal(size=1000).repeat(3)
    alone = comparison.compare([samples])
    monkeypatch.setattr(comparison, "MOST_LOTS", 250)
    for ours, theirs in zip(comparison.compare([samples]).measures[:3], alone.measures, strict=False):
        assert np.ptp(ours.corrected_m.interval) == pytest.approx(np.ptp(theirs.corrected_m.interval), rel=0.25)


def test_a_piece_in_feet_is_named_and_the_others_are_scored(small, model, tables, tmp_path):
    tracks, truth = tables
    late = truth["time"] > tracks["time"].quantile(0.6)
    cut = evaluate(model, *saved(tmp_path, tracks, truth.assign(alt_m=truth["alt_m"] / np.where(late, 0.3048, 1))))
    assert any("Nothing is scored from" in each and "feet" in each for each in cut.warnings)
    assert 0.2 < cut.scores.matched / len(tracks) < 0.8


def test_a_recording_that_is_mostly_in_feet_is_refused(small, model, tables, tmp_path):
    tracks, truth = tables
    late = truth["time"] > tracks["time"].quantile(0.25)
    with pytest.raises(InputError, match="feet"):
        evaluate(model, *saved(tmp_path, tracks, truth.assign(alt_m=truth["alt_m"] / np.where(late, 0.3048, 1))))


@pytest.mark.parametrize("share", [0.3, 0.9])
def test_a_sample_is_whole_minutes_from_all_over_and_has_the_traffic_that_is_rare(small, tables, tmp_path, share):
    tracks, truth = tables
    rare = pd.DataFrame({"time": tracks["time"].quantile(share) // 60 * 60 + np.arange(60), "track_id": "rare"})
    both = pd.concat([tracks, rare.assign(lat_deg=62.0, lon_deg=24.0, alt_m=25_000.0, radar_id=9)])
    updates, _, matching, left_out = sample_of(*saved(tmp_path, both, truth))
    assert len(updates) == np.isin(both["time"] // 60, updates["time"] // 60).sum() < 10_000
    assert np.ptp(updates["time"]) > 0.6 * np.ptp(tracks["time"]) and matching.matched > 0.5 * len(updates)
    assert f"{len(updates):,} of the {len(both):,} updates" in left_out
    assert b"rare" in track_ids(updates)


def test_a_short_truth_log_is_used_whole_however_long_the_tracks(small, tables, tmp_path):
    tracks, truth = tables
    start = tracks["time"].median()
    updates, _, _, left_out = sample_of(*saved(tmp_path, tracks, truth[truth["time"].between(start, start + 400)]))
    assert updates["time"][0] <= start and start + 400 <= updates["time"][-1] and "with no truth" in left_out


@pytest.mark.parametrize(("shift_s", "message"), [(1800, "0.5 h earlier"), (7200, "2 h earlier"), (1e6, "no minute")])
def test_a_long_recording_that_matches_nothing_says_why(small, tables, tmp_path, shift_s, message):
    tracks, truth = tables
    with pytest.raises(InputError, match=message):
        sample_of(*saved(tmp_path, tracks, truth.assign(time=truth["time"] + shift_s)))


def test_a_long_truth_log_is_read_in_portions_with_nothing_lost(files, monkeypatch):
    expected = read_truth(files[1])
    monkeypatch.setattr("trackalt_analysis.readers.tables.text.BLOCK_CHARS", 40_000)
    monkeypatch.setattr(truth_reading, "PORTION_POINTS", 2000)
    assert np.array_equal(read_truth(files[1]).points, expected.points)


@pytest.mark.parametrize("days", [(*range(12), 40), (0, 1, 0)])
def test_the_truth_of_a_night_is_heard_whole_whatever_nights_came_before(small, days):
    points, kept, waiting = np.zeros(3600, TRUTH), spool.Spool(TRUTH), WaitingTruth(1)
    for day in set(days):
        points["time"] = 1_709_251_200 + 86_400 * day + np.arange(len(points))
        kept.add(points)
    engine = SimpleNamespace(listen=lambda capacity: waiting.reserve(capacity) or waiting)
    doses = replay._Doses(truth_reading.SpooledTruth(kept, np.zeros(1, int), ["a"], "wgs84", []), engine)
    updates = blank_updates(1)
    for start in (1_709_251_200 + 86_400 * day + 300 * step for day in days for step in range(7)):
        updates["time"] = start
        doses.before(updates)
        assert len(waiting.between(start, start + 300)) == 300


def test_too_many_updates_are_refused_long_before_they_have_been_read(files, monkeypatch):
    monkeypatch.setattr("trackalt_analysis.readers.tables.text.BLOCK_CHARS", 100_000)
    count, read = len(read_tracks(files[0])), 0
    with pytest.raises(InputError, match=r"about [\d,]+ updates, and this command takes at most"):
        for updates in track_chunks(files[0], None, PLAIN_FEED, Limit(count // 3, "updates")):
            read += len(updates)
    assert read < count / 10
    assert sum(map(len, track_chunks(files[0], None, PLAIN_FEED, Limit(count, "updates")))) == count


def test_a_minute_that_could_not_be_held_is_refused(small, files, monkeypatch):
    monkeypatch.setitem(labelled.MOST_A_MINUTE, "updates", 100)
    with pytest.raises(InputError, match="updates fall in the minute from 2026"):
        sample_of(*files)


def test_every_step_goes_forwards_to_its_end(small, files):
    steps = {}

    @contextmanager
    def watcher(title):
        yield steps.setdefault(title, []).append

    token = progress.WATCHER.set(watcher)
    try:
        sample_of(*files)
    finally:
        progress.WATCHER.reset(token)
    assert list(steps) == ["Reading the tracks", "Reading the truth", "Choosing stretches", "Matching"]
    del steps["Matching"]  # which is one call
    assert all(shares == sorted(shares) and shares[-1] == 1 for shares in steps.values())
