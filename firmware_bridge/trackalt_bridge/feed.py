"""What a user may have to say about a feed before it can be read, from a file or a port alike."""

import datetime
from dataclasses import dataclass
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from trackalt_bridge.columns.column_map import ColumnMap
    from trackalt_bridge.originals import Originals

# What a tracker's altitude is: a height that radars measured, or the pressure altitude that aircraft report.
RADAR, PRESSURE = ALTITUDES = ("radar", "pressure")
USE_PRESSURE = "Give --altitude pressure to `inspect` and `train`: only a model that was trained so can correct it"


@dataclass(frozen=True)
class Feed:
    """Each format takes the settings that concern it."""

    source: int | None = None  # the tracker to serve, as 256·SAC + SIC
    date: datetime.date | None = None  # of the first record, where records carry only the time of day
    columns: "ColumnMap | None" = None  # a vendor's names and units
    controls: bool = True  # whether header and reset lines are obeyed: anyone on a network can send a datagram
    altitude: str = RADAR  # which to take, where a format has both
    originals: "Originals | None" = None  # where CAT062 records are kept, for an output to pass on


PLAIN_FEED = Feed()
