"""The acceptance test of a device."""

from pathlib import Path
from typing import Any

import click

from trackalt.cli.options import PATH, feed_options, json_option, line_options
from trackalt_bridge.feed import Feed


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


COMMANDS: list[click.Command] = [harness]
