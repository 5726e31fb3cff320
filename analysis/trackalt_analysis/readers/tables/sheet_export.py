"""A program that prints a workbook's visible sheets as CSV, in a JSON object by their names.

It runs as a process of its own, with its memory limited. The library keeps a sheet as a full grid, so one stray cell
in a far corner asks for gigabytes, and failing to get them ends the process.
"""

import csv
import datetime
import io
import json
import re
import sys
from contextlib import suppress
from pathlib import Path

MAX_MEMORY_BYTES = 1 << 30
MAX_CELLS = 10_000_000
# No value that is read is longer, and a remark may be 32,767 characters.
_MOST_CHARS = 200
_CONTROL = re.compile(r"[\0-\x1f]")


def sheets_as_csv(path: Path) -> dict[str, str]:
    from python_calamine import CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

    sheets, cells = {}, 0
    # Given a path, the library would go by its ending.
    with path.open("rb") as file, CalamineWorkbook.from_filelike(file) as workbook:
        for about in workbook.sheets_metadata:
            if about.typ != SheetTypeEnum.WorkSheet or about.visible != SheetVisibleEnum.Visible:
                continue
            sheet = workbook.get_sheet_by_name(about.name)
            if (cells := cells + sheet.height * sheet.width) > MAX_CELLS:
                raise MemoryError
            if sheet.start is None:
                continue
            rows, text = (map(_text, row) for row in sheet.iter_rows()), io.StringIO()
            if sheet.width == 1:  # a CSV file that was opened with the wrong separator
                text.writelines(f"{''.join(map(str, row))}\n" for row in sheet.iter_rows())
            else:
                csv.writer(text, delimiter="\t", lineterminator="\n").writerows(rows)
            sheets[about.name] = text.getvalue()
    return sheets


def _text(cell: object) -> str:
    if isinstance(cell, float):  # a spreadsheet has no integers, and the id 7.0 is 7
        return str(int(cell) if cell.is_integer() else cell)
    if isinstance(cell, datetime.timedelta):
        return str(cell.total_seconds())
    return _CONTROL.sub(" ", str(cell)[:_MOST_CHARS])


def main() -> None:
    with suppress(ImportError, ValueError):  # Windows has no such limits, or a lower one is set already
        import resource

        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        resource.setrlimit(resource.RLIMIT_AS, (MAX_MEMORY_BYTES, MAX_MEMORY_BYTES))
    json.dump(sheets_as_csv(Path(sys.argv[1])), sys.stdout)


if __name__ == "__main__":
    main()
