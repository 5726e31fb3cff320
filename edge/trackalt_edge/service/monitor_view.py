"""Draw `run --monitor` on standard error, from what `trackalt_edge.service.monitor` sends to standard input."""

import os
import signal
import sys
import threading
import time
from collections import deque
from contextlib import suppress
from typing import BinaryIO

import msgspec
import numpy as np
from rich.console import Console, Group, RenderableType
from rich.live import Live
from rich.rule import Rule
from rich.table import Column, Table
from rich.text import Text

from trackalt_bridge.errors import printable
from trackalt_bridge.records import ANSWER, NEW_TRACK_AFTER_S, Answers, Status, track_ids
from trackalt_edge.health import Health, LiveScore
from trackalt_edge.service.monitor import Message, messages
from trackalt_edge.status import StatusRecord

SHOW_EVERY_S = 0.5
# Longer than a radar's scan, so that rates do not pulse with it.
RATE_OVER_S = 10.0
# Twice the engine's limit of live tracks.
MAX_KEPT_ANSWERS = 40_960
MAX_KEPT_MESSAGES = 1000
SHOWN_MESSAGES = 4


class View:
    """One thread takes messages and another draws, so that a stalled terminal loses no log message."""

    def __init__(self, title: str) -> None:
        self._title = title
        self.logged: deque[tuple[str, str]] = deque(maxlen=MAX_KEPT_MESSAGES)
        self._statuses: deque[tuple[float, StatusRecord]] = deque(maxlen=round(RATE_OVER_S / SHOW_EVERY_S) + 1)
        self._answers = bytearray()
        self._lock = threading.Lock()

    def take(self, kind: Message, body: bytes) -> None:
        with self._lock:
            if kind == Message.ANSWERS:
                self._answers += body
                del self._answers[: -MAX_KEPT_ANSWERS * ANSWER.itemsize]
            elif kind == Message.STATUS:
                self._statuses.append(msgspec.msgpack.decode(body, type=tuple[float, StatusRecord]))
            else:
                self.logged.append((time.strftime("%H:%M:%S"), body.decode()))

    def picture(self, console: Console) -> RenderableType:
        with self._lock:
            statuses, logged, answers = list(self._statuses), list(self.logged), bytes(self._answers)
        if not statuses:
            return Text("Starting…")
        (first_s, first), (now_s, now) = statuses[0], statuses[-1]
        latest = _latest_of_each_track(np.frombuffer(answers, ANSWER))
        counts = np.bincount(latest["status"], minlength=len(Status))
        shown = ", ".join(f"{counts[status]:,} {status.name.lower()}" for status in Status if counts[status])
        facts = Table.grid(Column(style="bold", no_wrap=True), Column(), padding=(0, 2))
        facts.add_row("Rates", _rates(first, now, max(now_s - first_s, SHOW_EVERY_S)))
        facts.add_row("Line", _line_health(now))
        facts.add_row("Tracks", f"{now.tracks:,} live, {now.evicted:,} evicted. Last answers: {shown or 'none'}")
        facts.add_row("Drift", _drift(now))
        if now.live:
            facts.add_row("Truth", _live(now.live))
        for warning in now.warnings:
            facts.add_row("Warning", _plain(warning, "yellow"))
        head = Group(_line(self._title, "bold"), Rule(style="dim"), facts, _heading("Largest corrections"))
        foot = Group(_heading("Log"), *(_line(f"{at} {text}") for at, text in logged[-SHOWN_MESSAGES:]))
        rows = console.height - len(console.render_lines(Group(head, foot))) - 1
        return Group(head, _corrections(latest, max(rows, 1)), foot)


def _plain(text: str, style: str = "") -> Text:
    return Text(printable(text), style)


def _line(text: str, style: str = "") -> Text:
    return Text(printable(text), style, no_wrap=True, overflow="ellipsis")


def _heading(title: str) -> Rule:
    return Rule(Text(title, "bold"), style="dim", align="left")


def _latest_of_each_track(answers: Answers) -> Answers:
    if not len(answers):
        return answers
    now = np.median(answers["time"][-15:])  # one wild time must not empty the view
    newest_first = answers[abs(answers["time"] - now) <= NEW_TRACK_AFTER_S][::-1]
    return newest_first[np.unique(track_ids(newest_first), return_index=True)[1]]


def _rates(first: StatusRecord, now: StatusRecord, span_s: float) -> Text:
    rates = {
        name: (getattr(now, name) - getattr(first, name)) / span_s for name in ("updates", "unreadable", "dropped")
    }
    return Text(", ").join(
        Text(f"{rate:,.1f} {name}/s", "yellow" if bool(rate) != (name == "updates") else "")
        for name, rate in rates.items()
    )


def _line_health(now: StatusRecord) -> Text:
    faults = ("unreadable", "dropped", "queued", "reopened", "lost_datagrams", "unrecorded_bytes")
    counts = ((name.replace("_", " "), getattr(now, name)) for name in faults)
    texts = (Text(f"{count:,} {name}", "yellow" if count else "") for name, count in counts if isinstance(count, int))
    return Text(", ").join([Text(f"{now.updates:,} updates"), *texts])


def _drift(now: Health) -> Text:
    if not now.model_fits:
        return Text("unknown: the model does not fit this feed", "red")
    texts = [Text(f"refraction {now.refraction_shift_deg + 0.0:+.3f}°")]
    for radar, shift_deg in now.radar_shift_deg.items():
        verdict = " unfit" if radar in now.unfit_radars else " drifted" if radar in now.drifted_radars else ""
        text = f"radar {radar} {shift_deg + 0.0:+.3f}°{verdict}"
        texts.append(Text(text, "yellow" if verdict else ""))
    return Text(", ").join(texts)


def _live(score: LiveScore) -> str:
    if not score.aircraft:
        return "no aircraft matched in the last hour"
    rmse = f"RMSE {score.tracker_rmse_m} m, corrected {score.corrected_rmse_m} m"
    return f"{score.aircraft:,} aircraft: {rmse}, and the bound held for {score.coverage95:.1%}"


def _corrections(latest: Answers, rows: int) -> Table:
    numbers = (Column(name, justify="right", no_wrap=True) for name in ("by, m", "to, m", "±95%, m"))
    ids = Column("track", ratio=1, no_wrap=True)
    table = Table(ids, *numbers, Column("status", width=8), box=None, pad_edge=False, expand=True)
    usable = latest[np.isfinite(latest["correction_m"])]
    largest = usable[np.argsort(-abs(usable["correction_m"]), kind="stable")[:rows]]
    for track_id, answer in zip(track_ids(largest), largest, strict=True):
        table.add_row(
            _line(track_id.decode(errors="replace")),
            f"{answer['correction_m']:+.1f}",
            f"{answer['corrected_alt_m']:.1f}",
            f"{answer['bound95_m']:.1f}",
            Status(answer["status"]).name.lower(),
        )
    return table


def _read(stream: BinaryIO, view: View) -> None:
    for kind, body in messages(stream):
        view.take(kind, body)


def main() -> None:
    os.nice(10)
    view, console = View(sys.argv[1]), Console(stderr=True, highlight=False)
    reader = threading.Thread(target=_read, args=(sys.stdin.buffer, view))
    reader.start()
    live = Live(console=console, screen=True, auto_refresh=False, redirect_stdout=False, redirect_stderr=False)
    with suppress(OSError):  # the terminal has gone
        signal.signal(signal.SIGTSTP, lambda *_: _suspend(console))
        with live:
            while reader.is_alive():
                live.update(view.picture(console), refresh=True)
                reader.join(SHOW_EVERY_S)
        for _, text in view.logged:
            print(printable(text), file=sys.stderr)


def _suspend(console: Console) -> None:
    """Ctrl-Z gives the shell its screen and cursor back. rich may be in mid-frame, so this goes past it."""
    os.write(console.file.fileno(), b"\x1b[?1049l\x1b[?25h")
    handler = signal.signal(signal.SIGTSTP, signal.SIG_DFL)
    signal.raise_signal(signal.SIGTSTP)
    signal.signal(signal.SIGTSTP, handler)
    os.write(console.file.fileno(), b"\x1b[?1049h\x1b[?25l")


if __name__ == "__main__":
    main()
