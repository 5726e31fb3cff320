"""Notice a tracker that sends flight levels and none of the radar heights that are being read."""

import numpy as np

from trackalt_bridge.wire.asterix.blocks import Reports


class LevelWatch:
    """It costs nothing once a track has had an altitude."""

    def __init__(self) -> None:
        self.pressure_only = self._had_altitude = False

    def note(self, reports: Reports) -> None:
        if not self._had_altitude:
            self._had_altitude = not np.isnan(reports.updates["alt_m"]).all()
            had_level = self.pressure_only or not np.isnan(reports.origins["pressure_alt_m"]).all()
            self.pressure_only = had_level and not self._had_altitude
