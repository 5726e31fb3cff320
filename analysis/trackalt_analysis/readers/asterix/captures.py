"""Read the datagrams of pcap, pcapng, IOSS final-format and timed files, a few megabytes at a time.

- pcap: a 24-byte header, then for each packet its seconds, their fraction, the bytes kept and the bytes sent.
- pcapng: blocks of a type, a length, a body and the length again. Packets refer to the section's interfaces.
- Final format: a 16-bit length, board, line, day, a 24-bit time, the payload, and four bytes 0xA5.
- Timed: the payload's length and its time in milliseconds, in four little-endian bytes each, and the payload.
"""

import math
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from trackalt_analysis.readers.asterix import packets as ip
from trackalt_analysis.readers.asterix.containers import (
    FINAL,
    FINAL_FOOTER,
    FINAL_HEADER_BYTES,
    PCAP,
    PCAPNG,
    TIMED,
    TIMED_HEADER_BYTES,
    container_of,
)
from trackalt_analysis.readers.asterix.packets import Packets
from trackalt_analysis.readers.files import open_bytes
from trackalt_bridge.errors import InputError
from trackalt_bridge.jit import compiled, entry_point
from trackalt_bridge.wire.asterix.blocks import DATAGRAM
from trackalt_bridge.wire.asterix.fields import unsigned

CHUNK_BYTES = 1 << 21
CUT = "damaged or cut block"
_PACKETS = 1 << 15
# Wireshark's own limits on a packet and on a pcapng block.
_MAX_PACKET_BYTES, _MAX_BLOCK_BYTES = 1 << 18, 1 << 24
_MAX_INTERFACES = 256
_PCAP_HEADER_BYTES = 24
_SECTION, _INTERFACE, _OLD_PACKET, _SIMPLE_PACKET, _PACKET = 0x0A0D0D0A, 1, 2, 3, 6
_TIME_RESOLUTION, _TIME_OFFSET = 9, 14
_FOOTER = int.from_bytes(FINAL_FOOTER)
_WAIT, _BROKEN = 0, -1
_FORMS = (PCAP, PCAPNG, TIMED, FINAL)
_PCAP, _PCAPNG, _TIMED = range(3)

_STATE = np.dtype(
    [
        *((name, "i8") for name in ("little_endian", "count", "interfaces", "lost", "gaps")),
        ("link", "i8", (_MAX_INTERFACES,)),
        ("ticks_per_s", "f8", (_MAX_INTERFACES,)),
        ("offset_s", "f8", (_MAX_INTERFACES,)),
    ]
)
_State: TypeAlias = Any


@compiled
def _number(data: bytes, at: int, size: int, state: _State) -> int:
    if not state.little_endian:
        return unsigned(data, at, size)
    value = 0
    for offset in range(size):
        value |= unsigned(data, at + offset, 1) << 8 * offset
    return value


@compiled
def _add(state: _State, packets: Packets, start: int, size: int, link: int, time: float) -> None:
    packet = packets[state.count]
    packet.start, packet.end, packet.link, packet.time, packet.kind = start, start + size, link, time, ip.DATAGRAM
    state.count += 1


@compiled
def _pcap_record(data: bytes, at: int, state: _State, packets: Packets) -> int:
    """Like its siblings, returns the record's size, _WAIT or _BROKEN."""
    if not state.interfaces:
        if at + _PCAP_HEADER_BYTES > len(data):
            return _WAIT
        state.interfaces, state.little_endian = 1, data[at] != 0xA1
        state.ticks_per_s[0] = 1e9 if _number(data, at, 4, state) == 0xA1B23C4D else 1e6
        state.link[0] = _number(data, at + 20, 4, state) & 0xFFFF
        return _PCAP_HEADER_BYTES
    size = _number(data, at + 8, 4, state)
    if size > _MAX_PACKET_BYTES:
        return _BROKEN
    if at + 16 + size > len(data):
        return _WAIT
    time = _number(data, at, 4, state) + _number(data, at + 4, 4, state) / state.ticks_per_s[0]
    _add(state, packets, at + 16, size, state.link[0], time)
    return 16 + size


@compiled
def _add_interface(data: bytes, at: int, end: int, state: _State) -> None:
    number = state.interfaces
    state.interfaces += 1
    state.link[number], state.ticks_per_s[number], state.offset_s[number] = _number(data, at, 2, state), 1e6, 0.0
    at += 8
    while at + 8 <= end:
        option, size = _number(data, at, 2, state), _number(data, at + 2, 2, state)
        if option == _TIME_RESOLUTION:
            state.ticks_per_s[number] = (2.0 if data[at + 4] & 0x80 else 10.0) ** (data[at + 4] & 0x7F)
        elif option == _TIME_OFFSET and at + 12 <= end:
            state.offset_s[number] = _number(data, at + 4, 8, state)
        at += 4 + (size + 3) // 4 * 4


@compiled
def _pcapng_record(data: bytes, at: int, state: _State, packets: Packets) -> int:
    kind = _number(data, at, 4, state)
    if kind == _SECTION:
        state.little_endian, state.interfaces = data[at + 8] == 0x4D, 0
    length = _number(data, at + 4, 4, state)
    if not 12 <= length <= _MAX_BLOCK_BYTES:
        return _BROKEN
    if at + length > len(data):
        return _WAIT
    end = at + length - 4
    if _number(data, end, 4, state) != length:
        return _BROKEN
    if kind == _INTERFACE and length >= 20 and state.interfaces < _MAX_INTERFACES:
        _add_interface(data, at + 8, end, state)
    elif kind == _SIMPLE_PACKET and length >= 16 and state.interfaces:
        _add(state, packets, at + 12, min(_number(data, at + 8, 4, state), length - 16), state.link[0], math.nan)
    elif kind in (_PACKET, _OLD_PACKET) and length >= 32:
        number, size = _number(data, at + 8, 4 if kind == _PACKET else 2, state), _number(data, at + 20, 4, state)
        if number >= state.interfaces or size > length - 32:
            return _BROKEN
        ticks = _number(data, at + 12, 4, state) * 2.0**32 + _number(data, at + 16, 4, state)
        time = ticks / state.ticks_per_s[number] + state.offset_s[number]
        _add(state, packets, at + 28, size, state.link[number], time)
    return length


@compiled
def _final_record(data: bytes, at: int, last: bool, state: _State, packets: Packets) -> int:
    length = unsigned(data, at, 2)
    size = length - FINAL_HEADER_BYTES - 4
    if at + length > len(data) and not last:
        return _WAIT
    if size < 0 or at + length > len(data) or unsigned(data, at + length - 4, 4) != _FOOTER:
        # The next record follows a footer.
        state.gaps += not state.lost
        state.lost = True
        for end in range(at + 4, len(data) + 1):
            if unsigned(data, end - 4, 4) == _FOOTER:
                return end - at
        return len(data) - at - 3
    state.lost = False
    _add(state, packets, at + FINAL_HEADER_BYTES, size, 0, math.nan)
    return length


@compiled
def _timed_record(data: bytes, at: int, last: bool, state: _State, packets: Packets) -> int:
    state.little_endian = True
    size, start = _number(data, at, 4, state), at + TIMED_HEADER_BYTES
    plausible = 3 < unsigned(data, start + 1, 2) <= size <= 0xFFFF and data[start] != 0
    # The upper half of the next record's length is zero. If that is not where it should be, bytes were lost.
    after = start + size + 4
    if plausible and after > len(data) and not last:
        return _WAIT
    if not plausible or start + size > len(data) or (after <= len(data) and unsigned(data, after - 2, 2)):
        state.gaps += not state.lost
        state.lost = True
        return 1
    state.lost = False
    _add(state, packets, start, size, 0, math.nan)
    return TIMED_HEADER_BYTES + size


@entry_point
def _split(
    data: bytes, at: int, form: int, last: bool, states: NDArray[np.void], packets: Packets
) -> tuple[int, int, bool]:
    """Fill `packets` from `at` on. Returns their number, where it stopped, and whether that is at damage."""
    state = states[0]
    state.count, size = 0, 1
    while size > 0 and at + 12 <= len(data) and state.count < len(packets):
        if form == _PCAP:
            size = _pcap_record(data, at, state, packets)
        elif form == _PCAPNG:
            size = _pcapng_record(data, at, state, packets)
        elif form == _TIMED:
            size = _timed_record(data, at, last, state, packets)
        else:
            size = _final_record(data, at, last, state, packets)
        at += max(size, 0)
    return state.count, at, size == _BROKEN


def _packet_batches(path: Path, skipped: Counter[str]) -> Iterator[tuple[bytes, NDArray[np.void]]]:
    states, packets = np.zeros(1, _STATE), np.zeros(_PACKETS, ip.PACKET)
    with open_bytes(path) as file:
        data, at, passed, last = file.read(CHUNK_BYTES), 0, 0, False
        if not (form := container_of(data)):
            raise InputError(f"{path} is not a pcap, pcapng or final-format file. Check the path.")
        while True:
            count, at, broken = _split(data, at, _FORMS.index(form), last, states, packets)
            if broken:
                raise InputError(
                    f"{path}: the capture is damaged at byte {passed + at:,}. Copy it again, or repair it with pcapfix."
                )
            if form in (PCAP, PCAPNG):
                ip.unwrap(data, packets[:count])
            yield data, packets[:count]
            if count < _PACKETS:
                if last:
                    break
                more = file.read(CHUNK_BYTES)
                data, at, passed, last = data[at:] + more, 0, passed + at, not more
    if gaps := int(states["gaps"][0]) + (at < len(data) and not states["lost"][0]):
        skipped[CUT] += gaps


def datagram_batches(path: Path, skipped: Counter[str]) -> Iterator[tuple[bytes, NDArray[np.void]]]:
    """Buffers, each with a DATAGRAM array of the payloads in it. What was lost is counted in `skipped`."""
    reassembler = ip.Reassembler(skipped)
    unknown_link, any_datagram = None, False
    for data, packets in _packet_batches(path, skipped):
        data = reassembler.complete(data, packets)
        if len(links := packets["link"][packets["kind"] == ip.UNKNOWN_LINK]):
            unknown_link = links[0]
        if len(rows := np.flatnonzero(packets["kind"] == ip.DATAGRAM)):
            datagrams, any_datagram = np.empty(len(rows), DATAGRAM), True
            for name in ("start", "end", "time"):
                datagrams[name] = packets[name][rows]
            yield data, datagrams
    reassembler.finish()
    if unknown_link is not None and not any_datagram:
        raise InputError(
            f"{path} has link type {unknown_link}, which cannot be read. Capture on an Ethernet interface."
        )
