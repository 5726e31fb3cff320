"""Check that a file is the Edge TPU's driver, packaged for the device."""

import io
import lzma
import re
import tarfile
import zlib
from pathlib import Path

from trackalt_bridge.errors import InputError

_AR_MAGIC, _AR_HEADER_BYTES = b"!<arch>\n", 60
# The driver is under 1 MB.
_MAX_BYTES = 2**25
_CURE = "Give the arm64 package of libedgetpu1-std, built for tflite-runtime 2.14"


def _members(package: bytes) -> dict[str, bytes]:
    if not package.startswith(_AR_MAGIC):
        raise ValueError("it does not start as one")
    members, position = {}, len(_AR_MAGIC)
    while position < len(package):
        header, start = package[position : position + _AR_HEADER_BYTES], position + _AR_HEADER_BYTES
        if not header[48:58].strip().isdigit() or start + (size := int(header[48:58])) > len(package):
            raise ValueError("it is cut short")
        members[header[:16].decode().rstrip(" /")] = package[start : start + size]
        position = start + size + size % 2
    if [name.partition(".")[0] for name in members][:3] != ["debian-binary", "control", "data"]:
        raise ValueError("a part is missing")
    return members


def _control(package: bytes) -> str:
    name, packed = list(_members(package).items())[1]
    if name.endswith(".zst"):
        raise ValueError("it is packed with zstd, as Ubuntu's are, and the device runs Debian")
    with tarfile.open(fileobj=io.BytesIO(packed)) as archive:
        for entry in archive:
            if entry.name.removeprefix("./") == "control" and (file := archive.extractfile(entry)):
                return file.read(_MAX_BYTES).decode()
    raise ValueError("it has no control file")


def read_driver(path: Path) -> bytes:
    if not path.is_file() or path.stat().st_size > _MAX_BYTES:
        raise InputError(f"{path} is not a file of up to {_MAX_BYTES >> 20} MB. {_CURE}.")
    package = path.read_bytes()
    try:
        fields = dict(re.findall(r"^(\w+): *(\S+)", _control(package), re.MULTILINE))
    except (ValueError, EOFError, tarfile.TarError, lzma.LZMAError, zlib.error) as error:
        raise InputError(f"{path} is not a usable Debian package: {error}. {_CURE}.") from error
    name, architecture = fields.get("Package", "unnamed"), fields.get("Architecture", "no architecture")
    if not name.startswith("libedgetpu1") or architecture != "arm64":
        raise InputError(f"{path} is {name} for {architecture}. {_CURE}.")
    return package
