"""Recordings from a Pi that may not know the date. A folder stands for its /sys and /run."""

import os
import time

import pytest

from trackalt_bridge.feed import PLAIN_FEED
from trackalt_bridge.recording import recorder as recorder_module
from trackalt_bridge.recording.arrival_clock import ArrivalClock
from trackalt_bridge.recording.playback import RecordedUpdates
from trackalt_bridge.recording.recorder import FolderRecorder
from trackalt_bridge.records import UPDATE, joined
from trackalt_bridge.wire.formats import ASTERIX, CSV

PI = {"sys/firmware/devicetree/base/model": "Raspberry Pi 5 Model B Rev 1.0\0"}
SYNCHRONIZED = {"run/systemd/timesync/synchronized": ""}
HARDWARE_CLOCK = "sys/class/rtc/rtc0/since_epoch"


def write(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text.format(now=int(time.time())))


@pytest.mark.parametrize(
    ("files", "dated"),
    [
        ({}, True),
        (PI, False),
        (PI | {HARDWARE_CLOCK: "35\n"}, False),
        (PI | {HARDWARE_CLOCK: "{now}\n"}, True),
        (PI | SYNCHRONIZED, True),
    ],
)
def test_recorded_asterix_is_dated_only_by_a_clock_that_was_set(tmp_path, monkeypatch, files, dated):
    write(tmp_path, files)
    monkeypatch.setattr(recorder_module, "ArrivalClock", lambda: ArrivalClock(tmp_path))
    now = int(time.time())
    updates = joined(CSV.decoder(PLAIN_FEED).feed(b"%d,7,55,8,1000\n" % now), UPDATE)
    recorder = FolderRecorder(tmp_path, "asterix", 10**6)
    recorder.add([ASTERIX.encode(updates)], True, b"")
    recorder.close()
    with (tmp_path / "trackalt-00000001.rec").open("rb") as file:
        assert joined(RecordedUpdates(file), UPDATE)["time"].tolist() == [now if dated else now % 86_400]


def test_the_date_is_known_as_soon_as_a_time_server_answers(tmp_path):
    write(tmp_path, PI)
    clock = ArrivalClock(tmp_path)
    assert clock.now_s() == pytest.approx(time.monotonic(), abs=60)
    write(tmp_path, SYNCHRONIZED)
    assert clock.now_s() == pytest.approx(time.time(), abs=60)


def test_the_oldest_recording_goes_first_though_the_clock_ran_back(tmp_path):
    for number, written_s in ((1, 1_800_000_000), (2, 1_700_000_000)):
        (path := tmp_path / f"trackalt-{number:08d}.rec").write_bytes(bytes(8000))
        os.utime(path, (written_s, written_s))
    recorder = FolderRecorder(tmp_path, "csv", 16_000)
    recorder.add([b"\n"], False, b"")
    recorder.close()
    assert sorted(path.stem[-1] for path in tmp_path.iterdir()) == ["2", "3"]
