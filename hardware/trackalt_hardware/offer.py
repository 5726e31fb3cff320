"""The device's side of `fetch`: offer each recording in a folder. It only reads.

The host sends this file as the program to run, so that `fetch` works whatever the age of the card's agent. It may
therefore import only the standard library. For each file it says its size and first bytes, and then obeys lines:
`hash N` gives the SHA-256 of the first N bytes, `send N` gives the bytes from N on, and `next` goes on.
"""

import hashlib
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

BEGIN, END = b"trackalt offers", b"end"
# These hold the header and the first entry's arrival time, which tell one recording from another. A shorter file
# holds no update.
HEAD_BYTES = 64
_PIECE_BYTES = 2**20


def pieces(file: BinaryIO, count: int) -> Iterator[bytes]:
    """The next `count` bytes."""
    while count:
        if not (piece := file.read(min(count, _PIECE_BYTES))):
            raise EOFError("a recording ended early")
        count -= len(piece)
        yield piece


def hash_of_first(file: BinaryIO, count: int) -> bytes:
    digest = hashlib.sha256()
    file.seek(0)
    for piece in pieces(file, count):
        digest.update(piece)
    return digest.hexdigest().encode()


def _say(line: bytes) -> None:
    sys.stdout.buffer.write(line + b"\n")
    sys.stdout.buffer.flush()


def _offer(file: BinaryIO) -> None:
    """An open file stays readable if it is rotated away. What it gains from now on is left for the next fetch."""
    head, size = file.read(HEAD_BYTES), file.seek(0, 2)
    if len(head) < HEAD_BYTES:
        return
    _say(b"%d %s" % (size, head.hex().encode()))
    while (request := sys.stdin.readline().split()) != ["next"]:
        if not request:
            raise EOFError("the host has gone")
        if request[0] == "hash":
            _say(hash_of_first(file, int(request[1])))
        else:
            sys.stdout.buffer.writelines(pieces(file, size - file.seek(int(request[1]))))
            sys.stdout.buffer.flush()


def _offer_all(folder: Path) -> None:
    _say(b"\n" + BEGIN)  # a login script may have printed before us
    # Oldest first, since those are the next to be rotated away.
    for path in sorted(folder.iterdir()) if folder.exists() else ():
        try:
            if path.is_file():
                with path.open("rb") as file:
                    _offer(file)
        except FileNotFoundError:
            continue
    _say(END)


if __name__ == "__main__":
    try:
        _offer_all(Path(sys.argv[1]))
    except (OSError, EOFError) as error:
        sys.exit(f"trackalt: on the device, {error}")
