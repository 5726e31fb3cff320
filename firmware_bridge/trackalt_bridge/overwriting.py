"""Refuse, before any work, an output that would destroy a user's file or cannot be written."""

import hashlib
import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from trackalt_bridge.atomic import replacing
from trackalt_bridge.errors import InputError

# Readers pass over hidden files.
_LEDGER = ".trackalt-made"


def check_outputs(outputs: Iterable[Path], inputs: Iterable[Path]) -> None:
    """No output may be an input or another output, by any name or link, nor lie in an input folder."""
    inputs, written = [path for path in inputs if path.exists()], set()
    for output in outputs:
        _require_writable(output)
        if output.exists() and not output.is_file():  # /dev/null or a named pipe loses nothing
            continue
        if output.resolve() in written:
            raise InputError(f"{output} is named for two outputs. Give each its own file.")
        written.add(output.resolve())
        for path in inputs:
            if output.exists() and any(each.is_file() and output.samefile(each) for each in (path, *path.rglob("*"))):
                raise InputError(f"{output} is also an input, and would be lost. Give another output.")
            if any(folder.exists() and folder.samefile(path) for folder in output.resolve().parents):
                raise InputError(
                    f"{output} is in the input folder {path}, where it would be taken for a recording. "
                    "Give an output outside it."
                )


@contextmanager
def replacing_only_ours(folder: Path, paths: Sequence[Path]) -> Iterator[None]:
    """For files whose names we choose and a user's may share. The folder keeps the hashes of those that we wrote."""
    check_outputs(paths, [])
    ledger = folder / _LEDGER
    ours = set(ledger.read_bytes().split()) if ledger.is_file() else set()
    for path in paths:
        if path.is_file() and _hash(path) not in ours:
            raise InputError(
                f"{path} would be lost: this command did not write it, or it has been changed since. "
                "Give another folder, or remove the file."
            )
    try:
        yield
    finally:
        if made := {_hash(path) for path in paths if path.is_file()} - ours:
            with replacing(ledger) as file:
                file.write(b"".join(digest + b"\n" for digest in sorted(ours | made)))


def _hash(path: Path) -> bytes:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest().encode()


def _require_writable(path: Path) -> None:
    nearest = next(parent for parent in path.absolute().parents if parent.exists())
    if path.is_dir():
        raise InputError(f"{path} is a folder. Give the name of a file to write.")
    if not path.exists() and not (nearest.is_dir() and os.access(nearest, os.W_OK)):
        raise InputError(f"Nothing can be written under {nearest}. Give an output in a folder that you may write to.")
