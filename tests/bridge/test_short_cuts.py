"""The compiled parsers and writers give what the rules in Python give, on any line and however the bytes are split."""

import json
import random
from datetime import UTC, datetime, timedelta
from xml.etree import ElementTree

import numpy as np
import pytest

from tests.lines import checked, decoded
from trackalt_bridge.columns.column_map import Column, ColumnMap, LineLayout
from trackalt_bridge.feed import Feed
from trackalt_bridge.records import ANSWER, ANSWER_NUMBERS, UPDATE, UPDATE_COLUMNS, blank_updates, track_ids
from trackalt_bridge.wire import cot, jsonl
from trackalt_bridge.wire.csv import vendor_lines
from trackalt_bridge.wire.csv.decoder import CsvDecoder
from trackalt_bridge.wire.truth import columns, sbs_feed
from trackalt_bridge.wire.truth.formats import TRUTH_FORMATS

NUMBERS = ["12", "-7.25", "+3.", ".5", "1.234", "45,5", "1,234", "2,5e1", "1e1", "-0", "007", "99999", "-9999"]
ODD = ["", " ", "N/A", "-", "nan", "inf", "1e999", "−5", "1_0", "4e", "x", "\t1", "1 2", "0.1234567890123456789012"]
NAMES = ["a", "A7", " b ", "Ærø", "\xa0c", 'q"q', "a,b", "a;b", "#", "x" * 64, "x" * 65, "7", "é" * 33, "a\tb", "\x7f"]
DATES = [
    "2026-03-01",
    "2026/03/02",
    "31.12.2025",
    "01/02/2026",
    "3 Mar 2026",
    "Mar 4, 2026",
    "1969-12-31",
    "2300-01-01",
]
CLOCKS = [
    "12:00:00",
    "00:30:00.25",
    "23:59:59,5",
    "01:02:03.1234567Z",
    "12:00:00-05:30",
    "23:59:60",
    "9:00:00",
    "24:00:00",
]
TICKS = ["1772366400.5", "1772366400500", "1772366400123456789", "9999999999999999999", "3600", "100,25", "1:00 PM"]
MAPPINGS = {
    "units": {"alt_m": Column("c4", unit="ft"), "v_up_mps": Column("c5", unit="ft/min", negate=True)},
    "dates": {"time": Column("c0", date="c8", utc_offset="+02:00"), "plot_time": Column("c0", utc_offset="+02:00")},
    "format": {"time": Column("c0", unit="ns", date_format="%d/%m/%Y"), "snr_db": Column(value=3)},
    "constants": {"track_id": Column(value="one"), "radar_id": Column(value="north")},
    "polar": {
        **{name: Column("c4") for name in ("range_m", "speed_mps")},
        **{name: Column("c2") for name in ("azimuth_deg", "heading_deg", "sensor_lat_deg")},
        **{name: Column(value=5) for name in ("elevation_deg", "sensor_lon_deg", "sensor_alt_m")},
    },
}


@pytest.fixture(autouse=True)
def _own_radar_names(monkeypatch):
    """A process keeps only so many, and other tests need room for theirs."""
    monkeypatch.setattr("trackalt_bridge.values._names_read", {})


def number(draw):
    return draw.choice(draw.choice([NUMBERS[:2]] * 12 + [NUMBERS, NUMBERS, ODD]))


def moment(draw):
    dated = draw.choice(DATES) + draw.choice(" T") + draw.choice(CLOCKS)
    return draw.choice([dated, dated, draw.choice(CLOCKS), draw.choice(TICKS), number(draw)])


def name(draw):
    return draw.choice(draw.choice([NAMES[:2], NAMES[:2], NAMES, ODD]))


def joined(draw, cells, delimiter):
    quoted = [
        '"' + cell.replace('"', '""') + '"' if draw.random() < 0.9 * (delimiter in cell) + 0.05 else cell
        for cell in cells
    ]
    return (delimiter + " " * (draw.random() < 0.1)).join(quoted).encode()


def stream(draw, lines):
    """With some damage, and with every kind of line end."""
    damaged = []
    for line in lines:
        at = draw.randrange(len(line))
        noise = draw.choice([b"", b'"', b" ", b"\t", b",", b"\xff", b"\0", b"\\", b"0", b"."])
        damaged.append(line[:at] + noise + line[at + draw.randrange(2) :] if draw.random() < 0.2 else line)
    return b"".join(line + draw.choice([b"\n", b"\n", b"\r\n", b"\r", b" \n\n"]) for line in damaged)


def vendors_feed(draw, mapping, delimiter, decimal_comma):
    names = ("time", "track_id", "lat_deg", "lon_deg", "alt_m", "v_up_mps", "radar_id")
    plain = {each: Column(f"c{at}") for at, each in enumerate(names) if mapping != "polar" or not 2 <= at <= 4}
    layout = LineLayout([f"c{at}" for at in range(9)], delimiter, decimal_comma)
    rows = (
        [moment(draw), name(draw), *(number(draw) for _ in range(4)), name(draw), name(draw), draw.choice([*DATES, ""])]
        for _ in range(600)
    )
    lines = [joined(draw, row, delimiter) for row in rows]
    data = stream(draw, [*lines[:450], *(checked(line) if draw.random() < 0.8 else line for line in lines[450:])])
    return ColumnMap(plain | MAPPINGS[mapping], layout=layout), data


def json_lines(draw):
    def value(key):
        text = moment(draw) if "time" in key else name(draw) if key.endswith("id") else number(draw)
        word = draw.choice(["null", "true", "false", "NaN", "[1]", "3", "256", "-0.0", "1E+2", text, text])
        usual = "false" if key in ("ended", "coasting") else draw.choice(["12", json.dumps(text, ensure_ascii=False)])
        return word if draw.random() < 0.08 else "1" if key == "alt_source" else usual

    lines = []
    for _ in range(3000):
        keys = [*UPDATE_COLUMNS[:4], *draw.sample([*UPDATE_COLUMNS, "coasting", "ended", "alt_source", "é", "type"], 3)]
        space = draw.choice(["", " "])
        lines.append(
            ("{" + f",{space}".join(f'"{key}":{space}{value(key)}' for key in draw.sample(keys, 7)) + "}").encode()
        )
    return stream(draw, [*lines[:500], b'{"type":"reset"}', *lines[500:]])


def truth_lines(draw, format):
    def sbs():
        cells = [draw.choice(["MSG"] * 9 + ["MLAT"]), draw.choice("33324"), "1", "1", name(draw), "1"]
        cells += [draw.choice([*each[:2], *each, ""]) for each in (DATES, CLOCKS) * 2]
        cells += ["CS1 ", number(draw) + draw.choice(["H", "H", "h", ""]), draw.choice(["", "", "0", number(draw)]), ""]
        cells += [draw.choice(["", number(draw), number(draw)]), number(draw), *[""] * 5]
        return joined(draw, [*cells, draw.choice(["", "0", "0", "0", "-1", "1", "01"])], ",")

    def csv(delimiter):
        return joined(draw, [moment(draw), name(draw), number(draw), number(draw), number(draw)], delimiter)

    if format == "sbs":
        return stream(draw, [sbs() for _ in range(3000)])
    header = b"time;aircraft_id;lon_deg;lat_deg;alt_m\n"
    return stream(draw, [csv(",") for _ in range(1500)]) + header + stream(draw, [csv(";") for _ in range(1500)])


def split(draw, data):
    cuts = sorted(draw.sample(range(len(data)), 40))
    return [data[start:end] for start, end in zip([0, *cuts], [*cuts, len(data)], strict=True)]


def updates_of(decoder, pieces):
    updates, resets = decoded(decoder, *pieces)
    return {name: updates[name] for name in UPDATE.names}, resets, decoder.unreadable


def both_ways(monkeypatch, module, parser, read, *unread):
    """What `read` gives with the compiled parser, which must take a good share of the lines, and without it."""
    compiled, rows = getattr(module, parser), []

    def counting(text, at, row, *more):
        result = compiled(text, at, row, *more)
        rows.append(result[1] - row)
        return result

    monkeypatch.setattr(module, parser, counting)
    quick = read()
    assert sum(rows) > 30
    monkeypatch.setattr(module, parser, lambda text, at, row, *more: (at, row, *unread))
    return quick, read()


@pytest.mark.parametrize("mapping", MAPPINGS)
@pytest.mark.parametrize(("delimiter", "decimal_comma"), [(",", False), (";", False), (";", True), ("\t", False)])
def test_a_vendors_lines(monkeypatch, mapping, delimiter, decimal_comma):
    draw = random.Random(0)
    column_map, data = vendors_feed(draw, mapping, delimiter, decimal_comma)

    def read():
        return updates_of(CsvDecoder(Feed(columns=column_map)), split(draw, data))

    np.testing.assert_equal(*both_ways(monkeypatch, vendor_lines, "_parse_lines", read, False))


def test_a_line_with_tabs_may_end_in_empty_cells():
    header = b"time\ttrack_id\tlat_deg\tlon_deg\talt_m\tsnr_db\tradar_id\n"
    updates, _ = decoded(CsvDecoder(), header + b"1\ta\t2\t3\t4\t\t\n" + b"2\ta\t2\t3\t4\n")
    assert updates["time"].tolist() == [1]


def test_jsonl(monkeypatch):
    draw = random.Random(0)
    data = json_lines(draw)

    def read():
        return updates_of(jsonl.JsonlDecoder(), split(draw, data))

    np.testing.assert_equal(*both_ways(monkeypatch, jsonl, "parse_objects", read))


@pytest.mark.parametrize(("format", "module"), [("csv", columns), ("sbs", sbs_feed)])
def test_truth(monkeypatch, format, module):
    draw = random.Random(0)
    data = truth_lines(draw, format)

    def read():
        live, logged = TRUTH_FORMATS[format](), TRUTH_FORMATS[format]()
        heard = np.concatenate([live.decode([piece], False) for piece in split(draw, data)])
        return heard.tolist(), live.skipped, repr(logged.points([data])), logged.skipped

    quick, slow = both_ways(monkeypatch, module, "_parse_lines", read)
    assert quick == slow


def test_more_names_than_are_remembered_keep_their_own_numbers():
    lines = b"".join(b'{"time":1,"track_id":1,"lat_deg":1,"lon_deg":1,"radar_id":"r%d"}\n' % n for n in range(5000))
    numbers = decoded(jsonl.JsonlDecoder(), lines * 2)[0]["radar_id"]
    assert len(set(numbers)) == 5000
    assert (numbers[:5000] == numbers[5000:]).all()


def random_records(count=600):
    random = np.random.default_rng(0)
    updates, answers = blank_updates(count), np.zeros(count, ANSWER)
    for each in ("lat_deg", "lon_deg", "alt_m", "v_east_mps", "v_north_mps"):
        updates[each] = [
            round(value, digits)
            for value, digits in zip(random.uniform(1, 90, count), [0, 2, 8, 17] * count, strict=False)
        ]
    updates["lat_deg"] *= random.choice([-1, 1], count)
    answers["time"] = updates["time"] = random.uniform(4e7, 1e11, count) ** random.choice([1, 0.99], count)
    for each in ANSWER_NUMBERS:
        answers[each] = random.normal(0, 1000, count).round(1)
    track_ids(answers)[:] = b"x" * 64
    return updates, answers


def test_tracks_read_back_as_their_numbers_and_ids():
    updates, answers = random_records()
    track_ids(answers)[-3:] = b'a"\\', "é".encode(), b"\x01" * 64
    tracks = [json.loads(line) for line in jsonl.encode_tracks(updates, answers).splitlines()]
    assert [track["track_id"].encode() for track in tracks] == track_ids(answers).tolist()
    for records, names in ((answers, ("time", *ANSWER_NUMBERS)), (updates, ("lat_deg", "lon_deg", "v_east_mps"))):
        for each in names:
            assert [track[each] for track in tracks] == records[each].tolist()
            assert {type(track[each]) for track in tracks} == {float}


def test_an_events_times_and_numbers_are_written_as_python_writes_them():
    updates, answers = random_records()
    for update, line in zip(updates, cot.encode_events(0.0, updates, answers).splitlines(), strict=True):
        event = ElementTree.fromstring(line)
        time = datetime(1970, 1, 1, tzinfo=UTC) + timedelta(milliseconds=round(1000 * update["time"]))
        assert event.get("time") == time.isoformat(timespec="milliseconds").replace("+00:00", "Z")
        assert event.find("point").get("lat") == f"{update['lat_deg']:.7f}"


def test_the_longest_records_fit_their_buffers():
    updates, answers = random_records(4)
    for records in (updates, answers):
        for each in records.dtype.names:
            if records.dtype[each].kind == "f":
                records[each] = [-1e150, -1.2345678901234567e-5, -1e15 - 0.125, np.nan]
    updates["lat_deg"], updates["lon_deg"], updates["made_up"] = -89.0, -179.0, True
    assert len([json.loads(line) for line in jsonl.encode_tracks(updates, answers).splitlines()]) == 4
    assert len([ElementTree.fromstring(line) for line in cot.encode_events(0.0, updates, answers).splitlines()]) == 4
