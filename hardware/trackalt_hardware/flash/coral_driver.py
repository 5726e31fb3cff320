"""Check that a file is a build of the Edge TPU's driver that the device can install and use."""

import io
import lzma
import re
import tarfile
import zlib
from pathlib import Path

from trackalt_bridge.errors import InputError
from trackalt_edge.inference.interpreters import CORAL_PACKAGE

_AR_MAGIC, _AR_HEADER_BYTES = b"!<arch>\n", 60
# The driver is under 1 MB.
_MAX_BYTES = 2**25
_CURE = f"Give the bookworm arm64 package of {CORAL_PACKAGE}"
# The driver shares structures with the runtime. A build's version names the TensorFlow that it took them from.
_FITTING_VERSION = re.compile(r"tf2\.1[34](?!\d)", re.IGNORECASE)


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
    if name == "libedgetpu1-max":
        raise InputError(f"{path} is {name}, which installs only if someone answers its question about heat. {_CURE}.")
    if name != "libedgetpu1-std" or architecture != "arm64":
        raise InputError(f"{path} is {name} for {architecture}. {_CURE}.")
    if not _FITTING_VERSION.search(version := fields.get("Version", "unknown")):
        raise InputError(
            f"{path} is version {version}, which was built for another TensorFlow than the device's "
            f"tflite-runtime 2.14. Such a pair can crash as the model loads. {_CURE}."
        )
    return package
