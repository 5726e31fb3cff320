"""Hash tables of fixed size, which compiled code and Python share. Each forgets everything when it is full."""

from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from trackalt_bridge.jit import compiled, entry_point
from trackalt_bridge.records import Floats
from trackalt_bridge.values import text_key

# A key or 0 in each place, and after them the number of keys. Values are kept in arrays beside it.
Keys: TypeAlias = NDArray[np.int64]

key_of = compiled(text_key)


def places_for(capacity: int) -> int:
    """The length of the keys, for a capacity that is a power of two."""
    return 2 * capacity + 1


@compiled
def place_of(keys: Keys, key: int) -> int:
    """Where the key is, or else the free place for it."""
    last = len(keys) - 2
    place = (key ^ key >> 29) & last
    while keys[place] and keys[place] != key:
        place = (place + 1) & last
    return place


@compiled
def forget_all(keys: Keys) -> None:
    for place in range(len(keys)):
        keys[place] = 0


@compiled
def claim(keys: Keys, key: int) -> tuple[int, bool]:
    """The key's place, and whether it was there before."""
    if keys[-1] >= len(keys) // 2:
        forget_all(keys)
    place = place_of(keys, key)
    known = keys[place] != 0
    keys[place] = key
    keys[-1] += not known
    return place, known


@entry_point
def remember(keys: Keys, values: Floats, key: int, value: float) -> None:
    values[claim(keys, key)[0]] = value
