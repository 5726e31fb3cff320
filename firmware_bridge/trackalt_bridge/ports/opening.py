"""Open the ports that a user names."""

import select
import sys
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

from trackalt_bridge.errors import InputError
from trackalt_bridge.ports.port import Port
from trackalt_bridge.ports.serial import LineSettings, SerialPort
from trackalt_bridge.ports.standard import STANDARD_STREAM, StandardStream
from trackalt_bridge.ports.udp import UdpPort, is_udp, parse_address


def has_ports() -> bool:
    """Ports are waited for with `poll`, which Windows lacks, and which macOS does not offer for devices."""
    return sys.platform == "linux" and hasattr(select, "poll")


def require_ports() -> None:
    if not has_ports():
        raise InputError("Ports and pseudo-terminals need Linux. Here, use `trackalt correct` on a recording.")


def require_compatible(in_name: str, out_name: str, settings: LineSettings, shared: bool) -> None:
    """Refuse a pair of ports that cannot work together. `shared` says that they are one device."""
    if is_udp(in_name) and is_udp(out_name):
        ours, theirs = parse_address(in_name), parse_address(out_name)
        if ours.port == theirs.port and (
            ours.host == theirs.host or (ours.host.is_unspecified and theirs.host.is_loopback)
        ):
            raise InputError(f"Answers sent to {out_name} would come back as input. Give --out another port number.")
    if shared and settings.out_baud not in (None, settings.baud):
        raise InputError(f"{in_name} is both input and output, so it has one baud rate. Leave out --out-baud.")


@contextmanager
def open_ports(
    in_name: str, out_name: str, settings: LineSettings, lasting: bool = False, wait: bool = False
) -> Iterator[tuple[Port, Port]]:
    """The port to read and the port to write, which are one object if both names lead to the same device."""
    require_ports()
    out_baud = settings.out_baud or settings.baud
    shared = STANDARD_STREAM not in (in_name, out_name) and Path(in_name).resolve() == Path(out_name).resolve()
    require_compatible(in_name, out_name, settings, shared)
    with ExitStack() as stack:

        def opened(name: str, descriptor: int, baud: int) -> Port:
            if name == STANDARD_STREAM:
                return StandardStream(descriptor)
            if is_udp(name):
                return stack.enter_context(closing(UdpPort(name, listening=descriptor == 0)))
            if "://" in name:
                raise InputError(f"{name} is not a port. Give a serial device, udp://ADDRESS:PORT or `-`.")
            return stack.enter_context(closing(SerialPort(name, baud, settings, lasting, wait)))

        source = opened(in_name, 0, settings.baud)
        yield source, source if shared else opened(out_name, 1, out_baud)
