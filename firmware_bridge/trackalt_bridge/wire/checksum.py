"""zlib's CRC-32 in compiled code, and the `*` and eight hex digits that carry it at the end of a line."""

import zlib

import numpy as np

from trackalt_bridge.jit import compiled
from trackalt_bridge.wire.decimals import Buffer, put

STAR = ord("*")
SUFFIX_BYTES = 9

_ALL_BITS = 0xFFFFFFFF
_STRIDE = 8
# Row n holds what a byte adds to the checksum when n more follow it, so that eight look-ups can run side by side.
_TABLES = np.array(
    [[zlib.crc32(bytes([byte]) + bytes(n), _ALL_BITS) ^ _ALL_BITS for byte in range(256)] for n in range(_STRIDE)],
    np.uint32,
)
_HEX_DIGITS = np.frombuffer(b"0123456789abcdef", np.uint8)
_HEX_VALUES = np.array([b"0123456789abcdef".find(bytes([byte]).lower()) for byte in range(256)], np.int8)


@compiled
def crc32(data: bytes | Buffer, at: int, end: int) -> int:
    state = _ALL_BITS
    while at + _STRIDE <= end:
        before, state = state, 0
        for n in range(_STRIDE):
            state ^= _TABLES[_STRIDE - 1 - n, (data[np.uintp(at + n)] ^ (before >> 8 * n)) & 0xFF]
        at += _STRIDE
    for position in range(at, end):
        state = _TABLES[0, (data[position] ^ state) & 0xFF] ^ (state >> 8)
    return state ^ _ALL_BITS


@compiled
def _stated_checksum(text: bytes, start: int, end: int) -> int:
    """The checksum that the line ends in, or -1 if it has none."""
    if end - start < SUFFIX_BYTES or text[end - SUFFIX_BYTES] != STAR:
        return -1
    value = 0
    for position in range(end - SUFFIX_BYTES + 1, end):
        digit = _HEX_VALUES[text[position]]
        if digit < 0:
            return -1
        value = value * 16 + digit
    return value


@compiled
def judge_checksum(text: bytes, start: int, end: int, needed: bool) -> tuple[bool, bool]:
    """Whether the line ends in a checksum, and whether it is sound."""
    stated = _stated_checksum(text, start, end)
    return stated >= 0, stated == crc32(text, start, end - SUFFIX_BYTES) if stated >= 0 else not needed


@compiled
def write_hex(out: Buffer, at: int, value: int, digits: int) -> int:
    for place in range(digits - 1, -1, -1):
        at = put(out, at, _HEX_DIGITS[(value >> 4 * place) & 0xF])
    return at


@compiled
def append_checksum(out: Buffer, start: int, end: int) -> int:
    """Add the checksum of `out[start:end]` after it. Returns the new end."""
    return write_hex(out, put(out, end, STAR), crc32(out, start, end), SUFFIX_BYTES - 1)
