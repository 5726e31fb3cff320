"""Read an ISO 8601 date and time in compiled code: 2026-10-03T21:00:49.156+02:00, or the same with no `-` and `:`."""

import math

import numpy as np

from trackalt_bridge.decimals import LOWER_CASE_BIT, MINUS, PLUS, POINT, read_digits
from trackalt_bridge.jit import compiled

_COLON, _SPACE, _T, _Z = b": tz"
_DAYS_BEFORE_MONTH = np.cumsum([0, 31, 28, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31])
_DAYS_BEFORE_1970 = 719_162
_NANOSECOND_DIGITS = 9


@compiled
def _part(text: bytes, at: int, end: int, separator: int) -> tuple[int, int]:
    """Two digits, perhaps after a separator, and where they end. Without them: -1, and `at`."""
    first = at + 1 if at < end and text[at] == separator else at
    value, after = read_digits(text, first, min(first + 2, end), 0)
    return (value, after) if after == first + 2 else (-1, at)


@compiled
def _days_since_1970(year: int, month: int, day: int) -> float:
    """NaN for a date that is not in the calendar."""
    if not 1 <= month <= 12:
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
    if at == end or (at + 1 == end and text[at] | LOWER_CASE_BIT == _Z):
        return 0.0
    sign = text[at]
    hours, at = _part(text, at, end, sign)
    minutes, at = _part(text, at, end, _COLON)
    if at != end or (sign != PLUS and sign != MINUS) or hours > 23 or minutes > 59:
        return math.nan
    return (hours * 3600 + max(minutes, 0) * 60) * (1.0 if sign == PLUS else -1.0)


@compiled
def read_iso_time(text: bytes, start: int, end: int) -> float:
    """Unix seconds, or NaN unless all of `text[start:end]` is a date and a time of day."""
    year, at = read_digits(text, start, min(start + 4, end), 0)
    if at != start + 4:
        return math.nan
    month, at = _part(text, at, end, MINUS)
    day, at = _part(text, at, end, MINUS)
    if at == end or (text[at] != _SPACE and text[at] | LOWER_CASE_BIT != _T):
        return math.nan
    hour, at = _part(text, at, end, text[at])
    minute, at = _part(text, at, end, _COLON)
    second, at = _part(text, at, end, _COLON)
    if not (0 <= hour < 24 and 0 <= minute < 60 and second <= 60):
        return math.nan
    fraction_s = 0.0
    if second >= 0 and at < end and text[at] == POINT:
        digits, after = read_digits(text, at + 1, min(at + 1 + _NANOSECOND_DIGITS, end), 0)
        fraction_s = digits / 10 ** (after - at - 1)
        at = read_digits(text, after, end, 0)[1]
    whole_s = _days_since_1970(year, month, day) * 86400 + hour * 3600 + minute * 60 + max(second, 0)
    return whole_s - _zone_offset_s(text, at, end) + fraction_s
