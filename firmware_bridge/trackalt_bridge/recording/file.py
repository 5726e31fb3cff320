"""The file in which a live feed is kept byte for byte, with arrival times. See docs/reference/protocol.md.

Importing this loads no compiled code, so that a file can be recognised, or a feed recorded, at once.
`playback.RecordedUpdates` turns a recording into updates.
"""

import struct
import zlib
from collections.abc import Iterator
from enum import IntEnum
from typing import BinaryIO, NamedTuple

from trackalt_bridge.errors import InputError

# As in PNG, the first byte and the line end show at once that a transfer treated the file as text.
MAGIC = b"\x89TALT\r\n"
VERSION = 1
MAX_ENTRY_BYTES = 2**20

_HEADER = struct.Struct(f"<{len(MAGIC)}sB8s")
_MARK = b"\xa5\x5a"
_ENTRY = struct.Struct("<2sBId")
_CRC = struct.Struct("<I")
_READ_BYTES = 2**20


class EntryKind(IntEnum):
    """What an entry's bytes are."""

    STREAM = 0  # the next bytes of a stream
    DATAGRAM = 1
    RESUME = 2  # the stream before this is missing; the bytes are those from it that the rest cannot be read without
    END = 3  # the stream's sender closed it, so its last record is whole
    DAMAGE = 4  # bytes failed their parity check here, or the reader passed over a stretch


class Entry(NamedTuple):
    kind: int
    arrival_time: float
    data: bytes


def is_recording(head: bytes) -> bool:
    return head.startswith(MAGIC)


def file_header(format_name: str) -> bytes:
    return _HEADER.pack(MAGIC, VERSION, format_name.encode())


def entry_bytes(kind: EntryKind, arrival_time: float, data: bytes) -> bytes:
    entry = _ENTRY.pack(_MARK, kind, len(data), arrival_time) + data
    return entry + _CRC.pack(zlib.crc32(entry))


class RecordingReader:
    """Reads from the start of the file, in bounded memory. `damaged` counts the stretches that were passed over."""

    def __init__(self, file: BinaryIO) -> None:
        header = file.read(_HEADER.size)
        name = getattr(file, "name", "The file")
        if not is_recording(header) or len(header) < _HEADER.size:
            raise InputError(f"{name} does not start as a recording does. Give a file that `trackalt record` wrote.")
        _, version, format_name = _HEADER.unpack(header)
        if version != VERSION:
            raise InputError(f"{name} is a recording of version {version}; this release reads {VERSION}. Upgrade it.")
        self.format_name: str = format_name.rstrip(b"\0").decode(errors="replace")
        self.damaged = 0
        self._file = file

    def __iter__(self) -> Iterator[Entry]:
        """The whole entries. The first one after a damaged stretch follows a `DAMAGE`."""
        data, at, more, in_step = b"", 0, True, True
        while True:
            if more and len(data) - at < _ENTRY.size + MAX_ENTRY_BYTES + _CRC.size:
                piece = self._file.read(_READ_BYTES)
                data, at, more = data[at:] + piece, 0, bool(piece)
                continue
            if at >= len(data):
                return
            if entry := _entry_at(data, at):
                if not in_step:
                    yield Entry(EntryKind.DAMAGE, entry.arrival_time, b"")
                yield entry
                at, in_step = at + _ENTRY.size + len(entry.data) + _CRC.size, True
            else:
                self.damaged += in_step
                found = data.find(_MARK, at + 1)
                at, in_step = found if found >= 0 else max(len(data) - 1, at + 1), False


def _entry_at(data: bytes, at: int) -> Entry | None:
    if at + _ENTRY.size > len(data):
        return None
    mark, kind, length, arrival_time = _ENTRY.unpack_from(data, at)
    end = at + _ENTRY.size + length
    if mark != _MARK or kind > EntryKind.DAMAGE or length > MAX_ENTRY_BYTES or end + _CRC.size > len(data):
        return None
    # Testing the time first spares a long checksum at most of the marks that turn up by chance.
    if not 0 <= arrival_time < 2**40 or zlib.crc32(memoryview(data)[at:end]) != _CRC.unpack_from(data, end)[0]:
        return None
    return Entry(kind, arrival_time, data[at + _ENTRY.size : end])
