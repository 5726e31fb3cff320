"""What the bytes of each wire format look like, in a file, in a recording and on a port alike.

A sample may start and end in mid-record. Only `is_asterix` loads compiled code, and never for text.
"""

import json
import re
import zlib
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice

# Lines and frames show within this many bytes.
HEAD_BYTES = 1 << 14

_JSONL_KEYS = {"time", "track_id", "lat_deg", "lon_deg"}
_JSON_LINE = re.compile(rb'\{\s*"[ -~]+\}\s*[\r\n*]')
_CSV_LINE = re.compile(rb"(?:[ -+\--~]{0,80},){4}[ -~]*[\r\n]")
_NOT_TEXT = re.compile(rb"[^ -~\t\r\n]")
_FRAMES_TRIED, _SHORTEST_FRAME_BYTES, _UPDATE_FRAME = 32, 16, b"\x11"
# The CRC-32 of any bytes that end in their own CRC-32.
_CRC_RESIDUE = 0x2144DF1C
_TRACKS, _ADSB = 62, 21
# Two bytes of text, read as a block's length, give at least this.
_TEXT_LENGTH = 0x0900
_CONVINCING_BLOCKS = 16


def evident_format(sample: bytes) -> str | None:
    """The format that the sample is sure enough to be in to be read so. Nothing marks CSV."""
    return (
        "jsonl" if jsonl_keys(sample) else "frames" if is_frames(sample) else "asterix" if is_asterix(sample) else None
    )


def likely_format(sample: bytes) -> str | None:
    """The format that the sample has the shape of, even if no record in it can be read. It compiles nothing."""
    if is_text(sample):
        return "jsonl" if _JSON_LINE.search(sample) else "csv" if _CSV_LINE.search(sample) else None
    if sum(len(frame) for frame in sample.split(b"\0") if _unstuffed(frame)) > len(sample) / 2:
        return "frames"
    return "asterix" if any(repeats_block(sample, at) for at, byte in enumerate(sample) if byte == _TRACKS) else None


def is_text(sample: bytes) -> bool:
    return len(_NOT_TEXT.findall(sample)) < len(sample) / 10


def jsonl_keys(sample: bytes) -> list[str]:
    """The keys of the first whole line that is an update in our `jsonl`. The items of a JSON array are not."""
    if b"\0" in (head := sample[:HEAD_BYTES]):
        return []
    for line in head.decode("utf-8-sig", "replace").splitlines():
        if re.search(r"^\s*\[\s*\{|\[\s*$", line):
            break
        if line.lstrip().startswith("{") and '"track_id"' in line:
            with suppress(ValueError, RecursionError):
                if (keys := json.loads(line).keys()) >= _JSONL_KEYS:
                    return list(keys)
    return []


def is_frames(sample: bytes) -> bool:
    """Whether one of the first frames is an update with the right checksum."""
    bodies = map(_unstuffed, sample[:HEAD_BYTES].split(b"\0", _FRAMES_TRIED)[:-1])
    return any(body.startswith(_UPDATE_FRAME) and zlib.crc32(body) == _CRC_RESIDUE for body in bodies)


def is_asterix(sample: bytes) -> bool:
    """Blocks from the start on or, as in the dump of a serial line, mostly records that can be read."""
    if b"\0" not in sample:
        return False
    if starts_with_blocks(sample):
        return True
    from trackalt_bridge.wire.asterix.blocks import Scanner

    for scanner in map(Scanner, (_TRACKS, _ADSB)):
        records = sum(len(reports.updates) for reports in scanner.stream(sample, final=True))
        if records and scanner.damaged + scanner.noise <= 2 + records // 4:
            return True
    return False


def starts_with_blocks(sample: bytes) -> bool:
    """Whether the lengths of ASTERIX blocks lead from one to the next, many times or to the very end."""
    blocks = list(islice(_blocks(sample, 0, _TEXT_LENGTH), _CONVINCING_BLOCKS))
    return len(blocks) == _CONVINCING_BLOCKS or any(end == len(sample) for _, end in blocks)


def repeats_block(sample: bytes, at: int) -> bool:
    """Whether the lengths soon lead from this block to two more of its category, or to the very end."""
    blocks = [(kind, end) for kind, end in islice(_blocks(sample, at, len(sample) + 1), 8) if end <= len(sample)]
    return sum(kind == sample[at] for kind, _ in blocks) >= 3 or any(end == len(sample) for _, end in blocks)


def _blocks(sample: bytes, at: int, too_long: int) -> Iterator[tuple[int, int]]:
    """The category and the end of each ASTERIX block from `at` on, while they make sense."""
    while 3 < (length := int.from_bytes(sample[at + 1 : at + 3])) < too_long and sample[at]:
        yield sample[at], at + length
        at += length


def _unstuffed(frame: bytes) -> bytes:
    """Empty unless it is COBS: each code byte gives the distance to the next, and the last one to the frame's end."""
    body, at = bytearray(), 0
    while at < len(frame):
        body += frame[at + 1 : at + frame[at]] + b"\0" * (frame[at] < 255 and at + frame[at] < len(frame))
        at += frame[at]
    return bytes(body) if at == len(frame) >= _SHORTEST_FRAME_BYTES else b""
