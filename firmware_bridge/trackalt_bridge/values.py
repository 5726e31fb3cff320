"""What the text in each column of an update means. A text that means nothing raises ValueError with the cure."""

from collections.abc import Callable
from typing import Any

from trackalt_bridge.columns.spellings import Clock, number_of
from trackalt_bridge.names import encoded_track_id, radar_id
from trackalt_bridge.records import UPDATE_COLUMNS

CELL_READERS: dict[str, Callable[[str], Any]] = {
    **{name: Clock().time_s if name.endswith("time") else number_of for name in UPDATE_COLUMNS},
    "track_id": encoded_track_id,
    "radar_id": radar_id,
}
