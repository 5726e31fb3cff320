"""Open a delimited text table, find its header, and parse it block by block."""

import io
import logging
import re
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TextIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from trackalt_analysis.readers.files import open_bytes
from trackalt_analysis.readers.tables.cells import Rows, Table, Wanted
from trackalt_analysis.readers.tally import Tally
from trackalt_bridge.columns.column_map import LineLayout
from trackalt_bridge.columns.spellings import DECIMAL_COMMA, DELIMITERS, split_cells, split_names
from trackalt_bridge.errors import InputError
from trackalt_bridge.values import ABSENT

log = logging.getLogger("trackalt")

BLOCK_CHARS = 1 << 21
# Also the most that csv.reader takes in one field.
MAX_LINE_CHARS = 1 << 17
# The header is looked for this far down, and the number format in as many rows.
HEAD_LINES = 100
WRONG_WIDTH = "more or fewer fields than the header"
CUT_SHORT = "last row may be cut short (end it with a line break if it is whole)"


@contextmanager
def open_text_table(path: Path, wanted: Wanted) -> Iterator[Table]:
    """The table whose header is the first line with the most of the wanted names."""
    with open_bytes(path) as content, io.TextIOWrapper(content, encoding="utf-8-sig", errors="replace") as text:
        yield TextTable(path, text, wanted)


class TextTable(Table):
    def __init__(self, path: Path, text: TextIO, wanted: Wanted, place: str = "line") -> None:
        numeric, textual, _, layout = wanted
        self.path, self._place = path, place
        self._text = text
        head, known = self._read_head(), {*numeric, *textual}

        def likeness(candidate: tuple[int, str]) -> tuple[int, int]:
            names = split_names(head[candidate[0]], candidate[1])
            matches = len(set(names).intersection(known))
            # One match may be a title's word. A vendor's header is then the line with the most different words.
            return (matches, 0) if matches > 1 else (0, len({name for name in names if name[:1].isalpha()}) + matches)

        at, self._delimiter = max(((at, mark) for at in range(len(head)) for mark in DELIMITERS), key=likeness)
        self._header = head[at]
        headless = known.isdisjoint(split_names(self._header, self._delimiter))
        if layout and headless and any(len(split_cells(line, layout.delimiter)) == len(layout.names) for line in head):
            at, self._delimiter, self._header = -1, layout.delimiter, layout.delimiter.join(layout.names) + "\n"
        self._first_line = at + 2
        self._head = head[at + 1 :]
        self.has_rows = any(line.strip(f" \n{DELIMITERS}") for line in self._head)
        self.first_row = split_cells(self._head[0], self._delimiter) if self._head else []
        self.titles = split_cells(self._header, self._delimiter)
        self.names = split_names(self._header, self._delimiter)
        self._decimal_comma = any(
            name in numeric and DECIMAL_COMMA.fullmatch(cell)
            for line in self._head
            for name, cell in zip(self.names, split_cells(line, self._delimiter), strict=False)
        )
        self.layout = LineLayout(self.names, self._delimiter, self._decimal_comma)

    def rows(self, numbers: Sequence[str], texts: Sequence[str], tally: Tally, typed: bool = False) -> Iterator[Rows]:
        """Those of the named columns that exist. Blank rows are dropped, and broken ones counted as skipped.

        In a file `typed` by hand, a last row with no line break is taken as whole, and a broken one is an error.
        """
        types = {name: pa.string() if name in texts else pa.float64() for name in (*numbers, *texts)}
        types = {name: kind for name, kind in types.items() if name in self.names}
        line, before, empty = self._first_line, "", True
        block = "".join(self._head) + self._read_block()
        while block:
            if not block.endswith("\n"):
                block = self._ended(block, before, types, tally, typed)
            rows, line_count = self._parse(block, line, types, tally, typed)
            if len(rows):
                empty = False
                yield rows
            line += line_count
            before, block = block, self._read_block()
        if empty and not tally.skipped:
            raise InputError(f"{self.path} has a header but no rows. Record or export it again.")

    def _read_head(self) -> list[str]:
        head: list[str] = []
        while len(head) < HEAD_LINES and (line := self._read_line()):
            head.append(line)
            # Zero bytes further down are what a power cut leaves: they cost their own row only.
            if len(head) == 1 and (re.search(r"[\0-\x08\x0e-\x1f]", line) or line.count("\ufffd") > len(line) / 4):
                raise InputError(f"{self.path} is not UTF-8 text. Save it as CSV in UTF-8, plain or gzipped.")
        if not "".join(head).strip():
            raise InputError(f"{self.path} is empty. Record or export it again.")
        return head

    def _read_line(self) -> str:
        line = self._text.readline(MAX_LINE_CHARS)
        if len(line) == MAX_LINE_CHARS:
            raise InputError(f"{self.path} has a line of {MAX_LINE_CHARS:,} characters or more. Give a CSV table.")
        return line

    def _read_block(self) -> str:
        return self._text.read(BLOCK_CHARS) + self._read_line()

    def _ended(self, block: str, before: str, used: Collection[str], tally: Tally, typed: bool) -> str:
        """The last block, without its unended row if the final cell of that may have lost digits."""
        whole, line_break, last = block.rpartition("\n")
        cells = split_cells(last, self._delimiter)
        if len(cells) == len(self.names) and any(cells) and self.names[-1] in used:
            above = (before + whole).rsplit("\n", HEAD_LINES)[-HEAD_LINES:]
            rows = [split_cells(line[:MAX_LINE_CHARS], self._delimiter) for line in above]
            if not _looks_whole(cells[-1], [row[-1] for row in rows if len(row) == len(cells)]):
                if not typed:
                    tally.skipped[CUT_SHORT] += 1
                    return whole + line_break + "\n"
                log.warning('%s has no final line break: check that "%s" is the whole last row', self.path, last)
        elif 1 < len(cells) < len(self.names) and any(cells) and not typed:
            tally.skipped[CUT_SHORT] += 1
            return whole + line_break + "\n"
        return block + "\n"

    def _parse(
        self, block: str, first_line: int, types: dict[str, pa.DataType], tally: Tally, typed: bool
    ) -> tuple[Rows, int]:
        """A block's rows, and how many lines it has."""
        data = block.encode()
        line_count = int(np.count_nonzero(np.frombuffer(data, np.uint8) == ord("\n")))
        lines = np.arange(first_line, first_line + line_count)
        broken: list[pyarrow.csv.InvalidRow] = []
        try:
            cells = self._read_csv(data, types, None)
        except pa.ArrowInvalid:
            # As text, then, and without the headers that joining files leaves between the rows.
            text = _without_header(block, self._header)
            cells = self._read_csv(text.encode(), dict.fromkeys(types, pa.string()), broken)
        if len(cells) + len(broken) != line_count:
            line = first_line + next((at for at, text in enumerate(block.split("\n")) if text.count('"') % 2), 0)
            raise InputError(f"{self.path}, line {line}: a quote is not closed. Keep each row on one line.")
        if broken:
            lines = np.delete(lines, [row.number - 1 for row in broken])
            # Spaces, bare separators and comments are not records.
            if faulty := [row.number for row in broken if row.text.strip(" " + DELIMITERS)[:1] not in "#"]:
                if typed:
                    raise InputError(f"{self.path}, line {first_line + faulty[0] - 1}: {WRONG_WIDTH}. Correct the row.")
                tally.skipped[WRONG_WIDTH] += len(faulty)
        blank = np.ones(len(cells), bool)
        for column in cells.columns:
            empty = column.is_null() if column.type == pa.float64() else pc.equal(pc.utf8_trim_whitespace(column), "")
            blank &= empty.to_numpy()
            if not blank.any():
                break
        else:
            cells, lines = cells.filter(~blank), lines[~blank]
        return Rows(self.path, cells, lines, self._decimal_comma, self._place), line_count

    def _read_csv(self, data: bytes, types: dict[str, pa.DataType], broken: list | None) -> pa.Table:
        def set_aside(row: pyarrow.csv.InvalidRow) -> str:
            assert broken is not None
            broken.append(row)
            return "skip"

        # Arrow numbers the broken rows only when it works on one thread.
        strict = broken is None
        # Arrow's threads let go of their input late. Letting go of Python's bytes during its exit aborts the process.
        owned = pa.BufferOutputStream()
        owned.write(data)
        return pyarrow.csv.read_csv(
            pa.BufferReader(owned.getvalue()),
            pyarrow.csv.ReadOptions(
                column_names=self.names, use_threads=strict, block_size=BLOCK_CHARS // 4 if strict else len(data) + 1
            ),
            pyarrow.csv.ParseOptions(
                delimiter=self._delimiter, ignore_empty_lines=False, invalid_row_handler=None if strict else set_aside
            ),
            pyarrow.csv.ConvertOptions(
                check_utf8=False,
                column_types=types,
                include_columns=list(types),
                null_values=ABSENT,
                decimal_point="," if self._decimal_comma else ".",
            ),
        )


def _without_header(block: str, header: str) -> str:
    """With an empty line for each repeat of the header, whatever marks that cannot be seen stand before it."""
    return re.sub(rf"(?m)^[^\w\n]?{re.escape(header)}", "\n", block) if header in block else block


def _looks_whole(cell: str, above: list[str]) -> bool:
    """Whether a cell has as many decimals as any above it or, where they have none, is as long."""
    decimals = [len(match[0]) if (match := re.search(r"[.,].*", text)) else 0 for text in (cell, *above)]
    widths = decimals if any(decimals) else [len(text) for text in (cell, *above)]
    return bool(above) and widths[0] >= max(widths[1:])
