"""Open a file, gzipped or not, and look at its start, with nothing that a device lacks."""

import gzip
import io
import os
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from trackalt_bridge.errors import InputError
from trackalt_bridge.wire.sniffing import HEAD_BYTES

_GZIP_MAGIC = b"\x1f\x8b"
_ZIP_MAGIC = b"PK\x03\x04"
# In a zip, the first member's name starts here.
_ZIP_NAME_AT = 30
_MANIFEST = "manifest.json"
_BEING_READ: dict[Path, Callable[[], float]] = {}


@contextmanager
def being_read(path: Path, share: Callable[[], float]) -> Iterator[None]:
    """Let `share_read` know how far a reader has come. The first to open a file speaks for it."""
    first = _BEING_READ.setdefault(path, share) is share
    try:
        yield
    finally:
        if first:
            del _BEING_READ[path]


def share_read(path: Path) -> float:
    """Of a file that has yielded records. A reader that has closed it has read it all."""
    return _BEING_READ[path]() if path in _BEING_READ else 1.0


@contextmanager
def open_bytes(path: Path) -> Iterator[io.BufferedReader | gzip.GzipFile]:
    """A file's content, unpacked if it is gzipped. `peek` shows its format without using it up."""
    try:
        file = path.open("rb")
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}. Check the path.") from None
    size = os.fstat(file.fileno()).st_size if file.seekable() else 0
    with file, being_read(path, lambda: min(file.tell() / size, 1.0) if size and not file.closed else 1.0):
        try:
            yield gzip.GzipFile(fileobj=file) if file.peek(2).startswith(_GZIP_MAGIC) else file
        except (EOFError, zlib.error, gzip.BadGzipFile) as error:
            raise InputError(f"{path}: the gzip data is cut short or damaged ({error}). Copy it again.") from None


class Head:
    """The start of a file's content, read once for all that look at it."""

    def __init__(self, path: Path) -> None:
        self.path = path
        with open_bytes(path) as content:
            # Enough for a run of ASTERIX blocks.
            self.data = content.read(4 * HEAD_BYTES)
            # A format that is read by seeking must not be gzipped.
            self.stored = b"" if isinstance(content, gzip.GzipFile) else self.data
        self.start = self.data[:HEAD_BYTES]
        self.text = self.start.decode("utf-8-sig", "replace")
        self.is_zip = self.stored.startswith(_ZIP_MAGIC)
        self.members: list[str] = []  # of a zip that is whole
        if self.is_zip:
            with (
                suppress(zipfile.BadZipFile, ValueError, NotImplementedError, OSError),
                zipfile.ZipFile(path) as archive,
            ):
                self.members = archive.namelist()

    @property
    def is_model(self) -> bool:
        """Whether it is a zip with a manifest. That comes first, so a model that was cut short still counts."""
        first_name = self.stored[_ZIP_NAME_AT:][: len(_MANIFEST)]
        return self.is_zip and (_MANIFEST.encode().startswith(first_name) or _MANIFEST in self.members)


def is_model(path: Path) -> bool:
    """A pipe is not looked into, since it could not be read again."""
    return path.is_file() and Head(path).is_model
