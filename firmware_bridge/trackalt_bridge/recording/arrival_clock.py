"""Time the arrivals in a recording, and give no date that the machine only guesses.

A Raspberry Pi has no clock that runs while it is off. It starts at its image's build date, or at the last time that it
saved, so its date is plausible and wrong until a time server corrects it.
"""

import os
import time
from pathlib import Path

_BOARD = "sys/firmware/devicetree/base/model"
_HARDWARE_CLOCK = "sys/class/rtc/rtc0/since_epoch"
# systemd-timesyncd makes this once a server has answered. The kernel knows too, but the service may not ask it.
_SYNCHRONIZED = "run/systemd/timesync/synchronized"
# A hardware clock with a battery has set the system's. One without is still in 1970.
_AGREEING_S = 300.0


def _text(path: Path) -> str:
    try:
        return path.read_text(errors="replace").strip()
    except OSError:
        return ""


class ArrivalClock:
    def __init__(self, root: Path = Path("/")) -> None:
        self._synchronized = root / _SYNCHRONIZED
        self._knows_date = not _text(root / _BOARD).startswith("Raspberry Pi")
        if not self._knows_date and (kept_s := _text(root / _HARDWARE_CLOCK)).isdecimal():
            self._knows_date = abs(int(kept_s) - time.time()) < _AGREEING_S

    def now_s(self) -> float:
        """Unix time. While the date is unknown it is the time since boot, which a reader takes for no date."""
        self._knows_date = self._knows_date or os.access(self._synchronized, os.F_OK)
        return time.time() if self._knows_date else time.monotonic()
