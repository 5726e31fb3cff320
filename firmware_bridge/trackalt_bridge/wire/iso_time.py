"""Read and write the commonest form of a time, 2026-10-03T21:00:49.156+02:00, in compiled code.

This is a short cut only. `spellings.Clock` says what a time is, and gets every text that is declined here.
"""

import math

import numpy as np

from trackalt_bridge.jit import compiled
from trackalt_bridge.units import DAY_S
from trackalt_bridge.wire.decimals import COMMA, MINUS, PLUS, POINT, Buffer, put, read_digits, write_digits

_COLON, _SPACE, _T, _Z = b": TZ"
_DAYS_BEFORE_MONTH = np.cumsum([0, 31, 28, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31])
_DAYS_BEFORE_1970 = 719_162
_MICROSECOND_DIGITS = 6
_MICROSECONDS = 10 ** np.arange(_MICROSECOND_DIGITS, -1, -1)  # what the last of so many decimals is worth
_DATE_BYTES, _CLOCK_BYTES, _ZONE_BYTES = len("2026-10-03T"), len("21:00:49"), len("+02:00")
# A float counts microseconds exactly until 2255.
_EXACT_S = 2**53 / 1e6 - 2 * DAY_S


@compiled
def _pair(text: bytes, at: int, separator: int) -> int:
    """The two digits after the separator at `at`, or a number too large for any part of a time."""
    value, after = read_digits(text, at + 1, at + 3, 0)
    return value if text[at] == separator and after == at + 3 else 100


@compiled
def _days_since_1970(year: int, month: int, day: int) -> float:
    """NaN for a date that is not in the calendar."""
    if not (year >= 1970 and 1 <= month <= 12):
        return math.nan
    leap = year % 4 == 0 and (year % 100 != 0 or year % 400 == 0)
    day_of_year = _DAYS_BEFORE_MONTH[month - 1] + (leap and month > 2) + day
    if day < 1 or day_of_year > _DAYS_BEFORE_MONTH[month] + (leap and month >= 2):
        return math.nan
    past = year - 1
    return past * 365 + past // 4 - past // 100 + past // 400 + day_of_year - 1 - _DAYS_BEFORE_1970


@compiled
def _zone_offset_s(text: bytes, at: int, end: int, usual_s: float) -> float:
    """NaN unless all of the text is a zone, or there is none."""
    if at == end or (at + 1 == end and text[at] == _Z):
        return usual_s if at == end else 0.0
    if at + _ZONE_BYTES != end:
        return math.nan
    sign = MINUS if text[at] == MINUS else PLUS
    hours, minutes = _pair(text, at, sign), _pair(text, at + 3, _COLON)
    return (hours * 3600 + minutes * 60) * (1.0 if sign == PLUS else -1.0) if hours < 24 and minutes < 60 else math.nan


@compiled
def read_clock(text: bytes, start: int, end: int, midnight_s: float, utc_offset_s: float) -> float:
    """Unix seconds on that day, or NaN unless all of `text[start:end]` has the form of 21:00:49.156+02:00."""
    at = start + _CLOCK_BYTES
    if at > end or not abs(midnight_s) < _EXACT_S:
        return math.nan
    hour, after = read_digits(text, start, start + 2, 0)
    minute, second = _pair(text, start + 2, _COLON), _pair(text, start + 5, _COLON)
    if after != start + 2 or hour >= 24 or minute >= 60 or second >= 60:
        return math.nan
    microseconds = 0
    if at < end and (text[at] == POINT or text[at] == COMMA):
        digits, after = read_digits(text, at + 1, min(at + 1 + _MICROSECOND_DIGITS, end), 0)
        if after == at + 1:
            return math.nan
        microseconds = digits * _MICROSECONDS[after - at - 1]
        at = read_digits(text, after, end, 0)[1]
    whole_s = midnight_s + hour * 3600 + minute * 60 + second - _zone_offset_s(text, at, end, utc_offset_s)
    return (whole_s * 1e6 + microseconds) / 1e6


@compiled
def read_iso_time(text: bytes, start: int, end: int) -> float:
    """Unix seconds, or NaN unless all of `text[start:end]` has that form. No zone means UTC."""
    clock = start + _DATE_BYTES
    if clock > end or text[clock - 1] not in (_SPACE, _T):
        return math.nan
    year = read_digits(text, start, start + 4, 0)[0]
    days = _days_since_1970(year, _pair(text, start + 4, MINUS), _pair(text, start + 7, MINUS))
    return read_clock(text, clock, end, days * DAY_S, 0.0)


@compiled
def write_date(out: Buffer, at: int, days: int) -> int:
    """The day with this number since 1970, as 2026-10-03T."""
    year, month = 1970 + days // 366, 1
    while _days_since_1970(year + 1, 1, 1) <= days:
        year += 1
    while _days_since_1970(year, month + 1, 1) <= days:
        month += 1
    at = put(out, write_digits(out, put(out, write_digits(out, at, year, 4), MINUS), month, 2), MINUS)
    return put(out, write_digits(out, at, days + 1 - int(_days_since_1970(year, month, 1)), 2), _T)


@compiled
def write_clock(out: Buffer, at: int, milliseconds: int) -> int:
    """A time of day, as 21:00:49.156Z."""
    at = put(out, write_digits(out, at, milliseconds // 3_600_000, 2), _COLON)
    at = put(out, write_digits(out, at, milliseconds // 60_000 % 60, 2), _COLON)
    at = put(out, write_digits(out, at, milliseconds // 1000 % 60, 2), POINT)
    return put(out, write_digits(out, at, milliseconds, 3), _Z)
