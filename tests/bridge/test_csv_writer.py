"""Written lines say exactly what the records hold, and no track id breaks a line or a spreadsheet."""

import csv
import zlib

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from trackalt_bridge.records import (
    ANSWER,
    ANSWER_NUMBERS,
    UPDATE,
    UPDATE_COLUMNS,
    Status,
    blank_updates,
    joined,
    track_ids,
)
from trackalt_bridge.wire.csv.decoder import CsvDecoder
from trackalt_bridge.wire.csv.encoder import ANSWER_HEADER, encode_answers, encode_updates
from trackalt_bridge.wire.csv.lines import decode_answer


def answer(track_id="7", numbers=(-12.3, 1187.7, 80.0, -0.0, 45.6), status=Status.OK, checked=False):
    answers = np.zeros(1, ANSWER)
    track_ids(answers)[0] = track_id.encode()
    for name, value in zip(
        ("time", *ANSWER_NUMBERS, "status", "checked"), (100.25, *numbers, status, checked), strict=True
    ):
        answers[name] = value
    return answers


def test_an_answer_is_one_line_in_the_headers_order():
    assert ANSWER_HEADER + encode_answers(answer()) == (
        b"time,track_id,correction_m,corrected_alt_m,bound95_m,error_m,window_error_m,status\n"
        b"100.25,7,-12.3,1187.7,80.0,0.0,45.6,ok\n"
    )


def test_an_unusable_answer_has_empty_numbers():
    assert encode_answers(answer(numbers=[np.nan] * 5, status=Status.UNUSABLE)) == b"100.25,7,,,,,,unusable\n"


def test_a_checked_answer_ends_in_zlibs_checksum():
    plain = encode_answers(answer())[:-1]
    assert encode_answers(answer(checked=True)) == b"%s*%08x\n" % (plain, zlib.crc32(plain))


def test_times_have_the_digits_of_pythons_repr():
    random = np.random.default_rng(0)
    clock = random.uniform(0, 2e9, 10_000)
    any_size = random.uniform(2, 9, 10_000) * 10.0 ** random.integers(-2, 15, 10_000)
    short = np.arange(1, 200) / 10**4
    binary = (clock * 2**12).round() / 2**12
    times = np.concatenate([clock, clock.round(3), binary, any_size, short, 2.0 ** np.arange(-9, 53)])
    answers = np.zeros(len(times), ANSWER)
    answers["time"] = times
    written = [line.partition(",")[0] for line in encode_answers(answers).decode().splitlines()]
    assert written == [repr(time).removesuffix(".0") for time in times.tolist()]


@pytest.mark.parametrize(
    ("track_id", "written"),
    [
        *((ordinary, ordinary) for ordinary in ("42", "-5", "-1.5", "007", "SAS-12 b", "Ærø", "x" * 64)),
        ("a,b", '"a,b"'),
        ('a"b', '"a""b"'),
        ("#1", '"#1"'),
        ("a*0123abcd", '"a*0123abcd"'),
        ("a\r\nb", r"a\x0d\x0ab"),
        ("=cmd", "'=cmd"),
        ("-1+A1", "'-1+A1"),
        ("@SUM(1,2)", '"\'@SUM(1,2)"'),
    ],
)
def test_ids_are_echoed_unchanged_unless_they_would_do_harm(track_id, written):
    assert encode_answers(answer(track_id)).decode() == f"100.25,{written},-12.3,1187.7,80.0,0.0,45.6,ok\n"


@settings(derandomize=True, deadline=None, database=None)
@given(st.text(st.characters(min_codepoint=1, max_codepoint=127), min_size=1, max_size=64), st.floats())
def test_no_id_or_number_breaks_a_line(track_id, number):
    (line,) = encode_answers(answer(track_id, [number] * 5)).splitlines()
    (cells,) = csv.reader([line.decode()])
    assert len(cells) == 8
    assert cells[1][0] not in "=@\t"


@pytest.mark.parametrize("status", Status)
def test_an_answer_reads_back_and_a_damaged_one_does_not(status):
    line = encode_answers(answer("a,b", status=status, checked=True))
    assert encode_answers(decode_answer(line)) == line
    assert decode_answer(line.replace(b"1187", b"1186")) is None
    assert decode_answer(line[:20]) is None


def test_updates_read_back_exactly():
    random = np.random.default_rng(1)
    updates = blank_updates(5000)
    for name in set(UPDATE_COLUMNS) - {"track_id"}:
        updates[name] = random.uniform(2, 9, 5000) * 10.0 ** random.integers(-2, 2, 5000) * random.choice([-1, 1], 5000)
    updates["time"] = abs(updates["time"])
    updates["snr_db"][::3] = np.nan
    updates["checked"][2500:] = True
    track_ids(updates)[:] = random.choice([b"1", b"=a", b' "b", ', b"#*"], 5000)
    again = joined(CsvDecoder().feed(encode_updates(updates)), UPDATE)
    for name in UPDATE.names:
        np.testing.assert_array_equal(again[name], updates[name])
