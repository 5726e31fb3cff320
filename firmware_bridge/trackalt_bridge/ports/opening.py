"""Open the ports that a user names."""

import dataclasses
import select
import sys
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager

from trackalt_bridge.errors import InputError
from trackalt_bridge.ports.names import PortName
from trackalt_bridge.ports.port import Port
from trackalt_bridge.ports.serial import LineSettings, SerialPort
from trackalt_bridge.ports.standard import StandardStream
from trackalt_bridge.ports.tcp import TcpPort
from trackalt_bridge.ports.udp import UdpPort


def has_ports() -> bool:
    """Ports are waited for with `poll`, which Windows lacks, and which macOS does not offer for devices."""
    return sys.platform == "linux" and hasattr(select, "poll")


def require_ports() -> None:
    if not has_ports():
        raise InputError("Ports and pseudo-terminals need Linux. Here, use `trackalt correct` on a recording.")


def require_compatible(source: PortName, sink: PortName, settings: LineSettings) -> None:
    """Refuse an input and an output that cannot work together."""
    if _reaches(sink, source):
        raise InputError(f"Answers sent to {sink.address} would come back as input. Give --out another port number.")
    if source.kind == "serial" and source.is_same_line(sink):
        line, both = source.sharing(sink), f"{source.address} is both input and output, so it has one"
        if (sink.baud or settings.out_baud) not in (None, line.baud or settings.baud):
            raise InputError(f"{both} baud rate. Leave out --out-baud, or the second `baud`.")
        if sink.parity not in (None, line.parity):
            raise InputError(f"{both} parity. Leave out the second `parity`.")


def require_own_port(truth: PortName, source: PortName, *sinks: PortName) -> None:
    """Refuse a truth port that would take the tracks' bytes, or hear our answers."""
    taken = truth.kind == source.kind == "standard" or (truth.kind == "serial" and truth.is_same_line(source))
    if taken or any(_reaches(sink, truth) or truth.is_same_line(sink) for sink in sinks):
        raise InputError(f"{truth.address} is already the port of --in or --out. Give --truth a port of its own.")


def _reaches(sink: PortName, source: PortName) -> bool:
    if not sink.kind == source.kind == "udp":
        return False
    ours, theirs = source.endpoint, sink.endpoint
    return ours == theirs or (ours.port == theirs.port and ours.host.is_unspecified and theirs.host.is_loopback)


def open_port(
    name: PortName, settings: LineSettings, reading: bool = True, lasting: bool = False, wait: bool = False
) -> "closing[Port]":
    """For a `with` block. The name's own settings override `settings`.

    A serial port that is `lasting` may go and come back, and with `wait` it may be gone from the start. TCP always may.
    """
    require_ports()
    if name.kind == "standard":
        return closing(StandardStream(0 if reading else 1))
    if name.kind != "serial":
        return closing(UdpPort(name, listening=reading) if name.kind == "udp" else TcpPort(name))
    baud = name.baud or (not reading and settings.out_baud) or settings.baud
    line = dataclasses.replace(settings, parity=name.parity or settings.parity)
    return closing(SerialPort(name.address, baud, line, lasting, wait))


@contextmanager
def open_ports(
    in_name: PortName | str, out_name: PortName | str, settings: LineSettings, lasting: bool = False, wait: bool = False
) -> Iterator[tuple[Port, Port]]:
    """The port to read and the port to write, which are one object if both names lead to the same line."""
    require_ports()
    source, sink = (PortName.parse(name, "link") if isinstance(name, str) else name for name in (in_name, out_name))
    require_compatible(source, sink, settings)
    shared = source.is_same_line(sink)
    with ExitStack() as stack:
        read = stack.enter_context(open_port(source.sharing(sink) if shared else source, settings, True, lasting, wait))
        yield read, read if shared else stack.enter_context(open_port(sink, settings, False, lasting, wait))
