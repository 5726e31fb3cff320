"""Write answers as Cursor-on-Target events, by MITRE's schema 2.0, as TAK takes them."""

import functools
import math
import re
import time
from xml.sax.saxutils import escape

import numpy as np

from trackalt_bridge.days import on_nearest_day
from trackalt_bridge.records import SIGMAS_95, Answers, Status, Updates, track_ids
from trackalt_bridge.values import UNDATED_BELOW_S

# A display drops a track that has had no event for this long: two turns of a slow radar, and a margin.
STALE_AFTER_S = 30.0
# What TAK takes for a height or an error that is not known.
UNKNOWN_M = 9_999_999.0

_NOT_IN_XML = re.compile("[\0-\x1f\ufffe\uffff]")
_EVENT = (
    '<?xml version="1.0" encoding="UTF-8" standalone="yes"?>'
    '<event version="2.0" uid="trackalt-%s" type="a-u-A" how="m-f" time="%sZ" start="%sZ" stale="%sZ"%s>'
    f'<point lat="%.7f" lon="%.7f" hae="%.1f" ce="{UNKNOWN_M}" le="%.1f"/>'
    '<detail><contact callsign="%s"/>%s</detail></event>\n'
)


@functools.lru_cache(maxsize=2**12)
def _as_text(id: bytes) -> str:
    return escape(
        _NOT_IN_XML.sub(lambda found: f"\\x{ord(found[0]):02x}", id.decode(errors="backslashreplace")), {'"': "&quot;"}
    )


def _iso(times: np.ndarray) -> list[str]:
    return list(np.datetime_as_string(np.rint(1000 * times).astype("datetime64[ms]")).tolist())


def encode_events(lift_m: float, updates: Updates, answers: Answers) -> bytes:
    """One line for each answer. `lift_m` takes the model's datum to the ellipsoid. A time of day is today's."""
    times = updates["time"]
    times = np.where(times < UNDATED_BELOW_S, on_nearest_day(times, time.time()), times)
    trusted, east, north = answers["status"] < Status.OUTSIDE, updates["v_east_mps"], updates["v_north_mps"]
    columns = (
        updates["lat_deg"],
        (updates["lon_deg"] + 180) % 360 - 180,
        np.where(trusted, answers["corrected_alt_m"] + lift_m, UNKNOWN_M),
        np.where(trusted, answers["bound95_m"] / SIGMAS_95, UNKNOWN_M),
        np.degrees(np.arctan2(east, north)).round(1) % 360,
        np.hypot(east, north),
        updates["made_up"],
    )
    ids, stales = map(_as_text, track_ids(updates).tolist()), _iso(times + STALE_AFTER_S * ~updates["ended"])
    events = [
        _EVENT
        % (
            *(id, at, at, stale, ' opex="s"' * made_up, lat, lon, hae, le, id),
            f'<track course="{course:.1f}" speed="{speed:.1f}"/>' if math.isfinite(speed) else "",
        )
        for id, at, stale, lat, lon, hae, le, course, speed, made_up in zip(
            ids, _iso(times), stales, *(column.tolist() for column in columns), strict=True
        )
    ]
    return "".join(events).encode()
