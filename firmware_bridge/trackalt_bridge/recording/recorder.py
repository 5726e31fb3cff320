"""Write a live feed to disk: to one file for `record`, or to a capped folder beside the work of `run`."""

import logging
import os
import re
import select
import threading
import time
from collections import deque
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple, Protocol

from trackalt_bridge.errors import InputError
from trackalt_bridge.ports.parity import BAD_BYTES
from trackalt_bridge.ports.port import Port
from trackalt_bridge.recording.arrival_clock import ArrivalClock
from trackalt_bridge.recording.file import EntryKind, entry_bytes, file_header

log = logging.getLogger("trackalt")

# Data reaches the disk this often, which bounds what a power cut can take.
SYNC_EVERY_S = 1.0
# The folder's cap is shared among this many files, so that making room costs little of what was gathered.
FILES_PER_CAP = 16
# What may wait for a slow disk. Beyond it the feed goes unrecorded.
MAX_QUEUED_BYTES = 2**24
RETRY_AFTER_S = 10.0

_WRITE_EVERY_S = 0.25
_CLOSE_WITHIN_S = 2.0
_PROGRESS_EVERY_S = 60.0
_READ_BYTES = 2**18
# What Python spends on keeping one read in the queue.
_QUEUE_OVERHEAD_BYTES = 256
# Files are numbered, not dated: an offline device's date is wrong, and can run back at a restart.
_OUR_NAME = re.compile(r"trackalt-(\d{8,})\.rec", re.ASCII)


class Stop(Protocol):
    made: bool

    def fileno(self) -> int: ...


def _entries(pieces: list[bytes] | None, datagrams: bool, now: float) -> bytes:
    """What a port's `receive` has just given, as entries."""
    if pieces is None:
        return entry_bytes(EntryKind.END, now, b"")
    kind = EntryKind.DATAGRAM if datagrams else EntryKind.STREAM
    return b"".join(
        entry_bytes(EntryKind.DAMAGE, now, b"") if piece is BAD_BYTES else entry_bytes(kind, now, piece)
        for piece in pieces
    )


def _write_all(descriptor: int, data: bytes) -> None:
    rest = memoryview(data)
    while rest:
        rest = rest[os.write(descriptor, rest) :]


def _create(path: Path) -> int:
    return os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o666)


def record(source: Port, path: Path, format_name: str, stop: Stop) -> int:
    """Record to a new file until the input ends or `stop` is made. Returns how many bytes came."""
    if os.path.lexists(path):
        raise InputError(f"{path} exists, and a recording never replaces a file. Give a new name.")
    path.parent.mkdir(parents=True, exist_ok=True)
    clock = ArrivalClock()
    descriptor, done, received = _create(path), threading.Event(), 0

    def keep_syncing() -> None:  # in a thread, since a card can take longer over it than a serial port can wait
        while not done.wait(SYNC_EVERY_S):
            with suppress(OSError):
                os.fsync(descriptor)

    syncer = threading.Thread(target=keep_syncing)
    syncer.start()
    poller = select.poll()
    for waited in (source, stop):
        poller.register(waited.fileno(), select.POLLIN)
    try:
        _write_all(descriptor, file_header(format_name))
        log.info("Recording %s as %s to %s. Stop with Ctrl-C.", source.name, format_name, path)
        report_at = time.monotonic() + _PROGRESS_EVERY_S
        pieces: list[bytes] | None = []
        while pieces is not None and not stop.made:
            if source.fileno() in dict(poller.poll(max(report_at - time.monotonic(), 0) * 1000)):
                pieces = source.receive(_READ_BYTES)
                _write_all(descriptor, _entries(pieces, source.datagrams, clock.now_s()))
                received += sum(len(piece) for piece in pieces or [] if piece is not BAD_BYTES)
            if time.monotonic() >= report_at:
                log.info("%d bytes so far.", received)
                report_at = time.monotonic() + _PROGRESS_EVERY_S
        os.fsync(descriptor)
    except OSError as error:
        raise InputError(f"Recording to {path} stopped: {error.strerror}. What came until then is readable.") from error
    finally:
        done.set()
        syncer.join()
        os.close(descriptor)
    return received


class _Read(NamedTuple):
    entries: bytes
    context: bytes
    after_gap: bool


class FolderRecorder:
    """Keeps the latest `cap_bytes` of a feed. Only its own thread touches the disk, so `add` never waits or fails."""

    def __init__(self, folder: Path, format_name: str, cap_bytes: int) -> None:
        self._folder, self._cap_bytes = folder, cap_bytes
        self._clock = ArrivalClock()
        self._header = file_header(format_name)
        self._file_bytes = cap_bytes // FILES_PER_CAP
        self._queue: deque[_Read] = deque()
        # Each count is written by one thread only.
        self._added_bytes = self._refused_bytes = 0
        self._taken_bytes = self._failed_bytes = 0
        self._gap = False
        self._problem = ""
        self._descriptor: int | None = None
        self._room_bytes = 0
        self._retry_at = self._sync_at = 0.0
        self._unsynced = False
        self._closing = threading.Event()
        self._writer = threading.Thread(target=self._keep_writing, daemon=True)
        self._writer.start()

    @property
    def unrecorded_bytes(self) -> int:
        return self._refused_bytes + self._failed_bytes

    def warnings(self) -> list[str]:
        problem = self._problem or ("the disk is too slow" if self._gap else "")
        return [f"The feed is not being recorded in {self._folder}: {problem}. Answers go on."] if problem else []

    def add(self, pieces: list[bytes] | None, datagrams: bool, context: bytes) -> None:
        """`context` is what a new file would need of the earlier bytes: a header, and an unfinished record."""
        entries = _entries(pieces, datagrams, self._clock.now_s())
        if self._added_bytes - self._taken_bytes > MAX_QUEUED_BYTES:
            self._refused_bytes += len(entries)
            self._gap = True
        elif entries:
            self._added_bytes += len(entries) + len(context) + _QUEUE_OVERHEAD_BYTES
            self._queue.append(_Read(entries, context, self._gap))
            self._gap = False

    def close(self) -> None:
        """Write what is left, unless the disk hangs."""
        self._closing.set()
        self._writer.join(_CLOSE_WITHIN_S)

    def _keep_writing(self) -> None:
        closing = False
        while not closing:
            closing = self._closing.wait(_WRITE_EVERY_S)
            reads = deque(self._queue.popleft() for _ in range(len(self._queue)))
            self._taken_bytes += sum(len(read.entries) + len(read.context) + _QUEUE_OVERHEAD_BYTES for read in reads)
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
        parts, count = [], 0
        starting = self._descriptor is None or len(reads[0].entries) > self._room_bytes
        for read in reads:
            resuming = read.after_gap or starting
            resume = entry_bytes(EntryKind.RESUME, self._clock.now_s(), read.context) if resuming else b""
            if starting:
                self._start_file(len(self._header) + len(resume) + len(read.entries))
                parts.append(self._header)
                starting = False
            elif len(resume) + len(read.entries) > self._room_bytes:
                self._room_bytes = 0
                break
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
        sizes = {path: path.stat().st_size for _, path in named if path.is_file() and not path.is_symlink()}
        size_bytes = max(self._file_bytes, needed_bytes)
        excess = sum(sizes.values()) + size_bytes - self._cap_bytes
        for path, size in sizes.items():
            if excess > 0 or not size:  # an empty one is what a full disk left
                path.unlink()
                excess -= size
        self._descriptor = _create(self._folder / f"trackalt-{named[-1][0] + 1 if named else 1:08d}.rec")
        self._room_bytes = size_bytes - len(self._header)

    def _sync(self) -> None:
        if self._descriptor is not None and self._unsynced:
            os.fsync(self._descriptor)
        self._unsynced, self._sync_at = False, time.monotonic() + SYNC_EVERY_S - _WRITE_EVERY_S

    def _close_file(self) -> None:
        descriptor, self._descriptor = self._descriptor, None
        if descriptor is not None:
            with suppress(OSError):
                os.close(descriptor)
