"""The `trackalt` command: gathers the subcommands and turns errors into exit statuses."""

import logging
import sys

import click

from trackalt.cli import bench, data, demo, deploy, flash, harness, line, models
from trackalt_bridge.errors import InputError


@click.group(context_settings={"help_option_names": ["-h", "--help"], "show_default": True})
@click.version_option(package_name="trackalt")
def cli() -> None:
    """Learn a multiradar tracker's altitude error, and correct it. Start with `trackalt demo`."""


for module in (demo, data, models, line, flash, harness, deploy, bench):
    for command in module.COMMANDS:
        cli.add_command(command)


def main() -> None:
    """Run a command. Exit status: 0 done, 1 a check failed, 2 wrong usage or unusable input."""
    log = logging.getLogger("trackalt")
    log.addHandler(logging.StreamHandler())
    log.setLevel(logging.INFO)
    log.propagate = False
    try:
        cli(prog_name="trackalt")
    except (InputError, OSError) as error:
        click.echo(f"trackalt: {error}", err=True)
        sys.exit(2)
