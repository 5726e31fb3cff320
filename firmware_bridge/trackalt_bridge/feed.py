"""What a user may have to say about a feed before it can be read, from a file or a port alike."""

import datetime
from dataclasses import dataclass


@dataclass(frozen=True)
class Feed:
    """Each format takes the settings that concern it."""

    source: int | None = None  # the tracker to serve, as 256·SAC + SIC
    date: datetime.date | None = None  # of the first record, where records carry only the time of day


PLAIN_FEED = Feed()
