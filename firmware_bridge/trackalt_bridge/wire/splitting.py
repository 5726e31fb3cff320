"""Find the lines of a stream and the cells of a line, for the compiled parsers."""

import re
from collections.abc import Callable, Iterator

from trackalt_bridge.jit import compiled
from trackalt_bridge.wire.decimals import byte_at

# readsb's longest lines have about 1,500 bytes. This is less than BAD_BYTES, which so spoils its line.
MAX_LINE_BYTES = 4096
LINE_END = re.compile(rb"[\r\n]")

QUOTE, HASH, SPACE, TAB, _CR, _LF = b'"# \t\r\n'
LAST_ASCII = 0x7F
_STRIDE = 16


def lines_left(text: bytes, parse: Callable[[bytes, int], int]) -> Iterator[bytes]:
    """The whole lines that `parse` stops at, in their turn. It reads on from a place, and returns where it stopped.

    While it reads nothing, it is asked ever less often. So Python must read any line just as it does.
    """
    at, left_bytes, whole = 0, 0, whole_lines_end(text)
    while at < whole and (stop := parse(text, at)) < whole:
        end = LINE_END.search(text, stop if stop > at else min(stop + 4 * left_bytes, whole - 1))
        at = end.end() if end else whole
        left_bytes = at - stop
        yield from filter(None, text[stop:at].splitlines())


def whole_lines_end(text: bytes) -> int:
    end = text.rfind(b"\n") + 1
    return text.rfind(b"\r", end) + 1 or end


def unfinished_line(text: bytes) -> bytes:
    """One byte too many is enough to refuse an overlong line when its end comes."""
    start = whole_lines_end(text)
    return text[start : start + MAX_LINE_BYTES + 1]


@compiled
def _least_byte(text: bytes, start: int) -> int:
    """Of a stride, which the processor looks at all at once."""
    least = byte_at(text, start)
    for offset in range(_STRIDE):
        least = min(least, byte_at(text, start + offset))
    return least


@compiled
def line_end(text: bytes, start: int) -> int:
    """Negative if the line is unfinished or too long, or has a control character other than a tab."""
    at = start
    while at + _STRIDE <= len(text) and _least_byte(text, at) >= SPACE:
        at += _STRIDE
    while at < len(text) and (byte_at(text, at) >= SPACE or byte_at(text, at) == TAB):
        at += 1
    return at if at < len(text) and text[at] in (_LF, _CR) and at - start <= MAX_LINE_BYTES else -1


@compiled
def after_blanks(text: bytes, at: int, end: int, blank: int) -> int:
    """Here and below, `blank` counts as a space."""
    while at < end and (byte_at(text, at) == SPACE or byte_at(text, at) == blank):
        at += 1
    return at


@compiled
def trimmed(text: bytes, start: int, end: int, blank: int) -> tuple[int, int]:
    start = after_blanks(text, start, end, blank)
    while end > start and (byte_at(text, end - 1) == SPACE or byte_at(text, end - 1) == blank):
        end -= 1
    return start, end


@compiled
def find_cell(text: bytes, at: int, end: int, delimiter: int, blank: int) -> tuple[int, int, bool, int]:
    """A cell's start and end, whether it was in quotes, and where its delimiter is (-1 if the quotes are broken)."""
    start = at = after_blanks(text, at, end, blank)
    if at == end or byte_at(text, at) != QUOTE:
        while at < end and byte_at(text, at) != delimiter:
            at += 1
        return start, trimmed(text, start, at, blank)[1], False, at
    at += 1
    while at < end:
        if byte_at(text, at) != QUOTE:
            at += 1
        elif at + 1 < end and text[at + 1] == QUOTE:
            at += 2
        else:
            after = after_blanks(text, at + 1, end, blank)
            return start + 1, at, True, after if after == end or text[after] == delimiter else -1
    return start, end, True, -1
