"""Write an evaluation's matched updates beside their truth, as CSV for a spreadsheet."""

import re
from collections.abc import Iterable
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from trackalt_analysis.evaluation import Evaluation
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
    matching = evaluation.matching
    rows = np.flatnonzero(matching.flight >= 0)
    updates, answers = evaluation.updates[rows], evaluation.answers[rows]
    track, ids = pd.factorize(track_ids(updates))
    columns = {
        "time": updates["time"].round(3),
        "track_id": _as_text(each.decode(errors="replace") for each in ids)[track],
        "aircraft_id": _as_text(matching.aircraft_ids)[matching.aircraft[rows]],
        "flight": matching.flight[rows] + 1,
        "truth_file": _as_text(log.name for log in matching.logs)[matching.log[rows]],
        "lat_deg": updates["lat_deg"].round(7),
        "lon_deg": updates["lon_deg"].round(7),
        "miss_m": matching.miss_m[rows].round(1),
        "alt_m": updates["alt_m"].round(2),
        "true_alt_m": matching.true_alt_m[rows].round(2),
        "corrected_alt_m": answers["corrected_alt_m"],
        "bound95_m": answers["bound95_m"],
        "status": np.array([status.name.lower() for status in Status])[answers["status"]],
    }
    with replacing(path) as file:
        pd.DataFrame(columns).to_csv(file, index=False, lineterminator="\r\n", errors="replace")


def _as_text(names: Iterable[str]) -> NDArray[np.object_]:
    """With an apostrophe before each that a spreadsheet would change."""
    marked = ["'" * bool(NOT_TEXT.fullmatch(name) and not PLAIN_INTEGER.fullmatch(name)) + name for name in names]
    return np.array(marked, object)
