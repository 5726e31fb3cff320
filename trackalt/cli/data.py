"""Commands for recordings."""

import dataclasses
import shlex
from pathlib import Path

import click

from trackalt.cli.command import INPUT, command, show
from trackalt.cli.options import altitude_option, feed_options, json_option, truth_datum_option
from trackalt.cli.progress import show_progress
from trackalt_bridge.feed import PRESSURE, Feed


@command()
@click.argument("file", type=INPUT)
@feed_options
@altitude_option
@truth_datum_option
@json_option
def inspect(file: Path, feed: Feed, altitude: str, truth_datum: str | None, as_json: bool) -> None:
    """Say what a recording, a truth log, a radar file or a model holds."""
    import msgspec

    from trackalt_analysis.readers.files import is_model

    if is_model(file):
        from trackalt_edge.model.file import load_model

        manifest = load_model(file).manifest
        show(msgspec.json.encode(manifest) if as_json else manifest.describe())
    else:
        from trackalt_analysis.inspection import inspect_file

        show_progress()
        inspection = inspect_file(file, dataclasses.replace(feed, altitude=altitude), truth_datum)
        show(msgspec.json.encode(inspection) if as_json else inspection.describe())


@command()
@click.option(
    "-o", "--output", required=True, type=click.Path(file_okay=False, path_type=Path), help="The folder to write to."
)
@click.option("--seed", default=0, type=click.IntRange(min=0), help="The same seed gives the same files.")
@click.option("--hours", default=6.0, type=click.FloatRange(0, 240, min_open=True), help="Hours of traffic.")
@click.option(
    "--mishaps", is_flag=True, help="Also write the test day with each mishap: a dive, feet, a front and more."
)
@altitude_option
def simulate(output: Path, seed: int, hours: float, mishaps: bool, altitude: str) -> None:
    """Make up a site: radars, tracks and a truth log."""
    from trackalt_analysis.simulator import simulate_site
    from trackalt_analysis.simulator.mishaps import MISHAPS

    paths = simulate_site(output, seed, hours, MISHAPS if mishaps else (), altitude)
    for path in paths:
        show(path)
    tracks, truth, radars = (
        str(next(path for path in paths if path.name.startswith(stem)))
        for stem in ("train-tracks", "train-truth", "radars")
    )
    site = ["--altitude", altitude] if altitude == PRESSURE else ["--radars", radars]
    train = ["trackalt", "train", tracks, "--truth", truth, *site, "-o", str(output / "run")]
    show(f"Next: {shlex.join(train)}", err=True)


COMMANDS: list[click.Command] = [inspect, simulate]
