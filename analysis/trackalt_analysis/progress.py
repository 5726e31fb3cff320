"""Say how far long work has come, to whoever watches. By default nobody does."""

from collections.abc import Callable, Collection, Iterator
from contextlib import AbstractContextManager, nullcontext
from contextvars import ContextVar
from typing import TypeAlias, TypeVar

Item = TypeVar("Item")
# Takes the share of a step that is done.
Reach: TypeAlias = Callable[[float], None]
Watcher: TypeAlias = Callable[[str], AbstractContextManager[Reach]]


def unwatched(share: float) -> None:
    """For work that is no step of its own."""


WATCHER: ContextVar[Watcher | None] = ContextVar("watcher", default=None)


def step(title: str) -> AbstractContextManager[Reach]:
    watcher = WATCHER.get()
    return watcher(title) if watcher else nullcontext(unwatched)


def part_of(reach: Reach, start: float, end: float) -> Reach:
    """For work that takes a step from one share to another."""
    return lambda share: reach(start + share * (end - start))


def each_of(title: str, items: Collection[Item]) -> Iterator[Item]:
    """A step in which every item takes about as long."""
    with step(title) as reach:
        for done, item in enumerate(items, 1):
            yield item
            reach(done / len(items))
