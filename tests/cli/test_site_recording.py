"""One command records a site's tracks and truth, and everything reads the folder."""

import json
import logging
import socket
import threading
import time
from types import SimpleNamespace

import pytest

from trackalt.cli.main import cli
from trackalt_analysis.inspection import inspect_file
from trackalt_analysis.readers.labelled import read_labelled
from trackalt_analysis.readers.tally import Tally
from trackalt_analysis.readers.truth_reading import read_truth
from trackalt_bridge.errors import InputError
from trackalt_bridge.feed import PLAIN_FEED
from trackalt_bridge.recording import recorder as recorder_module
from trackalt_bridge.recording.capture import Tap
from trackalt_bridge.recording.file import Extras
from trackalt_bridge.recording.recorder import FolderRecorder
from trackalt_bridge.wire.formats import CSV
from trackalt_bridge.wire.truth.formats import TRUTH_FORMATS
from trackalt_edge.service.site_count import MATCH_WITHIN_S, SiteCount

START = 1_772_366_400
POINTS = [(second, id, 55 + id / 10, 8 + second / 500) for second in range(0, 240, 2) for id in range(3)]


def lines(start=START, north_deg=0.0):
    return b"".join(b"%d,%d,%f,%f,3000.5\n" % (start + t, id, lat + north_deg, lon) for t, id, lat, lon in POINTS)


def readsb(key="alt_geom"):
    aircraft = (
        {"now": START + t, "hex": f"abc12{id}", "lat": lat, "lon": lon, key: 9000 + t} for t, id, lat, lon in POINTS
    )
    return "".join(json.dumps(each) + "\n" for each in aircraft).encode()


def test_both_feeds_are_recorded_counted_and_read_back(tmp_path, caplog):
    (tmp_path / "trackalt-00000007.rec").write_bytes(older := b"\x89TALT\r\n\1csv\0\0\0\0\0")
    with socket.create_server(("127.0.0.1", 0)) as tracker, socket.create_server(("127.0.0.1", 0)) as receiver:

        def serve():
            for server, data in ((receiver, readsb()), (tracker, lines())):
                half = data.index(b"\n", len(data) // 2) + 1
                for part in (data[:half] + data[half : half + 20], data[half:]):  # the connection breaks in a record
                    with server.accept()[0] as peer:
                        peer.sendall(part)
                time.sleep(0.1)

        threading.Thread(target=serve, daemon=True).start()
        tracks, truth = (f"tcp://127.0.0.1:{server.getsockname()[1]}" for server in (tracker, receiver))
        words = ["--in", tracks, "--truth", f"{truth}?format=readsb", "-o", str(tmp_path), "--hours", "0.0007"]
        with caplog.at_level(logging.INFO, "trackalt"):
            cli(["record", *words], standalone_mode=False)
    assert "3 tracks, 3 aircraft, 3 matches" in caplog.text
    assert (tmp_path / "trackalt-00000007.rec").read_bytes() == older
    updates, truth_log = read_labelled([tmp_path], [], Tally())
    assert (len(updates), len(truth_log.points), truth_log.datum) == (len(POINTS), len(POINTS), "wgs84")
    inspection = inspect_file(tmp_path)
    assert (inspection.can_train, inspection.tracks, inspection.truth.tracks) == (True, 3, 3)
    assert "aircraft" in inspection.describe()


@pytest.mark.parametrize(
    ("tracks", "truth", "format_name", "words"),
    [
        (b"", readsb(), "readsb", "No tracks so far"),
        (lines(), b"", "readsb", "No truth so far"),
        (lines(), readsb("alt_baro"), "readsb", "only pressure altitude"),
        (lines(), readsb(), "csv", "format=readsb"),
        (lines(north_deg=2), readsb(), "readsb", "no track follows"),
        (lines(START - 7200), readsb(), "readsb", "7,200 s ahead"),
    ],
    ids=range(6),
)
def test_a_useless_recording_says_why(tracks, truth, format_name, words):
    port = SimpleNamespace(name="a port", datagrams=False)
    taps = Tap(port, "csv", received_bytes=len(tracks)), Tap(port, format_name, True, len(truth))
    count = SiteCount(*taps, PLAIN_FEED)
    count.add(taps[1], [truth])
    count.add(taps[0], [tracks])
    (warning,) = count.warnings(MATCH_WITHIN_S)
    assert words in warning


def record(folder, tracks, truth, extras, sent="csv"):
    recorder = FolderRecorder(folder, "csv", None, extras)
    of_tracks, of_truth = CSV.decoder(PLAIN_FEED), TRUTH_FORMATS[sent]()
    for at in range(0, max(len(tracks), len(truth)), 333):
        recorder.add([tracks[at : at + 333]], False, of_tracks.context)
        recorder.add([truth[at : at + 333]], False, of_truth.context, truth=True)
        list(of_tracks.feed(tracks[at : at + 333])), of_truth.decode([truth[at : at + 333]], False)
    recorder.close(within_s=None)


def test_rotation_loses_nothing_of_either_feed_and_times_of_day_get_their_date(tmp_path, monkeypatch):
    monkeypatch.setattr(recorder_module, "FILE_BYTES", 5000)
    now = int(time.time())
    undated = lines(now % 86400)
    record(tmp_path, undated, b"time,aircraft_id,lon_deg,lat_deg,alt_m\n" + undated, Extras("csv"))
    updates, truth = read_labelled([tmp_path], [], Tally())
    assert len(list(tmp_path.iterdir())) > 4
    assert updates["time"].tolist() == truth.points["time"].tolist() == [now + point[0] for point in POINTS]
    assert sorted(truth.points["lon_deg"]) == sorted(updates["lat_deg"])


def test_a_ports_geoid_gives_both_datums_and_a_forgotten_format_is_found(tmp_path):
    record(tmp_path, lines(), readsb(), Extras("csv", geoid_m=40.0), sent="readsb")
    for stated, datum, alt_m in ((None, "wgs84", 2743.2), ("msl", "msl", 2703.2)):
        truth = read_truth([tmp_path], datum=stated)
        assert (truth.datum, truth.points["alt_m"][0]) == (datum, pytest.approx(alt_m))


def test_tracks_with_no_usable_truth_cannot_train_alone(tmp_path):
    record(tmp_path / "none", lines(), b"", Extras())
    with pytest.raises(InputError, match="Give --truth"):
        read_labelled([tmp_path / "none"], [], Tally())
    record(tmp_path / "pressure", lines(), readsb("alt_baro"), Extras("readsb"), sent="readsb")
    inspection = inspect_file(tmp_path / "pressure")
    assert not inspection.can_train
    assert "only pressure altitude" in inspection.truth.advice
