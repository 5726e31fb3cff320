"""Tell a file's format from its first bytes, with nothing that a device lacks."""

import gzip
import io
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from trackalt_bridge.errors import InputError

_GZIP_MAGIC = b"\x1f\x8b"
_PARQUET_MAGIC = b"PAR1"
_ZIP_MAGIC = b"PK\x03\x04"


@contextmanager
def open_bytes(path: Path) -> Iterator[io.BufferedReader | gzip.GzipFile]:
    """A file's content, unpacked if it is gzipped. `peek` shows its format without using it up."""
    try:
        file = path.open("rb")
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}. Check the path.") from None
    with file:
        try:
            yield gzip.GzipFile(fileobj=file) if file.peek(2).startswith(_GZIP_MAGIC) else file
        except (EOFError, zlib.error, gzip.BadGzipFile) as error:
            raise InputError(f"{path}: the gzip data is cut short or damaged ({error}). Copy it again.") from None


def is_model(path: Path) -> bool:
    """Whether the file starts as a zip does. A model that was cut short still does."""
    return _starts_with(path, _ZIP_MAGIC)


def is_parquet(path: Path) -> bool:
    return _starts_with(path, _PARQUET_MAGIC)


def _starts_with(path: Path, magic: bytes) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(len(magic)) == magic
