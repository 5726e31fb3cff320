"""Show how far long work has come, on standard error: a bar on a terminal, and elsewhere a rare plain line."""

import logging
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import click

from trackalt_analysis.progress import WATCHER, Reach

log = logging.getLogger("trackalt")

LINE_EVERY_S = 30.0


def show_progress(bar: bool = True) -> None:
    """For the rest of the command. With no `bar`, a terminal gets plain lines too."""
    context = click.get_current_context()
    # An error may leave a step open within a generator, and its bar must go before the message comes.
    open_bars = context.with_resource(ExitStack())
    on_terminal = bar and sys.stderr is not None and sys.stderr.isatty()
    token = WATCHER.set((lambda title: _bar(title, open_bars)) if on_terminal else _lines)
    context.call_on_close(lambda: WATCHER.reset(token))


def time_left(elapsed_s: float, share: float) -> str:
    left_s = elapsed_s * (1 - share) / share
    return f"about {left_s / 60:.0f} min left" if left_s > 90 else f"about {left_s:.0f} s left"


@contextmanager
def _lines(title: str) -> Iterator[Reach]:
    said_s = started_s = time.monotonic()

    def reach(share: float) -> None:
        nonlocal said_s
        if (now_s := time.monotonic()) - said_s >= LINE_EVERY_S and 0 < share < 1:
            said_s = now_s
            log.info("%s: %.0f%%, %s.", title, 100 * share, time_left(now_s - started_s, share))

    yield reach


@contextmanager
def _bar(title: str, open_bars: ExitStack) -> Iterator[Reach]:
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TaskProgressColumn

    columns = "{task.description}", BarColumn(), TaskProgressColumn(), "{task.fields[left]}"
    console = Console(file=sys.stderr, soft_wrap=True)
    bar = Progress(*columns, console=console, transient=True, redirect_stdout=False, refresh_per_second=4)
    task, started_s = bar.add_task(title, total=None, left=""), time.monotonic()

    def reach(share: float) -> None:
        if share > 0:
            bar.update(task, total=1.0, completed=share, left=time_left(time.monotonic() - started_s, share))

    with open_bars.enter_context(ExitStack()) as stack:
        stack.enter_context(bar)
        # Standard error now prints above the bar, and the log must go through it.
        for handler in log.handlers:
            if isinstance(handler, logging.StreamHandler):
                stack.callback(handler.setStream, handler.stream)
                handler.setStream(sys.stderr)
        yield reach
