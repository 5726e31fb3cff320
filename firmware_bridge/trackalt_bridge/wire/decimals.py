"""Read and write decimal numbers in compiled code, as Python's `float` and `repr` do."""

import math
from typing import Any, TypeAlias

import numpy as np
from numba import types
from numba.extending import intrinsic
from numpy.typing import NDArray

from trackalt_bridge.jit import compiled

Buffer: TypeAlias = NDArray[np.uint8]

# A sign, a point, and more digits than `write_shortest` writes.
MAX_NUMBER_BYTES = 24

ZERO, POINT, COMMA, PLUS, MINUS = b"0.,+-"
LOWER_CASE_BIT = 0x20
_A, _E, _N = b"aen"
# A float holds every integer up to 2**53, and every power of ten up to 1e22.
_EXACT_INTEGERS = 2**53
_EXACT_POWERS = np.array([float(10**power) for power in range(23)])
_INT64_DIGITS = 18
# Ten times a fraction of this many bits fits an int64.
_FRACTION_BITS = 59


@intrinsic
def _multiply_add(_typing: Any, a: Any, b: Any, c: Any) -> Any:
    """a * b + c, rounded once."""

    def generate(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        return builder.fma(*arguments)

    return types.float64(types.float64, types.float64, types.float64), generate


@compiled
def byte_at(text: bytes | Buffer, at: int) -> int:
    return text[np.uintp(at)]  # an unsigned index is not tested for being negative


@compiled
def is_digit(byte: int) -> bool:
    return ZERO <= byte <= ZERO + 9


@compiled
def read_digits(text: bytes | Buffer, at: int, end: int, value: int) -> tuple[int, int]:
    """Append a run of digits to `value`, which overflows past 18 of them. Returns it, and where the run ends."""
    while at < end and is_digit(byte_at(text, at)):
        value = value * 10 + (byte_at(text, at) - ZERO)
        at += 1
    return value, at


@compiled
def _after_sign(text: bytes | Buffer, at: int, end: int) -> int:
    return at + 1 if at < end and (text[at] == MINUS or text[at] == PLUS) else at


@compiled
def scan_decimal(text: bytes | Buffer, start: int, end: int, mark: int) -> tuple[int, int, int]:
    """The number at `start` as unsigned digits (-1 if too many), a power of ten, and its end (`start` if none).

    `mark` may stand for the point.
    """
    first = _after_sign(text, start, end)
    digits, at = read_digits(text, first, end, 0)
    count, power = at - first, 0
    if at < end and (text[at] == POINT or text[at] == mark):
        point = at + 1
        digits, at = read_digits(text, point, end, digits)
        count, power = count + at - point, point - at
    if count == 0:
        return 0, 0, start
    if at < end and text[at] | LOWER_CASE_BIT == _E:
        first = _after_sign(text, at + 1, end)
        exponent, after = read_digits(text, first, end, 0)
        if after > first:
            power += -exponent if text[at + 1] == MINUS else exponent
            count = max(count, after - first)
            at = after
    return (digits if count <= _INT64_DIGITS else -1), power, at


@compiled
def _scaled(digits: int, power: int) -> float:
    """digits * 10**power, correctly rounded, or NaN where that takes more than a few operations."""
    if digits < 0 or abs(power) >= len(_EXACT_POWERS):
        return math.nan
    scale, high = _EXACT_POWERS[abs(power)], float(digits)
    if digits <= _EXACT_INTEGERS:
        return high / scale if power < 0 else high * scale
    if power > 0:
        return math.nan
    # The division's remainder is exact, so `rest` is good to 15 digits. If it rounds the same way when nudged to
    # either side, the true value does too.
    quotient = high / scale
    rest = (_multiply_add(-quotient, scale, high) + (digits - int(high))) / scale  # type: ignore[call-arg]
    value = quotient + rest * (1 + 1e-12)
    return value if value == quotient + rest * (1 - 1e-12) else math.nan


@compiled
def read_number(text: bytes, start: int, end: int, mark: int) -> tuple[float, int]:
    """The decimal number or `nan` at `start`, and its end: `start` if there is none, or it is too hard to round."""
    digits, power, at = scan_decimal(text, start, end, mark)
    if at == start:
        at = _after_sign(text, start, end)
        spelt_nan = (
            at + 3 <= end
            and text[at] | LOWER_CASE_BIT == _N
            and text[at + 1] | LOWER_CASE_BIT == _A
            and text[at + 2] | LOWER_CASE_BIT == _N
        )
        return math.nan, at + 3 if spelt_nan else start
    value = _scaled(digits, power)
    if math.isnan(value):
        return value, start
    return (-value if text[start] == MINUS else value), at


@compiled
def put(out: Buffer, at: int, byte: int) -> int:
    """Like every writer here, returns where the next byte goes."""
    out[np.uintp(at)] = byte
    return at + 1


@compiled
def _write_whole(out: Buffer, at: int, value: int) -> int:
    end, limit = at + 1, 10
    while value >= limit:
        end, limit = end + 1, limit * 10
    return write_digits(out, at, value, end - at)


@compiled
def write_digits(out: Buffer, at: int, value: int, count: int) -> int:
    """The last `count` digits, with zeros in front."""
    left, ten = np.uint64(value), np.uint64(10)
    for position in range(at + count - 1, at - 1, -1):
        put(out, position, ZERO + int(left % ten))
        left //= ten
    return at + count


@compiled
def write_fixed(out: Buffer, at: int, value: float, decimals: int) -> int:
    """A finite number, as Python's `%.*f` writes it. Its digits stop at 2**53."""
    scale = _EXACT_POWERS[decimals]
    size = min(abs(value) * scale, _EXACT_INTEGERS)
    rounded = np.rint(size)
    if abs(size - rounded) == 0.5:  # a tie, unless the product was rounded
        lost: float = _multiply_add(abs(value), scale, -size)  # type: ignore[call-arg]
        rounded = size + math.copysign(0.5, lost) if lost else rounded
    if math.copysign(1.0, value) < 0:
        at = put(out, at, MINUS)
    at = put(out, _write_whole(out, at, int(rounded) // int(scale)), POINT)
    return write_digits(out, at, int(rounded), decimals)


@compiled
def write_shortest(out: Buffer, at: int, value: float) -> int:
    """The fewest digits that read back as `value`. Sizes stop at 2**53, and tiny ones at about 18 decimals."""
    size = min(abs(value), _EXACT_INTEGERS - 1)
    if value < 0:
        at = put(out, at, MINUS)
    whole = int(size)
    at = _write_whole(out, at, whole)
    # Steele and White's method, in units of half the gap between floats: write digits until those left out are
    # worth less than that margin.
    bits = min(54 - math.frexp(size)[1], _FRACTION_BITS)
    one = 1 << bits
    rest, margin = int(np.rint((size - whole) * one)), 1
    if rest:
        at = put(out, at, POINT)
    while rest:
        digit, rest, margin = (rest * 10) >> bits, (rest * 10) & (one - 1), margin * 10
        if rest < margin or one - rest < margin:
            return put(out, at, ZERO + digit + (2 * rest + digit % 2 > one))  # to the nearer, a tie to the even
        at = put(out, at, ZERO + digit)
    return at


@compiled
def write_tenths(out: Buffer, at: int, value: float) -> int:
    """A number with one decimal, or nothing if it is not finite."""
    if not math.isfinite(value):
        return at
    if abs(value) * 10 >= _EXACT_INTEGERS:
        return write_shortest(out, at, value)
    tenths = int(np.rint(abs(value) * 10))
    if value < 0 and tenths:
        at = put(out, at, MINUS)
    at = put(out, _write_whole(out, at, tenths // 10), POINT)
    return put(out, at, ZERO + tenths % 10)
