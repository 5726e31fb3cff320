"""UDP as a port: `udp://ADDRESS:PORT`, with `?interface=NAME` for a multicast group."""

import errno
import ipaddress
import logging
import socket
import struct
import sys
from contextlib import suppress

from trackalt_bridge.errors import InputError
from trackalt_bridge.ports.batches import BATCH, LONGEST_DATAGRAM_BYTES, Receiver, Sender
from trackalt_bridge.ports.names import Endpoint, PortName
from trackalt_bridge.ports.port import Port

log = logging.getLogger("trackalt")

# What we send fits an Ethernet frame, with room for a tunnel's headers, so no datagram is fragmented.
DATAGRAM_BYTES = 1400

# Linux grants no more than net.core.rmem_max.
_RECEIVE_BUFFER_BYTES = 2**24
# A flood of empty or tiny datagrams must not keep answers waiting.
_MAX_DATAGRAMS_PER_READ = 4096
# Fewer are sent sooner one by one.
_FEW_DATAGRAMS = 4
# From Linux's own headers; Python's `socket` does not name them. SO_MEMINFO gives nine counts, with drops last.
_IP_MULTICAST_ALL, _SO_MEMINFO, _MEMINFO = 49, 55, struct.Struct("9I")
_CURES = {
    errno.EADDRINUSE: "another program listens there. Find it with `ss -ulpn`, or use another port",
    errno.EADDRNOTAVAIL: "this machine has no such address. Name one of its own (`ip address` lists them), "
    "not the sender's",
    errno.ENODEV: "no network interface leads to that group. Name one, as in ?interface=eth0",
    errno.EACCES: "permission denied. Use a port number from 1024 up",
}


class NotSent(Exception):
    """The network refused a datagram, and may take the next."""


def is_udp(name: str) -> bool:
    return PortName(name).kind == "udp"


def _membership(address: Endpoint, interface: str) -> bytes:
    """Linux's `ip_mreqn`: the group, and its interface by address or by index."""
    local, index = bytes(4), 0
    try:
        local = ipaddress.IPv4Address(interface or 0).packed
    except ValueError:
        try:
            index = socket.if_nametoindex(interface)
        except OSError:
            names = ", ".join(name for _, name in socket.if_nameindex())
            raise InputError(f"There is no network interface {interface}. This machine has {names}.") from None
    return struct.pack("4s4si", address.host.packed, local, index)


class UdpPort(Port):
    """Listens on the address, or sends to it. Each write is one datagram."""

    datagrams = True

    def __init__(self, name: PortName, listening: bool) -> None:
        address = name.endpoint
        self.name, self._interface = name.address, name.interface or ""
        self._where = str(address.host), address.port
        self._failing = False
        self._receiver, self._sender = Receiver(), Sender(address)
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
            raise InputError(f"Cannot open {self.name}: {_CURES.get(error.errno or 0, error.strerror)}.") from error

    def _listen(self, address: Endpoint) -> None:
        self._socket.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, _RECEIVE_BUFFER_BYTES)
        if address.host.version == 6:
            self._socket.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_V6ONLY, True)
        if address.host.is_multicast:
            # Every listener to a group gets its own copy. A shared unicast port would take another program's feed.
            self._socket.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, True)
            self._socket.setsockopt(socket.IPPROTO_IP, socket.IP_ADD_MEMBERSHIP, _membership(address, self._interface))
            if sys.platform == "linux":  # or the group would also come from interfaces where others have joined it
                self._socket.setsockopt(socket.IPPROTO_IP, _IP_MULTICAST_ALL, False)
        self._socket.bind(self._where)

    def _aim(self, address: Endpoint) -> None:
        if address.host.is_unspecified:
            raise InputError(f"{self.name} names no receiver. Give the address of the machine that takes the answers.")
        if self._interface:
            self._socket.setsockopt(socket.IPPROTO_IP, socket.IP_MULTICAST_IF, _membership(address, self._interface))

    def fileno(self) -> int:
        return self._socket.fileno()

    def receive(self, limit: int) -> list[bytes]:
        """The datagrams that are waiting, until they add up to about `limit` bytes."""
        datagrams: list[bytes] = []
        size = DATAGRAM_BYTES
        while limit > 0 and len(datagrams) < _MAX_DATAGRAMS_PER_READ:
            most = min(limit // (size + 1) + 1, BATCH)
            datagrams += (batch := self._receiver.receive(self._socket.fileno(), most))
            if 0 < len(batch) < most:
                break
            if not batch:
                try:
                    datagrams.append(self._socket.recv(LONGEST_DATAGRAM_BYTES))
                except BlockingIOError:
                    break
            size = len(datagrams[-1])
            limit -= sum(map(len, batch)) if batch else size
        return datagrams

    def write_each(self, data: bytes, bounds: list[int]) -> int:
        if (
            len(bounds) > _FEW_DATAGRAMS
            and not self._failing
            and (sent := self._sender.send(self.fileno(), data, bounds))
        ):
            return sent
        return super().write_each(data, bounds)

    def write(self, data: bytes | memoryview) -> int:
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
        with suppress(OSError, struct.error):
            return int(_MEMINFO.unpack(self._socket.getsockopt(socket.SOL_SOCKET, _SO_MEMINFO, _MEMINFO.size))[-1])
        return None

    def close(self) -> None:
        self._socket.close()
