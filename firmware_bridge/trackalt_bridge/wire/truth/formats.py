"""The table of formats that a truth port may carry."""

from collections.abc import Callable

from trackalt_bridge.wire.truth.columns import CsvTruthDecoder
from trackalt_bridge.wire.truth.decoder import TruthDecoder
from trackalt_bridge.wire.truth.readsb import ReadsbDecoder
from trackalt_bridge.wire.truth.sbs import SbsDecoder


def _cat021() -> TruthDecoder:
    from trackalt_bridge.wire.truth.cat021 import Cat021Decoder  # the only one with compiled code

    return Cat021Decoder()


TRUTH_FORMATS: dict[str, Callable[[], TruthDecoder]] = {
    "csv": CsvTruthDecoder,
    "readsb": ReadsbDecoder,
    "sbs": SbsDecoder,
    "asterix": _cat021,
}
