"""Read the sheets of a workbook (xlsx, xlsb, xls or ods) as one table."""

import functools
import importlib.util
import io
import json
import logging
import re
import signal
import subprocess
import sys
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext, suppress
from pathlib import Path

from trackalt_analysis.readers.files import Head
from trackalt_analysis.readers.tables import sheet_export
from trackalt_analysis.readers.tables.cells import Rows, Table, Wanted
from trackalt_analysis.readers.tables.text import TextTable
from trackalt_analysis.readers.tally import Tally
from trackalt_bridge.errors import InputError

log = logging.getLogger("trackalt")

# About half a million rows of a dozen columns.
MAX_UNPACKED_BYTES = 1 << 28
# Microsoft's compound file: an xls, or any workbook with a password.
_COMPOUND_MAGIC = b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1"
_OPEN_SPREADSHEET = b"application/vnd.oasis.opendocument.spreadsheet"


def is_workbook(head: Head) -> bool:
    if "mimetype" not in head.members:
        return head.stored.startswith(_COMPOUND_MAGIC) or any(name.startswith("xl/workbook.") for name in head.members)
    with suppress(zipfile.BadZipFile, zlib.error, RuntimeError, EOFError), zipfile.ZipFile(head.path) as archive:
        return archive.open("mimetype").read(len(_OPEN_SPREADSHEET)) == _OPEN_SPREADSHEET
    return False


def open_workbook(path: Path, wanted: Wanted) -> AbstractContextManager[Table]:
    return nullcontext(Workbook(path, wanted._replace(layout=None)))


class Workbook(Table):
    """Every sheet whose columns fit, in their order.

    With no such sheet, it is the one that looks most like a table, so that a message can say what it lacks.
    """

    def __init__(self, path: Path, wanted: Wanted) -> None:
        self.path, status = path, path.stat()
        texts = {name: text for name, text in _sheets(path, status.st_mtime_ns, status.st_size).items() if text.strip()}
        if not texts:
            raise InputError(f"{path} is a workbook whose visible sheets are empty. Export it again.")
        self._all = {
            name: TextTable(path, io.StringIO(text, None), wanted, f'sheet "{name}", row')
            for name, text in texts.items()
        }
        fitting = [name for name, table in self._all.items() if wanted.fits(table.names)]
        self._fits = bool(fitting)
        self._chosen = fitting or [max(texts, key=lambda name: len(texts[name]))]
        first = self._all[self._chosen[0]]
        self.titles, self.names, self.first_row = first.titles, first.names, first.first_row

    def rows(self, numbers: Sequence[str], texts: Sequence[str], tally: Tally, typed: bool = False) -> Iterator[Rows]:
        for name in self._chosen:
            if any(self._all[name].names.count(used) != self.names.count(used) for used in (*numbers, *texts)):
                raise InputError(
                    f'{self.path}: the sheets "{self._chosen[0]}" and "{name}" have different columns. '
                    "Hide one of them, or save each as a file of its own."
                )
        if self._fits and len(self._all) > 1:
            left_out = ", ".join(name for name in self._all if name not in self._chosen) or "none"
            log.warning("%s: reading the sheets %s. Left out: %s.", self.path, ", ".join(self._chosen), left_out)
        found = False
        for name in self._chosen:
            if self._all[name].has_rows or (name == self._chosen[-1] and not found):
                found = True
                yield from self._all[name].rows(numbers, texts, tally, typed)


# A file is opened once to tell its kind and once to read it.
@functools.lru_cache(maxsize=1)
def _sheets(path: Path, changed_ns: int, size: int) -> dict[str, str]:
    if not importlib.util.find_spec("python_calamine"):
        raise InputError(f"{path} is a workbook. Install trackalt[train] to read it, or save its sheet as CSV.")
    too_large = InputError(
        f"{path} is too large a workbook: the limits are {MAX_UNPACKED_BYTES >> 20} MB unpacked, and "
        f"{sheet_export.MAX_CELLS:,} cells with the empty ones between. Save its sheet as CSV."
    )
    with suppress(zipfile.BadZipFile, ValueError, NotImplementedError), zipfile.ZipFile(path) as archive:
        size = sum(entry.file_size for entry in archive.infolist())
    if size > MAX_UNPACKED_BYTES:
        raise too_large
    done = subprocess.run([sys.executable, "-P", sheet_export.__file__, path], capture_output=True, check=False)
    if done.returncode == -signal.SIGABRT or re.search(rb"MemoryError|limit exceeded", done.stderr):
        raise too_large
    if done.returncode:
        raise InputError(
            f"{path} cannot be read as a workbook: it has a password, is damaged, or is another Office document. "
            "Copy it again, or save its sheet as CSV."
        )
    return json.loads(done.stdout)
