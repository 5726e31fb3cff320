"""Replay a recording to a device, and compare every answer with the host's."""

import dataclasses
import functools
import itertools
import logging
import time
from array import array
from collections import deque
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

import msgspec
import numpy as np

from trackalt_analysis.recordings import stream_tracks
from trackalt_bridge import asterix_writer
from trackalt_bridge.errors import InputError
from trackalt_bridge.feed import PLAIN_FEED, Feed
from trackalt_bridge.formats import ASTERIX, FORMATS
from trackalt_bridge.ports import LineSettings
from trackalt_bridge.records import ANSWER_NUMBERS, UPDATE, Answers, Updates, track_ids
from trackalt_bridge.wire import Reset, UpdateDecoder, WireFormat
from trackalt_edge.engine import Engine
from trackalt_edge.model_file import load_model
from trackalt_hardware.harness_link import DeviceFailed, Link, device_on_port, device_on_pty

log = logging.getLogger("trackalt")

# What is in flight fits the 4 KB that Linux keeps for a serial port's input, so a device that stalls loses none.
IN_FLIGHT = 24
_IN_FLIGHT_BYTES = 4000
TIMEOUT_S = 10.0
# The first `run` on a machine compiles the engine.
_START_TIMEOUT_S = 300.0
_RESET_EVERY_S = 1.0
_PROGRESS_EVERY_S = 10.0


class HarnessReport(msgspec.Struct):
    """Latency runs from queuing an update to reading its answer, so it includes waiting behind those in flight."""

    passed: bool
    model_id: str
    sent: int
    answered: int
    lost: int
    mismatched: int
    garbled: int
    latency_p50_ms: float | None
    latency_p99_ms: float | None
    updates_per_s: float | None
    failures: list[str]

    def summary(self) -> str:
        """The report in a few lines, for a person."""
        lines = [
            f"{'Passed' if self.passed else 'FAILED'}: {self.sent:,} updates sent, {self.answered:,} answered, "
            f"{self.lost:,} lost, {self.mismatched:,} different from the host's."
        ]
        if self.answered:
            lines.append(
                f"{self.updates_per_s:,.0f} updates/s with up to {IN_FLIGHT} in flight; "
                f"latency {self.latency_p50_ms:.2f} ms median, {self.latency_p99_ms:.2f} ms p99."
            )
        return "\n".join(lines + self.failures)


class _DeviceStatus(msgspec.Struct):
    model_id: str
    tracks: int
    updates: int = 0


class _Awaited(NamedTuple):
    expected: bytes
    sent_at: float
    sent_bytes: int


def run_harness(
    model_path: Path,
    tracks_path: Path,
    port: str | None = None,
    settings: LineSettings | None = None,
    format_name: str = "csv",
    timeout_s: float = TIMEOUT_S,
    feed: Feed = PLAIN_FEED,
) -> HarnessReport:
    """Test the device on `port`, or else a `trackalt run` on a pseudo-terminal. A device that fails raises nothing."""
    wire = FORMATS[format_name]
    model = load_model(model_path)
    feed = model.manifest.training.feed(feed)
    chunks = (chunk for chunk in stream_tracks(tracks_path, feed=feed) if len(chunk))
    first = next(chunks, None)
    if first is None:
        raise InputError(f"{tracks_path} holds no usable update. `trackalt inspect` says why.")
    options, line_feed = ["--format", format_name], PLAIN_FEED
    if wire is ASTERIX:  # the device serves one tracker, and may have been told the date
        line_feed = Feed(1 if feed.source is None else feed.source, feed.date)
        options += ["--source", str(line_feed.source), *(["--date", str(feed.date)] if feed.date else [])]
        encode = functools.partial(asterix_writer.encode_updates, source=line_feed.source or 0)
        wire = dataclasses.replace(wire, encode_updates=encode)
    script = _script(itertools.chain([first], chunks), Engine(model), wire, wire.decoder(line_feed))
    opening = list(itertools.islice(script, 1))  # a recording that the format cannot carry is refused before any start
    device = (
        device_on_port(port, settings or LineSettings(), wire.terminator)
        if port
        else device_on_pty(model_path, options, wire.terminator)
    )
    with device as link:
        replay = _Replay(link, wire, model.manifest.model_id)
        try:
            replay.reset_device(timeout_s if port else _START_TIMEOUT_S)
            replay.play(itertools.chain(opening, script), timeout_s)
        except DeviceFailed as failure:
            return replay.report(str(failure))
        return replay.report()


def _script(
    chunks: Iterable[Updates], engine: Engine, wire: WireFormat, decoder: UpdateDecoder
) -> Iterator[tuple[bytes, bytes]]:
    """What to send for each answer, and that answer. Formats round, so it comes from the bytes that are sent."""
    unanswered = b""
    for updates in chunks:
        updates["checked"] = True
        sent: list[bytes] = []
        carried = bytearray()
        for record in _records(updates, wire):
            read = [event for event in decoder.feed(record) if not isinstance(event, Reset)]
            # An update that the format cannot carry is left out. ASTERIX's decoder may wait for the next block.
            unanswered += record if read or not wire.delimited else b""
            for event in read:
                sent += [unanswered] + [b""] * (len(event) - 1)
                carried += event.tobytes()
                unanswered = b""
        answers = engine.answer(np.frombuffer(carried, UPDATE))
        yield from zip(sent, wire.encode_answers(answers).split(wire.terminator)[:-1], strict=True)


def _records(updates: Updates, wire: WireFormat) -> list[bytes]:
    if wire.delimited:
        return [record + wire.terminator for record in wire.encode_updates(updates).split(wire.terminator)[:-1]]
    return [wire.encode_updates(updates[row : row + 1]) for row in range(len(updates))]


class _Replay:
    def __init__(self, link: Link, wire: WireFormat, model_id: str) -> None:
        self._link, self._wire, self._model_id = link, wire, model_id
        self._awaited: deque[_Awaited] = deque()
        self._latencies_s = array("f")
        self._sent = self._mismatched = self._garbled = self._unasked = 0
        self._first_mismatch = ""
        self._started_at = self._answered_at = 0.0

    def reset_device(self, timeout_s: float) -> None:
        """Ask again and again, since a device that is still starting discards its input.

        In a format with no reset, wait instead for a status which shows that the device has read nothing yet.
        """
        deadline, ask_at, heard = time.monotonic() + timeout_s, 0.0, False
        while (now := time.monotonic()) < deadline:
            if now >= ask_at:
                self._link.unsent += self._wire.reset
                ask_at = now + _RESET_EVERY_S
            for record in self._link.exchange(min(ask_at, deadline) - now):
                heard = True
                status = self._status_in(record)
                if status and status.model_id != self._model_id:
                    raise DeviceFailed(f"The device runs model {status.model_id}, not {self._model_id}.")
                if status and status.updates and not self._wire.reset:
                    raise DeviceFailed(
                        f"The device has already read {status.updates:,} updates, and {self._wire.name} has no reset. "
                        "Disconnect its feed and restart its service."
                    )
                if status and status.tracks == 0:  # a status with tracks was written before the reset
                    return
        problem = f"sent no status in {self._wire.name} that shows a fresh start" if heard else "was silent"
        raise DeviceFailed(
            f"The device {problem} for {timeout_s:g} s. Check the wiring and the baud rate, and that it runs "
            "`trackalt run` with --in and --out on this line, and the same --format."
        )

    def play(self, script: Iterator[tuple[bytes, bytes]], timeout_s: float) -> None:
        self._started_at = self._answered_at = logged_at = time.monotonic()
        upcoming: deque[tuple[bytes, bytes]] = deque()
        while True:
            upcoming.extend(itertools.islice(script, IN_FLIGHT - len(self._awaited) - len(upcoming)))
            room = _IN_FLIGHT_BYTES - sum(awaited.sent_bytes for awaited in self._awaited)
            now = time.monotonic()
            while upcoming and (len(upcoming[0][0]) <= room or not self._awaited):
                update, expected = upcoming.popleft()
                self._link.unsent += update
                self._awaited.append(_Awaited(expected, now, len(update)))
                self._sent += 1
                room -= len(update)
            if not self._awaited:
                return
            records = self._link.exchange(min(timeout_s, 1.0))
            now = time.monotonic()
            for record in records:
                self._take(record, now)
            if self._awaited and now - max(self._answered_at, self._awaited[0].sent_at) > timeout_s:
                raise DeviceFailed(f"The device gave no awaited answer for {timeout_s:g} s.")
            if now - logged_at > _PROGRESS_EVERY_S:
                log.info("%d updates sent, %d answered", self._sent, len(self._latencies_s))
                logged_at = now

    def report(self, stopped_because: str = "") -> HarnessReport:
        answered = len(self._latencies_s)
        lost = self._sent - answered
        findings = [
            (stopped_because, stopped_because),
            (lost, f"Updates with no answer: {lost:,}."),
            (self._garbled, f"Damaged records: {self._garbled:,}. Check the cable and the baud rate."),
            (self._unasked, f"Answers to no update that was awaiting one: {self._unasked:,}."),
            (self._mismatched, f"Answers unlike the host's: {self._mismatched:,}. The first: {self._first_mismatch}."),
        ]
        failures = [sentence for found, sentence in findings if found]
        return HarnessReport(
            passed=not failures,
            model_id=self._model_id,
            sent=self._sent,
            answered=answered,
            lost=lost,
            mismatched=self._mismatched,
            garbled=self._garbled,
            latency_p50_ms=self._latency_ms(50),
            latency_p99_ms=self._latency_ms(99),
            updates_per_s=round(answered / (self._answered_at - self._started_at), 1) if answered else None,
            failures=failures,
        )

    def _latency_ms(self, percentile: int) -> float | None:
        return round(float(np.percentile(self._latencies_s, percentile)) * 1000, 3) if self._latencies_s else None

    def _status_in(self, record: bytes) -> _DeviceStatus | None:
        try:
            return msgspec.json.decode(self._wire.decode_status(record) or b"", type=_DeviceStatus)
        except (msgspec.DecodeError, UnicodeDecodeError):
            return None

    def _take(self, record: bytes, now: float) -> None:
        if self._awaited and record == self._awaited[0].expected:
            self._note_answer(0, now)
        elif self._status_in(record):
            pass
        elif (answer := self._wire.decode_answer(record)) is None:
            self._garbled += 1
        else:
            self._compare(answer, now)

    def _compare(self, answer: Answers, now: float) -> None:
        """Find the answer's update by time and track, so that one lost answer does not put the rest out of step."""
        for place, awaited in enumerate(self._awaited):
            expected = self._wire.decode_answer(awaited.expected)
            if expected is not None and _subject(expected) == _subject(answer):
                if differences := _differences(answer, expected):
                    self._mismatched += 1
                    self._first_mismatch = self._first_mismatch or f"{_subject(answer)} has {differences}"
                self._note_answer(place, now)
                return
        self._unasked += 1

    def _note_answer(self, place: int, now: float) -> None:
        for _ in range(place):  # answers come in order, so those before it are lost
            self._awaited.popleft()
        self._latencies_s.append(now - self._awaited.popleft().sent_at)
        self._answered_at = now


def _subject(answer: Answers) -> str:
    return f"track {track_ids(answer)[0].decode(errors='backslashreplace')!r} at {answer['time'][0]}"


def _differences(answer: Answers, expected: Answers) -> str:
    return ", ".join(
        f"{name} {answer[name][0]} instead of {expected[name][0]}"
        for name in (*ANSWER_NUMBERS, "status", "checked")
        if not np.array_equal(answer[name], expected[name], equal_nan=True)
    )
