"""Parity errors are simulated: a pseudo-terminal has none, so the tests write Linux's marks themselves."""

import io
import os
import select
import termios
from pathlib import Path

import pytest

from trackalt_bridge.feed import PLAIN_FEED
from trackalt_bridge.ports.opening import open_ports
from trackalt_bridge.ports.parity import BAD_BYTES, MarkedStream
from trackalt_bridge.ports.serial import LineSettings, PortLost
from trackalt_bridge.recording.playback import RecordedUpdates
from trackalt_bridge.recording.recorder import FolderRecorder
from trackalt_bridge.records import UPDATE, joined
from trackalt_bridge.wire.formats import CSV, FORMATS
from trackalt_hardware.harness.link import device_on_port

EVEN = LineSettings(parity="even")
CHECKING = termios.INPCK | termios.PARMRK
# With this local flag, Linux passes marks on as they were written.
EXTPROC = 0o200000


@pytest.fixture
def line(tmp_path):
    """The far end of a pseudo-terminal that an earlier program left ignoring errors, and a link to the near end."""
    far, near = (os.fdopen(end, "r+b", 0) for end in os.openpty())
    with far, near:
        set_flag(near, 0, termios.IGNPAR)
        (tmp_path / "port").symlink_to(os.ttyname(near.fileno()))
        yield far, str(tmp_path / "port")


def set_flag(port, word, flag):
    settings = termios.tcgetattr(port.fileno())
    settings[word] |= flag
    termios.tcsetattr(port.fileno(), termios.TCSANOW, settings)


def checks(port):
    return termios.tcgetattr(port.fileno())[0] & (CHECKING | termios.IGNPAR) == CHECKING


def through(far, port, data):
    far.write(data)
    assert select.select([port], [], [], 10)[0]
    return port.receive(2**18)


def marked(data, bad_at):
    before, after = (part.replace(b"\xff", b"\xff\xff") for part in (data[:bad_at], data[bad_at + 1 :]))
    return before + bytes([0xFF, 0, data[bad_at] ^ 1]) + after


def records(wire):
    lines = (b"%d,7,55.5,-8.25,1250,-3,4,5\n" % time for time in range(1000, 1007))
    return [wire.encode(joined(CSV.decoder(PLAIN_FEED).feed(line), UPDATE)) for line in lines]


def decoded(wire, reads):
    decoder = wire.decoder(PLAIN_FEED)
    updates = joined((event for pieces in reads for event in wire.decode(decoder, pieces, False)), UPDATE)
    return {update["time"]: repr(update) for update in updates}, decoder.unreadable


@pytest.mark.parametrize("size", [1, 2, 9999])
@pytest.mark.parametrize("wire", FORMATS.values(), ids=FORMATS)
def test_a_bad_byte_anywhere_makes_its_record_unreadable_and_changes_no_other(wire, size):
    sent = records(wire)
    data, start, end = b"".join(sent), len(b"".join(sent[:3])), len(b"".join(sent[:4]))
    clean, _ = decoded(wire, [[data]])
    for bad_at in range(start, end):
        stream, given = MarkedStream(), marked(data, bad_at)
        found, unreadable = decoded(wire, (stream.pieces(given[at : at + size]) for at in range(0, len(given), size)))
        joins_the_next = wire.terminator and bad_at == end - 1
        lost = {1003, 1004} if joins_the_next else {1003}
        assert found == {time: update for time, update in clean.items() if time not in lost}
        assert unreadable == 1 if wire.terminator else unreadable in (1, 2)


@pytest.mark.parametrize("wire", FORMATS.values(), ids=FORMATS)
def test_a_recording_of_the_port_leaves_out_the_same_record(wire, line, tmp_path):
    (far, name), sent = line, records(wire)
    with open_ports(name, name, EVEN) as (port, _):
        set_flag(port, 3, EXTPROC)
        pieces = through(far, port, marked(b"".join(sent), len(b"".join(sent[:4])) - 2))
    recorder = FolderRecorder(tmp_path, wire.name, 10**6)
    recorder.add(pieces, False, b"")
    recorder.close()
    content = (tmp_path / "trackalt-00000001.rec").read_bytes()
    replay = RecordedUpdates(io.BytesIO(content))
    assert (joined(replay, UPDATE)["time"] % 86_400).tolist() == [1000, 1001, 1002, 1004, 1005, 1006]
    assert replay.unreadable == decoded(wire, [pieces])[1] > 0
    assert len(content) < len(BAD_BYTES)


def test_good_bytes_that_look_like_marks_pass_unchanged(line):
    (far, name), data = line, b"\xff\x00a\xff\xff\x00\xff\n"
    with open_ports(name, name, EVEN) as (port, _):
        assert through(far, port, data) == [data]
    with device_on_port(name, None, EVEN, b"\n") as link:
        far.write(data)
        assert link.exchange(10) == [data[:-1]]


def test_parity_is_checked_again_after_a_reopen_and_after_pyserial_sets_the_port_up_anew(line):
    far, name = line
    with open_ports(name, name, EVEN, lasting=True) as (port, _):
        assert checks(port)
        port.lose()
        (link := Path(name + "2")).symlink_to(Path(name).readlink())
        link.replace(name)
        assert port.reopen() and checks(port)
        port._serial.timeout = 1
        assert not checks(port)
        assert through(far, port, b"unchecked") == [BAD_BYTES]
        assert checks(port) and through(far, port, b"checked") == [b"checked"]


def test_a_port_with_parity_is_seen_to_go(line):
    far, name = line
    with open_ports(name, name, EVEN) as (port, _):
        far.close()
        with pytest.raises(PortLost):
            port.receive(100)
