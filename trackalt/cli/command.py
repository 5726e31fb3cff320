"""What holds for every command: no option is dropped, no input is overwritten, and no file steers the terminal."""

import functools
from collections import Counter
from pathlib import Path

import click

from trackalt_bridge.errors import printable
from trackalt_bridge.overwriting import check_outputs

# A file or a folder that a command reads, and a file that it writes.
INPUT, OUTPUT = click.Path(path_type=Path), click.Path(path_type=Path)
# A path that the command looks after itself.
PATH = click.Path(path_type=Path)


class Command(click.Command):
    """Checks its arguments against each other before it runs."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        for option, count in Counter(self.make_parser(ctx).parse_args(list(args))[2]).items():
            if count > 1 and isinstance(option, click.Option) and not (option.multiple or option.is_flag):
                raise click.UsageError(f"{option.opts[-1]} is given {count} times, and takes one value. Keep one.", ctx)
        return super().parse_args(ctx, args)

    def invoke(self, ctx: click.Context) -> object:
        check_outputs((path for path in self._paths(ctx, OUTPUT) if path != Path("-")), self._paths(ctx, INPUT))
        return super().invoke(ctx)

    def _paths(self, ctx: click.Context, kind: click.Path) -> list[Path]:
        values = (ctx.params[param.name or ""] for param in self.params if param.type is kind)
        return [path for value in values for path in (value if isinstance(value, tuple) else [value]) if path]


command = functools.partial(click.command, cls=Command)


def show(text: str | bytes | Path, err: bool = False) -> None:
    click.echo(printable(text.decode() if isinstance(text, bytes) else str(text)), err=err)
