"""Tell a file's format from its first bytes, with nothing that a device lacks."""

import gzip
import io
import re
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from trackalt_bridge.errors import InputError

HEAD_BYTES = 1 << 14

_GZIP_MAGIC = b"\x1f\x8b"
_PARQUET_MAGIC = b"PAR1"
_ZIP_MAGIC = b"PK\x03\x04"
# Microsoft's compound file: an xls, or any workbook with a password.
_COMPOUND_MAGIC = b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1"
# In a zip, the first member's name starts here.
_ZIP_NAME_AT = 30
_MANIFEST = "manifest.json"
_OPEN_SPREADSHEET = b"application/vnd.oasis.opendocument.spreadsheet"

_UNPACK = "Unpack it, and give the files or their folder"
_EXPORT = "Export the data as CSV"
_TO_GPX = "Export the flight as GPX or CSV, with the time of each point"
# By how a file starts: what it is, and what to do.
_FOREIGN = {
    rb"%PDF-": ("a PDF document", _EXPORT),
    rb"\{\\rtf": ("a text document in RTF", "Save it as plain text"),
    rb"\x89PNG\r\n|\xff\xd8\xff[\xdb\xe0-\xef]|GIF8[79]a": ("a picture", _EXPORT),
    rb"....ftyp(isom|mp4|qt|avc)": ("a video", "Give the flight's log"),
    rb"SQLite format 3\0": ("an SQLite database", _EXPORT),
    rb"MATLAB \d\.\d MAT-file": ("a MATLAB file", _EXPORT),
    rb"\x89HDF\r\n|CDF[\x01\x02]\0": ("an HDF5 or NetCDF file", _EXPORT),
    rb"\x93NUMPY|ARROW1\0": ("a NumPy or Arrow file", _EXPORT),
    rb"#ROSBAG|\x89MCAP": ("a ROS bag", _EXPORT),
    rb"BZh\d1AY|\xfd7zXZ\0|\x28\xb5\x2f\xfd": ("packed with bzip2, xz or zstd", "Unpack it, or pack it with gzip"),
    rb"7z\xbc\xaf|Rar!\x1a|.{257}ustar[\0 ]": ("a 7z, RAR or tar archive", _UNPACK),
    rb"\x1f\x8b\x08|PAR1\x15|PK\x03\x04|\xd0\xcf\x11\xe0": ("a packed file inside a gzip", "Unpack it once"),
    rb"version https://git-lfs": ("a pointer of Git LFS, not the data", "Fetch the data with git lfs pull"),
    rb"[^<]{0,9}<.*<kml\b": ("KML, not GPX", _TO_GPX),
    rb"(?i)[^<]{0,9}<(!doctype html|html)": ("a web page", "Download the data itself, or save its table as CSV"),
    rb"[^<]{0,9}<(\?xml|\w+ xmlns)": ("XML, but not GPX", _EXPORT),
}
# By the name of a member.
_FOREIGN_ZIPS = {
    r"\.kml$": ("KMZ, which is packed KML", _TO_GPX),
    r"^(word|ppt)/|^content\.xml$": ("a text document or a presentation", _EXPORT),
    r"\.npy$": ("an archive of NumPy arrays, as a training run is", "For a run, make a model with trackalt convert"),
    r"": ("a zip archive", _UNPACK),
}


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


def head_of(path: Path) -> tuple[bytes, str]:
    """The start of a file's content, as bytes and as text."""
    with open_bytes(path) as content:
        first_bytes = content.read(HEAD_BYTES)
    return first_bytes, first_bytes.decode("utf-8-sig", "replace")


def is_model(path: Path) -> bool:
    """Whether the file is a zip with a manifest. That comes first, so a model that was cut short still counts."""
    start = _start(path)
    if not start.startswith(_ZIP_MAGIC):
        return False
    return _MANIFEST.encode().startswith(start[_ZIP_NAME_AT:][: len(_MANIFEST)]) or _MANIFEST in _members(path)


def is_parquet(path: Path) -> bool:
    return _start(path).startswith(_PARQUET_MAGIC)


def is_workbook(path: Path) -> bool:
    start = _start(path)
    if not start.startswith(_ZIP_MAGIC):
        return start.startswith(_COMPOUND_MAGIC)
    if "mimetype" not in (members := _members(path)):
        return any(name.startswith("xl/workbook.") for name in members)
    with suppress(zipfile.BadZipFile, zlib.error, RuntimeError, EOFError), zipfile.ZipFile(path) as archive:
        return archive.open("mimetype").read(len(_OPEN_SPREADSHEET)) == _OPEN_SPREADSHEET
    return False


def refuse_foreign(path: Path, first_bytes: bytes) -> None:
    """Name a file of a well-known format that is not read. `first_bytes` are those that `open_bytes` gives."""
    if is_model(path):
        raise InputError(f"{path} is a trackalt model, not data. Check the order of the arguments.")
    if _start(path).startswith(_ZIP_MAGIC):
        members = _members(path)
        found = [each for sign, each in _FOREIGN_ZIPS.items() if any(re.search(sign, name) for name in members)]
        found.append(("a zip archive or a workbook that is cut short", "Copy it again"))
    else:
        found = [each for sign, each in _FOREIGN.items() if re.match(sign, first_bytes, re.DOTALL)]
    if found:
        raise InputError("{} is {}. {}.".format(path, *found[0]))


def _start(path: Path) -> bytes:
    """As they are stored. A pipe gives none, since it could not be read again."""
    try:
        if path.is_file():
            with path.open("rb") as file:
                return file.read(1 << 12)
    except OSError:  # `open_bytes` says why
        pass
    return b""


def _members(path: Path) -> list[str]:
    """None if the zip is damaged."""
    try:
        with zipfile.ZipFile(path) as archive:
            return archive.namelist()
    except (zipfile.BadZipFile, ValueError, NotImplementedError, OSError):
        return []
