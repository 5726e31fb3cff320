"""The envelope of a frame: a body and its CRC-32, stuffed with COBS so that a zero byte can end it."""

import numpy as np

from trackalt_bridge.jit import compiled, entry_point
from trackalt_bridge.wire.checksum import crc32
from trackalt_bridge.wire.decimals import Buffer, put

CRC_BYTES = 4
# COBS replaces each zero by the distance to the next. This distance, the longest, stands for no zero.
_NO_ZERO = 255


@compiled
def seal(body: Buffer, length: int, out: Buffer, at: int) -> int:
    """Write `body[:length]` as a frame, and return its end. The body must have room for its checksum."""
    checksum = crc32(body, 0, length)
    for place in range(CRC_BYTES):
        length = put(body, length, (checksum >> 8 * place) & 0xFF)
    code_at = at
    at += 1
    for position in range(length):
        byte = body[np.uintp(position)]
        if byte:
            at = put(out, at, byte)
        if not byte or at - code_at == _NO_ZERO:
            put(out, code_at, at - code_at)
            code_at = at
            at += 1
    put(out, code_at, at - code_at)
    return put(out, at, 0)


@compiled
def unseal(data: bytes, at: int, end: int, body: Buffer) -> int:
    """Put the body of the frame `data[at:end]` in `body`. Returns its length, or 0 if the frame is damaged."""
    length = 0
    while at < end:
        code = data[at]
        if not code or at + code > end:
            return 0
        for position in range(at + 1, at + code):
            length = put(body, length, data[np.uintp(position)])
        at += code
        if code != _NO_ZERO and at < end:
            length = put(body, length, 0)
    length -= CRC_BYTES
    if length <= 0:
        return 0
    stated = 0
    for place in range(CRC_BYTES):
        stated += body[length + place] * (1 << 8 * place)
    return length if stated == crc32(body, 0, length) else 0


@entry_point
def _seal_one(body: Buffer, out: Buffer) -> int:
    return seal(body, len(body) - CRC_BYTES, out, 0)


@entry_point
def _unseal_one(frame: bytes, body: Buffer) -> int:
    return unseal(frame, 0, len(frame), body)


def frame_of(body: bytes) -> bytes:
    """The frame, with its closing zero."""
    padded = np.frombuffer(bytearray(body + bytes(CRC_BYTES)), np.uint8)
    out = np.empty(len(padded) + len(padded) // (_NO_ZERO - 1) + 2, np.uint8)
    return out[: _seal_one(padded, out)].tobytes()


def body_of(frame: bytes) -> bytes:
    """The body of a frame that is given without its closing zero. Empty if the frame is damaged."""
    body = np.empty(len(frame), np.uint8)
    return body[: _unseal_one(frame, body)].tobytes()
