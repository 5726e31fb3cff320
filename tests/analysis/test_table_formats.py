import gzip
import io
import json
import re
import tracemalloc
import zipfile
from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from trackalt_analysis.inspection import inspect_file
from trackalt_analysis.readers.files import is_model
from trackalt_analysis.readers.radar_files import read_radars
from trackalt_analysis.readers.recordings import read_tracks
from trackalt_analysis.readers.tables import json_tables, workbooks
from trackalt_analysis.readers.tally import Tally
from trackalt_analysis.readers.truth_reading import read_truth
from trackalt_bridge.columns.map_file import load_column_map
from trackalt_bridge.errors import InputError
from trackalt_bridge.feed import Feed
from trackalt_bridge.records import track_ids

NOON = 1772366400  # 2026-03-01T12:00:00Z, or 46082.5 as a spreadsheet counts
NAMES = ["time", "track_id", "lat_deg", "lon_deg", "alt_m"]
ROWS = [[NOON + step, 7, 56.5 + step / 1024, 11.25, 100 + step] for step in range(3)]
RECORDS = [dict(zip(NAMES, row, strict=True)) for row in ROWS]


def rows_of(path, tally=None, mapping=None):
    updates = read_tracks([path], tally, Feed(columns=mapping and load_column_map(mapping)))
    numbers = updates[["time", "lat_deg", "lon_deg", "alt_m"]].tolist()
    return [[time, int(id), *place] for (time, *place), id in zip(numbers, track_ids(updates), strict=True)]


def lines(records):
    return "".join(json.dumps(record) + "\n" for record in records)


def zipped(members):
    with zipfile.ZipFile(content := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, text in members.items():
            archive.writestr(name, text)
    return content.getvalue()


@pytest.mark.parametrize(
    "text",
    [
        json.dumps(RECORDS),
        "\ufeff" + json.dumps(RECORDS, indent=2).replace("\n", "\r\n"),
        "[\n" + ",\n".join(map(json.dumps, RECORDS)) + "\n]",
        "".join(json.dumps(record, indent=1) for record in RECORDS),
        lines({name.upper(): str(value) for name, value in record.items()} for record in RECORDS),
        json.dumps({"version": 2, "data": {"tracks": RECORDS}}),
        lines({"time": row[0], "tracks": [dict(zip(NAMES[1:], row[1:], strict=True))]} for row in ROWS),
        json.dumps([record | {"track_id": 7.0, "history": RECORDS} for record in RECORDS]),
    ],
)
@pytest.mark.parametrize("block_chars", [7, 1 << 20])
def test_json_of_any_common_shape_is_a_table(saved, monkeypatch, text, block_chars):
    # The columns are those of the first block, which grows until it holds a record.
    monkeypatch.setattr(json_tables, "BLOCK_CHARS", block_chars)
    assert rows_of(saved(gzip.compress(text.encode())), tally := Tally()) == ROWS
    assert not tally.skipped


@pytest.mark.parametrize("preamble", ["# exported at noon\n", "// one\n\n// two\n", "Tracks of 1 March\r\n"])
@pytest.mark.parametrize("indent", [None, 2])
def test_a_json_array_is_read_after_a_comment(saved, preamble, indent):
    assert rows_of(saved(preamble + json.dumps(RECORDS, indent=indent))) == ROWS


def test_a_json_value_of_millions_of_lists_is_refused_before_it_is_whole(saved):
    with pytest.raises(InputError, match="lists and objects"):
        inspect_file(saved('{"trace":[' + "[]," * 4_000_000 + "[]]}"))


def test_nested_values_are_columns(saved):
    features = [{"properties": {"t": t, "id": id}, "geometry": {"coordinates": [x, y, z]}} for t, id, y, x, z in ROWS]
    places = "".join(
        f'{name} = "geometry.coordinates.{at}"\n' for at, name in enumerate(["lon_deg", "lat_deg", "alt_m"])
    )
    mapping = saved(f'[tracks]\ntime = "properties.t"\ntrack_id = "properties.id"\n{places}')
    assert rows_of(saved(json.dumps({"type": "FeatureCollection", "features": features})), None, mapping) == ROWS


def test_json_lines_with_our_keys_still_take_a_mapping(saved):
    path, mapping = saved(lines(RECORDS)), saved('[tracks]\nalt_m = { column = "alt_m", unit = "ft" }')
    assert inspect_file(path).format == "jsonl"
    assert rows_of(path, None, mapping)[0][-1] == pytest.approx(30.48)


def test_a_cut_or_damaged_json_record_is_counted(saved):
    whole = lines({name.upper(): value for name, value in record.items()} for record in RECORDS)
    first, *rest = whole.splitlines(True)
    assert rows_of(saved(first + first[:30] + "\n" + "".join(rest) + first[:-3]), tally := Tally()) == ROWS
    assert tally.skipped == {json_tables.DAMAGED: 1, json_tables.CUT_SHORT: 1}
    assert rows_of(saved(json.dumps(RECORDS)[:-3]), tally := Tally()) == ROWS[:2]
    assert tally.skipped == {json_tables.CUT_SHORT: 1}
    with pytest.raises(InputError, match="damaged after record 1"):
        rows_of(saved(json.dumps(RECORDS).replace(": 101", " 101")))


@pytest.mark.parametrize(
    ("start", "piece", "cause"),
    [
        ("[", "0,", "no table"),
        ("[", "{},", "no records"),
        ('{"a": "', "xx", "over 16 MB|unpacks to"),
        ('{"trace":[', "[],", "lists and objects|unpacks to"),
        ("[", '{"a":1},', "no column"),
    ],
)
def test_a_small_gzip_of_endless_json_is_refused_in_little_memory(saved, monkeypatch, start, piece, cause):
    monkeypatch.setattr(json_tables, "BLOCK_CHARS", 1 << 14)  # tracing each object is slow
    path = saved(gzip.compress(start.encode()) + gzip.compress(piece.encode() * (1 << 20)) * 1000)
    tracemalloc.start()
    try:
        with pytest.raises(InputError, match=cause):
            inspect_file(path)
        assert tracemalloc.get_traced_memory()[1] < 200e6
    finally:
        tracemalloc.stop()


@settings(derandomize=True, deadline=None, max_examples=100)
@given(
    st.lists(st.tuples(st.integers(0, 300), st.sampled_from([*'"[]{},:\n', "\\ud800", "9" * 400, "true"])), max_size=3)
)
def test_damaged_json_never_crashes(saved, damage):
    text = json.dumps(RECORDS)
    for at, piece in damage:
        text = text[:at] + piece + text[at + 1 :]
    with suppress(InputError):
        assert inspect_file(saved(text)).usable <= len(RECORDS)


def xlsx(sheets, far_cell=""):
    """A cell in a tuple is formatted as a date."""

    def cell(value):
        if isinstance(value, str):
            return f'<c t="inlineStr"><is><t>{value}</t></is></c>'
        return f'<c s="1"><v>{value[0]}</v></c>' if isinstance(value, tuple) else f"<c><v>{value}</v></c>"

    listed = "".join(f'<sheet name="{name}" r:id="{name}"/>' for name in sheets)
    kind = "http://schemas.openxmlformats.org/officeDocument/2006/relationships"
    links = "".join(f'<Relationship Id="{n}" Type="{kind}/worksheet" Target="worksheets/{n}.xml"/>' for n in sheets)
    root = f'<Relationship Type="{kind}/officeDocument" Target="xl/workbook.xml"/>'
    members = {
        "_rels/.rels": f"<Relationships>{root}</Relationships>",
        "xl/workbook.xml": f'<workbook xmlns:r="{kind}"><sheets>{listed}</sheets></workbook>',
        "xl/_rels/workbook.xml.rels": f"<Relationships>{links}</Relationships>",
        "xl/styles.xml": '<styleSheet><cellXfs><xf numFmtId="0"/><xf numFmtId="22"/></cellXfs></styleSheet>',
    }
    for name, rows in sheets.items():
        data = "".join(f"<row>{''.join(map(cell, row))}</row>" for row in rows) + far_cell
        members[f"xl/worksheets/{name}.xml"] = f"<worksheet><sheetData>{data}</sheetData></worksheet>"
    return zipped(members)


def test_a_workbook_gives_every_sheet_that_fits_with_its_dates_and_ids(saved):
    first, *rest = [[(46082.5 + (time - NOON) / 86400,), *others] for time, *others in ROWS]
    truth = [["time", "aircraft_id", *NAMES[2:]], *ROWS]
    sheets = {"Notes": [["Trial"]], "A": [["Tracks, day 1"], [], NAMES, first], "Log": truth, "B": [NAMES, *rest]}
    path = saved(xlsx(sheets | {"Unused": [NAMES]}))
    assert rows_of(path) == ROWS
    assert read_truth([path]).aircraft_ids == ["7"]
    assert not is_model(path)


def test_a_workbooks_faulty_cell_is_named_by_sheet_and_row(saved):
    with pytest.raises(InputError, match='sheet "A", row 5: alt_m is "FL350"'):
        rows_of(saved(xlsx({"A": [[], ["Title"], NAMES, ROWS[0], [*ROWS[1][:4], "FL350"]]})))


def test_an_open_document_spreadsheet_is_read(saved):
    def cell(value):
        kind = 'string" office:string-value' if isinstance(value, str) else 'float" office:value'
        return f'<table:table-cell office:value-type="{kind}="{value}"/>'

    rows = "".join(f"<table:table-row>{''.join(map(cell, row))}</table:table-row>" for row in [NAMES, *ROWS])
    members = {"mimetype": "application/vnd.oasis.opendocument.spreadsheet", "META-INF/manifest.xml": "<manifest/>"}
    assert (
        rows_of(saved(zipped(members | {"content.xml": f'<table:table table:name="A">{rows}</table:table>'}))) == ROWS
    )


def test_a_small_workbook_that_would_fill_the_memory_is_refused(saved, monkeypatch):
    for column in ("XFD", "CA"):
        with pytest.raises(InputError, match="too large a workbook"):
            rows_of(saved(xlsx({"A": [NAMES, *ROWS]}, f'<row r="1000000"><c r="{column}1000000"><v>1</v></c></row>')))
    monkeypatch.setattr(workbooks, "MAX_UNPACKED_BYTES", 10_000)
    with pytest.raises(InputError, match="too large a workbook"):
        rows_of(saved(xlsx({"A": [NAMES, *ROWS * 100]})))


@pytest.mark.parametrize(
    ("content", "what"),
    [
        (zipped({"tracks.csv": "time"}), "a zip archive. Unpack it"),
        (zipped({"doc.kml": "<kml/>"}), "KMZ"),
        (zipped({"word/document.xml": ""}), "a text document"),
        (zipped({"manifest.json": "{}"})[:50], "a trackalt model"),
        (xlsx({"A": [NAMES]})[:-30], "workbook"),
        (gzip.compress(zipped({"a": "b"})), "inside a gzip"),
        (b"%PDF-1.7\n", "a PDF"),
        (b'<?xml version="1.0"?>\n<kml xmlns="x">', "KML"),
        (b"\n<!DOCTYPE html><html>", "a web page"),
        (b"SQLite format 3\0", "an SQLite database"),
    ],
    ids=lambda each: each if isinstance(each, str) else "",
)
def test_a_file_that_is_not_read_is_named_for_what_it_is(saved, content, what):
    with pytest.raises(InputError, match=re.escape(what)):
        rows_of(path := saved(content))
    assert is_model(path) == ("model" in what)


@pytest.mark.parametrize(
    ("time_of", "cause"),
    [
        (lambda second: f"01.03.2026 12:{second // 60:02}", "seconds were lost"),
        (lambda second: f"{NOON + second:.2E}", "seconds were lost"),
        (lambda second: f"{NOON + second:.7E}", "seconds were lost"),
        (lambda second: f"{second // 60:02}:{second % 60:02}.0", "hours were lost"),
    ],
)
def test_times_that_a_spreadsheet_cut_are_refused(saved, time_of, cause):
    rows = "".join(f"{time_of(second)},7,{56 + second / 1000},11,{second + 90}\n" for second in range(0, 180, 20))
    with pytest.raises(InputError, match=cause):
        read_tracks([saved(",".join(NAMES) + "\n" + rows)])
    with pytest.raises(InputError, match=cause):
        read_truth([saved("time,aircraft_id,lat_deg,lon_deg,alt_m\n" + rows)])


def test_one_report_a_minute_is_no_loss_of_seconds(saved):
    rows = "".join(
        f"{NOON + 60 * minute},{id},{56 + minute / 10},{id},900\n" for minute in range(9) for id in (1, 2, 2)
    )
    assert len(read_tracks([saved(",".join(NAMES) + "\n" + rows)])) == 27


@pytest.mark.parametrize("row", ["2,,13,95", ",56,13,95", "2,56,13,", "2,56,13", "2,56,13,95,1"])
def test_a_faulty_radar_is_named_by_its_line(saved, row):
    with pytest.raises(InputError, match="line 3"):
        read_radars(saved(f"radar_id,lat_deg,lon_deg,alt_m\n1,56,9,180\n{row}\n3,55,11,260\n"))
