"""What goes over a line, as several test files need to write and read it."""

import zlib

from trackalt_bridge.records import UPDATE, joined
from trackalt_bridge.wire.protocol import Reset


def checked(line):
    """A CSV line with its checksum."""
    return b"%s*%08x" % (line, zlib.crc32(line))


def decoded(decoder, *pieces):
    """The updates in a whole stream, and how many came before each reset."""
    chunks, resets = [], []
    for event in [*(event for piece in pieces for event in decoder.feed(piece)), *decoder.finish()]:
        if isinstance(event, Reset):
            resets.append(sum(map(len, chunks)))
        else:
            chunks.append(event)
    return joined(chunks, UPDATE), resets
