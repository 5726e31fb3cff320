"""Read and change the files of a boot partition, whether it is mounted or inside an image file."""

import logging
import os
import posixpath
import re
import shutil
import struct
import subprocess
import zlib
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple, Protocol

from trackalt_bridge.errors import InputError

log = logging.getLogger("trackalt")

_SECTOR_BYTES = 512
_FAT_TYPES = (0x04, 0x06, 0x0B, 0x0C, 0x0E)
# A file fills whole clusters, and FAT's largest usual cluster is this.
_CLUSTER_BYTES = 2**15
_UNPACKERS = {
    b"\xfd7zXZ\0": "xz --decompress --keep",
    b"\x1f\x8b": "gunzip --keep",
    b"PK\x03\x04": "unzip",
    b"\x28\xb5\x2f\xfd": "unzstd",
    b"BZh": "bunzip2 --keep",
}
_TARGETS = "Give a Raspberry Pi OS .img file, or the folder where a card's bootfs partition is mounted."


class Change(NamedTuple):
    """One file before and after. None means that there is no such file."""

    name: str
    old: bytes | None
    new: bytes | None
    purpose: str


class Partition(Protocol):
    """Names are relative, with forward slashes, and at most one folder deep."""

    def names(self) -> set[str]: ...
    def read(self, name: str) -> bytes: ...
    def write(self, name: str, content: bytes) -> None: ...
    def rename(self, name: str, onto: str) -> None: ...
    def remove(self, name: str) -> None: ...
    def free_bytes(self) -> int: ...


class MountedPartition:
    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def names(self) -> set[str]:
        paths = [*self._folder.glob("*"), *self._folder.glob("*/*")]
        return {path.relative_to(self._folder).as_posix() for path in paths}

    def read(self, name: str) -> bytes:
        return (self._folder / name).read_bytes()

    def write(self, name: str, content: bytes) -> None:
        path = self._folder / name
        path.parent.mkdir(exist_ok=True)
        with path.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())

    def rename(self, name: str, onto: str) -> None:
        (self._folder / name).replace(self._folder / onto)

    def remove(self, name: str) -> None:
        (self._folder / name).unlink()

    def free_bytes(self) -> int:
        return shutil.disk_usage(self._folder).free


class ImagePartition:
    """Works through mtools, which needs no root."""

    def __init__(self, image: Path) -> None:
        self._image = image
        self._offset = _boot_offset(image)
        if not shutil.which("mtools"):
            raise InputError(
                f"Changing {image} needs mtools (`sudo apt install mtools`, or `brew install mtools`). "
                "Or write it to a card first, and give the card's bootfs folder."
            )

    def _mtools(self, tool: str, *arguments: str, content: bytes = b"") -> bytes:
        # By descriptor, because mtools gives @@ in a file's name a meaning of its own.
        with self._image.open("rb" if tool in ("mdir", "mtype") else "r+b") as file:
            done = subprocess.run(
                ["mtools", "-c", tool, "-i", f"/dev/fd/{file.fileno()}@@{self._offset}", *arguments],
                input=content,
                capture_output=True,
                pass_fds=[file.fileno()],
                env=os.environ | {"MTOOLS_SKIP_CHECK": "1", "LC_ALL": "C"},
            )
        if done.returncode:
            said = " ".join(done.stderr.decode(errors="replace").split())
            raise OSError(f"mtools failed on the first partition of {self._image} ({said})")
        return done.stdout

    def names(self) -> set[str]:
        listing = self._mtools("mdir", "-a", "-b", "-/", "::").decode(errors="replace")
        return {line.removeprefix("::/").rstrip("/") for line in listing.splitlines()}

    def read(self, name: str) -> bytes:
        return self._mtools("mtype", f"::{name}")

    def write(self, name: str, content: bytes) -> None:
        folder = posixpath.dirname(name)
        if folder and folder not in self.names():
            self._mtools("mmd", "-D", "s", f"::{folder}")
        self._mtools("mcopy", "-D", "o", "-", f"::{name}", content=content)

    def rename(self, name: str, onto: str) -> None:
        self._mtools("mmove", "-D", "o", f"::{name}", f"::{onto}")

    def remove(self, name: str) -> None:
        self._mtools("mdel", f"::{name}")

    def free_bytes(self) -> int:
        return int(re.findall(rb"([\d ]+) bytes free", self._mtools("mdir", "::"))[-1].replace(b" ", b""))


def _boot_offset(image: Path) -> int:
    with image.open("rb") as file:
        sector = file.read(_SECTOR_BYTES).ljust(_SECTOR_BYTES, b"\0")
    for magic, unpacker in _UNPACKERS.items():
        if sector.startswith(magic):
            raise InputError(f"{image} is compressed. Unpack it with `{unpacker}`, and give the .img file.")
    if sector.endswith(b"\x55\xaa") and b"FAT" in (sector[54:57], sector[82:85]):  # a partition on its own
        return 0
    partitions = list(struct.iter_unpack("<4xB3xII", sector[446:510]))
    kind, start, _ = partitions[0]
    if not sector.endswith(b"\x55\xaa") or kind not in _FAT_TYPES:
        raise InputError(f"{image} does not start with a FAT boot partition. {_TARGETS}")
    if max(first + count for _, first, count in partitions) * _SECTOR_BYTES > image.stat().st_size:
        raise InputError(f"{image} is cut short: it ends before its partitions do. Download or unpack it again.")
    return start * _SECTOR_BYTES


def open_partition(target: Path) -> Partition:
    if target.is_dir():
        return MountedPartition(target)
    if target.is_file():
        return ImagePartition(target)
    raise InputError(f"{target} {'is a device' if target.exists() else 'does not exist'}. {_TARGETS}")


def require_room(partition: Partition, changes: Sequence[Change]) -> None:
    """Old files stay until all the new ones are whole, so their room does not count."""
    needed = sum(len(change.new) + 2 * _CLUSTER_BYTES for change in changes if change.new is not None)
    if needed > (free := partition.free_bytes()):
        raise InputError(
            f"The boot partition has {free / 1e6:.1f} MB free, and needs {needed / 1e6:.1f} MB. Nothing was changed. "
            "Remove files that you added, or start from a fresh image."
        )


def _staged(name: str) -> str:
    """A short name in small letters, since mtools carries FAT's letter-case flags through a rename."""
    return posixpath.join(posixpath.dirname(name), f"t{zlib.crc32(name.encode()) >> 4:07x}.new")


def apply(partition: Partition, changes: Sequence[Change]) -> None:
    """Write every file under another name, then rename them in order. After a failure, put the old ones back."""
    begun: list[Change] = []
    try:
        for change in changes:
            if change.new is not None:
                partition.write(_staged(change.name), change.new)
        for change in changes:
            begun.append(change)
            if change.new is None:
                partition.remove(change.name)
            else:
                partition.rename(_staged(change.name), change.name)
    except BaseException:
        _undo(partition, changes, begun)
        raise
    finally:
        if hasattr(os, "sync"):  # cards get pulled out as soon as the prompt is back
            os.sync()


def _undo(partition: Partition, changes: Sequence[Change], begun: Sequence[Change]) -> None:
    for change in changes:
        with suppress(OSError):
            partition.remove(_staged(change.name))
    for change in reversed(begun):
        try:
            if change.old is not None:
                partition.write(_staged(change.name), change.old)
                partition.rename(_staged(change.name), change.name)
            elif change.name in partition.names():
                partition.remove(change.name)
        except OSError as error:
            # Each file needs only those before it, so the card still boots if we stop here.
            log.warning("%s could not be put back: %s. The card still boots.", change.name, error)
            return
