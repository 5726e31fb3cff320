"""Updates as rows of floats, in which compiled parsers find a column by its number."""

import math

import numpy as np

from trackalt_bridge.jit import compiled
from trackalt_bridge.records import UPDATE, UPDATE_COLUMNS, Floats, Updates

SLOTS = {name: field[1] // 8 for name, field in (UPDATE.fields or {}).items() if name in UPDATE_COLUMNS}
BLOCK_ROWS = 4096
_NUMBER_SLOTS = tuple(slot for name, slot in SLOTS.items() if name != "track_id")


def as_slots(updates: Updates) -> Floats:
    return updates.view(np.float64).reshape(len(updates), -1)


@compiled
def clear_numbers(slots: Floats) -> None:
    for slot in _NUMBER_SLOTS:
        slots[slot] = math.nan


class Block:
    """Updates are handed out as successive slices of it, so none is copied and none is overwritten."""

    def __init__(self) -> None:
        self.updates = np.zeros(BLOCK_ROWS, UPDATE)
        self.slots = as_slots(self.updates)
        self.given = self.row = 0

    def take(self) -> Updates:
        """Those that have been filled since the last call."""
        given, self.given = self.given, self.row
        return self.updates[given : self.row]
