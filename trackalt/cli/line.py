"""Commands that use a port."""

import click

COMMANDS: list[click.Command] = []
