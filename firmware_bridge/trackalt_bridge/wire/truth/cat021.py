"""Decode ASTERIX CAT021 from a line or from datagrams."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from trackalt_bridge.jit import entry_point
from trackalt_bridge.ports.parity import BAD_BYTES
from trackalt_bridge.truth_points import NoTruth
from trackalt_bridge.wire.asterix.blocks import Reports, Scanner
from trackalt_bridge.wire.asterix.heights import HeightPairing, Positions, aircraft_id
from trackalt_bridge.wire.asterix.items import ADSB
from trackalt_bridge.wire.checksum import write_hex
from trackalt_bridge.wire.decimals import MINUS, ZERO, Buffer, put
from trackalt_bridge.wire.lookup import key_of
from trackalt_bridge.wire.truth.decoder import FIRST_POSITIONS, ROW, Parsed, Rows, TruthDecoder

# Text passes for long blocks of other categories, so what is unreadable is judged by its bytes, until truth has come.
_BYTES_PER_BLOCK = 256


class Cat021Decoder(TruthDecoder):
    """Its times are seconds of the day. It takes the reports of every ground station."""

    name = "asterix"
    how_to_get_heights = "Have the station send I021/140, or take SBS from a readsb that was started with --gnss"

    def __init__(self) -> None:
        super().__init__()
        self._scanner, self._pairing = Scanner(ADSB), HeightPairing(self.skipped)
        self._damaged = self._bytes_since_record = 0
        self.finish()  # loads the compiled code, so that the first report is as quick as any

    def _messages(self, pieces: list[bytes] | None, datagrams: bool) -> Iterator[Parsed]:
        scanner, batches = self._scanner, list(self._reports(pieces, datagrams))
        self._bytes_since_record = 0 if batches else self._bytes_since_record + sum(map(len, pieces or ()))
        self._unreadable = 0 if self._news["had_height"] else self._bytes_since_record // _BYTES_PER_BLOCK
        damaged = scanner.damaged + scanner.noise
        self._count([*scanner.faults, NoTruth.DAMAGED.value], [*scanner.faults.values(), damaged - self._damaged])
        self._damaged = damaged
        scanner.faults.clear()
        for reports in batches:
            yield from _points(self._pairing.add(reports))
        if pieces is None:
            yield from _points(self._pairing.finish())

    def _reports(self, pieces: list[bytes] | None, datagrams: bool) -> Iterator[Reports]:
        if pieces and datagrams:
            yield from self._scanner.each_of(pieces)
        elif pieces is None:
            yield from self._scanner.stream(b"", final=True)
        else:  # any filler could pass for a value, so a block with bad bytes is cut short instead
            for piece in pieces if BAD_BYTES in pieces else [b"".join(pieces)]:
                yield from self._scanner.stream(b"" if piece is BAD_BYTES else piece, final=piece is BAD_BYTES)

    def _lacks_heights(self) -> bool:
        """Positions wait some seconds for a height, and the warning should not."""
        return super()._lacks_heights() or self._pairing.positions_before_any_height >= FIRST_POSITIONS


@entry_point
def _fill_rows(positions: Positions, rows: Rows, id: Buffer) -> None:
    for row in range(len(rows)):
        position: Any = positions[row]
        point: Any = rows[row]
        size, address_type = write_hex(id, 0, position.target, 6), position.target >> 24
        size = put(id, put(id, size, MINUS), ZERO + address_type) if address_type else size
        point.aircraft, point.start, point.end = key_of(id, 0, size, 0), position.target, 0
        point.time, point.lat_deg, point.lon_deg = position.time, position.lat_deg, position.lon_deg
        point.alt_m, point.pressure_alt_m, point.speed_mps = position.alt_m, position.pressure_alt_m, math.nan


def _points(positions: Positions) -> list[Parsed]:
    rows = np.empty(len(positions), ROW)
    _fill_rows(positions, rows, np.empty(8, np.uint8))
    return [Parsed(rows, lambda target, _: aircraft_id(target))] if len(rows) else []
