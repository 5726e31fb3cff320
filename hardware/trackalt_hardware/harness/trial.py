"""Replay a recording to a device, and compare every answer with the host's."""

import dataclasses
import functools
import itertools
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path

from trackalt_analysis.readers.recordings import stream_tracks
from trackalt_analysis.replay import read_live_truth
from trackalt_bridge.atomic import replacing
from trackalt_bridge.errors import InputError
from trackalt_bridge.feed import PLAIN_FEED, PRESSURE, Feed
from trackalt_bridge.ports.serial import LineSettings
from trackalt_bridge.ports.udp import is_udp
from trackalt_bridge.wire.asterix import encoder
from trackalt_bridge.wire.formats import ASTERIX, CSV, FORMATS
from trackalt_bridge.wire.protocol import UpdateFormat
from trackalt_edge.engine import RUNTIME_TOLERANCE, Engine
from trackalt_edge.model.file import load_model
from trackalt_hardware.harness.accuracy import Scorer
from trackalt_hardware.harness.conversation import Conversation
from trackalt_hardware.harness.faults import Saboteur
from trackalt_hardware.harness.ledger import Ledger
from trackalt_hardware.harness.link import DeviceFailed, device_on_port, device_on_pty
from trackalt_hardware.harness.live_truth import truth_line
from trackalt_hardware.harness.report import HarnessReport
from trackalt_hardware.harness.script import Script, Step
from trackalt_hardware.harness.verdict import bytes_per_s, verdict

# The first `run` on a machine compiles the engine.
_START_TIMEOUT_S = 300.0
_NOTHING_CORRECTED = (
    "A model of pressure altitude corrects nothing without live truth, so no correction was tested. Give --live-truth."
)


@dataclasses.dataclass(frozen=True)
class HarnessSettings:
    """Which device is tested, and how."""

    port: str | None = None  # where the device reads; None starts a `trackalt run` on a pseudo-terminal
    answers: str | None = None  # where it answers, if not on `port`
    line: LineSettings = dataclasses.field(default_factory=LineSettings)
    format_name: str = "csv"
    feed: Feed = PLAIN_FEED
    timeout_s: float = 10.0  # how long the device may be silent
    pace: float | None = None  # a multiple of the recorded speed, or None for the line's limit
    exact: bool = False  # allow nothing for another runtime's rounding, as always for our own `run`
    faults: bool = False
    truth: Sequence[Path] = ()
    truth_datum: str | None = None
    live_truth: Sequence[Path] = ()  # sent to the device's truth port
    truth_port: str | None = None
    transcript: Path | None = None
    report_on_interrupt: bool = False


def run_harness(model_path: Path, tracks_path: Path, settings: HarnessSettings | None = None) -> HarnessReport:
    """A device that fails raises nothing: the report says why."""
    settings = settings or HarnessSettings()
    port, truth, transcript = settings.port, settings.truth, settings.transcript
    if settings.answers and not port:
        raise InputError("--answers needs --port, where the updates go. Leave out both to test this machine.")
    if bool(settings.truth_port) != bool(port and settings.live_truth):
        raise InputError("To send live truth to a device, give all of --port, --truth-port and --live-truth.")
    model, datagrams = load_model(model_path), is_udp(port or "")
    remembered = model.manifest.training.columns
    if datagrams and FORMATS[settings.format_name] is CSV and remembered and remembered.tracks:
        raise InputError(
            "Over UDP this model reads a vendor's columns, which the harness cannot write. "
            "Test it on a serial port, or in another --format."
        )
    feed = model.manifest.training.feed(settings.feed)
    wire, line_feed, run_options = _line(settings.format_name, feed, datagrams)
    if settings.faults and (datagrams or wire.name == ASTERIX.name):
        raise InputError("--faults needs a serial --port, and --format csv, frames or jsonl.")
    saboteur = Saboteur(wire) if settings.faults else None
    scorer = Scorer(tracks_path, truth, feed, settings.truth_datum, model.manifest.datum) if truth else None
    live_truth = read_live_truth(model, settings.live_truth, feed)
    script = Script(Engine(model), wire, line_feed, datagrams, bool(truth), live_truth)
    batches = script.batches(stream_tracks(tracks_path, feed=feed))
    first = next(batches, None)  # a recording that the format cannot carry is refused before any start
    if first is None:
        raise InputError(f"{tracks_path} holds no update that {wire.name} can carry. `trackalt inspect` says more.")
    ledger = Ledger(wire, RUNTIME_TOLERANCE if port and not settings.exact else 0.0, keep=bool(truth))
    with ExitStack() as stack:
        notes = stack.enter_context(replacing(transcript)) if transcript else None
        receiver = stack.enter_context(truth_line(settings.truth_port, settings.line)) if live_truth else None
        run_options += ["--truth", receiver.name] if receiver else []
        link = stack.enter_context(
            device_on_port(port, settings.answers, settings.line, wire.answers.terminator)
            if port
            else device_on_pty(model_path, run_options, wire.answers.terminator)
        )
        stack.enter_context(link.transcribed(notes))
        replay = Conversation(link, wire, model.manifest.model_id, ledger, receiver)
        steps = itertools.chain([first], batches)
        stopped = _converse(replay, map(saboteur.sabotage, steps) if saboteur else steps, settings)
    warnings = [_NOTHING_CORRECTED] if feed.altitude == PRESSURE and not live_truth else []
    return verdict(
        replay,
        ledger,
        stopped,
        model_id=model.manifest.model_id,
        format_name=wire.name,
        pace=settings.pace,
        faults_sent=saboteur.faults_within(ledger.sent) if saboteur else None,
        # A pseudo-terminal has no limit to reach, but at a set pace it shows what a line would need.
        capacities=_capacities(settings) if port or settings.pace else (None, None),
        accuracy=scorer.scores(script.kept, ledger.kept, wire) if scorer else None,
        warnings=[*warnings, *(scorer.warnings if scorer else [])],
    )


def _line(format_name: str, feed: Feed, datagrams: bool) -> tuple[UpdateFormat, Feed, list[str]]:
    """The format as we speak it, how the device reads it, and the options that make a `run` do so."""
    wire, line_feed, options = FORMATS[format_name], PLAIN_FEED, ["--format", format_name]
    if wire is ASTERIX:  # the device serves one tracker, and may have been told the date
        line_feed = Feed(1 if feed.source is None else feed.source, feed.date, altitude=feed.altitude)
        options += ["--source", str(line_feed.source), *(["--date", str(feed.date)] if feed.date else [])]
        encode = functools.partial(encoder.encode_updates, source=line_feed.source or 0, altitude=feed.altitude)
        wire = dataclasses.replace(wire, encode=encode)
    return dataclasses.replace(wire, reset=b"") if datagrams else wire, line_feed, options


def _converse(replay: Conversation, batches: Iterator[list[Step]], settings: HarnessSettings) -> DeviceFailed | None:
    try:
        replay.greet(settings.timeout_s if settings.port else _START_TIMEOUT_S)
        replay.play(batches, settings.pace, settings.timeout_s)
        replay.part()
    except DeviceFailed as failure:
        return failure
    except KeyboardInterrupt:
        if not settings.report_on_interrupt:
            raise
        return DeviceFailed("The test was interrupted before the end of the recording.")
    return None


def _capacities(settings: HarnessSettings) -> tuple[float | None, float | None]:
    port, line = settings.port or "", settings.line
    return (
        None if is_udp(port) else bytes_per_s(line, line.baud),
        None if is_udp(settings.answers or port) else bytes_per_s(line, line.out_baud or line.baud),
    )
