"""Open the ports that a user names."""

import dataclasses
import select
import socket
import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from itertools import combinations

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


def _coming_back(sink: PortName) -> InputError:
    return InputError(f"Answers sent to {sink.address} would come back as input. Give --out another port number.")


def require_compatible(source: PortName, sink: PortName, settings: LineSettings) -> None:
    """Refuse an input and an output that cannot work together."""
    if _reaches(sink, source):
        raise _coming_back(sink)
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
    anywhere = theirs.host.is_loopback or theirs.host.is_multicast or theirs.host.is_unspecified
    return ours == theirs or (ours.port == theirs.port and ours.host.is_unspecified and anywhere)


def require_distinct(sinks: Sequence[PortName]) -> None:
    for one, other in combinations(sinks, 2):
        same_peer = one.kind == other.kind == "udp" and one.endpoint == other.endpoint
        if same_peer or one.is_same_line(other) or one.kind == other.kind == "standard":
            raise InputError(f"{other.address} is given to --out twice. Give each output a port of its own.")


def _is_our_own(sink: PortName, source: PortName) -> bool:
    """Whether it is one of this machine's addresses, or a broadcast, on which we listen. Only those can be bound."""
    if not (sink.kind == source.kind == "udp" and source.endpoint.host.is_unspecified):
        return False
    host, port = sink.endpoint
    with (
        suppress(OSError),
        socket.socket(socket.AF_INET6 if host.version == 6 else socket.AF_INET, socket.SOCK_DGRAM) as probe,
    ):
        probe.bind((str(host), 0))
        return port == source.endpoint.port
    return False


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
def open_all(
    source: PortName, sinks: Sequence[PortName], settings: LineSettings, lasting: bool = False, wait: bool = False
) -> Iterator[tuple[Port, list[Port]]]:
    """The port to read and those to write. Names that lead to the same line give one object."""
    require_ports()
    require_distinct(sinks)
    for sink in sinks:
        require_compatible(source, sink, settings)
        if _is_our_own(sink, source):
            raise _coming_back(sink)
    shared = next(filter(source.is_same_line, sinks), None)
    with ExitStack() as stack:
        read = stack.enter_context(open_port(source.sharing(shared or source), settings, True, lasting, wait))
        yield (
            read,
            [
                read if sink is shared else stack.enter_context(open_port(sink, settings, False, lasting, wait))
                for sink in sinks
            ],
        )


@contextmanager
def open_ports(
    in_name: PortName | str, out_name: PortName | str, settings: LineSettings, lasting: bool = False
) -> Iterator[tuple[Port, Port]]:
    """One port to read and one to write."""
    require_ports()
    source, sink = (PortName.parse(name, "link") if isinstance(name, str) else name for name in (in_name, out_name))
    with open_all(source, [sink], settings, lasting) as (read, (written,)):
        yield read, written
