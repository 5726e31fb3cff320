"""Arguments and options that several commands share."""

import functools
from collections.abc import Callable
from datetime import date
from pathlib import Path
from typing import Any

import click

from trackalt.cli.command import INPUT
from trackalt_bridge.datums import DATUMS
from trackalt_bridge.feed import ALTITUDES, RADAR, Feed
from trackalt_bridge.ports.names import FORMAT_NAMES, PARITIES, source_number

# Types of `run`'s options that name what one process holds. `flash` and `deploy` check them for the device.
PORT = click.types.StringParamType()
FOLDER = click.Path(path_type=Path, readable=False)


class RunOption(click.Option):
    """An option of `run` about which its type does not say enough.

    `held`: it takes what one process holds, as a port does. `local`: `flash` and `deploy` do not offer it.
    """

    def __init__(self, *args: Any, held: bool = False, local: bool = False, **others: Any) -> None:
        super().__init__(*args, **others)
        self.held, self.local = held, local


json_option = click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
truth_option = click.option(
    "--truth", multiple=True, type=INPUT, help="A truth log, unless one was recorded with the tracks. May be repeated."
)
truth_datum_option = click.option(
    "--truth-datum",
    type=click.Choice(DATUMS, case_sensitive=False),
    help="What the truth's altitudes are measured from, where the log does not say. pressure takes pressure altitude.",
)
altitude_option = click.option(
    "--altitude",
    type=click.Choice(ALTITUDES, case_sensitive=False),
    default=RADAR,
    help="What the tracks' altitude is. Civil trackers report pressure altitude.",
)
in_option = click.option(
    "--in",
    "in_name",
    type=PORT,
    required=True,
    metavar="PORT",
    help="A serial device, udp://ADDRESS:PORT, tcp://ADDRESS:PORT, or - for standard input. Settings follow a ?.",
)


def line_options(command: Callable[..., None]) -> Callable[..., None]:
    """The settings that every command with a port takes: `format_name`, and the fields of `LineSettings`."""
    options = [
        click.option(
            "--format",
            "format_name",
            type=click.Choice(FORMAT_NAMES["in"], case_sensitive=False),
            default="csv",
            help="What the line carries.",
        ),
        click.option("--baud", type=click.IntRange(min=1), default=115200, metavar="RATE", help="Bits per second."),
        click.option("--parity", type=click.Choice(PARITIES, case_sensitive=False), default="none"),
        click.option("--stop-bits", type=click.Choice([1, 2]), default=1),
        click.option(
            "--out-baud", type=click.IntRange(min=1), metavar="RATE", help="For a second port, if it differs."
        ),
    ]
    for option in reversed(options):
        command = option(command)
    return command


def _source_number(text: str) -> int:
    try:
        return source_number(text)
    except ValueError as cure:
        raise click.BadParameter(f"{text} is no tracker. {cure}") from None


def feed_options(command: Callable[..., None]) -> Callable[..., None]:
    """Adds --columns, --source and --date, and passes them to the command as `feed`."""

    @click.option(
        "--columns",
        type=INPUT,
        multiple=True,
        metavar="FILE.toml",
        help="Maps a vendor's column names and units to ours. May be repeated.",
    )
    @click.option(
        "--source", type=_source_number, metavar="SAC/SIC", help="The tracker to take, of several in ASTERIX."
    )
    @click.option(
        "--date",
        type=click.DateTime(["%Y-%m-%d"]),
        callback=lambda _context, _option, moment: moment and moment.date(),
        metavar="YYYY-MM-DD",
        help="The UTC date of the first record, where records have only the time of day.",
    )
    @functools.wraps(command)
    def with_feed(columns: tuple[Path, ...], source: int | None, date: date | None, **others: Any) -> None:
        column_map = None
        if columns:
            from trackalt_bridge.columns.map_file import load_column_map

            column_map = load_column_map(*columns)
        command(feed=Feed(source, date, column_map), **others)

    return with_feed
