"""With checksums, damage never gives an update, a header or a reset, and no sender is locked out."""

import json
from random import Random

import numpy as np
import pytest

from tests.lines import checked
from trackalt_bridge.feed import PLAIN_FEED, Feed
from trackalt_bridge.records import ANSWER, UPDATE, UPDATE_COLUMNS, blank_updates, joined, track_ids
from trackalt_bridge.wire.csv.checksum_watch import DISTRUSTED_UPDATES
from trackalt_bridge.wire.csv.encoder import UPDATE_HEADER
from trackalt_bridge.wire.formats import CSV, FRAMES, JSONL
from trackalt_bridge.wire.protocol import Reset
from trackalt_hardware.harness.line_faults import Fault, damaged, faults_for

LINE = b"100.5,A7,55.25,8.5,1200"
SWAPPED = b"time,track_id,lon_deg,lat_deg,alt_m"
HOSTILE_IDS = [b"a,b", b'a"b', b"#reset", b"a*0123abcd", b"=cmd", b"<script>", b"track_id", b"17"]


def read(data, wire=CSV, feed=PLAIN_FEED, size=2**20):
    decoder = wire.decoder(feed)
    events = [event for at in range(0, len(data), size) for event in decoder.feed(data[at : at + size])]
    assert b"\n#reset" in data or not any(isinstance(event, Reset) for event in events)
    return joined([event for event in events if not isinstance(event, Reset)], UPDATE), decoder.unreadable


def as_text(data, wire=CSV):
    return CSV.encode(read(data, wire)[0])


def lines(*each):
    return b"\n".join(each) + b"\n"


def records(wire, count=200):
    updates, chance = blank_updates(count), np.random.default_rng(0)
    for name in set(UPDATE_COLUMNS) - {"track_id"}:
        updates[name] = chance.uniform(0, 90, count).round(3)
    updates["checked"], track_ids(updates)[:] = True, np.resize(HOSTILE_IDS, count)
    return [wire.encode(updates[row : row + 1]) for row in range(count)]


@pytest.mark.parametrize(
    ("wire", "count"), [(CSV, 1_000_000), (FRAMES, 1_000_000), (JSONL, 20_000)], ids=["csv", "frames", "jsonl"]
)
def test_no_damaged_record_gives_an_update_and_the_next_whole_one_does(wire, count):
    whole, chance, faults = records(wire), Random(0), faults_for(wire)
    decoder, expected = wire.decoder(PLAIN_FEED), as_text(whole[0] * 2, wire)
    for _ in range(count // 10_000):
        pairs = zip(chance.choices(whole, k=10_000), chance.choices(faults, k=10_000), strict=True)
        noise = b"".join(damaged(record, fault, wire, chance) for record, fault in pairs)
        assert CSV.encode(joined(decoder.feed(whole[0] + noise + whole[0]), UPDATE)) == expected
    assert decoder.unreadable >= count


@pytest.mark.parametrize("fault", Fault)
def test_a_long_run_of_one_fault_is_not_taken_for_a_sender_without_checksums(fault):
    whole, chance = records(CSV), Random(0)
    updates, _ = read(whole[0] + b"".join(damaged(record, fault, CSV, chance) for record in whole * 10))
    assert len(updates) == 1


@pytest.mark.parametrize("wire", [CSV, FRAMES, JSONL], ids=lambda wire: wire.name)
def test_joining_at_any_byte_costs_only_that_record(wire):
    first, second = records(wire, 2)
    for at in range(1, len(first)):
        assert as_text(first[at:] + second, wire) == as_text(second, wire)


@pytest.mark.parametrize("size", [1, 7, 2**20])
def test_a_sender_that_stops_using_checksums_is_answered_again_in_its_own_columns(size, caplog):
    updates, unreadable = read(lines(checked(LINE), SWAPPED, *[LINE] * (DISTRUSTED_UPDATES + 2)), size=size)
    assert (updates["lat_deg"].tolist(), unreadable) == ([55.25, 8.5, 8.5], DISTRUSTED_UPDATES + 1)
    assert "stopped using checksums" in caplog.text


def test_a_sender_with_some_unreadable_lines_is_answered_again_too():
    assert len(read(lines(checked(LINE), *([LINE] * 9 + [b"?"]) * 40))[0]) > 100


@pytest.mark.parametrize("reset", [b"#reset", checked(b"#reset")])
def test_a_reset_ends_the_need_for_checksums(reset):
    assert len(read(lines(checked(LINE), reset, LINE))[0]) == 2


def test_a_damaged_header_moves_no_column_amid_checked_lines():
    record, chance = records(CSV, 1)[0], Random(0)
    headers = [checked(UPDATE_HEADER.strip()) + b"\n", UPDATE_HEADER]
    noise = [damaged(header, fault, CSV, chance) for header in headers for fault in list(Fault) * 200]
    assert as_text(record + record.join(noise) + record) == as_text(record * (len(noise) + 1))


def test_a_header_that_is_checked_or_only_reorders_is_obeyed_amid_checked_lines():
    in_order = b"time,track_id,lat_deg,lon_deg,alt_m"
    updates, unreadable = read(lines(checked(LINE), checked(SWAPPED), checked(LINE), in_order, checked(LINE)))
    assert (updates["lat_deg"].tolist(), unreadable) == ([55.25, 8.5, 55.25], 0)


def test_datagrams_may_mix_checked_and_unchecked_updates():
    updates, _ = read(lines(checked(LINE), LINE, checked(LINE)), feed=Feed(controls=False))
    assert updates["checked"].tolist() == [True, False, True]


def test_a_decoder_that_carries_on_from_another_still_needs_checksums():
    decoder = CSV.decoder(PLAIN_FEED)
    list(decoder.feed(lines(checked(LINE))))
    assert read(decoder.context + lines(LINE))[1] == 1


@pytest.mark.parametrize("wire", [CSV, FRAMES, JSONL], ids=lambda wire: wire.name)
@pytest.mark.parametrize("track_id", [*HOSTILE_IDS, b"a\r\nb", b"\xff\\"])
def test_no_track_id_breaks_an_answer_or_passes_for_a_status(wire, track_id):
    answer = np.zeros(1, ANSWER)
    answer["checked"], answer["correction_m"], track_ids(answer)[0] = True, 1.5, track_id
    record, rest = wire.answers.encode(answer).split(wire.terminator)
    assert (rest, wire.answers.decode_status(record)) == (b"", None)
    if wire is JSONL:
        assert json.loads(record)["track_id"] == track_id.decode(errors="replace")
    elif wire is CSV or b"\n" not in track_id:  # no frame can bring an id with a line break
        assert wire.answers.decode(record)["correction_m"] == 1.5
