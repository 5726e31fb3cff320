"""CAT062 with flight levels and no radar height is read on request, and every command says how to ask."""

import json
from types import SimpleNamespace

import numpy as np
import pytest

from tests.cli.test_site_recording import lines, readsb
from trackalt_analysis.inspection import inspect_file
from trackalt_analysis.readers.labelled import read_labelled
from trackalt_analysis.readers.recordings import read_tracks
from trackalt_analysis.readers.tally import Tally
from trackalt_bridge.errors import InputError
from trackalt_bridge.feed import PLAIN_FEED, PRESSURE, Feed
from trackalt_bridge.recording.capture import Tap
from trackalt_bridge.recording.recorder import FolderRecorder
from trackalt_bridge.records import UPDATE, joined
from trackalt_bridge.wire.asterix.encoder import encode_updates
from trackalt_bridge.wire.formats import ASTERIX, CSV
from trackalt_edge.service.inlet import Inlet
from trackalt_edge.service.site_count import MATCH_WITHIN_S, SiteCount

OPTION = "--altitude pressure"
SENT = joined(CSV.decoder(PLAIN_FEED).feed(lines()), UPDATE)
LEVELS, HEIGHTS = encode_updates(SENT, altitude=PRESSURE), encode_updates(SENT)


@pytest.fixture(params=["raw", "recording"])
def levels(request, tmp_path):
    path = tmp_path / "levels"
    if request.param == "raw":
        path.write_bytes(LEVELS)
    else:
        path.mkdir()
        recorder = FolderRecorder(path, "asterix", None)
        recorder.add([LEVELS], False, b"")
        recorder.close(within_s=None)
    return path


def test_inspect_and_train_suggest_the_option_that_makes_flight_levels_usable(levels, trackalt):
    without, given = (json.loads(trackalt("inspect", levels, "--json", *more).stdout) for more in ([], OPTION.split()))
    assert (without["usable"], given["usable"]) == (0, len(SENT))
    assert OPTION in without["advice"]
    with pytest.raises(InputError, match=OPTION):
        read_labelled([levels], [], Tally())
    assert read_tracks([levels], feed=Feed(altitude=PRESSURE))["alt_m"] == pytest.approx(394 * 25 * 0.3048)


def test_correct_answers_flight_levels_only_with_a_pressure_model(levels, trackalt, model_path, pressure_model_path):
    radar, pressure = (trackalt("correct", model, levels, check=True) for model in (model_path, pressure_model_path))
    assert (radar.stdout.count("unusable"), pressure.stdout.count("unusable")) == (len(SENT), 0)
    assert OPTION in radar.stderr and OPTION not in pressure.stderr


def test_the_option_is_not_suggested_where_it_would_not_help(tmp_path):
    bare = SENT.copy()
    bare["alt_m"] = np.nan
    (path := tmp_path / "tracks").write_bytes(encode_updates(bare) + encode_updates(SENT, 2, PRESSURE))
    assert OPTION not in inspect_file(path, Feed(source=1)).advice
    path.write_bytes(HEIGHTS)
    assert "I062/136 is absent" in inspect_file(path, Feed(altitude=PRESSURE)).advice


@pytest.mark.parametrize(("feed", "warned"), [(PLAIN_FEED, [True, False]), (Feed(altitude=PRESSURE), [False, False])])
def test_a_service_warns_of_flight_levels_until_a_radar_height_comes(feed, warned):
    waiting = [[HEIGHTS], [LEVELS]]
    port = SimpleNamespace(name="a port", serial=False, datagrams=False, receive=lambda _: waiting.pop())
    inlet = Inlet(port, ASTERIX, feed)
    for expected in warned:
        assert list(inlet.read(len(LEVELS)))
        assert any(OPTION in warning for warning in inlet.warnings()) == expected


def test_a_recording_of_flight_levels_is_counted_and_matched():
    port = SimpleNamespace(name="a port", datagrams=False)
    tracks, truth = Tap(port, "asterix"), Tap(port, "readsb", True)
    count = SiteCount(tracks, truth, PLAIN_FEED)
    count.add(truth, [readsb()])
    count.add(tracks, [LEVELS])
    (warning,) = count.warnings(MATCH_WITHIN_S)
    assert str(count) == "3 tracks, 3 aircraft, 3 matches"
    assert OPTION in warning


@pytest.mark.parametrize(("title", "suggested"), [("Baro Alt (ft)", True), ("Flight level", True), ("Alt (ft)", False)])
def test_a_guessed_mapping_names_the_option_for_a_column_of_pressure_altitude(tmp_path, title, suggested):
    rows = "".join(f"177236640{n},7,55.{n},8.{n},35{n}\n" for n in range(4))
    (tmp_path / "tracks.csv").write_text(f"Stamp,Track No,Latitude,Longitude,{title}\n{rows}")
    with pytest.raises(InputError, match="Start from this guess") as refusal:
        inspect_file(tmp_path / "tracks.csv")
    assert (OPTION in str(refusal.value)) == suggested
