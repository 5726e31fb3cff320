"""The command that prepares a device's card."""

from pathlib import Path
from typing import Any

import click

from trackalt.cli.command import INPUT, PATH, command, show
from trackalt.cli.options import feed_options, line_options
from trackalt_bridge.feed import Feed


@command()
@click.argument("model", type=INPUT)
@click.argument("target", type=PATH)
@click.option(
    "--in",
    "in_name",
    required=True,
    metavar="PORT",
    help="The Pi's port: /dev/ttyAMA0, another, or udp://ADDRESS:PORT.",
)
@click.option("--out", "out_name", required=True, metavar="PORT", help="Where answers go. May be the same as --in.")
@line_options
@feed_options
@click.option("--python", metavar="VERSION", help="3.11 for bookworm, 3.13 for trixie, if the image does not show it.")
@click.option("--coral", type=PATH, metavar="LIBEDGETPU.deb", help="Run on a Coral USB Accelerator, with this driver.")
@click.option("--dry-run", is_flag=True, help="List the changes, and make none.")
def flash(
    model: Path,
    target: Path,
    in_name: str,
    out_name: str,
    format_name: str,
    feed: Feed,
    python: str | None,
    coral: Path | None,
    dry_run: bool,
    **line: Any,
) -> None:
    """Prepare a Raspberry Pi's card to install and run a model.

    TARGET is a Raspberry Pi OS Lite (64-bit) .img file, or the folder where a card's bootfs is mounted.
    Use Raspberry Pi Imager first. The Pi needs no network.
    """
    from trackalt_bridge.ports.serial import LineSettings
    from trackalt_hardware.flash import card as flashing

    columns = click.get_current_context().params["columns"]
    settings = flashing.RunSettings(in_name, out_name, format_name, LineSettings(**line), feed, columns, coral)
    show(flashing.flash(model, target, settings, python, dry_run).summary())


COMMANDS: list[click.Command] = [flash]
