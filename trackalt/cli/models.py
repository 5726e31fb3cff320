"""Commands that make and apply models."""

import dataclasses
import re
import sys
from contextlib import ExitStack
from pathlib import Path

import click
import msgspec

from trackalt import api
from trackalt.cli.command import INPUT, OUTPUT, PATH, command, show
from trackalt.cli.options import altitude_option, feed_options, json_option, truth_datum_option, truth_option
from trackalt.cli.progress import show_progress
from trackalt_bridge.feed import Feed
from trackalt_bridge.overwriting import check_outputs
from trackalt_bridge.ports.names import STANDARD_STREAM, PortName


@command()
@click.argument("tracks", nargs=-1, required=True, type=INPUT)
@truth_option
@truth_datum_option
@feed_options
@altitude_option
@click.option("--radars", type=INPUT, help="Radar positions. Without them, they are estimated from the data.")
@click.option("-o", "--output", "run", required=True, type=PATH, metavar="RUN", help="The folder to write.")
@click.option("--config", type=INPUT, help="A TOML file of training settings.")
@click.option(
    "--preset", type=click.Choice(["default", "plain"]), default="default", help="plain has no physics stage."
)
@click.option("--seed", type=click.IntRange(0, 2**32 - 1), default=0, help="Fixes the result.")
@click.option(
    "--odd-truth",
    type=click.Choice(["stop", "drop", "keep"]),
    default="stop",
    help="What to do with files or nights whose truth is grossly apart from the rest. A few odd flights are dropped.",
)
@json_option
def train(
    tracks: tuple[Path, ...],
    truth: tuple[Path, ...],
    radars: Path | None,
    run: Path,
    config: Path | None,
    preset: str,
    seed: int,
    feed: Feed,
    truth_datum: str | None,
    odd_truth: str,
    altitude: str,
    as_json: bool,
) -> None:
    """Learn a site's altitude error from TRACKS (files, or folders of them) and a truth log."""
    show_progress()
    training = api.train(
        tracks, truth or None, run, radars, config, preset, seed, feed, truth_datum, odd_truth, altitude=altitude
    )
    done = f"Wrote {run}. Next: trackalt convert {run} -o site.trackalt"
    show(msgspec.json.encode(training) if as_json else done)


@command()
@click.argument("run", type=PATH)
@click.option("-o", "--output", "model", required=True, type=OUTPUT, metavar="MODEL", help="The model file to write.")
@click.option(
    "--stages",
    type=click.Choice(["none", "constant", "physics", "physics+cnn-lstm", "cnn-lstm"]),
    help="What makes the correction. By default, the simplest that held-out flights cannot fault.",
)
@click.option("--coral", is_flag=True, help="Also compile for a Coral. This needs edgetpu_compiler.")
@json_option
def convert(run: Path, model: Path, stages: str | None, coral: bool, as_json: bool) -> None:
    """Make an int8 model file from a training RUN."""
    show_progress()
    manifest = api.convert(run, model, stages, coral)
    show(msgspec.json.encode(manifest) if as_json else f"{manifest.describe()}\nWrote {model}.")


@command()
@click.argument("model", type=INPUT)
@click.argument("tracks", type=INPUT)
@click.option(
    "-o",
    "--output",
    "outputs",
    multiple=True,
    metavar="FILE",
    help="The CSV file to write, or 'FILE?format=cot' and so on. May be repeated. By default, standard output.",
)
@click.option(
    "--status", type=OUTPUT, metavar="FILE.json", help="Also write the last status, with every warning on the way."
)
@click.option(
    "--live-truth", multiple=True, type=INPUT, help="A truth log to hear as `run --truth` would. May be repeated."
)
@feed_options
def correct(
    model: Path, tracks: Path, outputs: tuple[str, ...], status: Path | None, live_truth: tuple[Path, ...], feed: Feed
) -> None:
    """Answer every update in TRACKS, as the device would."""
    from trackalt_analysis import replay
    from trackalt_bridge.atomic import replacing
    from trackalt_edge.model.file import load_model

    names = [_output_name(text) for text in outputs or [STANDARD_STREAM]]
    paths = [Path(name.address) for name in names if name.address != STANDARD_STREAM]
    if len(names) > len(paths) + 1:
        raise click.UsageError("Only one output can go to standard output.")
    check_outputs(
        [*paths, *filter(None, [status])], [model, tracks, *live_truth, *click.get_current_context().params["columns"]]
    )
    loaded = load_model(model)
    show_progress(bar=len(names) == len(paths) or not sys.stdout.isatty())  # a bar would mix with the answers
    with ExitStack() as stack:
        files = [
            sys.stdout.buffer if name.address == STANDARD_STREAM else stack.enter_context(replacing(Path(name.address)))
            for name in names
        ]
        last_status = replay.correct(loaded, tracks, list(zip(names, files, strict=True)), feed, live_truth)
    if status:
        with replacing(status) as file:
            file.write(msgspec.json.format(msgspec.json.encode(last_status)) + b"\n")


def _output_name(text: str) -> PortName:
    """A file's name may hold a `?` of its own, so its settings start only at one that a setting follows."""
    path, *settings = re.split(r"\?(?=(?:format|source|geoid)=)", text, maxsplit=1)
    return dataclasses.replace(PortName.parse("?".join([STANDARD_STREAM, *settings]), "out"), address=path)


COMMANDS = [train, convert, correct]
