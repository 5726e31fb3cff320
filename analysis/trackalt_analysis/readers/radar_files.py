"""Read where the radars stand."""

from pathlib import Path

import numpy as np

from trackalt_analysis.readers.gathering import FileReports
from trackalt_analysis.readers.sources import identify
from trackalt_analysis.readers.tally import Tally
from trackalt_analysis.truth import RADAR_SITE
from trackalt_bridge.columns.column_map import RADAR_COLUMNS
from trackalt_bridge.columns.mapping import Records
from trackalt_bridge.errors import InputError
from trackalt_bridge.faults import no_altitude, place_faults
from trackalt_bridge.feed import PLAIN_FEED, Feed
from trackalt_bridge.records import joined
from trackalt_bridge.values import radar_name


def read_radars(path: Path, tally: Tally | None = None, feed: Feed = PLAIN_FEED) -> Records:
    """A RADAR_SITE array, sorted by id. A faulty row is an error, since leaving a radar out would spoil a model."""
    counts = Tally()
    chunks, cure = [], f"Give each radar {', '.join(RADAR_COLUMNS)}."
    for sites, rows in identify(Path(path), feed, "radars").read(Path(path), feed, counts):
        faults = [
            ("no radar id", np.isnan(sites["radar_id"])),
            *place_faults(sites),
            ("no altitude", no_altitude(sites)),
        ]
        if found := [(rows.lines[faulty][0], reason) for reason, faulty in faults if faulty.any()]:
            raise InputError("{}, {} {}: {}. {}".format(path, rows.place, *min(found), cure))
        chunks.append(sites)
        counts.usable += len(sites)
    if counts.skipped:
        raise InputError(f"{path} has faulty rows ({counts.reasons()}). {cure}")
    sites = np.unique(joined(chunks, RADAR_SITE))
    if len(twice := sites["radar_id"][1:][np.diff(sites["radar_id"]) == 0]):
        raise InputError(f"{path} puts radar {radar_name(twice[0])} in two places. Keep one row for each radar.")
    FileReports(tally).finish(path, counts, in_folder=False)
    return sites
