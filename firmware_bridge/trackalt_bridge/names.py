"""What a field means, in a file and on a line alike: a radar's name, and the values that stand for none."""

import math
import re

# How programs and spreadsheets write "no value" in a column of numbers. An id is never one of these.
ABSENT = ["", "-", "NA", "N/A", "n/a", "#N/A", "NULL", "null", "None"]
# Beyond these an altitude is a placeholder, such as -9999 or 99999.
MIN_ALT_M, MAX_ALT_M = -9_000.0, 99_000.0
# As seconds this is the year 5138; as milliseconds, 1973.
MAX_TIME_S = 1e11

# Numbers below this are left to radars that have one: ASTERIX's SAC and SIC fill 16 bits.
FIRST_NAME_NUMBER = 2**16
_NAME_NUMBERS = 2**31 - FIRST_NAME_NUMBER
_NUMBER = re.compile(r"[+-]?(nan|(\d+\.?\d*|\.\d+)(e[+-]?\d+)?)", re.ASCII | re.IGNORECASE)


def radar_number(text: str) -> float:
    """A number stays itself, empty is NaN, and a name gets a stable hash in [2**16, 2**31)."""
    text = text.strip(" \t")
    if not text:
        return math.nan
    if _NUMBER.fullmatch(text):
        return float(text)
    name = text.encode()
    return name_number(name, 0, len(name))


# The line parser compiles this very function.
def name_number(text: bytes, start: int, end: int) -> float:
    """The 32-bit FNV-1a hash of `text[start:end]`, moved into the names' range. Models store it: never change it."""
    state = 0x811C9DC5
    for position in range(start, end):
        state = ((state ^ text[position]) * 0x01000193) & 0xFFFFFFFF
    return float(FIRST_NAME_NUMBER + state % _NAME_NUMBERS)
