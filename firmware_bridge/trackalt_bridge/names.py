"""Turn a radar's name into the number that records carry."""

import math
import re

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


# The line parser compiles this very function. The words "jit import" put this file in the fingerprint of its cache.
def name_number(text: bytes, start: int, end: int) -> float:
    """The 32-bit FNV-1a hash of `text[start:end]`, moved into the names' range. Models store it: never change it."""
    state = 0x811C9DC5
    for position in range(start, end):
        state = ((state ^ text[position]) * 0x01000193) & 0xFFFFFFFF
    return float(FIRST_NAME_NUMBER + state % _NAME_NUMBERS)
