"""Read the GNSS receiver's reports in a PX4 flight log (ULog).

They carry the receiver's own UTC time, and its heights over the ellipsoid and over mean sea level. The autopilot's
estimate is not used, since it may follow the barometer.
"""

import gzip
import io
import logging
from collections import Counter
from collections.abc import Iterator
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

import numpy as np

from trackalt_analysis.readers.files import Head, open_bytes
from trackalt_analysis.readers.logged import Logged, logged_columns
from trackalt_analysis.readers.streams import require_plausible_packing
from trackalt_analysis.readers.tally import Tally
from trackalt_analysis.readers.truth_logs.ardupilot import FIX_2D
from trackalt_bridge.errors import InputError
from trackalt_bridge.feed import Feed
from trackalt_bridge.records import Floats
from trackalt_bridge.truth_points import NoTruth

log = logging.getLogger("trackalt")

# The receiver that the autopilot chose comes first. It is usually logged at a higher rate, too.
_TOPICS = ["vehicle_gps_position", "vehicle_gnss", "sensor_gps", "sensor_gnss"]
# Each of our columns under the names that PX4 has had for it, oldest first, with how many of its units make ours.
_FIELDS: dict[str, dict[str, float]] = {
    "time": {"time_utc_usec": 1e6},
    "lat_deg": {"lat": 1e7, "latitude_deg": 1, "latitude": 1},
    "lon_deg": {"lon": 1e7, "longitude_deg": 1, "longitude": 1},
    "alt_m": {"alt_ellipsoid": 1e3, "altitude_ellipsoid_m": 1, "altitude_ellipsoid": 1},
    "msl_alt_m": {"alt": 1e3, "altitude_msl_m": 1, "altitude_msl": 1},
    "speed_mps": {"vel_m_s": 1, "ground_speed": 1},
    "fix": {"fix_type": 1},
}
_FIXES_3D = (3, 4, 5, 6)  # unlike in MAVLink, 8 is extrapolated
_MESSAGE_HEADER_BYTES = 3
# pyulog steps back and forth through damage byte by byte, and can go round in a circle. In a gzipped file, each step
# back unpacks it again from the start.
_MAX_STEPS, _MAX_GZIP_STEPS, _MAX_VISITS = 200_000, 20, 20


def is_ulog(head: Head) -> bool:
    return head.start.startswith(b"ULog\x01\x12\x35")


def ulog_truth(path: Path, feed: Feed, tally: Tally) -> Iterator[Logged]:
    ulog = _load(path, tally)
    topics = sorted(ulog.data_list, key=lambda topic: (_TOPICS.index(topic.name), topic.multi_id))
    if not topics:
        if not ulog.file_corruption:
            tally.refusal = "it has no GNSS position, or is cut short before the first. Give a flight with GNSS"
        return
    columns = max((_columns(topic.data) for topic in topics), key=lambda each: np.isin(each["fix"], _FIXES_3D).sum())
    fix = columns.pop("fix")
    solid = np.isin(fix, _FIXES_3D)
    tally.sift(fix, [(NoTruth.FIX_2D, fix == FIX_2D), (NoTruth.NO_FIX, ~solid)])
    # Zero is what a driver leaves in a field that it does not know.
    for name in ("time", "alt_m"):
        columns[name][columns[name] == 0] = np.nan
    if solid.any() and np.isnan(columns["time"][solid]).all():
        tally.refusal = "its GNSS receiver gave no UTC time, so it cannot be matched to tracks. Give another flight"
    if ulog.msg_info_dict.get("ver_hw") == "PX4_SITL":
        log.warning("%s is the log of a simulated flight.", path)
    yield logged_columns([str(path)], **{name: values[solid] for name, values in columns.items()})


def _columns(data: dict[str, np.ndarray]) -> dict[str, Floats]:
    data = {name.removeprefix("receiver."): values for name, values in data.items()}
    absent = np.full(len(next(iter(data.values()))), np.nan)
    with np.errstate(invalid="ignore"):  # damage can make a signalling NaN
        return {
            ours: next((data[name].astype(float) / per for name, per in theirs.items() if name in data), absent.copy())
            for ours, theirs in _FIELDS.items()
        }


def _load(path: Path, tally: Tally) -> Any:
    from pyulog import ULog

    with open_bytes(path) as content, redirect_stdout(io.StringIO()):
        file = _WatchedFile(path, content)
        try:
            ulog = ULog(file, _TOPICS)
        except Exception as error:  # damage makes pyulog raise all kinds
            raise InputError(f"{path} is a ULog that is too damaged to read ({error}). Copy it again.") from None
    tally.skip(NoTruth.DAMAGED, ulog.file_corruption)
    tally.skip(NoTruth.CUT_FILE, file.cut)
    return ulog


class _WatchedFile:
    """Notes whether the file ends within a message. Stops pyulog with RuntimeError, which that does not catch."""

    def __init__(self, path: Path, content: io.BufferedIOBase) -> None:
        self.tell, self.close, self.cut = content.tell, content.close, False
        self._content = content
        self._visits: Counter[int] = Counter()
        self._steps_left = _MAX_STEPS
        if isinstance(content, gzip.GzipFile):
            self._steps_left = _MAX_GZIP_STEPS
            require_plausible_packing(path)

    def read(self, size: int) -> bytes:
        data = self._content.read(size)
        self.cut = len(data) < size and (bool(data) or size != _MESSAGE_HEADER_BYTES)
        return data

    def seek(self, offset: int, whence: int = 0) -> int:
        place = self._content.seek(offset, whence)
        self._visits[place] += 1
        self._steps_left -= 1
        if self._steps_left < 0 or self._visits[place] > _MAX_VISITS:
            raise RuntimeError(f"no message can be found after byte {place:,}")
        return place
