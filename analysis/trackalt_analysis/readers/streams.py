"""Read a log or a JSON file piece by piece, and refuse one that would take too much time or memory."""

import gzip
import io
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO, cast

from trackalt_analysis.readers.files import open_bytes
from trackalt_bridge.errors import InputError

CHUNK_BYTES = 1 << 16
# Real logs pack 5 to 30 times. Only one thing said over and over packs like this, and reading it would take minutes.
MAX_PACKING = 150
ALWAYS_UNPACKED_BYTES = 1 << 21
MAX_LINE_CHARS = 4096
# In parsed JSON a value may take 60 bytes, and a list or an object 200, however short its text.
MAX_JSON_VALUES, MAX_JSON_CONTAINERS = 1 << 22, 1 << 20


class _Unpacked(io.RawIOBase):
    """Refuses to go on once what has been read of a gzipped file has grown implausibly."""

    def __init__(self, path: Path, content: gzip.GzipFile) -> None:
        self._path, self._content, self._bytes = path, content, 0
        self._packed = cast(BinaryIO, content.fileobj)

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: memoryview) -> int:  # type: ignore[override]
        self._bytes += (count := self._content.readinto(buffer))
        if self._bytes > ALWAYS_UNPACKED_BYTES and self._bytes > MAX_PACKING * self._packed.tell():
            raise InputError(
                f"{self._path} unpacks to more than {MAX_PACKING} times its size, so it holds the same few bytes "
                "over and over. Check what wrote it. If it is a real log, unpack it first."
            )
        return count


@contextmanager
def open_log(path: Path) -> Iterator[io.BufferedReader]:
    with open_bytes(path) as content:
        yield io.BufferedReader(_Unpacked(path, content)) if isinstance(content, gzip.GzipFile) else content


def require_plausible_packing(path: Path) -> None:
    """For a reader that cannot use `open_log`."""
    with open_log(path) as content:
        while content.read(CHUNK_BYTES):
            pass


@contextmanager
def open_text_log(path: Path) -> Iterator[io.TextIOWrapper]:
    with open_log(path) as content:
        yield io.TextIOWrapper(content, encoding="utf-8-sig", errors="replace")


def require_small_json(path: Path, text: str, max_chars: int, cure: str) -> None:
    """Given the start of a JSON value that will have to be parsed whole."""
    if len(text) > max_chars or text.count(",") > MAX_JSON_VALUES or sum(map(text.count, "[{")) > MAX_JSON_CONTAINERS:
        raise InputError(
            f"{path} has a JSON document of over {max_chars >> 20} MB, {MAX_JSON_VALUES:,} values or "
            f"{MAX_JSON_CONTAINERS:,} lists and objects. {cure}."
        )


def lines_of(path: Path) -> Iterator[str]:
    """A line longer than MAX_LINE_CHARS comes in parts."""
    with open_text_log(path) as text:
        yield from iter(lambda: text.readline(MAX_LINE_CHARS), "")


def found_in(path: Path, start: bytes, size: int) -> Iterator[bytes]:
    """The `size` bytes from each place where the pattern `start` matches, or fewer at the end of the file.

    Looking for the messages that are wanted is quicker than walking through all, and damage cannot lead it astray.
    """
    pattern, window = re.compile(start, re.DOTALL), b""
    with open_log(path) as content:
        while window := window + (chunk := content.read(CHUNK_BYTES)):
            settled = max(len(window) - size, 0) if chunk else len(window)
            starts = (match.start() for match in pattern.finditer(window))
            yield from (window[at : at + size] for at in starts if at < settled)
            window = window[settled:]
