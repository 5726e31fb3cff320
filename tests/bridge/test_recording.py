"""Recordings: written, rotated, cut, damaged and read back."""

import datetime
import io
import os
import random
import threading
import time

import pytest

from trackalt_bridge.errors import InputError
from trackalt_bridge.feed import PLAIN_FEED, Feed
from trackalt_bridge.recording import recorder as recorder_module
from trackalt_bridge.recording.file import (
    MAGIC,
    EntryKind,
    RecordingReader,
    entry_bytes,
    file_header,
)
from trackalt_bridge.recording.playback import RecordedUpdates
from trackalt_bridge.recording.recorder import FolderRecorder
from trackalt_bridge.records import UPDATE, joined
from trackalt_bridge.values import radar_name
from trackalt_bridge.wire.formats import ASTERIX, CSV, FORMATS
from trackalt_bridge.wire.sniffing import evident_format

MIDNIGHT = datetime.datetime(2026, 3, 2, tzinfo=datetime.UTC).timestamp()


def updates_at(times):
    return joined(CSV.decoder(PLAIN_FEED).feed(b"".join(b"%d,7,55,8,1000\n" % time for time in times)), UPDATE)


def replayed(data, *settings):
    return joined(RecordedUpdates(io.BytesIO(data), *settings), UPDATE)


def in_pieces(data, size):
    return [data[at : at + size] for at in range(0, len(data), size)]


def recording_of(wire, times):
    pieces = in_pieces(wire.encode(updates_at(times)), 50)
    return file_header(wire.name) + b"".join(entry_bytes(EntryKind.STREAM, 0.0, piece) for piece in pieces)


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


@pytest.mark.parametrize("wire", FORMATS.values(), ids=FORMATS)
def test_a_recording_cut_anywhere_gives_only_whole_updates(wire):
    times = list(range(1000, 1010))
    data = recording_of(wire, times)
    for end in range(len(file_header("")), len(data), 7):
        found = replayed(data[:end])
        assert found["time"].tolist() == times[: len(found)]
        assert (abs(found["alt_m"] - 1000) < 1).all()
    assert replayed(data + bytes(5000))["time"].tolist() == times


@pytest.mark.parametrize("name", ["csv", "jsonl", "frames"])
def test_damage_costs_only_the_updates_near_it_and_is_counted(name):
    chance, times = random.Random(0), range(1000, 1100)
    for _ in range(50):
        data = bytearray(recording_of(FORMATS[name], times))
        at = chance.randrange(16, len(data) - 9)
        data[at : at + 8] = chance.randbytes(9)
        replay = RecordedUpdates(io.BytesIO(data))
        found = joined(replay, UPDATE)
        assert set(found["time"]) < set(times) and set(found["alt_m"]) == {1000}
        assert len(found) > 90 and replay.unreadable


@pytest.mark.parametrize("wire", FORMATS.values(), ids=FORMATS)
def test_a_forgotten_format_loses_nothing(wire):
    data = recording_of(wire, range(1000, 2000)).replace(file_header(wire.name), file_header("csv"))
    assert replayed(data)["time"].tolist() == list(range(1000, 2000))


def test_a_newer_version_is_refused():
    with pytest.raises(InputError, match="version 3"):
        RecordingReader(io.BytesIO(MAGIC + b"\3" + bytes(8)))


def test_asterix_is_dated_by_arrival_over_midnight_unless_a_date_is_given():
    times = [MIDNIGHT - 1, MIDNIGHT, MIDNIGHT + 600]

    def arriving(late_s):
        blocks = [ASTERIX.encode(updates_at([time])) for time in times]
        entries = (
            entry_bytes(EntryKind.DATAGRAM, time + late_s, block) for time, block in zip(times, blocks, strict=True)
        )
        return file_header("asterix") + b"".join(entries)

    assert replayed(arriving(3))["time"].tolist() == times
    assert replayed(arriving(3), Feed(date=datetime.date(2026, 3, 2)))["time"][0] == 86_399
    assert replayed(arriving(100 - MIDNIGHT))["time"].tolist() == [86_399, 0, 600]


@pytest.mark.parametrize("wire", FORMATS.values(), ids=FORMATS)
def test_plain_files_are_recognised_even_from_mid_record(wire):
    data = wire.encode(updates_at(range(1000, 1010)))[5:]
    assert evident_format(data) == (None if wire is CSV else wire.name)
    if evident_format(data):
        assert len(replayed(data, PLAIN_FEED, wire.name)) == 9


def test_rotation_keeps_the_cap_the_header_every_late_update_and_other_peoples_files(tmp_path):
    (tmp_path / "night.rec").write_bytes(bytes(99_000))
    (tmp_path / "trackalt-00000041.rec").write_bytes(bytes(100))
    text = b"track_id,time,lon_deg,lat_deg,alt_m\n" + b"".join(b"7,%d,8,55,1000\n" % time for time in range(9000))
    recorder, decoder = FolderRecorder(tmp_path, "csv", 64_000), CSV.decoder(PLAIN_FEED)
    for piece in in_pieces(text, 333):
        recorder.add([piece], False, decoder.context)
        list(decoder.feed(piece))
    recorder.close()
    wait_until(lambda: not recorder._writer.is_alive())
    files = sorted(tmp_path.glob("trackalt-*"))
    found = joined((replayed(path.read_bytes()) for path in files), UPDATE)
    assert 50_000 < sum(path.stat().st_size for path in files) <= 64_000
    assert found["time"].tolist() == list(range(9000))[-len(found) :] and set(found["lat_deg"]) == {55}
    assert files[0].name > "trackalt-00000042" and (tmp_path / "night.rec").exists()


def test_recording_resumes_after_the_disk_fails(tmp_path, monkeypatch):
    monkeypatch.setattr(recorder_module, "RETRY_AFTER_S", 0)
    (folder := tmp_path / "feed").touch()
    recorder = FolderRecorder(folder, "csv", 10**6)
    recorder.add([b"1,7,55,8,1000\n2,7,"], False, b"")
    wait_until(lambda: recorder.unrecorded_bytes)
    assert "not being recorded" in recorder.warnings()[0]
    folder.unlink()
    recorder.add([b"55,8,1000\n"], False, b"2,7,")
    wait_until(lambda: not recorder.warnings())
    recorder.close()
    assert replayed((folder / "trackalt-00000001.rec").read_bytes())["time"].tolist() == [2]


def test_a_disk_that_hangs_holds_up_nothing_and_takes_bounded_memory(tmp_path, monkeypatch):
    hanging, released = threading.Event(), threading.Event()
    monkeypatch.setattr(os, "fsync", lambda _: hanging.set() or released.wait())
    recorder = FolderRecorder(tmp_path, "csv", 10**9)
    recorder.add([b"\n"], False, b"")
    assert hanging.wait(60)
    for _ in range(200):
        recorder.add([bytes(100_000)], False, b"")
    refused, warnings = recorder.unrecorded_bytes, recorder.warnings()
    released.set()
    recorder.close()
    assert refused > 2 * 10**7 - recorder_module.MAX_QUEUED_BYTES - 10**5
    assert "too slow" in warnings[0]


def test_radars_named_on_recorded_lines_can_be_called_by_those_names():
    lines = b'5,7,55,8,1000,,,,,Kettle Hill\n6,7,55,8,1000,,,,,"Ness\x7f"\n7,7,55,8,1000,,,,,70000\n'
    updates = replayed(file_header("csv") + entry_bytes(EntryKind.STREAM, 0.0, lines))
    assert [radar_name(number) for number in updates["radar_id"]] == ["Kettle Hill", "Ness?", "70000"]
