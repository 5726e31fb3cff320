import contextlib
import datetime
import gzip
import random
import struct
import subprocess
import sys
import tracemalloc
from collections import Counter

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from trackalt_analysis.readers.asterix.captures import CUT, datagram_batches
from trackalt_analysis.readers.asterix.containers import asterix_format
from trackalt_analysis.readers.asterix.packets import LOST_FRAGMENTS
from trackalt_analysis.readers.files import Head
from trackalt_analysis.readers.recordings import read_tracks
from trackalt_analysis.readers.sources import identify
from trackalt_analysis.readers.tally import Tally
from trackalt_bridge.errors import InputError
from trackalt_bridge.feed import PLAIN_FEED, Feed
from trackalt_bridge.records import UPDATE, blank_updates, joined, track_ids
from trackalt_bridge.wire.asterix.encoder import encode_updates

MIDNIGHT = 1_709_251_200  # 2024-03-01
CAT048 = bytes.fromhex("300009c019c9356d4d")
SENT = blank_updates(40)
SENT["time"] = MIDNIGHT - 20 + np.arange(40)
track_ids(SENT)[:] = [b"%d" % (1000 * row) for row in range(40)]
for name, limit in {"lat_deg": 90, "lon_deg": 180, "alt_m": 400, "v_east_mps": 300, "v_north_mps": 300}.items():
    SENT[name] = np.random.default_rng(len(name)).uniform(-limit, limit, 40)
SENT["v_up_mps"], SENT["alt_sigma_m"], SENT["plot_alt_m"], SENT["plot_time"] = -5, 30, 900, SENT["time"] - 2
BLOCKS = [encode_updates(SENT[row : row + 1]) for row in range(40)]


def udp(payload):
    return struct.pack(">4H", 4000, 8600, 8 + len(payload), 0) + payload


def ipv4(body, id=0, offset=0, more=False):
    fields = (0x45, 0, 20 + len(body), id, more << 13 | offset // 8, 9, 17, 0, 0x7F000001, 0x7F000001)
    return struct.pack(">BBHHHBBHII", *fields) + body


def ipv6(body, id=None, offset=0, more=False):
    if id is not None:
        body = struct.pack(">BBHI", 17, 0, offset | more, id) + body
    return struct.pack(">IHBB", 6 << 28, len(body), 17 if id is None else 44, 9) + (1).to_bytes(16) * 2 + body


def ethernet(packet):
    return bytes(12) + b"\x08\0" + packet + bytes(4)


def frames(blocks=BLOCKS, wrap=lambda body: ethernet(ipv4(body)), late_s=0.25):
    return [(time + late_s, wrap(udp(block))) for time, block in zip(SENT["time"], blocks, strict=False)]


def pcap(frames, link=1, order="<", ticks=10**6):
    head = struct.pack(f"{order}IHH4I", 0xA1B2C3D4 if ticks == 10**6 else 0xA1B23C4D, 2, 4, 0, 0, 65535, link)
    return head + b"".join(
        struct.pack(f"{order}4I", int(time), int(time % 1 * ticks), len(frame), len(frame)) + frame
        for time, frame in frames
    )


def pcapng(frames, order="<"):
    def block(kind, form, *fields, data=b""):
        body = struct.pack(order + form, *fields) + data + bytes(-len(data) % 4)
        return struct.pack(f"{order}II", kind, len(body) + 12) + body + struct.pack(f"{order}I", len(body) + 12)

    head = block(0x0A0D0D0A, "IHHq", 0x1A2B3C4D, 1, 0, -1) + block(1, "HHI", 113, 0, 0)
    head += block(1, "HHIHHB3xI", 1, 0, 0, 9, 1, 3, 0)  # a second interface, which counts milliseconds
    return head + b"".join(
        block(6, "5I", 1, *divmod(int(time * 1000), 2**32), len(frame), len(frame), data=frame)
        for time, frame in frames
    )


def final(blocks):
    return b"".join((len(block) + 12).to_bytes(2) + bytes(6) + block + b"\xa5" * 4 for block in blocks)


def timed(blocks):
    return b"".join(struct.pack("<II", len(block), 40 * number) + block for number, block in enumerate(blocks))


MIXED = [CAT048 + block for block in BLOCKS]
FILES = {
    "asterix": b"".join(MIXED),
    "asterix-final": final(MIXED),
    "asterix-timed": timed(MIXED),
    "pcap": pcap(frames(MIXED)),
    "pcapng": pcapng(frames(MIXED)),
}


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    path = tmp_path_factory.mktemp("asterix") / "recording"

    def save(data):
        path.write_bytes(data)
        return path

    return save


def asterix_kind(path):
    return identify(path, PLAIN_FEED).kind


def chunks(path, feed, tally, kind="tracks"):
    return identify(path, feed, kind).read(path, feed, tally)


def read(path, feed=PLAIN_FEED):
    tally = Tally()
    return joined(chunks(path, feed, tally), UPDATE), tally.skipped


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
@pytest.mark.parametrize("form", FILES)
def test_every_container_gives_the_updates_across_midnight(saved, form, pack, caplog):
    path = saved(pack(FILES[form]))
    assert (asterix_format(Head(path)), asterix_kind(path)) == (form, "tracks")
    updates, skipped = read(path)
    assert updates["time"].tolist() == (SENT["time"] if "pcap" in form else SENT["time"] % 86400).tolist()
    assert (updates["time"] - updates["plot_time"] == 2).all()
    assert encode_updates(updates) == b"".join(BLOCKS)
    assert not skipped and not caplog.text
    assert (read_tracks([path], None, Feed(date=datetime.date(2024, 2, 28)))["time"] == SENT["time"] - 86400).all()


@pytest.mark.parametrize(
    "data",
    [
        pcap(frames(), order=">", ticks=10**9),
        pcapng(frames(), ">"),
        pcap(frames(wrap=lambda body: bytes(12) + b"\x88\xa8\0\1\x81\0\0\2\x86\xdd" + ipv6(body))),
        pcap(frames(wrap=lambda body: bytes(14) + b"\x08\0" + ipv4(body)), 113),
        pcap(frames(wrap=lambda body: b"\x08\0" + bytes(18) + ipv4(body)), 276),
        pcap(frames(wrap=lambda body: b"\2\0\0\0" + ipv4(body)), 0),
        pcap(frames(wrap=ipv6), 101),
    ],
    ids=["nanoseconds", "big-endian", "vlan", "cooked", "cooked2", "loopback", "raw-ip"],
)
def test_payloads_are_found_behind_every_link_layer(saved, data):
    batches = datagram_batches(saved(data), Counter())
    payloads = [(time, buffer[start:end]) for buffer, datagrams in batches for start, end, time in datagrams.tolist()]
    assert payloads == list(zip(SENT["time"] + 0.25, BLOCKS, strict=True))


def fragments(wrap):
    body = udp(b"".join(BLOCKS))
    return [(MIDNIGHT, wrap(body[at : at + 400], 5, at, at + 400 < len(body))) for at in range(0, len(body), 400)]


@pytest.mark.parametrize("wrap", [ipv4, ipv6])
def test_fragments_are_put_together_in_any_order_or_counted(saved, wrap):
    lacking = [(MIDNIGHT, wrap(bytes(16), 6, 0, True))]
    updates, skipped = read(saved(pcap(lacking + fragments(wrap)[::-1], 101)))
    assert (len(updates), skipped) == (40, {LOST_FRAGMENTS: 1})


@pytest.mark.parametrize("form", FILES)
def test_a_file_cut_in_mid_record_loses_only_that_record(saved, form):
    updates, skipped = read(saved(FILES[form][:-20]))
    assert (len(updates), skipped) == (39, {CUT: 1})


@pytest.mark.parametrize("length", [0, 2, 0xFFFF])
@pytest.mark.parametrize("row", [0, 20, 39])
@pytest.mark.parametrize("pack", [b"".join, final, lambda blocks: pcap(frames(blocks))])
def test_a_wrong_block_length_is_a_counted_skip(saved, pack, row, length):
    blocks = BLOCKS.copy()
    blocks[row] = b">" + length.to_bytes(2) + blocks[row][3:]
    updates, skipped = read(saved(pack(blocks)))
    assert (len(updates), skipped) == (39, {CUT: 1})


def test_a_capture_clock_in_local_time_is_reported_and_gives_the_right_date(saved, caplog):
    assert (read(saved(pcap(frames(late_s=7200))))[0]["time"] == SENT["time"]).all()
    assert "7200 s ahead" in caplog.text


def test_several_trackers_are_refused_until_one_is_chosen(saved):
    path = saved(encode_updates(SENT, 0x1964) + encode_updates(SENT[:5], 0x0102))
    with pytest.raises(InputError, match=r"several trackers.*25/100 \(40 records\), 1/2 \(5 records\)"):
        read(path)
    with pytest.raises(InputError, match="no tracker 0/9"):
        read(path, Feed(source=9))
    updates, skipped = read(path, Feed(source=0x0102))
    assert (len(updates), skipped.total()) == (5, 40)


def test_one_damaged_source_is_not_a_second_tracker(saved):
    updates, skipped = read(saved(encode_updates(SENT[:1], 77) + encode_updates(SENT)))
    assert (len(updates), skipped.total()) == (40, 1)


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (pcap(frames([CAT048] * 9)), r"radar plots \(CAT048\)"),
        (pcap(frames([bytes.fromhex("3e000cbb3d42196459f8e103")] * 9)), "old edition"),
        (pcap(frames(), 105), "link type 105"),
        (pcap([]), "no ASTERIX"),
    ],
    ids=["plots", "old", "wifi", "empty"],
)
def test_a_file_that_cannot_serve_is_refused_with_the_cause(saved, data, cause):
    for attempt in asterix_kind, read:
        with pytest.raises(InputError, match=cause):
            attempt(saved(data))


def test_cat021_gives_geometric_height_and_never_flight_level(saved):
    def report(fspec, heights):
        record = bytes.fromhex(f"cd11{fspec} 14ce 00 000080 200000 c00000 4cacaa {heights}")
        return b"\x15" + (3 + len(record)).to_bytes(2) + record

    path = saved(report("42", "fff0 0190") + report("02", "0190") + report("42", "7fff 0190"))
    assert asterix_kind(path) == "truth"
    (first, ids), (rest, _) = chunks(path, PLAIN_FEED, Tally(), "truth")
    points = np.concatenate([first, rest])
    assert ids == ["4cacaa"]
    assert points[["time", "lat_deg", "lon_deg", "alt_m"]][0].tolist() == pytest.approx((1, 45, -90, -30.48), rel=1e-12)
    assert np.isnan(points["alt_m"]).tolist() == [False, True, True]


def test_a_table_is_told_apart_without_importing_numba(saved):
    code = "import sys, pathlib, trackalt_analysis.readers.sources as f\n"
    code += "print(f.identify(pathlib.Path(sys.argv[1]), f.Feed()).format, 'numba' in sys.modules)"
    path = saved(b"time,track_id\n" + b"1,>\n" * 50_000)
    assert subprocess.check_output([sys.executable, "-c", code, path], text=True).split() == ["csv", "False"]
    assert asterix_format(Head(saved(random.Random(0).randbytes(100_000)))) is None


@settings(derandomize=True, deadline=None, max_examples=400)
@given(st.integers(0, 2**32))
def test_a_damaged_file_is_read_or_refused(saved, seed):
    rng = random.Random(seed)
    data = bytearray(rng.choice([*FILES.values(), pcap(fragments(ipv4), 101), pcap(fragments(ipv6), 101)]))
    for _ in range(rng.randint(1, 8)):
        at, size = rng.randrange(rng.choice([120, len(data)])), rng.randint(1, 4)
        data[at : at + size] = rng.choice([b"", bytes(size), b"\xff" * size, rng.randbytes(size)])
    path = saved(data[: rng.choice([None, rng.randrange(len(data))])])
    with contextlib.suppress(InputError):
        if asterix_format(Head(path)):
            asterix_kind(path)
            updates, _ = read(path)
            assert len(updates) <= 40 and (np.abs(updates["lat_deg"]) <= 90).all()


@pytest.mark.parametrize(("form", "head_bytes"), [("asterix", 0), ("asterix-final", 0), ("pcap", 24), ("pcapng", 0)])
def test_memory_does_not_grow_with_the_file(saved, form, head_bytes):
    read(saved(FILES[form]))
    peaks = []
    for repeats in 5_000, 20_000:
        path = saved(FILES[form][:head_bytes] + FILES[form][head_bytes:] * repeats)
        tracemalloc.start()
        count = sum(map(len, chunks(path, PLAIN_FEED, Tally())))
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
        assert count == 40 * repeats
    assert peaks[1] < peaks[0] + 16e6


def test_tshark_reads_the_same_values(saved, program):
    path = saved(pcap(frames()))
    units = {"105_LAT": ("lat_deg", 1), "105_LON": ("lon_deg", 1), "130_VALUE": ("alt_m", 0.3048)}
    units |= {"185_VX": ("v_east_mps", 1), "185_VY": ("v_north_mps", 1), "220_VALUE": ("v_up_mps", 0.3048 / 60)}
    command = [program("tshark"), "-r", path, "-T", "fields", *(f"-easterix.062_{item}" for item in units)]
    theirs = np.loadtxt(subprocess.check_output(command, text=True).splitlines())
    updates, _ = read(path)
    for column, (name, unit) in zip(theirs.T, units.values(), strict=True):
        assert updates[name] == pytest.approx(column * unit)
