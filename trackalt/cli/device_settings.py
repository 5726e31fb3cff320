"""Gives `flash` and `deploy` the options that `run` declares, and turns their values into a device's settings."""

import copy
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click
from click.core import ParameterSource

from trackalt.cli.command import INPUT, OUTPUT
from trackalt.cli.line import run
from trackalt.cli.options import FOLDER, PORT, RunOption

if TYPE_CHECKING:
    from trackalt_hardware.run_settings import RunSettings

OPTIONS = [
    option
    for option in run.params
    if isinstance(option, click.Option) and not (isinstance(option, RunOption) and option.local)
]


def run_options(required: tuple[str, ...] = (), show_default: bool = True) -> list[click.Parameter]:
    """Copies for another command."""
    copies = [copy.copy(option) for option in OPTIONS]
    for option in copies:
        option.required, option.show_default = option.opts[-1] in required, show_default
        if option.required:  # a default would count as given
            option.default, option.show_default = click.Option(option.opts).default, False
    return list(copies)


def given_settings(values: dict[str, Any]) -> "RunSettings":
    """The options that the user typed, as `run` is to get them on the device."""
    from trackalt_bridge.columns.map_file import load_column_map
    from trackalt_hardware.run_settings import RunSettings, writable_path

    if values["columns"]:
        load_column_map(*values["columns"])  # refuses a bad map here, where the user can see it
    options: dict[str, list[str]] = {}
    files: dict[str, Path] = {}
    for option in OPTIONS:
        name, key = option.opts[-1], option.name or ""
        if click.get_current_context().get_parameter_source(key) is not ParameterSource.COMMANDLINE:
            continue
        given = [] if option.is_flag else values[key] if option.multiple else [values[key]]
        if option.type is INPUT:
            copies = {
                f"trackalt{name[1:]}{f'-{at + 1}' if at else ''}{path.suffix}": path for at, path in enumerate(given)
            }
            files |= copies
            given = list(copies)
        elif option.type in (FOLDER, OUTPUT):
            given = [writable_path(path) for path in given]
        options[name] = [str(value) for value in given]
    return RunSettings(options, files, tuple(option.opts[-1] for option in OPTIONS if option.type is PORT))
