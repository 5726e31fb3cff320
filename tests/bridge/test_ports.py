"""Serial ports and their output queue, on real pseudo-terminals."""

import fcntl
import os
import select
import subprocess
import termios

import pytest

from trackalt_bridge.errors import InputError
from trackalt_bridge.ports.framing import Terminated
from trackalt_bridge.ports.opening import open_ports
from trackalt_bridge.ports.outbox import MAX_QUEUED_ANSWERS, Outbox
from trackalt_bridge.ports.serial import LineSettings, PortLost

TIOCGEXCL = 0x80045440


@pytest.fixture
def new_line():
    """Makes pseudo-terminals: the far end as a file, and the port's name."""
    ends = []

    def make():
        ends.extend(os.fdopen(end, "r+b", 0) for end in os.openpty())
        return ends[-2], os.ttyname(ends[-1].fileno())

    yield make
    for end in ends:
        end.close()


def test_each_port_gets_its_settings(new_line):
    with open_ports(new_line()[1], new_line()[1], LineSettings(9600, stop_bits=2, out_baud=57600)) as ports:
        source, sink = (termios.tcgetattr(port.fileno()) for port in ports)
    assert (source[4], sink[4]) == (termios.B9600, termios.B57600)
    assert source[2] & sink[2] & termios.CSTOPB


def test_two_names_for_one_device_open_it_once(new_line, tmp_path):
    _, name = new_line()
    (tmp_path / "by-id").symlink_to(name)
    with open_ports(name, str(tmp_path / "by-id"), LineSettings()) as (source, sink):
        assert source is sink
    with pytest.raises(InputError, match="one baud rate"), open_ports(name, name, LineSettings(out_baud=9600)):
        pass


def test_a_port_that_cannot_be_opened_is_refused_with_the_cause(new_line, tmp_path):
    _, held = new_line()
    (tmp_path / "file").touch()
    causes = {
        tmp_path / "ttyUSB9": "no such port",
        tmp_path / "file": "not a working serial port",
        held: "another program",
    }
    with open_ports(held, held, LineSettings()):
        for name, cause in causes.items():
            with pytest.raises(InputError, match=cause), open_ports(str(name), str(name), LineSettings()):
                pass


def test_a_quiet_port_is_told_from_one_that_has_gone(new_line):
    far_end, name = new_line()
    with open_ports(name, name, LineSettings()) as (port, _):
        assert port.receive(100) == []
        far_end.close()
        with pytest.raises(PortLost):
            port.receive(100)


@pytest.mark.parametrize("may_drop", [True, False])
def test_a_stalled_reader_gets_whole_records_in_order_and_the_rest_are_counted(new_line, may_drop):
    far_end, name = new_line()
    received = b""
    with open_ports(name, name, LineSettings()) as (port, _):
        outbox = Outbox(port, Terminated(b"\n"), may_drop)
        for first in range(0, 30_000, 750):
            outbox.send(b"".join(b"%012d\n" % number for number in range(first, first + 750)), 750)
            outbox.send(b"#\n", 1, are_answers=False)
        assert (outbox.queued == MAX_QUEUED_ANSWERS) == (outbox.dropped > 0) == may_drop
        while not received.endswith(b"29999\n#\n"):
            outbox.flush()
            assert select.select([far_end], [], [], 10)[0]
            received += far_end.read(1000)
    records = [record for record in received.split() if record != b"#"]
    assert {len(record) for record in records} == {12}
    assert records == sorted(set(records))
    assert (len(records) + outbox.dropped, outbox.queued) == (30_000, 0)


def test_a_port_is_claimed_while_open_and_a_program_that_had_it_first_is_named(new_line, caplog):
    _, name = new_line()
    with (
        open(name, "rb", 0, opener=lambda path, flags: os.open(path, flags | os.O_NOCTTY)) as held,
        subprocess.Popen(["cat"], stdin=subprocess.PIPE, stdout=held) as holder,
    ):
        with open_ports(name, name, LineSettings()):
            assert any(fcntl.ioctl(held, TIOCGEXCL, bytes(4)))
        assert not any(fcntl.ioctl(held, TIOCGEXCL, bytes(4)))
        assert f"also open in cat (process {holder.pid})" in caplog.text
        fcntl.flock(held, fcntl.LOCK_EX)
        with pytest.raises(InputError, match=f"Stop cat .process {holder.pid}"), open_ports(name, name, LineSettings()):
            pass


def test_a_pseudo_terminal_is_reopened_only_through_a_new_link(new_line, tmp_path):
    (far_end, name), link = new_line(), tmp_path / "link"
    link.symlink_to(name)
    with open_ports(str(link), str(link), LineSettings(), lasting=True) as (port, _):
        port.lose()
        assert not port.reopen()
        (tmp_path / "new").symlink_to(name)
        (tmp_path / "new").replace(link)
        assert port.reopen()
    with open_ports(name, name, LineSettings(), lasting=True) as (port, _):
        far_end.close()
        with pytest.raises(PortLost):
            port.receive(100)
