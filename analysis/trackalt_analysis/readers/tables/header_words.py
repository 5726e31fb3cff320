"""What the title of a column says: its words, and the unit among them."""

import re

from trackalt_bridge.columns.column_map import SPELT_OUT, units_of
from trackalt_bridge.columns.spellings import plain_name

_WORD_START = re.compile(r"(?<=[a-z])(?=[A-Z\d])|(?<=[A-Z])(?=[A-Z][a-z]{2})|(?<=\d)(?=[A-Za-z])")
_RATIO = re.compile(r"\b(m|km|ft) (?:per )?(s|h|min)\b")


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
