"""The command that measures the machine it runs on."""

import json
from pathlib import Path

import click

from trackalt.cli.command import INPUT, command, show
from trackalt.cli.options import json_option


@command()
@click.argument("model", type=INPUT)
@click.option("--updates", type=click.IntRange(1, 10**6), default=20_000, metavar="COUNT", help="In each of five runs.")
@json_option
def bench(model: Path, updates: int, as_json: bool) -> None:
    """Measure how fast this machine answers with MODEL. It needs no port and no recording."""
    from trackalt_hardware.bench.board import measure_board

    speed = measure_board(model, updates)
    show(json.dumps(speed._asdict()) if as_json else speed.describe())


COMMANDS = [bench]
