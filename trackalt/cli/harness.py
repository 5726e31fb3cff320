"""The acceptance test of a device."""

import dataclasses
import math
from contextlib import suppress
from pathlib import Path
from typing import Any

import click

from trackalt.cli.command import INPUT, OUTPUT, command, show
from trackalt.cli.options import feed_options, json_option, line_options, truth_datum_option
from trackalt_bridge.atomic import replacing


def _pace(text: str) -> float | None:
    word = text.strip().lower()
    if word in (named := {"line": None, "recorded": 1.0}):
        return named[word]
    with suppress(ValueError):
        if 0 < (multiple := float(word.removesuffix("x"))) < math.inf:
            return multiple
    raise click.BadParameter(f"{text} is no pace. Give line, recorded, or a multiple of that such as 10 or 0.5.")


@command()
@click.argument("model", type=INPUT)
@click.argument("tracks", type=INPUT)
@click.option("--port", metavar="PORT", help="Where the device reads. Without it, tests a `run` on this machine.")
@click.option("--answers", metavar="PORT", help="Where it answers, if not on --port: serial or udp://ADDRESS:PORT.")
@line_options
@click.option(
    "--pace",
    type=_pace,
    default="line",
    metavar="PACE",
    help="line (as fast as answers return), recorded, or a multiple of that such as 10.",
)
@click.option("--exact", is_flag=True, help="Allow nothing for another runtime's rounding.")
@click.option("--faults", is_flag=True, help="Also send damaged records, which the device must skip and count.")
@click.option(
    "--timeout",
    "timeout_s",
    type=click.FloatRange(min=0, min_open=True),
    default=10.0,
    metavar="SECONDS",
    help="How long the device may be silent.",
)
@click.option("--truth", multiple=True, type=INPUT, help="Also score the answers on a truth log. May be repeated.")
@truth_datum_option
@click.option("--live-truth", multiple=True, type=INPUT, help="A truth log to send to the device. May be repeated.")
@click.option("--truth-port", metavar="PORT", help="With --port: where the device's --truth reads CSV, serial or UDP.")
@feed_options
@json_option
@click.option("-o", "--output", type=OUTPUT, metavar="FILE.json", help="Write the report as JSON.")
@click.option("--junit", type=OUTPUT, metavar="FILE.xml", help="Write the report as JUnit XML.")
@click.option("--transcript", type=OUTPUT, metavar="FILE", help="Write every record sent and received, with its time.")
def harness(model: Path, tracks: Path, as_json: bool, output: Path | None, junit: Path | None, **settings: Any) -> None:
    """Replay a recording to a device, and check every answer.

    Resets the device; ASTERIX and UDP input have no reset, so restart its service first.
    Exits with status 1 if an answer is missing, damaged or unlike this machine's.
    """
    import msgspec

    from trackalt_bridge.ports.serial import LineSettings
    from trackalt_hardware.harness.trial import HarnessSettings, run_harness

    line = LineSettings(**{field.name: settings.pop(field.name) for field in dataclasses.fields(LineSettings)})
    report = run_harness(model, tracks, HarnessSettings(line=line, report_on_interrupt=True, **settings))
    as_object = msgspec.json.encode(report)
    show(as_object if as_json else report.summary())
    for path, content in ((output, as_object + b"\n"), (junit, report.junit_xml(f"{tracks.name} to {model.name}"))):
        if path:
            with replacing(path) as file:
                file.write(content)
    if not report.passed:
        if as_json:
            show("\n".join(report.failures), err=True)
        raise SystemExit(1)


COMMANDS: list[click.Command] = [harness]
