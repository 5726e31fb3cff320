"""Commands that use a port."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from trackalt.cli.options import PATH, feed_options, json_option
from trackalt_bridge.feed import Feed

FORMAT_NAMES = ("csv", "jsonl", "frames", "asterix")

in_option = click.option(
    "--in",
    "in_name",
    required=True,
    metavar="PORT",
    help="A serial device, udp://ADDRESS:PORT, or - for standard input.",
)


def line_options(command: Callable[..., None]) -> Callable[..., None]:
    """The settings that every command with a port takes: `format_name`, and the fields of `LineSettings`."""
    options = [
        click.option(
            "--format",
            "format_name",
            type=click.Choice(FORMAT_NAMES, case_sensitive=False),
            default="csv",
            help="What the line carries.",
        ),
        click.option("--baud", type=click.IntRange(min=1), default=115200, metavar="RATE", help="Bits per second."),
        click.option("--parity", type=click.Choice(["none", "even", "odd"], case_sensitive=False), default="none"),
        click.option("--stop-bits", type=click.Choice([1, 2]), default=1),
        click.option(
            "--out-baud", type=click.IntRange(min=1), metavar="RATE", help="For a second port, if it differs."
        ),
    ]
    for option in reversed(options):
        command = option(command)
    return command


@click.command()
@click.argument("model", type=PATH)
@in_option
@click.option(
    "--out", "out_name", default="-", metavar="PORT", help="Where answers go. A serial device may be the same as --in."
)
@line_options
@feed_options
@click.option("--record", "record_folder", type=PATH, metavar="DIR", help="Also keep the feed in this folder.")
@click.option(
    "--record-mb", type=click.IntRange(min=1), default=1000, metavar="MB", help="Past this, the oldest recordings go."
)
def run(
    model: Path,
    in_name: str,
    out_name: str,
    format_name: str,
    feed: Feed,
    record_folder: Path | None,
    record_mb: int,
    **settings: Any,
) -> None:
    """Answer track updates as they arrive on a port.

    Runs until the input ends, Ctrl-C or SIGTERM. Lines that start with # report its status.
    """
    from contextlib import closing, nullcontext

    from trackalt_bridge.ports import LineSettings, open_ports
    from trackalt_bridge.recorder import FolderRecorder
    from trackalt_edge.stopping import StopRequest

    with StopRequest() as stop, open_ports(in_name, out_name, LineSettings(**settings)) as (source, sink):
        # These take a second to load, which a wrong port should not have to wait for.
        from trackalt_bridge.formats import FORMATS
        from trackalt_edge.service import Service

        recording = closing(FolderRecorder(record_folder, format_name, record_mb * 10**6)) if record_folder else None
        with recording or nullcontext() as recorder:
            Service(model, source, sink, FORMATS[format_name], feed, recorder).serve(stop)


@click.command()
@in_option
@click.option("-o", "--output", required=True, type=PATH, metavar="FILE", help="A new file, such as night1.rec.")
@line_options
def record(in_name: str, output: Path, format_name: str, **settings: Any) -> None:
    """Save a live feed for training, byte for byte, with arrival times.

    Runs until the input ends, Ctrl-C or SIGTERM. Nothing is written to the port.
    """
    from trackalt_bridge import recorder
    from trackalt_bridge.ports import STANDARD_STREAM, LineSettings, open_ports
    from trackalt_edge.stopping import StopRequest

    with StopRequest() as stop, open_ports(in_name, STANDARD_STREAM, LineSettings(**settings)) as (source, _):
        received = recorder.record(source, output, format_name, stop)
    advice = "See what they hold with `trackalt inspect`." if received else "Check the port and the sender."
    click.echo(f"Recorded {received:,} bytes in {output}. {advice}")


@click.command()
@click.argument("model", type=PATH)
@click.argument("tracks", type=PATH)
@click.option("--port", metavar="PORT", help="The device's serial port. Without it, tests a `run` on this machine.")
@line_options
@click.option(
    "--timeout",
    "timeout_s",
    type=click.FloatRange(min=0, min_open=True),
    default=10.0,
    metavar="SECONDS",
    help="How long the device may be silent.",
)
@feed_options
@json_option
def harness(
    model: Path,
    tracks: Path,
    port: str | None,
    format_name: str,
    timeout_s: float,
    feed: Feed,
    as_json: bool,
    **settings: Any,
) -> None:
    """Replay a recording to a device, and check every answer.

    Resets the device; ASTERIX has no reset, so restart its service first.
    Exits with status 1 if an answer is missing, damaged or unlike this machine's.
    """
    import msgspec

    from trackalt_bridge.ports import LineSettings
    from trackalt_hardware.harness import run_harness

    report = run_harness(model, tracks, port, LineSettings(**settings), format_name, timeout_s, feed)
    click.echo(msgspec.json.encode(report) if as_json else report.summary())
    if not report.passed:
        if as_json:
            click.echo("\n".join(report.failures), err=True)
        raise SystemExit(1)


COMMANDS: list[click.Command] = [record, run, harness]
