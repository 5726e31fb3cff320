"""Write an evaluation's matched updates beside their truth, as CSV for a spreadsheet."""

import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from trackalt_analysis import progress
from trackalt_analysis.evaluation import Evaluation, Piece
from trackalt_bridge.atomic import replacing
from trackalt_bridge.records import Status, track_ids

MONTH = "(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
# What a spreadsheet would run as a formula, or turn into a number, a date, a time or a truth value.
NOT_TEXT = re.compile(
    rf"\W.*|\d[\d\W]*(e[+-]?\d+|[ap]m?)?|[\d\W]*{MONTH}[\d\W]+|[\d\W]+{MONTH}|true|false", re.I | re.S
)
# It shows these as they are written. From twelve digits on, it shows a power of ten.
PLAIN_INTEGER = re.compile(r"0|[1-9][0-9]{0,10}")


def write_pairs(evaluation: Evaluation, path: Path) -> None:
    with replacing(path) as file:
        for number, fetch in enumerate(progress.each_of("Writing the pairs", evaluation.pieces)):
            columns = _columns(fetch())
            if not number:
                file.write(f"{','.join(columns)}\r\n".encode())
            # Arrow's own writer would quote all text or none, and pandas' takes many times as long.
            cells = [pa.array(each, from_pandas=True).cast(pa.string()).fill_null("") for each in columns.values()]
            cells[-1] = pc.binary_join_element_wise(cells[-1], "\r\n", "")
            file.write("".join(pc.binary_join_element_wise(*cells, ",").to_pylist()).encode())


def _columns(piece: Piece) -> dict[str, Any]:
    matching = piece.matching
    rows = np.flatnonzero(matching.flight >= 0)
    updates, answers = piece.updates[rows], piece.answers[rows]
    aircraft, present = pd.factorize(matching.aircraft[rows])
    track, ids = pd.factorize(track_ids(updates))
    return {
        "time": updates["time"].round(3),
        "track_id": _as_text(each.decode(errors="replace") for each in ids).take(track),
        "aircraft_id": _as_text(matching.aircraft_ids[each] for each in present).take(aircraft),
        "flight": matching.flight[rows] + 1,
        "truth_file": _as_text(log.name for log in matching.logs).take(matching.log[rows]),
        "lat_deg": updates["lat_deg"].round(7),
        "lon_deg": updates["lon_deg"].round(7),
        "miss_m": matching.miss_m[rows].round(1),
        "alt_m": updates["alt_m"].round(2),
        "true_alt_m": matching.true_alt_m[rows].round(2),
        "corrected_alt_m": answers["corrected_alt_m"],
        "bound95_m": answers["bound95_m"],
        "status": _as_text(status.name.lower() for status in Status).take(answers["status"]),
    }


def _as_text(names: Iterable[str]) -> pa.Array:
    """With an apostrophe before each that a spreadsheet would change, and in quotes where CSV needs them."""
    marked = ["'" * bool(NOT_TEXT.fullmatch(name) and not PLAIN_INTEGER.fullmatch(name)) + name for name in names]
    quoted = ['"{}"'.format(name.replace('"', '""')) if re.search('[",\r\n]', name) else name for name in marked]
    return pa.array([name.encode(errors="replace") for name in quoted], pa.string())
