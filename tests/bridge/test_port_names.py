"""A port's name and its own settings."""

import os
import termios

import pytest

from trackalt_bridge.errors import InputError
from trackalt_bridge.ports.names import PortName
from trackalt_bridge.ports.opening import open_ports, require_compatible, require_own_port
from trackalt_bridge.ports.serial import LineSettings
from trackalt_hardware.run_settings import RunSettings


def test_a_ports_own_settings_override_the_commands():
    name = PortName.parse("/dev/ttyUSB0?baud=9600&parity=Even&format=asterix&source=25/100", "in", "csv")
    assert name == PortName("/dev/ttyUSB0", "asterix", 9600, "even", 25 * 256 + 100)
    assert PortName.parse("-", "in", "jsonl").format == "jsonl"
    assert PortName.parse("tcp://localhost:30003?format=sbs&geoid=-18.5", "truth").geoid == -18.5
    ours, theirs = os.openpty()
    line = os.ttyname(theirs)
    with open_ports(PortName(line), PortName(line, baud=9600), LineSettings(57600)) as (source, sink):
        assert source is sink
        assert termios.tcgetattr(theirs)[4] == termios.B9600
    os.close(ours), os.close(theirs)


@pytest.mark.parametrize(
    ("text", "role", "cause"),
    [
        ("-?speed=3", "in", "no setting `speed`"),
        ("-?geoid=40", "in", "no setting `geoid`"),
        ("-?geoid=130", "truth", "`geoid` cannot be `130`"),
        ("-?format=sbs", "in", "`format` cannot be `sbs`"),
        ("-?format=csv&format=jsonl", "in", "`format` twice"),
        ("-?source=1/2", "in", "only ASTERIX has a `source`"),
        ("/dev/ttyUSB0?baud=fast", "out", "`baud` cannot be"),
        ("/dev/ttyUSB0?interface=eth0", "out", "no `interface`"),
        ("tcp://127.0.0.1:1?baud=9600", "out", "no `baud`"),
        ("tcp://0.0.0.0:30003", "truth", "does not listen"),
        ("tcp://127.0.0.1", "truth", "no port number"),
        ("http://127.0.0.1:80", "truth", "not a port"),
    ],
)
def test_an_unknown_or_senseless_setting_is_refused_by_name(text, role, cause):
    with pytest.raises(InputError, match=cause):
        PortName.parse(text, role, "csv")


def test_one_line_has_one_rate_and_truth_has_a_port_of_its_own():
    with pytest.raises(InputError, match="one baud rate"):
        require_compatible(PortName("/dev/x", baud=9600), PortName("/dev/x", baud=4800), LineSettings())
    for address in ("-", "/dev/x"):
        with pytest.raises(InputError, match="port of its own"):
            require_own_port(PortName(address), PortName(address))


def test_a_device_takes_ports_with_settings():
    settings = RunSettings({"--in": ["/dev/ttyAMA0?baud=9600"], "--out": ["tcp://127.0.0.1:4000?format=jsonl"]})
    settings.check()
    assert settings.ports == ("/dev/ttyAMA0", "tcp://127.0.0.1:4000")
    with pytest.raises(InputError, match="no parity bit"):
        RunSettings({"--in": ["/dev/ttyS0?parity=even"]}).check()
