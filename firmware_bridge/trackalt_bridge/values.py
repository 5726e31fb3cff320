"""What a field means, in a file and on a line alike: a radar's name, and the values that stand for none."""

import math
import re
from collections.abc import Iterable

from trackalt_bridge.records import TRACK_ID_BYTES, Bytes
from trackalt_bridge.units import DAY_S

# How programs and spreadsheets write "no value", in every column but a track's or an aircraft's id. NaN and infinity
# are absent too, in any spelling.
ABSENT = ["", "-", "NA", "N/A", "n/a", "#N/A", "NULL", "null", "None", "none", "NONE", "Null", "N/a", "na", "<NA>"]
ABSENT += ["inf", "-inf", "Inf", "-Inf", "Infinity"]
# Beyond these an altitude is a placeholder, such as -9999 or 99999.
MIN_ALT_M, MAX_ALT_M = -9_000.0, 99_000.0
# As seconds this is the year 5138; as milliseconds, 1973.
MAX_TIME_S = 1e11
# Seconds of the day may count on past midnight. No recording is from 1970.
UNDATED_BELOW_S = 365 * DAY_S

# Numbers below this are left to radars that have one: ASTERIX's SAC and SIC fill 16 bits.
FIRST_NAME_NUMBER = 2**16
_NAME_NUMBERS = 2**31 - FIRST_NAME_NUMBER
_NUMBER = re.compile(r"[+-]?(nan|(\d+\.?\d*|\.\d+)(e[+-]?\d+)?)", re.ASCII | re.IGNORECASE)
# Updates carry only the number, so the way back to a name is kept here.
_names_read: dict[float, str] = {}
_MOST_NAMES, _MOST_LETTERS = 4096, 64


def radar_id(text: str) -> float:
    """A number stays itself, an absent one is NaN, and a name gets a stable hash in [2**16, 2**31)."""
    text = text.strip(" \t")
    if text in ABSENT:
        return math.nan
    if _NUMBER.fullmatch(text):
        return number if math.isfinite(number := float(text)) else math.nan
    name = text.encode()
    number = name_number(name, 0, len(name))
    if len(_names_read) < _MOST_NAMES:
        _names_read[number] = text
    return number


def radar_name(number: float) -> str:
    """The name that this process has read for the number, fit to print, or else the number."""
    name = _names_read.get(number, f"{number:.15g}")
    return "".join(letter if letter.isprintable() else "?" for letter in name[:_MOST_LETTERS])


def read_radar_names(lines: bytes, numbers: Iterable[float]) -> bool:
    """The compiled line parser keeps no text. This finds the names behind the numbers that it gave.

    Returns whether it had to search.
    """
    if wanted := set(numbers) - _names_read.keys():
        for cell in set(re.split(rb"[,;\t\r\n*]", lines)):
            if name_number(name := cell.strip(b' "'), 0, len(name)) in wanted:
                radar_id(name.decode(errors="replace"))
    return bool(wanted)


# The line parser compiles this very function.
def name_number(text: bytes, start: int, end: int) -> float:
    """The 32-bit FNV-1a hash of `text[start:end]`, moved into the names' range. Models store it: never change it."""
    state = 0x811C9DC5
    for position in range(start, end):
        state = ((state ^ text[position]) * 0x01000193) & 0xFFFFFFFF
    return float(FIRST_NAME_NUMBER + state % _NAME_NUMBERS)


# Compiled code uses this very function.
def text_key(text: bytes | Bytes, start: int, end: int, salt: int = 0) -> int:
    """A hash of `text[start:end]`, which is long enough to stand for it, and is above zero."""
    # In two halves, since compiled code must not overflow a signed integer.
    high, low = 0x2545F491 + (salt << 8), 0x811C9DC5 + (salt << 8)
    for position in range(start, end):
        high = ((high ^ text[position]) * 0x5BD1E995) & 0x7FFFFFFF
        low = ((low ^ text[position]) * 0x01000193) & 0xFFFFFFFF
    return (high << 32 | low) or 1


def encoded_track_id(text: str) -> bytes:
    if len(encoded := text.encode()) > TRACK_ID_BYTES:
        raise ValueError(f"An id can have at most {TRACK_ID_BYTES} bytes. Shorten it.")
    return encoded
