"""Decode ASTERIX CAT021 from a line or from datagrams."""

from collections.abc import Iterator

import numpy as np

from trackalt_bridge.ports.parity import BAD_BYTES
from trackalt_bridge.truth_points import NoTruth, Point
from trackalt_bridge.wire.asterix.blocks import DATAGRAM, Reports, Scanner
from trackalt_bridge.wire.asterix.heights import HeightPairing, Positions, aircraft_id
from trackalt_bridge.wire.asterix.items import ADSB
from trackalt_bridge.wire.truth.decoder import FIRST_POSITIONS, TruthDecoder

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
        list(self._scanner.stream(b""))  # loads the compiled code, so that the first report is as quick as any
        list(self._scanner.datagrams(b"", np.zeros(0, DATAGRAM)))

    def _messages(self, pieces: list[bytes] | None, datagrams: bool) -> Iterator[Point]:
        scanner, batches = self._scanner, list(self._reports(pieces, datagrams))
        self._bytes_since_record = 0 if batches else self._bytes_since_record + sum(map(len, pieces or ()))
        self._unreadable = 0 if self._had_height else self._bytes_since_record // _BYTES_PER_BLOCK
        damaged = scanner.damaged + scanner.noise
        for reason, count in (*scanner.faults.items(), (NoTruth.DAMAGED.value, damaged - self._damaged)):
            if count:
                self.skipped[reason] += count
        self._damaged = damaged
        scanner.faults.clear()
        for reports in batches:
            yield from _points(self._pairing.add(reports))
        if pieces is None:
            yield from _points(self._pairing.finish())

    def _reports(self, pieces: list[bytes] | None, datagrams: bool) -> Iterator[Reports]:
        if pieces and datagrams:
            where = np.zeros(len(pieces), DATAGRAM)
            where["end"] = np.cumsum(list(map(len, pieces)))
            where["start"][1:] = where["end"][:-1]
            yield from self._scanner.datagrams(b"".join(pieces), where)
        elif pieces is None:
            yield from self._scanner.stream(b"", final=True)
        else:  # any filler could pass for a value, so a block with bad bytes is cut short instead
            for piece in pieces if BAD_BYTES in pieces else [b"".join(pieces)]:
                yield from self._scanner.stream(b"" if piece is BAD_BYTES else piece, final=piece is BAD_BYTES)

    def _lacks_heights(self) -> bool:
        """Positions wait some seconds for a height, and the warning should not."""
        return super()._lacks_heights() or self._pairing.positions_before_any_height >= FIRST_POSITIONS


def _points(positions: Positions) -> Iterator[Point]:
    return (Point(aircraft_id(target), *values) for target, *values in positions.tolist())
