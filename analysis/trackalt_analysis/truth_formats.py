"""Tell the formats of truth logs apart by their first bytes."""

from collections.abc import Iterator
from pathlib import Path

from trackalt_analysis import adsb_json, gpx, mapped_tables, opensky, sbs
from trackalt_analysis.site import Logged
from trackalt_analysis.source import Source
from trackalt_analysis.tally import Tally
from trackalt_bridge.feed import Feed
from trackalt_bridge.mapping import Mapping


def identify(path: Path, first_bytes: bytes, head: str) -> Source | None:
    """None for anything else, such as a table. `head` is `first_bytes` as text."""
    if gpx.is_gpx(head):
        return Source("gpx", "truth", gpx.gpx_truth)
    if adsb_json.is_trace(head):
        return Source("readsb", "truth", adsb_json.json_truth, "wgs84", has_pressure=True)
    if adsb_json.is_states(head):
        return Source("opensky", "truth", adsb_json.json_truth, "wgs84", has_pressure=True)
    if sbs.is_sbs(head):
        return Source("sbs", "truth", sbs.sbs_truth, "wgs84", has_pressure=True)
    return None


def _opensky_table(path: Path, feed: Feed, tally: Tally) -> Iterator[Logged]:
    with mapped_tables.open_table(path, feed) as table:
        yield from mapped_tables.logged(table, Mapping("truth", opensky.columns(table.names)), tally)


OPENSKY_TABLE = Source("opensky", "truth", _opensky_table, "wgs84", has_pressure=True)
