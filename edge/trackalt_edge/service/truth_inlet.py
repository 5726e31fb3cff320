"""Where live truth comes in: a port, its decoder and its recorder. It is read in small pieces, between answers."""

import logging
import math
import select

from trackalt_bridge.datums import UNSTATED, datum_warning
from trackalt_bridge.days import on_nearest_day
from trackalt_bridge.errors import InputError
from trackalt_bridge.ports.names import PortName
from trackalt_bridge.ports.port import Port, is_ready
from trackalt_bridge.recording.recorder import FolderRecorder
from trackalt_bridge.records import Updates
from trackalt_bridge.wire.truth.formats import TRUTH_FORMATS
from trackalt_edge.engine import Engine
from trackalt_edge.live.matcher import TRUTH_LAG_S
from trackalt_edge.status import StatusRecord, TruthCounts

log = logging.getLogger("trackalt")

# An update that comes while truth is being decoded waits for this many bytes at the most.
_READ_BYTES = 2**12
# Truth is not worth catching up with once so many reads in a row have brought no later time.
_VAIN_READS = 16


def datum_shift_m(model_datum: str, truth_datum: str | None, geoid_m: float | None) -> float:
    """What to add to a port's heights. A feed that states no datum has the model's, or sea level with a `geoid`."""
    if geoid_m is not None and model_datum in ("wgs84", "msl", UNSTATED):
        truth_datum = truth_datum or "msl"
        return 0.0 if truth_datum == model_datum else geoid_m if truth_datum == "msl" else -geoid_m
    if model_datum == "msl" and truth_datum == "wgs84":
        raise InputError(
            "The model's altitudes are in the datum msl and the truth's in wgs84. "
            "Give the truth's port the geoid's height at the site, in metres, as in ?format=readsb&geoid=47."
        )
    if (truth_datum or geoid_m is not None) and datum_warning(model_datum, truth_datum or "msl"):
        log.warning("The model's datum is not stated. It is taken to be the truth's, %s.", truth_datum)
    return 0.0


class TruthInlet:
    """Making one refuses a feed whose datum is not the model's."""

    def __init__(self, port: Port, name: PortName, engine: Engine, recorder: FolderRecorder | None = None) -> None:
        self.port, self.ended = port, False
        self._decoder, self._recorder = TRUTH_FORMATS[str(name.format)](), recorder
        self._waiting = engine.listen()
        self._shift_m = datum_shift_m(engine.model.manifest.datum, self._decoder.datum, name.geoid)
        self._time, self._vain_reads = -math.inf, 0

    def fileno(self) -> int:
        return -1 if self.ended else self.port.fileno()

    def read(self) -> None:
        """Once `poll` says that something is waiting."""
        pieces = self.port.receive(_READ_BYTES)
        self.ended = pieces is None
        self._take(pieces)
        if self.port.gone:
            self._take(self._decoder.break_pieces)

    def catch_up(self, updates: Updates) -> None:
        """Once `poll` says that something is waiting, read what is older than these updates, before they are answered.

        So a replay that outruns the clock gets the answers of a live feed. A lone update never waits.
        """
        for _ in range(len(updates) // 2):
            time = updates["time"][-1] - TRUTH_LAG_S / 2
            if self._vain_reads >= _VAIN_READS or (self._time > 0 and on_nearest_day(self._time, time) >= time):
                return
            if self.fileno() < 0 or not is_ready(self.fileno(), select.POLLIN):
                return
            self.read()

    def describe(self, status: StatusRecord) -> None:
        status.truth = TruthCounts(self._waiting.heard, self._waiting.dropped, dict(self._decoder.skipped))

    def warnings(self) -> list[str]:
        return self._decoder.warnings()

    def _take(self, pieces: list[bytes] | None) -> None:
        datagrams = self.port.datagrams
        if self._recorder:
            self._recorder.add(pieces, datagrams, self._decoder.context, truth=True)
        points, before = self._decoder.decode(pieces, datagrams), self._time
        if len(points):
            points["alt_m"] += self._shift_m
            self._waiting.add(points)
            self._time = float(points["time"][-1])
        self._vain_reads = 0 if self._time > before else self._vain_reads + 1
