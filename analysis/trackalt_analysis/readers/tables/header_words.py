"""What the title of a column says: its words, and the unit among them."""

import re
from collections.abc import Sequence

from trackalt_bridge.columns.column_map import SPELT_OUT, UNITS, units_of
from trackalt_bridge.columns.spellings import plain_name

_WORD_START = re.compile(r"(?<=[a-z])(?=[A-Z\d])|(?<=[A-Z])(?=[A-Z][a-z]{2})|(?<=\d)(?=[A-Za-z])")
_RATIO = re.compile(r"\b(m|km|ft) (?:per )?(s|h|min)\b")
_BRACKETED = re.compile(r"[(\[]([^)\]]*)")
# What a title may say in brackets, besides a unit, without changing how its values are read.
_HARMLESS = re.compile(
    r"a?msl|asl|agl|hae|wgs|84|ellipsoid\w*|gps|gnss|rtk|geo\w*|baro\w*|above|sea|level|true|decimal|dd|north|east|"
    r"utc|gmt|z|local|unix|epoch|iso|8601|(milli|micro|nano)?sec\w*|[ymdhs]{2,}"
)
# Units and time zones that we do not convert, wherever they stand.
_FOREIGN = re.compile(r"[kh]ft|k?yds?|yards?|mils?|mrad|gon|mi|miles?|dm|100|[cew]es?t|[ecmp][sd]t|[bij]st")
_AHEAD_OF_UTC = re.compile(r"(?i)(utc|gmt) ?[+-] ?0?[1-9][\d:]*")


def words_of(title: str) -> str:
    """In lower case, with spaces between: `OSD.heightMax [ft]` is `osd height max ft`."""
    return plain_name(_WORD_START.sub(" ", title)).replace("_", " ")


def unit_in(title: str, ours: str) -> str:
    """The unit that a title names for our column `ours`. Empty if it names none, or several.

    The first word is never a unit: `Rad Az` is a radar's azimuth.
    """
    words = " ".join(SPELT_OUT.get(word, word) for word in words_of(title).split()[1:])
    named = set(_RATIO.sub(r"\1/\2", words).split()).intersection(units_of(ours))
    return named.pop() if len(named) == 1 else ""


def not_understood(title: str, ours: str) -> str:
    """The part of a title, if any, that may be a unit, a scale or a time zone which we cannot allow for."""
    if zone := _AHEAD_OF_UTC.search(title):
        return zone[0]
    for part in _BRACKETED.findall(title):
        words = {SPELT_OUT.get(word, word) for word in words_of(part).split()}.difference(units_of(ours))
        if not all(map(_HARMLESS.fullmatch, words)):
            return str(part)
    return next(filter(_FOREIGN.fullmatch, words_of(title).split()[1:]), "")


def are_units(cells: Sequence[str]) -> bool:
    """Whether a row names several units, and has no number."""
    words = [cell.strip("#()[] ").lower() for cell in cells]
    units = {"°", *SPELT_OUT, *(unit for each in UNITS.values() for unit in each)}
    return sum(word in units for word in words) > 1 and not any(re.fullmatch(r"[-+]?[\d.,]*\d", word) for word in words)
