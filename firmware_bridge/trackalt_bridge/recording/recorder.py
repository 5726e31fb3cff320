"""Write a live feed to disk: to one file, or with its truth to a folder of files, whose size may be capped."""

import logging
import math
import os
import re
import threading
import time
from collections import deque
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from trackalt_bridge.errors import InputError
from trackalt_bridge.ports.parity import BAD_BYTES
from trackalt_bridge.ports.port import Port
from trackalt_bridge.recording.arrival_clock import ArrivalClock
from trackalt_bridge.recording.capture import Stop, Tap, capture
from trackalt_bridge.recording.file import NO_EXTRAS, EntryKind, Extras, entry_bytes, file_header

log = logging.getLogger("trackalt")

# Data reaches the disk this often, which bounds what a power cut can take.
SYNC_EVERY_S = 1.0
# The folder's cap is shared among this many files, so that making room costs little of what was gathered.
FILES_PER_CAP = 16
# With no cap, a file ends at whichever of these comes first.
FILE_BYTES, FILE_SPAN_S = 2**28, 3600.0
# What may wait for a slow disk. Beyond it the feed goes unrecorded.
MAX_QUEUED_BYTES = 2**24
RETRY_AFTER_S = 10.0

_WRITE_EVERY_S = 0.25
_CLOSE_WITHIN_S = 2.0
_PROGRESS_EVERY_S = 60.0
# What Python spends on keeping one read in the queue.
_QUEUE_OVERHEAD_BYTES = 256
# Files are numbered, not dated: an offline device's date is wrong, and can run back at a restart.
_OUR_NAME = re.compile(r"trackalt-(\d{8,})\.rec", re.ASCII)


def _entries(pieces: list[bytes] | None, datagrams: bool, now: float, truth: bool = False) -> bytes:
    """What a port's `receive` has just given, as entries."""
    if pieces is None:
        return entry_bytes(EntryKind.END, now, b"", truth)
    kind = EntryKind.DATAGRAM if datagrams else EntryKind.STREAM
    return b"".join(
        entry_bytes(EntryKind.DAMAGE, now, b"", truth) if piece is BAD_BYTES else entry_bytes(kind, now, piece, truth)
        for piece in pieces
    )


def _write_all(descriptor: int, data: bytes) -> None:
    rest = memoryview(data)
    while rest:
        rest = rest[os.write(descriptor, rest) :]


def _create(path: Path) -> int:
    return os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o666)


def _delete_oldest(paths: list[Path], keep_bytes: int) -> None:
    sizes = {path: path.stat().st_size for path in paths if path.is_file() and not path.is_symlink()}
    excess = sum(sizes.values()) - keep_bytes
    for path, size in sizes.items():
        if excess > 0 or not size:  # an empty one is what a full disk left
            path.unlink()
            excess -= size


def record(source: Port, path: Path, format_name: str, stop: Stop, extras: Extras = NO_EXTRAS) -> int:
    """Record to a new file until the input ends or `stop` is made. Returns how many bytes came."""
    if os.path.lexists(path):
        raise InputError(f"{path} exists, and a recording never replaces a file. Give a new name.")
    path.parent.mkdir(parents=True, exist_ok=True)
    clock = ArrivalClock()
    descriptor, done, tap = _create(path), threading.Event(), Tap(source, format_name)

    def keep_syncing() -> None:  # in a thread, since a card can take longer over it than a serial port can wait
        while not done.wait(SYNC_EVERY_S):
            with suppress(OSError):
                os.fsync(descriptor)

    syncer = threading.Thread(target=keep_syncing)
    syncer.start()
    try:
        _write_all(descriptor, file_header(format_name, extras))
        log.info("Recording %s as %s to %s. Stop with Ctrl-C.", source.name, format_name, path)
        report_at = time.monotonic() + _PROGRESS_EVERY_S
        for reads in capture([tap], stop):
            for _, pieces in reads:
                _write_all(descriptor, _entries(pieces, source.datagrams, clock.now_s()))
            if time.monotonic() >= report_at:
                log.info("%d bytes so far.", tap.received_bytes)
                report_at = time.monotonic() + _PROGRESS_EVERY_S
        os.fsync(descriptor)
    except OSError as error:
        raise InputError(f"Recording to {path} stopped: {error.strerror}. What came until then is readable.") from error
    finally:
        done.set()
        syncer.join()
        os.close(descriptor)
    return tap.received_bytes


class _Read(NamedTuple):
    entries: bytes
    context: bytes | None
    after_gap: bool
    truth: bool

    @property
    def queued_bytes(self) -> int:
        return len(self.entries) + len(self.context or b"") + _QUEUE_OVERHEAD_BYTES


class FolderRecorder:
    """Keeps the latest `cap_bytes` of a feed and its truth, or with None all of it, and then deletes nothing.

    Only its own thread touches the disk, so `add` never waits or fails.
    """

    def __init__(self, folder: Path, format_name: str, cap_bytes: int | None, extras: Extras = NO_EXTRAS) -> None:
        self._folder, self._cap_bytes = folder, cap_bytes
        self._clock = ArrivalClock()
        self._header = file_header(format_name, extras)
        self._file_bytes = cap_bytes // FILES_PER_CAP if cap_bytes else FILE_BYTES
        self._queue: deque[_Read] = deque()
        # Each count is written by one thread only.
        self._added_bytes = self._refused_bytes = 0
        self._taken_bytes = self._failed_bytes = 0
        self._gaps: set[bool] = set()  # like `_begun`, of feeds, by whether they are the truth
        self._begun: set[bool] = set()  # in the open file
        self._problem = ""
        self._descriptor: int | None = None
        self._room_bytes = 0
        self._retry_at = self._sync_at = self._file_ends_at = 0.0
        self._unsynced = False
        self._closing = threading.Event()
        self._writer = threading.Thread(target=self._keep_writing, daemon=True)
        self._writer.start()

    @property
    def unrecorded_bytes(self) -> int:
        return self._refused_bytes + self._failed_bytes

    @property
    def is_behind(self) -> bool:
        """Whether `add` would leave its bytes unrecorded."""
        return self._added_bytes - self._taken_bytes > MAX_QUEUED_BYTES

    def warnings(self) -> list[str]:
        problem = self._problem or ("the disk is too slow" if self._gaps else "")
        rest = " Answers go on." if self._cap_bytes else ""
        return [f"The feed is not being recorded in {self._folder}: {problem}.{rest}"] if problem else []

    def add(self, pieces: list[bytes] | None, datagrams: bool, context: bytes | None, truth: bool = False) -> None:
        """`context` is what a new file would need of the feed's earlier bytes: a header, and an unfinished record.

        While that is not known, give None, and the open file goes on.
        """
        entries = _entries(pieces, datagrams, self._clock.now_s(), truth)
        if self.is_behind:
            self._refused_bytes += len(entries)
            self._gaps.add(truth)
        elif entries:
            read = _Read(entries, context, truth in self._gaps, truth)
            self._added_bytes += read.queued_bytes
            self._queue.append(read)
            self._gaps.discard(truth)

    def close(self, within_s: float | None = _CLOSE_WITHIN_S) -> None:
        """Write what is left, unless the disk hangs."""
        self._closing.set()
        self._writer.join(within_s)

    def _keep_writing(self) -> None:
        closing = False
        while not closing:
            closing = self._closing.wait(_WRITE_EVERY_S)
            reads = deque(self._queue.popleft() for _ in range(len(self._queue)))
            self._taken_bytes += sum(read.queued_bytes for read in reads)
            try:
                while reads and time.monotonic() >= self._retry_at:
                    self._write(reads)
                if closing or time.monotonic() >= self._sync_at:
                    self._sync()
            except OSError as error:
                self._problem, self._retry_at = str(error.strerror), time.monotonic() + RETRY_AFTER_S
                self._close_file()
            self._failed_bytes += sum(len(read.entries) for read in reads)
        self._close_file()

    def _write(self, reads: deque[_Read]) -> None:
        """Write the first of `reads`, and as many more as belong in the same file, and take them off."""
        parts: list[bytes] = []
        count = 0
        for read in reads:
            resume = entry_bytes(EntryKind.RESUME, self._clock.now_s(), read.context or b"", read.truth)
            full = len(resume) + len(read.entries) > self._room_bytes or time.monotonic() >= self._file_ends_at
            if self._descriptor is None or (full and read.context is not None):
                if parts:
                    break
                self._start_file(len(self._header) + len(resume) + len(read.entries))
                parts.append(self._header)
            if read.truth in self._begun and not read.after_gap:
                resume = b""
            self._begun.add(read.truth)
            parts += resume, read.entries
            self._room_bytes -= len(resume) + len(read.entries)
            count += 1
        assert self._descriptor is not None
        _write_all(self._descriptor, b"".join(parts))
        self._problem, self._unsynced = "", True
        for _ in range(count):
            reads.popleft()

    def _start_file(self, needed_bytes: int) -> None:
        """Open the next file, after deleting as many of our oldest as it takes for the new one to fit when full."""
        self._sync()
        self._close_file()
        self._folder.mkdir(parents=True, exist_ok=True)
        named = sorted(
            (int(name[1]), path) for path in self._folder.iterdir() if (name := _OUR_NAME.fullmatch(path.name))
        )
        size_bytes = max(self._file_bytes, needed_bytes)
        if self._cap_bytes:
            _delete_oldest([path for _, path in named], self._cap_bytes - size_bytes)
        self._descriptor = _create(self._folder / f"trackalt-{named[-1][0] + 1 if named else 1:08d}.rec")
        self._room_bytes = size_bytes - len(self._header)
        self._begun, self._file_ends_at = set(), math.inf if self._cap_bytes else time.monotonic() + FILE_SPAN_S

    def _sync(self) -> None:
        if self._descriptor is not None and self._unsynced:
            os.fsync(self._descriptor)
        self._unsynced, self._sync_at = False, time.monotonic() + SYNC_EVERY_S - _WRITE_EVERY_S

    def _close_file(self) -> None:
        descriptor, self._descriptor = self._descriptor, None
        if descriptor is not None:
            with suppress(OSError):
                os.close(descriptor)
