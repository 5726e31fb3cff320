"""The table of formats that a truth port may carry."""

from collections.abc import Callable

from trackalt_bridge.truth_points import NoTruth, Point
from trackalt_bridge.wire.truth.cat021 import Cat021Decoder
from trackalt_bridge.wire.truth.columns import CsvTruthDecoder
from trackalt_bridge.wire.truth.decoder import LineTruthDecoder, TruthDecoder
from trackalt_bridge.wire.truth.readsb import decode_aircraft
from trackalt_bridge.wire.truth.sbs_feed import SbsFeedDecoder


class ReadsbDecoder(LineTruthDecoder):
    """The lines of `--net-json-port`."""

    name = "readsb"

    def _message(self, line: bytes) -> Point | NoTruth:
        return decode_aircraft(line)


TRUTH_FORMATS: dict[str, Callable[[], TruthDecoder]] = {
    "csv": CsvTruthDecoder,
    "readsb": ReadsbDecoder,
    "sbs": SbsFeedDecoder,
    "asterix": Cat021Decoder,
}
