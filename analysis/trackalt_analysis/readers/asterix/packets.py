"""Find the UDP payload in captured frames, and put fragmented datagrams together."""

from collections import Counter
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from trackalt_bridge.jit import compiled, entry_point
from trackalt_bridge.wire.asterix.fields import unsigned

# `start` and `end` close in from the frame to its payload. `ip` is where the IP header starts.
PACKET = np.dtype([("time", "f8"), *((name, "i8") for name in ("start", "end", "link", "kind", "ip", "id", "offset"))])
Packet: TypeAlias = Any
Packets: TypeAlias = NDArray[np.void]
OTHER, DATAGRAM, FRAGMENT, LAST_FRAGMENT, UNKNOWN_LINK = range(5)

# Link types, as tcpdump.org numbers them.
_LOOPBACKS, _ETHERNET, _RAW_IP, _COOKED, _COOKED_2 = (0, 108), 1, (12, 101, 228, 229), 113, 276
_IP_TYPES, _VLAN_TYPES = (0x0800, 0x86DD), (0x8100, 0x88A8, 0x9100)
_UDP, _IPV6_FRAGMENT, _IPV6_OPTIONS = 17, 44, (0, 43, 60)
_UDP_HEADER_BYTES = 8
# As Linux waits for the rest of a datagram. With the limit on their number, fragments hold a few megabytes at most.
_FRAGMENT_WAIT_S = 30.0
_MAX_UNFINISHED = 64
_MAX_FRAGMENTS = 256
LOST_FRAGMENTS = "datagram with missing IP fragments"


@compiled
def _ip_start(data: bytes, packet: Packet) -> int:
    """Where the IP header starts, or the packet's end if it has none."""
    if packet.link in _RAW_IP:
        return packet.start
    if packet.link in _LOOPBACKS:
        return packet.start + 4
    if packet.link == _ETHERNET or packet.link == _COOKED:
        at = packet.start + (14 if packet.link == _ETHERNET else 16)
        type_at = at - 2
    elif packet.link == _COOKED_2:
        at, type_at = packet.start + 20, packet.start
    else:
        packet.kind = UNKNOWN_LINK
        return packet.end
    while at < packet.end and unsigned(data, type_at, 2) in _VLAN_TYPES:
        at, type_at = at + 4, at + 2
    return at if at < packet.end and unsigned(data, type_at, 2) in _IP_TYPES else packet.end


@compiled
def _unwrap(data: bytes, packet: Packet) -> None:
    packet.kind = OTHER
    ip = packet.ip = _ip_start(data, packet)
    if ip + 20 > packet.end:
        return
    offset, more = 0, 0
    if data[ip] >> 4 == 4:
        at, protocol = ip + 4 * (data[ip] & 15), np.int64(data[ip + 9])
        end = min(packet.end, ip + unsigned(data, ip + 2, 2))
        packet.id, flags = unsigned(data, ip + 4, 2), unsigned(data, ip + 6, 2)
        offset, more = 8 * (flags & 0x1FFF), flags & 0x2000
    elif data[ip] >> 4 == 6:
        at, protocol = ip + 40, np.int64(data[ip + 6])
        end = min(packet.end, at + unsigned(data, ip + 4, 2))
        while at + 8 <= end and protocol in _IPV6_OPTIONS:
            protocol, at = np.int64(data[at]), at + 8 + 8 * data[at + 1]
        if at + 8 <= end and protocol == _IPV6_FRAGMENT:
            packet.id, flags = unsigned(data, at + 4, 4), unsigned(data, at + 2, 2)
            offset, more, protocol, at = flags & 0xFFF8, flags & 1, np.int64(data[at]), at + 8
    else:
        return
    if protocol != _UDP or at >= end:
        return
    if offset or more:
        packet.kind, packet.start, packet.end, packet.offset = FRAGMENT if more else LAST_FRAGMENT, at, end, offset
    elif at + _UDP_HEADER_BYTES <= end:
        packet.kind, packet.start = DATAGRAM, at + _UDP_HEADER_BYTES
        packet.end = max(packet.start, min(end, at + unsigned(data, at + 4, 2)))


@entry_point
def unwrap(data: bytes, packets: NDArray[np.void]) -> None:
    for packet in packets:
        _unwrap(data, packet)


class _Pieces:
    """The fragments of one datagram, by offset."""

    def __init__(self, time: float) -> None:
        self.time = time
        self.parts: dict[int, bytes] = {}
        self.size = -1

    def whole(self) -> bytes | None:
        at = 0
        while at in self.parts:
            at += len(self.parts[at])
        if at != self.size or at != sum(map(len, self.parts.values())):
            return None
        return b"".join(self.parts[offset] for offset in sorted(self.parts))


class Reassembler:
    """Datagrams that never become whole are counted in `skipped`."""

    def __init__(self, skipped: Counter[str]) -> None:
        self._skipped = skipped
        self._unfinished: dict[tuple[bytes, int], _Pieces] = {}

    def complete(self, data: bytes, packets: NDArray[np.void]) -> bytes:
        """`data` with the datagrams that its fragments complete added. Each takes its last fragment's row."""
        added = bytearray()
        rows = np.flatnonzero((packets["kind"] == FRAGMENT) | (packets["kind"] == LAST_FRAGMENT))
        for row, (time, start, end, _, kind, ip, id, offset) in zip(rows, packets[rows].tolist(), strict=True):
            key = (data[ip + 12 : ip + 20] if data[ip] >> 4 == 4 else data[ip + 8 : ip + 40], id)
            pieces = self._pieces(key, time)
            pieces.parts[offset] = data[start:end]
            if kind == LAST_FRAGMENT:
                pieces.size = offset + end - start
            if len(pieces.parts) > _MAX_FRAGMENTS or sum(map(len, pieces.parts.values())) > 0xFFFF:
                self._drop(key)
            elif whole := pieces.whole():
                del self._unfinished[key]
                packet = packets[row]
                packet["kind"], packet["start"] = DATAGRAM, len(data) + len(added)
                added += whole[_UDP_HEADER_BYTES:]
                packet["end"] = len(data) + len(added)
        return data + added if added else data

    def finish(self) -> None:
        for key in list(self._unfinished):
            self._drop(key)

    def _pieces(self, key: tuple[bytes, int], time: float) -> _Pieces:
        if key in self._unfinished and abs(time - self._unfinished[key].time) > _FRAGMENT_WAIT_S:
            self._drop(key)
        if key not in self._unfinished:
            if len(self._unfinished) == _MAX_UNFINISHED:
                self._drop(next(iter(self._unfinished)))
            self._unfinished[key] = _Pieces(time)
        return self._unfinished[key]

    def _drop(self, key: tuple[bytes, int]) -> None:
        del self._unfinished[key]
        self._skipped[LOST_FRAGMENTS] += 1
