"""Read track recordings into updates. A format only yields records: which are usable is decided here, for all alike."""

from collections.abc import Iterable, Iterator
from itertools import combinations
from pathlib import Path

from trackalt_analysis.readers.file_series import FileSeries, Limit, file_series
from trackalt_analysis.readers.gathering import FileReports, by_time, gathered
from trackalt_analysis.readers.sources import files_of, identify
from trackalt_analysis.readers.tally import Tally
from trackalt_bridge.days import LATE_S, Calendar
from trackalt_bridge.errors import InputError
from trackalt_bridge.faults import update_faults
from trackalt_bridge.feed import PLAIN_FEED, PRESSURE, USE_PRESSURE, Feed
from trackalt_bridge.records import UPDATE, Updates

READING = "Reading the tracks"


def stream_tracks(
    path: Path, tally: Tally | None = None, feed: Feed = PLAIN_FEED, title: str = READING
) -> Iterator[Updates]:
    """The usable updates of a recording or a folder of them, in chunks, in the files' order.

    `tally` is added to at each file's end. `title` names the work in its progress.
    """
    with file_series(title, [path]) as series:
        yield from _stream(path, tally, feed, Calendar(feed.date), series)


def read_tracks(paths: Iterable[Path], tally: Tally | None = None, feed: Feed = PLAIN_FEED) -> Updates:
    """All the files' updates, sorted by time, in an order that does not depend on that of the rows."""
    return by_time(gathered(track_chunks(paths, tally, feed), UPDATE))


def track_chunks(
    paths: Iterable[Path], tally: Tally | None, feed: Feed, limit: Limit | None = None
) -> Iterator[Updates]:
    """The updates of recordings that are to be sorted together."""
    tally = Tally() if tally is None else tally
    calendars: list[tuple[Path, Calendar]] = []
    for path in paths:
        calendars.append((path, Calendar(feed.date, after=calendars[-1][1] if calendars else None)))
    with file_series(READING, [path for path, _ in calendars], limit) as series:
        for path, days in calendars:
            yield from _stream(path, tally, feed, days, series)
    _refuse_stacked_days(calendars, dated=bool(feed.date))


def _stream(path: Path, tally: Tally | None, feed: Feed, calendar: Calendar, series: FileSeries) -> Iterator[Updates]:
    files = FileReports(tally)
    for file, in_folder in files_of([path]):
        counts = Tally()
        calendar.note_next_file()
        for updates in identify(file, feed, "tracks").read(file, feed, counts):
            series.note(file, len(updates))
            if len(usable := counts.sift(updates, update_faults(updates))):
                counts.usable += len(usable)
                yield calendar.date(usable)
        files.finish(file, counts, in_folder)
    files.require_usable()


def _refuse_stacked_days(calendars: list[tuple[Path, Calendar]], dated: bool) -> None:
    """Sorting by time would shuffle two days together."""
    for path, days in calendars:
        if not dated and days.wraps:
            raise InputError(f"{path} holds several days, but only times of day. Give the first date with --date.")
    # One tracker cannot have sent two streams at once. Files of one track each may well overlap.
    streams = [(path, days) for path, days in calendars if days.interleaves_targets]
    for (path, days), (other_path, other) in combinations(streams, 2):
        if min(days.last_s, other.last_s) - max(days.first_s, other.first_s) > LATE_S:
            raise InputError(
                f"{path} and {other_path} have only times of day, and cover the same hours. If they are days in a row, "
                "give them as one folder, with their names in order, and the first one's date with --date."
            )


def why_no_altitude(tally: Tally, feed: Feed) -> str:
    if tally.pressure_only:
        return f"the tracks have pressure altitude, and no I062/130 that a radar measured. {USE_PRESSURE}"
    if tally.sources and feed.altitude == PRESSURE:
        return (
            "no record has a pressure altitude: I062/136 is absent, and I062/135 is absent or corrected to QNH. "
            "Have the tracker send I062/136, or train without --altitude pressure if it sends radar heights"
        )
    if tally.sources:
        return (
            "no record has a geometric altitude that a radar measured: I062/130 is absent, or from GNSS or a guess. "
            "Have the tracker send I062/130 from its 3D radars"
        )
    return "no update has an alt_m. Export the tracker's altitude, or map its column with --columns"
