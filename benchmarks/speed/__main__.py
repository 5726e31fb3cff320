"""Measure, print the tables, and put each between its markers in benchmarks/README.md."""

from pathlib import Path

import click

from benchmarks.speed.setting import Setting, default_model
from benchmarks.speed.tables import TABLES, Rows
from trackalt.cli.command import PATH
from trackalt_bridge.atomic import replacing
from trackalt_bridge.errors import InputError
from trackalt_hardware.bench.board import hardware

ROOT = Path(__file__).parents[2]


def markdown(rows: Rows) -> str:
    header, *body = rows
    return "\n".join(f"| {' | '.join(row)} |" for row in (header, ["---"] * len(header), *body))


def rewrite(page: Path, name: str, text: str) -> None:
    start, end = f"<!-- {name} -->\n", f"<!-- /{name} -->\n"
    before, _, rest = page.read_text(encoding="utf-8").partition(start)
    _, found, after = rest.partition(end)
    if not found:
        raise InputError(f"{page} lacks the lines {start.strip()} and {end.strip()}. Put them where the table belongs.")
    with replacing(page) as file:
        file.write(f"{before}{start}{text}\n{end}{after}".encode())


@click.command(context_settings={"show_default": True})
@click.option("--model", type=PATH, help="A model of the simulated site with seed 1. By default one is trained.")
@click.option("--only", multiple=True, type=click.Choice(list(TABLES)), help="A table to measure. May be repeated.")
@click.option(
    "--scale",
    type=click.FloatRange(0, 1, min_open=True),
    default=1.0,
    help="Shorten the streams, for a trial. The page is then left as it is.",
)
@click.option("--work", type=PATH, default=ROOT / "build/bench", help="Keeps the model and the peers' files.")
def main(model: Path | None, only: tuple[str, ...], scale: float, work: Path) -> None:
    """Time trackalt beside its peers. Run it on a quiet machine."""
    try:
        work.mkdir(parents=True, exist_ok=True)
        setting = Setting(model or default_model(work), work, scale)
        for name in only or TABLES:
            text = f"{TABLES[name].__doc__} Measured on {hardware()}.\n\n{markdown(TABLES[name](setting))}"
            click.echo(f"{text}\n")
            if scale == 1:
                rewrite(ROOT / "benchmarks/README.md", name, text)
    except (InputError, OSError) as error:
        raise click.ClickException(str(error)) from error


if __name__ == "__main__":
    main()
