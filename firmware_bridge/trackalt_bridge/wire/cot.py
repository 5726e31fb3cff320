"""Write answers as Cursor-on-Target events, by MITRE's schema 2.0, as TAK takes them."""

import math
import re
import time

import numpy as np

from trackalt_bridge.days import on_nearest_day
from trackalt_bridge.jit import compiled, entry_point
from trackalt_bridge.records import SIGMAS_95, Answer, Answers, Status, Update, Updates
from trackalt_bridge.validity import within_180
from trackalt_bridge.values import MAX_TIME_S, UNDATED_BELOW_S
from trackalt_bridge.wire.decimals import MAX_NUMBER_BYTES, Buffer, write_fixed
from trackalt_bridge.wire.iso_time import write_clock, write_date
from trackalt_bridge.wire.template import TextWriter, pieces, put_id, put_piece

# A display drops a track that has had no event for this long: two turns of a slow radar, and a margin.
STALE_AFTER_S = 30.0
# What TAK takes for a height or an error that is not known.
UNKNOWN_M = 9_999_999.0

_NOT_IN_XML = re.compile("[\0-\x1f\ufffe\uffff]")
_ENTITIES = str.maketrans({"&": "&amp;", "<": "&lt;", ">": "&gt;", '"': "&quot;"})
_START = pieces('<?xml version="1.0" encoding="UTF-8" standalone="yes"?><event version="2.0" uid="trackalt-')
_TIMES = pieces('" type="a-u-A" how="m-f" time="', '" start="', '" stale="')
_LATITUDE = pieces('"><point lat="', '" opex="s"><point lat="')
_LONGITUDE, _CALLSIGN = pieces('" lon="'), pieces('"/><detail><contact callsign="')
_HEIGHT = pieces('" hae="', f'" ce="{UNKNOWN_M}" le="')
_MOTION = pieces('"/><track course="', '" speed="')
_END = pieces('"/></detail></event>\n')
_MOST_BYTES = 400 + 6 * MAX_NUMBER_BYTES
_DAY_MS = 86_400_000

_on_nearest_day = compiled(on_nearest_day)


def _escaped(id: bytes) -> bytes:
    text = _NOT_IN_XML.sub(lambda found: f"\\x{ord(found[0]):02x}", id.decode(errors="backslashreplace"))
    return text.translate(_ENTITIES).encode()


@compiled
def _put_times(out: Buffer, at: int, update: Update, now: float, date: Buffer, day: int) -> tuple[int, int]:
    """`date` is the piece for the day with the number `day`. Returns that number too."""
    time = _on_nearest_day(update.time, now) if update.time < UNDATED_BELOW_S else update.time
    time = min(time, MAX_TIME_S) if time > 0 else 0.0
    for which in range(len(_TIMES)):
        later_s = STALE_AFTER_S if which == len(_TIMES) - 1 and not update.ended else 0.0
        days, milliseconds = divmod(int(np.rint(1000 * (time + later_s))), _DAY_MS)
        if days != day:
            date[0], day = write_date(date, 1, days) - 1, days
        at = write_clock(out, put_piece(out, put_piece(out, at, _TIMES[which]), date), milliseconds)
    return at, day


@compiled
def _put_tenths(out: Buffer, at: int, titles: Buffer, values: tuple[float, float]) -> int:
    for which in range(2):
        value = values[which] if math.isfinite(values[which]) else UNKNOWN_M
        at = write_fixed(out, put_piece(out, at, titles[which]), value, 1)
    return at


@entry_point
def _write_events(
    updates: Updates, answers: Answers, ids: Buffer, out: Buffer, date: Buffer, lift_m: float, now: float
) -> int:
    at, day = 0, -1
    for row in range(len(answers)):
        update: Update = updates[row]
        answer: Answer = answers[row]
        at = put_id(out, put_piece(out, at, _START[0]), answers, ids, row)
        if at < 0:
            break
        at, day = _put_times(out, at, update, now, date, day)
        at = write_fixed(out, put_piece(out, at, _LATITUDE[int(update.made_up)]), update.lat_deg, 7)
        at = write_fixed(out, put_piece(out, at, _LONGITUDE[0]), within_180(update.lon_deg), 7)
        height_m = answer.corrected_alt_m + lift_m, answer.bound95_m / SIGMAS_95
        at = _put_tenths(out, at, _HEIGHT, height_m if answer.status < Status.OUTSIDE.value else (UNKNOWN_M, UNKNOWN_M))
        at = put_id(out, put_piece(out, at, _CALLSIGN[0]), answers, ids, row)
        east_mps, north_mps = update.v_east_mps, update.v_north_mps
        speed_mps = math.sqrt(east_mps**2 + north_mps**2)
        if math.isfinite(speed_mps):
            course = int(np.rint(10 * math.degrees(math.atan2(east_mps, north_mps)))) % 3600
            at = _put_tenths(out, at, _MOTION, (course / 10, speed_mps))
        at = put_piece(out, at, _END[0])
    return at


_WRITER = TextWriter(_write_events, _MOST_BYTES, _escaped)


def encode_events(lift_m: float, updates: Updates, answers: Answers) -> bytes:
    """One line for each answer. `lift_m` takes the model's datum to the ellipsoid. A time of day is today's."""
    return _WRITER(updates, answers, np.empty(32, np.uint8), float(lift_m), time.time())
