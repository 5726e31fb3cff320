"""Find the other processes that have a device open, as far as /proc shows them."""

import os
from contextlib import suppress
from pathlib import Path


def holders_of(device: Path) -> list[str]:
    """Such as `minicom (process 412)`. The maker of a pseudo-terminal holds it too, and is left out."""
    holders = []
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):  # it has ended, or is another user's
            files = _open_files(process)
            if device in files and int(process.name) != os.getpid() and all(file.name != "ptmx" for file in files):
                name = (process / "comm").read_text(errors="replace").strip()
                holders.append(f"{name} (process {process.name})")
    return holders


def _open_files(process: Path) -> set[Path]:
    files = set()
    for link in (process / "fd").iterdir():
        with suppress(FileNotFoundError):
            files.add(link.readlink())
    return files
