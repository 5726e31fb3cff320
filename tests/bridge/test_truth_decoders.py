"""The decoders of live truth."""

import json
import struct
import tracemalloc

import numpy as np
import pytest

from trackalt_analysis.readers.truth_reading import read_truth
from trackalt_bridge.heard import aircraft_keys
from trackalt_bridge.ports.parity import BAD_BYTES
from trackalt_bridge.wire.truth.formats import TRUTH_FORMATS

MIDNIGHT = 1_772_323_200
SECONDS = range(10, 30)


def block(fspec, items):
    return struct.pack(">BH", 21, 3 + len(fspec) + len(items)) + fspec + items


def cat021(second, feet, geometric):
    """As readsb writes it: the heights come before and after the position, in records of their own."""

    def clock(seconds):
        return round(seconds * 128).to_bytes(3)

    start, address = b"\0\1\0", bytes.fromhex("abc123")
    place = b"".join(round(degrees * 2**23 / 180).to_bytes(3) for degrees in (55 + second / 1000, 8))
    position = block(b"\xc5\x19\x02", start + place + address + clock(second) + (feet // 25).to_bytes(2))
    before, after = (
        block(b"\xc1\x13\x40", start + address + clock(second + step / 4) + (feet * 4 // 25 + step).to_bytes(2))
        for step in (-1, 1)
    )
    return before + position + after if geometric else position


def message(name, second, geometric=True):
    lat_deg, feet, time = 55 + second / 1000, 100 * second, MIDNIGHT + second
    if name == "asterix":
        return cat021(second, feet, geometric)
    aircraft = {"now": time, "hex": "abc123", "lat": lat_deg, "lon": 8, "alt_geom" if geometric else "alt_baro": feet}
    lines = {
        "csv": f"{time},abc123,{lat_deg},8,{feet * 0.3048}",
        "readsb": json.dumps(aircraft),
        "sbs": f"MSG,3,1,1,ABC123,1,2026/03/01,00:00:{second}.000,,,,{feet}{'H' * geometric},,,{lat_deg},8,,,0,,0,0\r",
    }
    return lines[name].encode() + b"\n"


def heard(name, reads, datagrams=False):
    decoder = TRUTH_FORMATS[name]()
    return np.concatenate([*(decoder.decode(pieces, datagrams) for pieces in reads), decoder.finish()])


@pytest.mark.parametrize("name", TRUTH_FORMATS)
def test_a_stream_datagrams_and_a_file_give_the_same_points(name, tmp_path):
    messages = [message(name, second) for second in SECONDS]
    data = b"time,aircraft_id,lat_deg,lon_deg,alt_m\n" * (name == "csv") + b"".join(messages)
    points = heard(name, [[bytes([byte])] for byte in data])
    assert points["alt_m"] == pytest.approx([30.48 * second for second in SECONDS])
    assert (points["time"] % 86400).tolist() == list(SECONDS)
    assert points.tolist() == heard(name, [messages], datagrams=True).tolist()
    (tmp_path / "log").write_bytes(data)
    truth = read_truth([tmp_path / "log"])
    assert set(aircraft_keys(truth.aircraft_ids)) == set(points["aircraft"])
    assert truth.points["alt_m"].tolist() == points["alt_m"].tolist()


@pytest.mark.parametrize("name", TRUTH_FORMATS)
def test_a_record_that_was_cut_or_damaged_gives_no_point(name):
    decoder, cut = TRUTH_FORMATS[name](), message(name, 10)[:20]
    assert not len(decoder.decode([cut], False))
    rest = decoder.decode([*decoder.break_pieces, message(name, 11), message(name, 12)], False)
    assert (np.concatenate([rest, decoder.finish()])["time"] % 86400).tolist() == [11, 12]
    assert not len(heard(name, [[cut, BAD_BYTES, message(name, 10)[21:]]]))


@pytest.mark.parametrize("name", ["readsb", "sbs", "asterix"])
def test_a_feed_with_only_pressure_altitude_says_so_at_once(name):
    decoder = TRUTH_FORMATS[name]()
    assert not len(decoder.decode([message(name, second, geometric=False) for second in range(10, 16)], True))
    assert "--gnss" in decoder.warnings()[0]
    assert len(decoder.decode([message(name, 40)], True))
    assert not decoder.warnings()


@pytest.mark.parametrize("sent", TRUTH_FORMATS)
def test_the_wrong_format_is_named(sent):
    for name in TRUTH_FORMATS.keys() - {sent}:
        decoder = TRUTH_FORMATS[name]()
        assert not len(decoder.decode([message(sent, second) for second in SECONDS] * 4, False))
        assert f"format={sent}" in decoder.warnings()[0]


def test_a_header_orders_the_columns_and_one_in_feet_stops_the_reading():
    line = b"1000,5;x;8;55;2026-03-01T00:00:01Z;a\r\n"
    points = heard("csv", [[b"\xef\xbb\xbfAlt_m;note;lon_deg;lat_deg;time;aircraft_id\r\n", line]])
    assert points[["time", "lat_deg", "alt_m"]].tolist() == [(MIDNIGHT + 1, 55, 1000.5)]
    assert not len(heard("csv", [[b"time,aircraft_id,lat_deg,lon_deg,alt_ft\n1,a,55,8,3000\n"]]))


@pytest.mark.parametrize("name", ["csv", "sbs"])
def test_a_flood_of_aircraft_takes_no_memory_and_repeats_are_still_seen(name):
    decoder, line = TRUTH_FORMATS[name](), message(name, 10).replace(b"ABC123", b"abc123").replace(b",,,55", b",9,,55")
    pieces = [b"".join(line.replace(b"abc123", b"%x" % n) for n in range(at, at + 500)) for at in range(0, 70_000, 500)]
    tracemalloc.start()
    count = sum(len(decoder.decode([piece], False)) for piece in pieces)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (count, len(decoder.decode(pieces[-1:], False))) == (70_000, 0)
    assert peak < 500_000


def test_bytes_with_no_line_end_are_not_kept():
    decoder = TRUTH_FORMATS["readsb"]()
    decoder.decode([b"x" * 10**6], False)
    assert len(decoder.context) < 5000
    assert decoder.warnings()
