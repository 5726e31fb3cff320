"""Write simulated recordings as the files that a site would have."""

import gzip
import math
from collections.abc import Collection
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa
from pyarrow import csv

from trackalt_analysis.simulator.air import LATER_IN_WINTER, SUMMER, WINTER
from trackalt_analysis.simulator.mishaps import MISHAPS
from trackalt_analysis.simulator.recording import Simulation, simulate
from trackalt_analysis.simulator.scenario import Scenario
from trackalt_bridge.atomic import replacing
from trackalt_bridge.errors import InputError
from trackalt_bridge.feed import ALTITUDES, PRESSURE, RADAR
from trackalt_bridge.overwriting import replacing_only_ours
from trackalt_bridge.records import REQUIRED_COLUMNS, fields_present, track_ids


def _site_paths(folder: Path, prefix: str) -> list[Path]:
    return [*(folder / f"{prefix}-{part}.csv.gz" for part in ("tracks", "truth", "answers")), folder / "radars.csv"]


def write_site(simulation: Simulation, folder: Path, prefix: str) -> list[Path]:
    """Write the tracks, the truth log, the exact altitudes and the radars, and return their paths in that order."""
    updates, points, radars = simulation.updates, simulation.truth.points, simulation.radars
    ids = pa.array(track_ids(updates).tolist(), pa.string())
    true_alt_m = pa.array(simulation.true_alt_m, from_pandas=True)  # so that NaN is written as empty
    tables = [
        {name: ids if name == "track_id" else updates[name] for name in (*REQUIRED_COLUMNS, *fields_present(updates))},
        {
            "time": points["time"],
            "aircraft_id": np.array(simulation.truth.aircraft_ids, str)[points["aircraft"]],
            **{name: points[name] for name in ("lat_deg", "lon_deg", "alt_m")},
        },
        {"time": updates["time"], "track_id": ids, "true_alt_m": true_alt_m},
        {name: radars[name] for name in ("radar_id", "lat_deg", "lon_deg", "alt_m")},
    ]
    paths = _site_paths(folder, prefix)
    for columns, path in zip(tables, paths, strict=True):
        _write(pa.table(columns), path)
    return paths


def simulate_site(
    folder: Path, seed: int = 0, hours: float = Scenario.hours, mishaps: Collection[str] = (), altitude: str = RADAR
) -> list[Path]:
    """Write `train`, and two parts a third as long from later days: `test`, and `odd`, of unusual flights only.

    Each of the `mishaps` is one more part: `test` with that mishap, with exact altitudes only where it touches.
    With pressure `altitude`, `train` and `test` are two winter days, and `odd` is ordinary traffic in summer.
    """
    if altitude not in ALTITUDES:
        raise InputError(f"altitude is {altitude!r}. Give {' or '.join(ALTITUDES)}.")
    if altitude == PRESSURE and mishaps:
        raise InputError("The mishaps are those of radars that measure height. Leave out --mishaps or --altitude.")
    train = Scenario(seed=seed, hours=hours)
    days = math.ceil(hours / 24)
    parts = {
        "train": train,
        "test": Scenario(seed=seed, day=days, hours=hours / 3),
        "odd": Scenario(seed=seed, day=2 * days, hours=hours / 3, unusual_share=1.0),
    }
    if altitude == PRESSURE:
        airs = {"train": WINTER, "test": LATER_IN_WINTER, "odd": SUMMER}
        parts = {name: replace(parts[name], air=air, unusual_share=train.unusual_share) for name, air in airs.items()}
    paths = list(dict.fromkeys(path for prefix in (*parts, *mishaps) for path in _site_paths(folder, prefix)))
    with replacing_only_ours(folder, paths):
        for prefix, part in parts.items():
            write_site(simulate(part), folder, prefix)
        for name in mishaps:
            simulation, touched = MISHAPS[name](parts["test"])
            write_site(replace(simulation, true_alt_m=np.where(touched, simulation.true_alt_m, np.nan)), folder, name)
    return paths


def _write(table: pa.Table, path: Path) -> None:
    text = pa.BufferOutputStream()
    csv.write_csv(table, text, csv.WriteOptions(quoting_style="none", quoting_header="none"))
    with replacing(path) as file:
        # No time stamp in the gzip header, so that one seed gives the same bytes.
        file.write(gzip.compress(text.getvalue(), 3, mtime=0) if path.suffix == ".gz" else text.getvalue())
