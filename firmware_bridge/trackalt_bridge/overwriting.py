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
        if output.exists() and not (output.is_file() or output.is_dir()):  # /dev/null or a named pipe loses nothing
            continue
        target = output.resolve()  # as it is written: `new/../a.csv` is `a.csv`, though there is no `new`
        _require_writable(output, target)
        if target in written:
            raise InputError(f"{output} is named for two outputs. Give each its own file.")
        written.add(target)
        for path in inputs:
            if target.exists() and any(each.is_file() and target.samefile(each) for each in (path, *path.rglob("*"))):
                raise InputError(f"{output} is also an input, and would be lost. Give another output.")
            if any(folder.exists() and folder.samefile(path) for folder in target.parents):
                raise InputError(
                    f"{output} is in the input folder {path}, where it would be taken for a recording. "
                    "Give an output outside it."
                )


@contextmanager
def replacing_only_ours(folder: Path, paths: Sequence[Path]) -> Iterator[None]:
    """For files whose names we choose and a user's may share. The folder keeps the hashes of those that we wrote."""
    check_outputs(paths, [])
    ledger, paths = folder.resolve() / _LEDGER, [path.resolve() for path in paths]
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


def _require_writable(output: Path, target: Path) -> None:
    if target.is_dir():
        raise InputError(f"{output} is a folder. Give the name of a file to write.")
    nearest = next(parent for parent in target.parents if parent.exists())
    if not target.exists() and not (nearest.is_dir() and os.access(nearest, os.W_OK)):
        raise InputError(f"Nothing can be written under {nearest}. Give an output in a folder that you may write to.")
