"""Keep the live calibration across restarts, in one small file for each model."""

import logging
import threading
import time
import zlib
from pathlib import Path
from urllib.parse import quote

import msgspec
import numpy as np

from trackalt_bridge.atomic import replacing
from trackalt_bridge.errors import InputError
from trackalt_bridge.records import NEW_TRACK_AFTER_S
from trackalt_edge.engine import Engine

log = logging.getLogger("trackalt")

# Offsets move over hours, and a card wears with every write.
SAVE_EVERY_S = 3600.0
# A reset may be the start of a test's replay, whose calibration is not the site's.
UNSAVED_AFTER_RESET_S = 3600.0

_CLOSE_WITHIN_S = 5.0
_MAX_FILE_BYTES = 2**18


class _Shifts(msgspec.Struct):
    model_id: str
    time: float  # the feed's
    shift_rad: list[float]
    covariance: list[list[float]]


class _File(msgspec.Struct):
    shifts: msgspec.Raw
    crc32: int


class SavedCalibration:
    """Only the shifts and their covariance are kept. Whether the model fits is judged afresh after each start.

    They go stale by the feed's own time, as in any quiet spell, since the device's clock may say anything.

    With `live_only`, a feed whose time runs at over twice the clock's pace is a replay, and is not saved.
    """

    def __init__(self, folder: Path, engine: Engine, live_only: bool) -> None:
        self._engine, self._live_only = engine, live_only
        self._model_id = engine.model.manifest.model_id
        self._path = folder / f"calibration-{quote(self._model_id, safe='')}.json"
        self._started_at = self._allowed_at = time.monotonic()
        self._due_at = self._started_at + SAVE_EVERY_S
        self._saved = b""
        self._writer: threading.Thread | None = None
        self.warnings: list[str] = []
        self.resumed = self._resume()

    def note_reset(self) -> None:
        self.resumed = False
        self._started_at = time.monotonic()
        self._allowed_at = self._started_at + UNSAVED_AFTER_RESET_S

    def save_if_due(self) -> None:
        """Another thread writes, since a card can take longer over it than a serial port can wait."""
        if time.monotonic() >= self._due_at and not (self._writer and self._writer.is_alive()):
            self._due_at = time.monotonic() + SAVE_EVERY_S
            if self._is_the_sites() and (content := self._content()) != self._saved:
                self._writer = threading.Thread(target=self._write, args=[content], daemon=True)
                self._writer.start()

    def close(self) -> None:
        """Save once more, unless the disk hangs."""
        self._wait_for_writer()
        self._due_at = 0.0
        self.save_if_due()
        self._wait_for_writer()

    def _wait_for_writer(self) -> None:
        if self._writer:
            self._writer.join(_CLOSE_WITHIN_S)

    def _is_the_sites(self) -> bool:
        now = time.monotonic()
        hurried = self._live_only and self._engine.elapsed_s > 2 * (now - self._started_at) + NEW_TRACK_AFTER_S
        return self._engine.is_borne_out and not hurried and now >= self._allowed_at

    def _content(self) -> bytes:
        live = self._engine.calibration
        kept = (live[name].tolist() for name in ("time", "shift_rad", "covariance"))
        shifts = msgspec.json.encode(_Shifts(self._model_id, *kept))
        return msgspec.json.encode(_File(msgspec.Raw(shifts), zlib.crc32(shifts)))

    def _write(self, content: bytes) -> None:
        try:
            with replacing(self._path) as file:
                file.write(content)
        except (OSError, InputError) as error:
            cause = error.strerror if isinstance(error, OSError) else "the disk is full"
            self.warnings = [f"The live calibration cannot be saved in {self._path.parent}: {cause}. Answers go on."]
        else:
            self._saved, self.warnings = content, []

    def _resume(self) -> bool:
        live = self._engine.calibration
        try:
            with self._path.open("rb") as file:
                stored = msgspec.json.decode(file.read(_MAX_FILE_BYTES), type=_File)
            if zlib.crc32(stored.shifts) != stored.crc32:
                raise ValueError("its checksum is wrong")
            shifts = msgspec.json.decode(stored.shifts, type=_Shifts)
            sizes = {len(shifts.shift_rad), len(shifts.covariance), *map(len, shifts.covariance)}
            if shifts.model_id != self._model_id or sizes != {len(live["shift_rad"])}:
                raise ValueError("it is another model's")
        except FileNotFoundError:
            return False
        except (OSError, ValueError, msgspec.DecodeError) as error:
            log.warning("Ignoring the saved calibration %s (%s). Starting from the model's own.", self._path, error)
            return False
        live["time"], live["shift_rad"] = shifts.time, shifts.shift_rad
        # The feed's time may mislead too. So a fresh start's doubt stays on top, and the doubt that it has all gone.
        live["covariance"] += shifts.covariance + np.outer(shifts.shift_rad, shifts.shift_rad)
        log.info("Resuming the live calibration from %s.", self._path)
        return True
