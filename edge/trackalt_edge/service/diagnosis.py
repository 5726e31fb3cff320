"""Say why bytes arrive and none is readable. It goes by their look alone, so no other decoder has to be compiled."""

import re

from trackalt_bridge.wire.protocol import UpdateFormat

# Less than this could be the start of one good record.
_ENOUGH_BYTES = 256
_SAMPLE_BYTES = 8192

_JSON_LINE = re.compile(rb'\{\s*"[ -~]+\}\s*[\r\n*]')
_CSV_LINE = re.compile(rb"(?:[ -+\--~]{0,80},){4}[ -~]*[\r\n]")
_NOT_TEXT = re.compile(rb"[^ -~\t\r\n]")
_CAT062 = re.compile(b"\x3e")
_SHORTEST_RECORD_BYTES = 16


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
        is_text = len(_NOT_TEXT.findall(sample)) < len(sample) / 10
        lines = b"\n".join([*self._pieces, b""]) if self._datagrams else sample
        likely = _text_format(lines) if is_text else _binary_format(sample)
        if likely and likely != self._wire.name:
            return f"They look like {likely}: give --format {likely}."
        if not refused and self._is_idle(lines, is_text, likely):
            return ""
        if likely or (is_text and not self._serial):
            return "Check the fields and their order, the line ends and --columns."
        if self._serial:
            otherwise = " If those are right, check --columns." if is_text else ""
            return f"They look like noise: check --baud, then --parity, --stop-bits and the wiring.{otherwise}"
        return "They look like no format of ours: check the sender."

    def _is_idle(self, sample: bytes, is_text: bool, likely: str) -> bool:
        """Whether the input is sound and merely holds no update: comments, resets, or ASTERIX's other categories."""
        if not self._wire.terminator:
            return any(sample[at] and _starts_blocks(sample, at) for at in range(_ENOUGH_BYTES))
        return self._wire.terminator in sample and (is_text or bool(likely))


def _text_format(sample: bytes) -> str:
    return "jsonl" if _JSON_LINE.search(sample) else "csv" if _CSV_LINE.search(sample) else ""


def _binary_format(sample: bytes) -> str:
    if sum(len(frame) for frame in sample.split(b"\0") if _is_stuffed(frame)) > len(sample) / 2:
        return "frames"
    return "asterix" if any(_starts_blocks(sample, found.start()) for found in _CAT062.finditer(sample)) else ""


def _is_stuffed(frame: bytes) -> bool:
    """In COBS each code byte gives the distance to the next, and the last one to the frame's end."""
    at = 0
    while at < len(frame):
        at += frame[at]
    return at == len(frame) >= _SHORTEST_RECORD_BYTES


def _starts_blocks(sample: bytes, at: int) -> bool:
    """Whether the lengths lead from this block to two more of its category, or to the very end."""
    category, blocks = sample[at], 0
    for _ in range(8):
        length = int.from_bytes(sample[at + 1 : at + 3])
        if length < 4 or at + length > len(sample):
            return False
        blocks += sample[at] == category
        at += length
        if blocks == 3 or at == len(sample):
            return True
    return False
