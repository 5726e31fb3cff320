"""Arguments and options that several commands share."""

from pathlib import Path

import click

from trackalt_bridge.errors import InputError

PATH = click.Path(path_type=Path)

json_option = click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
truth_option = click.option("--truth", multiple=True, required=True, type=PATH, help="A truth log. May be repeated.")


def refuse_to_overwrite(output: Path | None, *inputs: Path) -> None:
    if output and output.is_file() and any(each.exists() and output.samefile(each) for each in inputs):
        raise InputError(f"{output} is also an input, and would be lost. Give another output.")
