"""UDP as a port: `udp://ADDRESS:PORT`, with `?interface=NAME` for a multicast group."""

import errno
import ipaddress
import logging
import socket
import struct
import sys
from contextlib import suppress
from typing import NamedTuple
from urllib.parse import urlsplit

from trackalt_bridge.errors import InputError

log = logging.getLogger("trackalt")

# What we send fits an Ethernet frame, with room for a tunnel's headers, so no datagram is fragmented.
DATAGRAM_BYTES = 1400

# Linux grants no more than net.core.rmem_max.
_RECEIVE_BUFFER_BYTES = 2**24
_LONGEST_DATAGRAM_BYTES = 2**16
# A flood of empty or tiny datagrams must not keep answers waiting.
_MAX_DATAGRAMS_PER_READ = 4096
# From Linux's own headers; Python's `socket` does not name them. SO_MEMINFO gives nine counts, with drops last.
_IP_MULTICAST_ALL, _SO_MEMINFO, _MEMINFO = 49, 55, struct.Struct("9I")
_FORM = "Write udp://ADDRESS:PORT, such as udp://127.0.0.1:8600 or udp://239.1.2.3:8600?interface=eth0"
_CURES = {
    errno.EADDRINUSE: "another program listens there. Find it with `ss -ulpn`, or use another port",
    errno.EADDRNOTAVAIL: "this machine has no such address. Name one of its own (`ip address` lists them), "
    "not the sender's",
    errno.ENODEV: "no network interface leads to that group. Name one, as in ?interface=eth0",
    errno.EACCES: "permission denied. Use a port number from 1024 up",
}


class NotSent(Exception):
    """The network refused a datagram, and may take the next."""


class Address(NamedTuple):
    host: ipaddress.IPv4Address | ipaddress.IPv6Address
    port: int
    interface: str


def is_udp(name: str) -> bool:
    return name.lower().startswith("udp:")


def parse_address(name: str) -> Address:
    """Host names are not looked up: a device may start before any name server does, or have none."""
    try:
        parts = urlsplit(name)
        host = ipaddress.ip_address("127.0.0.1" if parts.hostname == "localhost" else parts.hostname or "")
    except ValueError:
        raise InputError(f"{name} has no numeric IP address. {_FORM}.") from None
    try:
        port = parts.port or 0
    except ValueError:
        port = 0
    if not port:
        raise InputError(f"{name} has no port number from 1 to 65535. {_FORM}.")
    option, _, interface = parts.query.partition("=")
    if parts.path.strip("/") or parts.fragment or (parts.query and (option != "interface" or not interface)):
        raise InputError(f"{name} has more after its port number than ?interface=NAME. {_FORM}.")
    if host.is_multicast and host.version == 6:
        raise InputError(f"{name} is an IPv6 group, and only IPv4 groups are supported. {_FORM}.")
    if interface and not host.is_multicast:
        raise InputError(f"{name} is not a multicast group, so its address chooses the interface. Leave that out.")
    return Address(host, port, interface)


def _membership(address: Address) -> bytes:
    """Linux's `ip_mreqn`: the group, and its interface by address or by index."""
    local, index = bytes(4), 0
    try:
        local = ipaddress.IPv4Address(address.interface or 0).packed
    except ValueError:
        try:
            index = socket.if_nametoindex(address.interface)
        except OSError:
            names = ", ".join(name for _, name in socket.if_nameindex())
            raise InputError(f"There is no network interface {address.interface}. This machine has {names}.") from None
    return struct.pack("4s4si", address.host.packed, local, index)


class UdpPort:
    """Listens on the address, or sends to it. Each write is one datagram."""

    patient = False
    datagrams = True
    gone = False

    def __init__(self, name: str, listening: bool) -> None:
        address = parse_address(name)
        self.name = name
        self._where = str(address.host), address.port
        self._failing = False
        self._socket = socket.socket(
            socket.AF_INET6 if address.host.version == 6 else socket.AF_INET, socket.SOCK_DGRAM
        )
        try:
            self._socket.setblocking(False)
            if listening:
                self._listen(address)
            else:
                self._aim(address)
        except InputError:
            self.close()
            raise
        except OSError as error:
            self.close()
            raise InputError(f"Cannot open {name}: {_CURES.get(error.errno or 0, error.strerror)}.") from error

    def _listen(self, address: Address) -> None:
        self._socket.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, _RECEIVE_BUFFER_BYTES)
        if address.host.version == 6:
            self._socket.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_V6ONLY, True)
        if address.host.is_multicast:
            # Every listener to a group gets its own copy. A shared unicast port would take another program's feed.
            self._socket.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, True)
            self._socket.setsockopt(socket.IPPROTO_IP, socket.IP_ADD_MEMBERSHIP, _membership(address))
            if sys.platform == "linux":  # or the group would also come from interfaces where others have joined it
                self._socket.setsockopt(socket.IPPROTO_IP, _IP_MULTICAST_ALL, False)
        self._socket.bind(self._where)

    def _aim(self, address: Address) -> None:
        if address.host.is_unspecified:
            raise InputError(f"{self.name} names no receiver. Give the address of the machine that takes the answers.")
        if address.interface:
            self._socket.setsockopt(socket.IPPROTO_IP, socket.IP_MULTICAST_IF, _membership(address))

    def fileno(self) -> int:
        return self._socket.fileno()

    def receive(self, limit: int) -> list[bytes]:
        """The datagrams that are waiting, until they add up to `limit` bytes."""
        datagrams: list[bytes] = []
        with suppress(BlockingIOError):
            while limit > 0 and len(datagrams) < _MAX_DATAGRAMS_PER_READ:
                datagrams.append(self._socket.recv(_LONGEST_DATAGRAM_BYTES))
                limit -= len(datagrams[-1])
        return datagrams

    def write(self, data: bytes) -> int:
        try:
            sent = self._socket.sendto(data, self._where)
        except BlockingIOError:
            return 0
        except OSError as error:
            if not self._failing:
                log.warning("Cannot send to %s: %s. Answers are dropped until that passes.", self.name, error.strerror)
            self._failing = True
            raise NotSent from error
        self._failing = False
        return sent

    def lost_datagrams(self) -> int | None:
        """How many this machine received and had to discard, mostly for a full buffer. None if it does not say."""
        with suppress(OSError, struct.error):
            return int(_MEMINFO.unpack(self._socket.getsockopt(socket.SOL_SOCKET, _SO_MEMINFO, _MEMINFO.size))[-1])
        return None

    def close(self) -> None:
        self._socket.close()
