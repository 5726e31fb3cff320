"""The `trackalt` command: gathers the subcommands and turns errors into exit statuses."""

import logging
import os
import sys
from typing import Any, NoReturn

import click

from trackalt.cli import bench, data, demo, deploy, evaluate, flash, harness, line, models, record
from trackalt.cli.command import show
from trackalt_bridge.errors import InputError, printable

# What the train extra installs, by the names that are imported.
HOST_LIBRARIES = (
    *("jinja2", "keras", "matplotlib", "pandas", "pyarrow", "scipy", "sklearn", "tensorflow"),
    *("pymavlink", "pynmea2", "python_calamine", "pyulog", "threadpoolctl"),
)
# As a shell reports SIGPIPE. Status 0 would hide a failed check from `set -o pipefail`.
OUTPUT_CLOSED = 141


class _Log(logging.StreamHandler):
    def format(self, record: logging.LogRecord) -> str:
        return printable(super().format(record))


class _Commands(click.Group):
    """Notices a closed standard output before click does, whose status 1 would say that a check failed."""

    def invoke(self, ctx: click.Context) -> Any:
        try:
            super().invoke(ctx)
            if sys.stdout:
                sys.stdout.flush()
        except BrokenPipeError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # Python flushes once more as it exits
            sys.exit(OUTPUT_CLOSED)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "show_default": True})
@click.version_option(package_name="trackalt")
def cli() -> None:
    """Learn a multiradar tracker's altitude error, and correct it. Start with `trackalt demo`."""


for module in (demo, data, models, evaluate, record, line, flash, harness, deploy, bench):
    for command in module.COMMANDS:
        cli.add_command(command)


def _refuse(message: str) -> NoReturn:
    show(f"trackalt: {message}", err=True)
    sys.exit(2)


def _in_words(error: OSError) -> str:
    # A rename names its temporary file first, and the user's second.
    name, cause = error.filename2 or error.filename, error.strerror or str(error)
    return f"{name}: {cause}." if name else cause


def main() -> None:
    """Run a command. Exit status: 0 done, 1 a check failed, 2 wrong usage or unusable input."""
    log = logging.getLogger("trackalt")
    log.addHandler(_Log())
    log.setLevel(logging.INFO)
    log.propagate = False
    try:
        cli(prog_name="trackalt")
    except InputError as error:
        _refuse(str(error))
    except OSError as error:
        _refuse(_in_words(error))
    except ModuleNotFoundError as error:
        library = (error.name or "").partition(".")[0]
        if library not in HOST_LIBRARIES:
            raise
        _refuse(
            f"This command needs {library}, which is not installed. "
            'Install "trackalt[train]": in a checkout, run `pip install ".[train]"`.'
        )
