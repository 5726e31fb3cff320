"""The command that saves live feeds."""

import logging
import math
import os
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from trackalt.cli.command import INPUT, PATH, command, show
from trackalt.cli.options import PORT, in_option, line_options
from trackalt_bridge.errors import InputError
from trackalt_bridge.feed import Feed
from trackalt_bridge.ports.names import PortName

if TYPE_CHECKING:
    from trackalt_bridge.ports.serial import LineSettings

log = logging.getLogger("trackalt")


@command()
@in_option
@click.option(
    "--truth",
    "truth_name",
    type=PORT,
    metavar="PORT",
    help="Also save this truth feed, such as 'tcp://127.0.0.1:30047?format=readsb'.",
)
@click.option(
    "-o",
    "--output",
    required=True,
    type=PATH,
    metavar="PATH",
    help="A folder, with --truth or --hours. Otherwise a new file, such as night1.rec.",
)
@click.option("--hours", type=click.FloatRange(min=0, min_open=True), metavar="N", help="Stop after this long.")
@line_options
@click.option("--columns", type=INPUT, multiple=True, metavar="FILE.toml", help="To count tracks in a vendor's lines.")
def record(
    in_name: str,
    truth_name: str | None,
    output: Path,
    hours: float | None,
    format_name: str,
    columns: tuple[Path, ...],
    **settings: Any,
) -> None:
    """Save live feeds for training, byte for byte, with arrival times.

    Runs for --hours, or until the input ends, Ctrl-C or SIGTERM. Nothing is written to the ports. With --truth or
    --hours it counts tracks, aircraft and matches as it goes.
    """
    from trackalt_bridge.ports.serial import LineSettings

    tracks, line = PortName.parse(in_name, "in", format_name), LineSettings(**settings)
    truth = None if truth_name is None else PortName.parse(truth_name, "truth", "csv")
    if truth or hours:
        received = _record_folder(tracks, truth, line, output, hours or math.inf, columns)
    else:
        received = _record_file(tracks, line, output)
    advice = "See what they hold with `trackalt inspect`." if received else "Check the port and the sender."
    show(f"Recorded {received:,} bytes in {output}. {advice}")


def _record_file(tracks: PortName, line: "LineSettings", path: Path) -> int:
    from trackalt_bridge.ports.opening import open_port
    from trackalt_bridge.recording import recorder
    from trackalt_bridge.recording.file import Extras
    from trackalt_edge.service.stopping import StopRequest

    with StopRequest() as stop, open_port(tracks, line) as port:
        return recorder.record(port, path, str(tracks.format), stop, Extras.of(tracks))


def _record_folder(
    tracks: PortName,
    truth: PortName | None,
    line: "LineSettings",
    folder: Path,
    hours: float,
    columns: tuple[Path, ...],
) -> int:
    from trackalt_bridge.ports.opening import open_port, require_own_port
    from trackalt_bridge.recording.capture import Tap
    from trackalt_bridge.recording.file import Extras
    from trackalt_bridge.recording.recorder import FolderRecorder
    from trackalt_edge.service.site_recording import SiteRecording
    from trackalt_edge.service.stopping import StopRequest

    feed = Feed(tracks.source)
    if columns:
        from trackalt_bridge.columns.map_file import load_column_map

        feed = Feed(tracks.source, columns=load_column_map(*columns))
    with StopRequest() as stop, ExitStack() as stack:
        of_tracks, of_truth = Tap(stack.enter_context(open_port(tracks, line, lasting=True)), str(tracks.format)), None
        if truth:
            require_own_port(truth, tracks)
            port = stack.enter_context(open_port(truth, line, lasting=True, wait=True))
            of_truth = Tap(port, str(truth.format), truth=True)
        _make_folder(folder)
        recorder = FolderRecorder(folder, of_tracks.format_name, None, Extras.of(tracks, truth))
        stack.callback(recorder.close, within_s=None)
        taps = [of_tracks, *filter(None, [of_truth])]
        feeds = " and ".join(f"{tap.port.name} as {tap.format_name}" for tap in taps)
        log.info("Recording %s to %s. Stop with Ctrl-C.", feeds, folder)
        recording = SiteRecording(of_tracks, of_truth, feed, recorder)
        elapsed_s = recording.run(stop, 3600 * hours)
    recording.report_last(elapsed_s)
    if lost := recorder.unrecorded_bytes:
        raise InputError(f"{lost:,} bytes could not be written to {folder}. The rest is readable. Check the disk.")
    return sum(tap.received_bytes for tap in taps)


def _make_folder(folder: Path) -> None:
    if os.path.lexists(folder) and not folder.is_dir():
        raise InputError(f"{folder} exists, and is not a folder. With --truth or --hours, give a folder's name.")
    folder.mkdir(parents=True, exist_ok=True)
    if not os.access(folder, os.W_OK | os.X_OK):
        raise InputError(f"{folder} cannot be written to. Give another folder.")


COMMANDS: list[click.Command] = [record]
