"""Bring a folder on the host up to date with a device's recordings.

A recording is known by its bytes, and the device's names never reach us. A file here is only ever replaced by a
longer one that starts with all of its bytes.
"""

import hashlib
import logging
import re
import shlex
import subprocess
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO, cast

from trackalt_bridge.atomic import replacing
from trackalt_bridge.errors import InputError
from trackalt_bridge.recording.file import is_recording
from trackalt_hardware import offer
from trackalt_hardware.deploy import Device
from trackalt_hardware.offer import BEGIN, END, HEAD_BYTES, hash_of_first, pieces
from trackalt_hardware.payload import options_of

log = logging.getLogger("trackalt")

# Hidden, so that `train` does not read a recording that we hold in two versions twice.
DIFFERING = ".differing"
_OUR_NAME = re.compile(r"fetched-(\d+)-\w+\.rec", re.ASCII)
_OFFER = re.compile(rb"(\d{2,15}) ([0-9a-f]{%d})" % (2 * HEAD_BYTES))
_LINE_BYTES = 4096


@dataclass
class Fetched:
    """How many of the device's recordings were of each kind."""

    new: int = 0
    grown: int = 0
    unchanged: int = 0
    copied_bytes: int = 0

    def summary(self) -> str:
        counts = f"{self.new} new, {self.grown} grown, {self.unchanged} already here"
        return f"Recordings: {counts}. Copied {self.copied_bytes / 1e6:.1f} MB."


@dataclass(frozen=True)
class _Link:
    """Our end of the conversation with `offer`."""

    heard: BinaryIO
    said: BinaryIO

    def line(self) -> bytes:
        if not (line := self.heard.readline(_LINE_BYTES)):
            raise EOFError
        return line.rstrip(b"\n")

    def say(self, request: str) -> None:
        self.said.write(f"{request}\n".encode())
        self.said.flush()

    def hash_of_first(self, count: int) -> bytes:
        self.say(f"hash {count}")
        if len(digest := self.line()) != 2 * hashlib.sha256().digest_size:
            raise EOFError
        return digest


class _Archive:
    """The recordings in the host's folder and below it, under whatever names."""

    def __init__(self, folder: Path) -> None:
        self.fetched = Fetched()
        self._folder, self._last_number = folder, 0
        self._by_head: defaultdict[bytes, list[Path]] = defaultdict(list)
        for path in sorted(folder.rglob("*"), reverse=True):
            hidden = any(part.startswith(".") and part != DIFFERING for part in path.relative_to(folder).parts)
            if path.is_file() and not hidden:
                with path.open("rb") as file:
                    self._by_head[file.read(HEAD_BYTES)].append(path)
                if name := _OUR_NAME.fullmatch(path.name):
                    self._last_number = max(self._last_number, int(name[1]))

    def take(self, link: _Link, head: bytes, size: int) -> None:
        """Take what we lack of the recording on offer."""
        for path in self._by_head[head]:
            shared = min(size, path.stat().st_size)
            with path.open("rb") as file:
                if hash_of_first(file, shared) != link.hash_of_first(shared):
                    continue
            if shared == size:
                self.fetched.unchanged += 1
            else:
                self._copy(link, path, shared, size)
                self.fetched.grown += 1
            return
        path = self._new_path(head)
        self._copy(link, path, 0, size)
        if others := self._by_head[head]:
            log.warning(
                "%s differs from the device's copy, so one is damaged. That copy is now %s, which `train` does not "
                "read. Compare the two with `trackalt inspect`.",
                others[0],
                path,
            )
        self._by_head[head].append(path)
        self.fetched.new += 1

    def _new_path(self, head: bytes) -> Path:
        """The number keeps the order of arrival. The hash keeps apart two devices that are fetched at once."""
        self._last_number += 1
        name = f"fetched-{self._last_number:06d}-{hashlib.sha256(head).hexdigest()[:8]}.rec"
        return self._folder / DIFFERING / name if self._by_head[head] else self._folder / name

    def _copy(self, link: _Link, path: Path, held: int, size: int) -> None:
        log.info("Copying %.1f MB to %s.", (size - held) / 1e6, path)
        digest = hashlib.sha256()
        with replacing(path) as copy:

            def append(source: BinaryIO, count: int) -> None:
                for piece in pieces(source, count):
                    digest.update(piece)
                    copy.write(piece)

            if held:
                with path.open("rb") as old:
                    append(old, held)
            link.say(f"send {held}")
            append(link.heard, size - held)
            if digest.hexdigest().encode() != link.hash_of_first(size):
                raise InputError(f"The copy for {path} does not match the device's, and was not kept. Fetch again.")
        self.fetched.copied_bytes += size - held


def fetch(device: Device, folder: Path) -> Fetched:
    """Copy what is new in the folder that the device's release records to."""
    if not (recorded := options_of(device.status().arguments).get("--record")):
        raise InputError(f"{device.host} is not recording. Start it with `trackalt deploy MODEL HOST --record feed`.")
    archive = _Archive(folder)
    script = f'exec /usr/bin/python3 -I -c {shlex.quote(Path(offer.__file__).read_text())} "$1"'
    ssh = subprocess.Popen(device.ssh_command(script, recorded[-1]), stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    try:
        _take_all(_Link(cast(BinaryIO, ssh.stdout), cast(BinaryIO, ssh.stdin)), archive)
    except (EOFError, BrokenPipeError) as error:
        raise InputError(
            f"The copy from {device.host} was cut short. The files in {folder} are whole. Fetch again for the rest."
        ) from error
    finally:
        ssh.terminate()
        with suppress(BrokenPipeError), ssh:  # closes its pipes, and waits for it
            pass
    if archive.fetched == Fetched():
        raise InputError(f"{device.host} has no recordings yet. See with `trackalt status` whether a feed arrives.")
    return archive.fetched


def _take_all(link: _Link, archive: _Archive) -> None:
    while link.line() != BEGIN:
        pass
    while (line := link.line()) != END:
        if not (offered := _OFFER.fullmatch(line)):
            raise EOFError
        if is_recording(head := bytes.fromhex(offered[2].decode())):
            archive.take(link, head, int(offered[1]))
        link.say("next")
