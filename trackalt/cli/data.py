"""Commands for recordings."""

import click

COMMANDS: list[click.Command] = []
