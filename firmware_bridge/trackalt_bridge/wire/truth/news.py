"""Keep those points of live truth that are whole and are no repeats, in compiled code and in fixed memory."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from trackalt_bridge.heard import Heard, HeardPoint, is_whole
from trackalt_bridge.jit import compiled, entry_point
from trackalt_bridge.truth_points import MAX_AIRCRAFT, MOVING_MPS, PRESSURE_ONLY, STALE
from trackalt_bridge.wire.lookup import claim, places_for

REASONS = ("no altitude", PRESSURE_ONLY, STALE, "value absent or out of range")
_NO_ALTITUDE, _PRESSURE_ONLY, _STALE, _NOT_WHOLE = range(len(REASONS))
_PLACES = places_for(MAX_AIRCRAFT)

NEWS = np.dtype(
    [
        *((name, "i8") for name in ("untimed", "heightless")),  # points in a row
        ("had_height", "i8"),
        ("skipped", "i8", (len(REASONS),)),  # in the last call
        ("keys", "i8", (_PLACES,)),
        ("last", "f8", (_PLACES, 3)),  # each aircraft's time and place
    ]
)

_is_whole = compiled(is_whole)


@compiled
def _same(one: float, other: float) -> bool:
    return one == other or (math.isnan(one) and math.isnan(other))


@compiled
def _is_stale(point: Any, news: Any) -> bool:
    place, known = claim(news.keys, point.aircraft)
    time, lat_deg, lon_deg = news.last[place, 0], news.last[place, 1], news.last[place, 2]
    news.last[place, 0], news.last[place, 1], news.last[place, 2] = point.time, point.lat_deg, point.lon_deg
    in_place = known and _same(lat_deg, point.lat_deg) and _same(lon_deg, point.lon_deg)
    return in_place and (time == point.time or point.speed_mps > MOVING_MPS)


@entry_point
def keep_news(points: NDArray[np.void], states: NDArray[np.void], heard: Heard) -> int:
    """Returns how many of the points, which are `decoder.ROW`s, it has put into `heard`."""
    news: Any = states[0]
    for reason in range(len(REASONS)):
        news.skipped[reason] = 0
    count = 0
    for row in range(len(points)):
        point: Any = points[row]
        has_height = not math.isnan(point.alt_m)
        news.untimed = news.untimed + 1 if math.isnan(point.time) else 0
        news.heightless = 0 if has_height else news.heightless + 1
        news.had_height |= has_height
        if not has_height:
            news.skipped[_NO_ALTITUDE if math.isnan(point.pressure_alt_m) else _PRESSURE_ONLY] += 1
        elif _is_stale(point, news):
            news.skipped[_STALE] += 1
        elif not _is_whole(point.time, point.lat_deg, point.lon_deg, point.alt_m):
            news.skipped[_NOT_WHOLE] += 1
        else:
            kept: HeardPoint = heard[count]
            kept.aircraft, kept.time, kept.alt_m = point.aircraft, point.time, point.alt_m
            kept.lat_deg, kept.lon_deg = point.lat_deg, point.lon_deg
            count += 1
    return count
