"""Tell the formats of truth logs apart by their first bytes."""

import re
from collections.abc import Callable, Iterator
from pathlib import Path

from trackalt_analysis.readers.logged import LOGGED, Logged, batched_points
from trackalt_analysis.readers.source import Source
from trackalt_analysis.readers.tables import mapped
from trackalt_analysis.readers.tally import Tally
from trackalt_analysis.readers.truth_logs import adsb_json, gpx, opensky, sbs
from trackalt_bridge.columns.mapping import Mapping
from trackalt_bridge.errors import InputError
from trackalt_bridge.feed import Feed
from trackalt_bridge.truth_points import NoTruth, Point

_ULOG = b"ULog\x01\x12\x35"
# A DataFlash log describes its messages first, in messages of 89 bytes.
_DATAFLASH = re.compile(rb"\xa3\x95\x80.{86}\xa3\x95", re.DOTALL)
# A ground station's time and the start of a MAVLink packet; and, a packet later, nearly that time and another start.
_TLOG = re.compile(rb"(\x00[\x04-\x0f]..)....[\xfd\xfe].{7,279}?\1....[\xfd\xfe]", re.DOTALL)
_NMEA = re.compile(r"\$[A-OQ-Z][A-Z](GGA|GNS|RMC|GSA|GSV),[\w.]*,")
# Frames of Mode A/C, short and long Mode S. Within one, the byte that starts it is doubled.
_BEAST = re.compile(rb"(?:\x1a(?:1B{9}|2B{14}|3B{21})){3}".replace(b"B", rb"(?:[^\x1a]|\x1a\x1a)"))
_PLAY_IT = (
    "which holds undecoded Mode S messages. Play it through readsb, and give what that writes on its "
    "--net-json-port. readsb dates what it hears by the computer's clock, so set that to the time of the recording"
)
# Text that is a log, but cannot serve as it is.
_REFUSED = {
    r'(?m)^(?:[\d.:TZ +-]{1,40}[,;\s])?"?(?:[*@%<][0-9A-Fa-f]{14,44};|8[DdFf][0-9A-Fa-f]{26})"?\s*$': (
        f"a raw receiver log (AVR text), {_PLAY_IT}"
    ),
    r"(?m)^(?:HFDTE(?:DATE:)? ?\d{6}|B\d{13}[NS]\d{8}[EW][AV])": (
        "a glider's IGC log. Convert it to GPX with its GNSS altitude, for example with GPSBabel, "
        "and keep only the track GNSSALTTRK"
    ),
    r"(?is)\bTimestamp\W+UTC\W+Callsign\W+Position\W+Altitude\b|\A\s*<.*<kml.*flightradar24": (
        "a Flightradar24 export, which has only pressure altitude. That differs from true height by up to hundreds "
        "of metres. Give a log with geometric (GNSS) altitude, such as readsb's or OpenSky's"
    ),
    r"(?m)^FMT, ?128, ?89, ?FMT,": "an ArduPilot log converted to text. Give the .bin file that it was made from",
}


def identify(path: Path, first_bytes: bytes, head: str) -> Source | None:
    """None for anything else, such as a table. `head` is `first_bytes` as text.

    The readers that need a library are imported only for their own files, since that takes time.
    """
    if first_bytes.startswith(_ULOG):
        from trackalt_analysis.readers.truth_logs.ulog import ulog_truth

        return Source("ulog", "truth", ulog_truth)
    if (packets := _TLOG.search(first_bytes)) and first_bytes.startswith(packets[1][:2]):
        from trackalt_analysis.readers.truth_logs.tlog import tlog_points

        return Source("tlog", "truth", _batched(tlog_points))
    if _DATAFLASH.search(first_bytes):
        from trackalt_analysis.readers.truth_logs.ardupilot import dataflash_points

        return Source("dataflash", "truth", _batched(dataflash_points))
    if gpx.is_gpx(head):
        return Source("gpx", "truth", _batched(gpx.gpx_points))
    if adsb_json.is_readsb(head):
        return Source("readsb", "truth", _batched(adsb_json.json_points), "wgs84", has_pressure=True)
    if adsb_json.is_states(head):
        return Source("opensky", "truth", _batched(adsb_json.json_points), "wgs84", has_pressure=True)
    if sbs.is_sbs(head):
        return Source("sbs", "truth", _batched(sbs.sbs_points), "wgs84", has_pressure=True)
    if _NMEA.search(head):
        from trackalt_analysis.readers.truth_logs.nmea import nmea_truth

        return Source("nmea", "truth", nmea_truth)
    if _BEAST.search(first_bytes):
        raise InputError(f"{path} is a raw receiver log (Beast), {_PLAY_IT}.")
    for pattern, what in _REFUSED.items():
        if re.search(pattern, head):
            raise InputError(f"{path} is {what}.")
    return None


def _batched(
    decode: Callable[[Path, Feed, Tally], Iterator[Point | NoTruth]],
) -> Callable[[Path, Feed, Tally], Iterator[Logged]]:
    return lambda path, feed, tally: batched_points(decode(path, feed, tally), tally)


def _opensky_table(path: Path, feed: Feed, tally: Tally) -> Iterator[Logged]:
    with mapped.open_table(path, feed) as table:
        mapping = Mapping("truth", opensky.columns(table.names))
        flags = {name: faults for name, faults in opensky.FLAGS.items() if name in table.names}
        for rows in table.rows(mapping.numeric, [*mapping.textual, *flags], tally):
            points = mapping.filled(LOGGED, rows)
            ids, points["aircraft"] = mapping.labels("aircraft_id", rows, str)
            flagged = []
            for name, faults in flags.items():
                texts, indices = rows.labels(name, str.lower)
                flagged += [(faults[text].value, indices == at) for at, text in enumerate(texts) if text in faults]
            points = tally.sift(points, flagged)
            tally.usable -= len(points)  # the caller counts those
            yield Logged(points, ids)


OPENSKY_TABLE = Source("opensky", "truth", _opensky_table, "wgs84", has_pressure=True)
