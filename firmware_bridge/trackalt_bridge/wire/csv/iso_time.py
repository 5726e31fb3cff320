"""Read the commonest form of a time, 2026-10-03T21:00:49.156+02:00, in compiled code.

This is a short cut only. `spellings.Clock` says what a time is, and gets every text that is declined here.
"""

import math

import numpy as np

from trackalt_bridge.jit import compiled
from trackalt_bridge.wire.decimals import MINUS, PLUS, POINT, read_digits

_COLON, _SPACE, _T, _Z = b": TZ"
_DAYS_BEFORE_MONTH = np.cumsum([0, 31, 28, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31])
_DAYS_BEFORE_1970 = 719_162
_MICROSECOND_DIGITS = 6
_WHOLE_SECONDS_BYTES, _ZONE_BYTES = len("2026-10-03T21:00:49"), len("+02:00")
# A float counts microseconds exactly until 2255.
_FIRST_YEAR, _LAST_YEAR = 1970, 2254


@compiled
def _pair(text: bytes, at: int, separator: int) -> int:
    """The two digits after the separator at `at`, or a number too large for any part of a time."""
    value, after = read_digits(text, at + 1, at + 3, 0)
    return value if text[at] == separator and after == at + 3 else 100


@compiled
def _days_since_1970(year: int, month: int, day: int) -> float:
    """NaN for a date that is not in the calendar."""
    if not (_FIRST_YEAR <= year <= _LAST_YEAR and 1 <= month <= 12):
        return math.nan
    leap = year % 4 == 0 and (year % 100 != 0 or year % 400 == 0)
    day_of_year = _DAYS_BEFORE_MONTH[month - 1] + (leap and month > 2) + day
    if day < 1 or day_of_year > _DAYS_BEFORE_MONTH[month] + (leap and month >= 2):
        return math.nan
    past = year - 1
    return past * 365 + past // 4 - past // 100 + past // 400 + day_of_year - 1 - _DAYS_BEFORE_1970


@compiled
def _zone_offset_s(text: bytes, at: int, end: int) -> float:
    """NaN unless all of the text is a zone. No zone means UTC."""
    if at == end or (at + 1 == end and text[at] == _Z):
        return 0.0
    if at + _ZONE_BYTES != end:
        return math.nan
    sign = MINUS if text[at] == MINUS else PLUS
    hours, minutes = _pair(text, at, sign), _pair(text, at + 3, _COLON)
    return (hours * 3600 + minutes * 60) * (1.0 if sign == PLUS else -1.0) if hours < 24 and minutes < 60 else math.nan


@compiled
def read_iso_time(text: bytes, start: int, end: int) -> float:
    """Unix seconds, or NaN unless all of `text[start:end]` has that form."""
    at = start + _WHOLE_SECONDS_BYTES
    if at > end:
        return math.nan
    year = read_digits(text, start, start + 4, 0)[0]
    days = _days_since_1970(year, _pair(text, start + 4, MINUS), _pair(text, start + 7, MINUS))
    hour = _pair(text, start + 10, _SPACE if text[start + 10] == _SPACE else _T)
    minute, second = _pair(text, start + 13, _COLON), _pair(text, start + 16, _COLON)
    if hour >= 24 or minute >= 60 or second >= 60:
        return math.nan
    microseconds = 0
    if at < end and text[at] == POINT:
        digits, after = read_digits(text, at + 1, min(at + 1 + _MICROSECOND_DIGITS, end), 0)
        if after == at + 1:
            return math.nan
        microseconds = digits * 10 ** (at + 1 + _MICROSECOND_DIGITS - after)
        at = read_digits(text, after, end, 0)[1]
    whole_s = days * 86400 + hour * 3600 + minute * 60 + second - _zone_offset_s(text, at, end)
    return (whole_s * 1e6 + microseconds) / 1e6
