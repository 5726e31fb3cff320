"""Commands that make and apply models."""

import click

COMMANDS: list[click.Command] = []
