"""The command that prepares a device's card."""

from pathlib import Path
from typing import Any

import click

from trackalt.cli.command import INPUT, PATH, command, show
from trackalt.cli.device_settings import given_settings, run_options


@command(params=run_options(required=("--in", "--out")))
@click.argument("model", type=INPUT)
@click.argument("target", type=PATH)
@click.option("--python", metavar="VERSION", help="3.11 for bookworm, 3.13 for trixie, if the image does not show it.")
@click.option("--coral", type=PATH, metavar="LIBEDGETPU.deb", help="Run on a Coral USB Accelerator, with this driver.")
@click.option("--dry-run", is_flag=True, help="List the changes, and make none.")
def flash(model: Path, target: Path, python: str | None, coral: Path | None, dry_run: bool, **run_values: Any) -> None:
    """Prepare a Raspberry Pi's card to install and run a model.

    TARGET is a Raspberry Pi OS Lite (64-bit) .img file, or the folder where a card's bootfs is mounted.
    Use Raspberry Pi Imager first. The Pi needs no network.
    The options of `run` name the Pi's ports, such as /dev/ttyAMA0, and folders in its /var/lib/trackalt.
    """
    from trackalt_hardware.flash import card

    show(card.flash(model, target, given_settings(run_values), python, dry_run, coral).summary())


COMMANDS: list[click.Command] = [flash]
