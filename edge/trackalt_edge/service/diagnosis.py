"""Say why bytes arrive and none is readable. It goes by their look alone, so no other decoder has to be compiled."""

from trackalt_bridge.wire import sniffing
from trackalt_bridge.wire.protocol import UpdateFormat

# Less than this could be the start of one good record.
_ENOUGH_BYTES = 256
_SAMPLE_BYTES = 8192


class Diagnosis:
    """Give `hear` the reads that completed no update, and ask for `warnings` every few seconds."""

    def __init__(self, port_name: str, wire: UpdateFormat, serial: bool, datagrams: bool) -> None:
        self._port_name, self._wire, self._serial, self._datagrams = port_name, wire, serial, datagrams
        self._pieces: list[bytes] = []
        self._bytes = self._updates = self._unreadable = 0
        self._warnings: list[str] = []

    def hear(self, pieces: list[bytes]) -> None:
        for piece in pieces:
            if piece and self._bytes < _SAMPLE_BYTES:
                self._pieces.append(piece[:_SAMPLE_BYTES])
                self._bytes += len(piece)

    def warnings(self, updates: int, unreadable: int) -> list[str]:
        """The counts are totals. A warning stands until an update is read."""
        if updates > self._updates:
            self._warnings = []
        elif self._bytes < _ENOUGH_BYTES:
            return self._warnings
        elif cause := self._cause(unreadable > self._unreadable):
            self._warnings = [f"Bytes arrive on {self._port_name}, but none is readable as {self._wire.name}. {cause}"]
        self._pieces, self._bytes, self._updates, self._unreadable = [], 0, updates, unreadable
        return self._warnings

    def _cause(self, refused: bool) -> str:
        sample = b"".join(self._pieces)
        if (is_text := sniffing.is_text(sample)) and self._datagrams:
            sample = b"\n".join([*self._pieces, b""])
        likely = sniffing.likely_format(sample)
        if likely and likely != self._wire.name:
            return f"They look like {likely}: give --format {likely}."
        if not refused and self._is_idle(sample, is_text or bool(likely)):
            return ""
        if likely or (is_text and not self._serial):
            return "Check the fields and their order, the line ends and --columns."
        if self._serial:
            otherwise = " If those are right, check --columns." if is_text else ""
            return f"They look like noise: check --baud, then --parity, --stop-bits and the wiring.{otherwise}"
        return "They look like no format of ours: check the sender."

    def _is_idle(self, sample: bytes, has_shape: bool) -> bool:
        """Whether the input is sound and merely holds no update: comments, resets, or ASTERIX's other categories."""
        if not self._wire.terminator:
            return any(sniffing.repeats_block(sample, at) for at in range(_ENOUGH_BYTES))
        return self._wire.terminator in sample and has_shape
