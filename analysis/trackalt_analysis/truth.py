"""What is known about a site besides its tracks: the truth log and where the radars stand."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from trackalt_bridge.heard import Heard, aircraft_keys, heard_points

TRUTH = np.dtype(
    [("time", "f8"), ("aircraft", "i4"), ("lat_deg", "f8"), ("lon_deg", "f8"), ("alt_m", "f8"), ("log", "i4")]
)
RADAR_SITE = np.dtype([("radar_id", "f8"), ("lat_deg", "f8"), ("lon_deg", "f8"), ("alt_m", "f8")])


@dataclass(frozen=True)
class Truth:
    """Where aircraft really were.

    `points` is a TRUTH array whose `aircraft` indexes `aircraft_ids`, and whose `log` indexes `logs`, if the points
    came from files. `datum` names what the altitudes are measured from.
    """

    points: NDArray[np.void]
    aircraft_ids: list[str]
    datum: str = "unstated"
    logs: Sequence[Path] = ()

    def heard(self) -> Heard:
        """As a receiver would give it to the engine."""
        points = self.points
        present, which = np.unique(points["aircraft"], return_inverse=True)
        keys = aircraft_keys([self.aircraft_ids[number] for number in present])
        return heard_points(keys[which], *(points[name] for name in ("time", "lat_deg", "lon_deg", "alt_m")))
