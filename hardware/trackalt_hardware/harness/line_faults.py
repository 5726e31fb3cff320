"""Damage a record as a bad line would, for `harness --faults` and the soak test."""

from enum import Enum, auto
from random import Random

from trackalt_bridge.wire.checksum import SUFFIX_BYTES
from trackalt_bridge.wire.formats import CSV, JSONL
from trackalt_bridge.wire.protocol import UpdateFormat

# More than any format allows for a record, yet only 5 s at 9,600 baud.
OVERLONG_BYTES = 5000
_MOST_LOST_BYTES = 8
_MOST_GARBAGE_BYTES = 200


class Fault(Enum):
    """The mark is what a reader finds the checksum by: a line's `*`, or a frame's first byte."""

    FLIPPED_BIT = auto()
    LOST_BYTES = auto()
    DAMAGED_MARK = auto()
    LOST_MARK = auto()
    LOST_END = auto()
    CUT = auto()
    JOINED_MIDWAY = auto()
    GARBAGE = auto()
    OVERLONG = auto()


def faults_for(wire: UpdateFormat) -> list[Fault]:
    """Those that a reader of the format can always detect, and that are short enough to send often."""
    need_checksum = (Fault.FLIPPED_BIT, Fault.LOST_BYTES, Fault.DAMAGED_MARK, Fault.LOST_MARK)
    left_out = (Fault.OVERLONG, *(need_checksum if wire.name == JSONL.name else ()))
    return [fault for fault in Fault if fault not in left_out]


def damaged(record: bytes, fault: Fault, wire: UpdateFormat, chance: Random) -> bytes:
    """What is left of a checked record. It ends in the terminator, so the record that follows is whole."""
    body, is_csv = record[:-1], wire.name == CSV.name
    mark = len(body) - SUFFIX_BYTES if is_csv else 0
    at = chance.randrange(1, len(body))
    match fault:
        case Fault.FLIPPED_BIT:
            flipped = _flipped(body, chance.randrange(len(body)), chance)
            # A hex digit in the other case is the same checksum, and so no damage.
            harmless = is_csv and flipped[: mark + 1] + flipped[mark + 1 :].lower() == body
            body = _flipped(body, 0, chance) if harmless else flipped
        case Fault.LOST_BYTES:
            body = body[:at] + body[at + chance.randint(1, _MOST_LOST_BYTES) :]
        case Fault.DAMAGED_MARK:
            body = _flipped(body, mark, chance)
        case Fault.LOST_MARK:
            body = body[:mark] + body[mark + 1 :]
        case Fault.LOST_END:
            body *= 2
        case Fault.CUT:
            body = body[:at]
        case Fault.JOINED_MIDWAY:
            body = body[at:]
        case Fault.GARBAGE:
            body = b"\xfe" + chance.randbytes(chance.randrange(_MOST_GARBAGE_BYTES))  # never a comment or a blank
        case Fault.OVERLONG:
            body = b"\xfe" * OVERLONG_BYTES + body
    return body + wire.terminator


def _flipped(body: bytes, at: int, chance: Random) -> bytes:
    return body[:at] + bytes([body[at] ^ 1 << chance.randrange(8)]) + body[at + 1 :]
