"""The file in which a live feed is kept byte for byte, with arrival times. See docs/reference/protocol.md.

Importing this loads no compiled code, so that a file can be recognised, or a feed recorded, at once.
`playback.RecordedUpdates` turns a recording into updates.
"""

import math
import struct
import zlib
from collections.abc import Iterator
from enum import IntEnum
from typing import BinaryIO, NamedTuple

from trackalt_bridge.errors import InputError
from trackalt_bridge.ports.names import PortName

# As in PNG, the first byte and the line end show at once that a transfer treated the file as text.
MAGIC = b"\x89TALT\r\n"
# A recording with no extras is still written as version 1, which every release reads.
VERSION = 2
MAX_ENTRY_BYTES = 2**20

_HEADER = struct.Struct(f"<{len(MAGIC)}sB8s")
_EXTRAS = struct.Struct("<8sdi")
# Added to the kind of an entry of the truth feed.
_OF_TRUTH = 0x80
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


class Extras(NamedTuple):
    """What version 2 adds to the header."""

    truth_format: str = ""  # empty if it has no truth feed
    geoid_m: float | None = None  # of the truth's port
    source: int | None = None  # the tracker that the tracks' port named

    @classmethod
    def of(cls, tracks: PortName, truth: PortName | None = None) -> "Extras":
        return cls(truth.format or "csv", truth.geoid, tracks.source) if truth else cls(source=tracks.source)


NO_EXTRAS = Extras()


def is_recording(head: bytes) -> bool:
    return head.startswith(MAGIC)


def file_header(format_name: str, extras: Extras = NO_EXTRAS) -> bytes:
    if extras == NO_EXTRAS:
        return _HEADER.pack(MAGIC, 1, format_name.encode())
    truth_format, geoid_m, source = extras
    numbers = math.nan if geoid_m is None else geoid_m, -1 if source is None else source
    return _HEADER.pack(MAGIC, VERSION, format_name.encode()) + _EXTRAS.pack(truth_format.encode(), *numbers)


def entry_bytes(kind: EntryKind, arrival_time: float, data: bytes, truth: bool = False) -> bytes:
    entry = _ENTRY.pack(_MARK, kind + _OF_TRUTH * truth, len(data), arrival_time) + data
    return entry + _CRC.pack(zlib.crc32(entry))


class RecordingReader:
    """Reads the tracks' entries or the truth's, in bounded memory. `damaged` counts stretches that were passed over."""

    def __init__(self, file: BinaryIO, truth: bool = False) -> None:
        header = file.read(_HEADER.size)
        name = getattr(file, "name", "The file")
        if not is_recording(header) or len(header) < _HEADER.size:
            raise InputError(f"{name} does not start as a recording does. Give a file that `trackalt record` wrote.")
        _, version, format_name = _HEADER.unpack(header)
        if version not in (1, VERSION):
            raise InputError(f"{name} is a recording of version {version}; this release reads {VERSION}. Upgrade it.")
        self.format_name, self.extras = _name(format_name), NO_EXTRAS
        if version > 1 and len(extras := file.read(_EXTRAS.size)) == _EXTRAS.size:
            truth_format, geoid_m, source = _EXTRAS.unpack(extras)
            self.extras = Extras(
                _name(truth_format), None if math.isnan(geoid_m) else geoid_m, source if source >= 0 else None
            )
        self.damaged = 0
        self._file, self._feed_bit = file, _OF_TRUTH * truth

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
                if entry.kind & _OF_TRUTH == self._feed_bit:
                    yield Entry(entry.kind - _OF_TRUTH, *entry[1:]) if self._feed_bit else entry
                at, in_step = at + _ENTRY.size + len(entry.data) + _CRC.size, True
            else:
                self.damaged += in_step
                found = data.find(_MARK, at + 1)
                at, in_step = found if found >= 0 else max(len(data) - 1, at + 1), False


def _name(padded: bytes) -> str:
    return padded.rstrip(b"\0").decode(errors="replace")


def _entry_at(data: bytes, at: int) -> Entry | None:
    if at + _ENTRY.size > len(data):
        return None
    mark, kind, length, arrival_time = _ENTRY.unpack_from(data, at)
    end = at + _ENTRY.size + length
    if mark != _MARK or kind & ~_OF_TRUTH > EntryKind.DAMAGE or length > MAX_ENTRY_BYTES or end + _CRC.size > len(data):
        return None
    # Testing the time first spares a long checksum at most of the marks that turn up by chance.
    if not 0 <= arrival_time < 2**40 or zlib.crc32(memoryview(data)[at:end]) != _CRC.unpack_from(data, end)[0]:
        return None
    return Entry(kind, arrival_time, data[at + _ENTRY.size : end])
