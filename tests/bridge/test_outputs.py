"""CAT062, Cursor-on-Target and `tracks`, read back by libasterix and the standard library."""

import json
import random
from datetime import datetime
from xml.etree import ElementTree

import numpy as np
import pytest
from asterix import base, generated
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.bridge.test_asterix_oracle import random_compound
from tests.lines import decoded
from trackalt_bridge.errors import InputError
from trackalt_bridge.feed import PRESSURE, Feed
from trackalt_bridge.ports.names import FORMAT_NAMES, PortName
from trackalt_bridge.ports.outbox import MAX_QUEUED_ANSWERS, Outbox
from trackalt_bridge.records import ANSWER, Status, blank_updates, track_ids
from trackalt_bridge.wire.asterix.answers import Blocks, TrackNumbers
from trackalt_bridge.wire.asterix.decoder import AsterixDecoder
from trackalt_bridge.wire.outputs import OUTPUTS, feed_for, output_for

SPEC, STEP_M = generated.Cat_062_1_20, 6.25 * 0.3048
ITEMS = [getattr(item, "cv_non_spare", None) for item in SPEC.cv_record.cv_items_list]
CAT062 = PortName.parse("-?format=asterix&source=25/200", "out")


def some_updates(*ids):
    updates = blank_updates(len(ids))
    track_ids(updates)[:] = ids
    for name, value in {"time": 1_772_402_400.5, "lat_deg": -33.5, "lon_deg": 290.25, "alt_m": 3000.0}.items():
        updates[name] = value
    updates["v_east_mps"], updates["v_north_mps"] = -30, 40
    return updates


def answers_to(updates, status=Status.OK):
    answers = np.zeros(len(updates), ANSWER)
    answers["track_id"], answers["time"] = updates["track_id"], updates["time"]
    answers["corrected_alt_m"], answers["bound95_m"], answers["status"] = 3048.0, 39.2, status
    return answers


def items_of(data):
    """For each record, each item's bytes. Those of /500 are by subitem."""
    records = []
    for block in base.RawDatablock.parse(base.Bits.from_bytes(data)):
        for record in SPEC.cv_uap.parse(block.get_raw_records()):
            items = {name: item.unparse().to_bytes() for name, item in record.items_regular.items()}
            if items.pop("500", None):
                subitems = record.items_regular["500"].variation.arg
                items |= {f"500/{name}": item.unparse().to_bytes() for name, item in subitems.items()}
            records.append(items)
    return records


def test_every_format_that_a_port_may_name_has_an_output():
    assert set(FORMAT_NAMES["out"]) == set(OUTPUTS)


@settings(max_examples=60, deadline=None, derandomize=True)
@given(st.integers(0, 2**32), st.sampled_from([0.05, 0.3, 0.7]), st.sampled_from(Status), st.booleans())
def test_a_record_is_passed_on_with_all_but_its_source_and_altitude_intact(seed, share, status, from_pressure):
    needed = {"010": b"\1\2", "070": bytes(3), "105": bytes(8), "040": b"\0\7"}
    record = random_compound(ITEMS, random.Random(seed), share, needed)
    block = b"\x3e" + (3 + len(record)).to_bytes(2) + record
    feed = feed_for([CAT062], Feed(0x0102, altitude=PRESSURE if from_pressure else "radar"))
    updates, _ = decoded(AsterixDecoder(feed), block * 2)
    if not len(updates):  # too long for a frame
        return
    (expected,) = items_of(block)
    expected = {name: item for name, item in expected.items() if name not in ("130", "500/AGA")}
    expected["010"] = bytes([25, 200])
    if "080" in expected:
        expected["080"] = bytes([expected["080"][0] & (0xC3 if from_pressure else 0xDF)]) + expected["080"][1:]
    if status < Status.OUTSIDE:
        expected |= {"130": (1600).to_bytes(2), "500/AGA": bytes([11])}
    assert items_of(output_for(CAT062, feed, "wgs84").encode(updates, answers_to(updates, status))) == [expected] * 2


def test_a_minimal_record_reads_back_as_its_update_over_the_ellipsoid():
    updates = some_updates(b"7", b"drone-a", b"drone-b", b"drone-a")
    updates["ended"][3] = updates["coasting"][2] = True
    port = PortName.parse("-?format=asterix&source=25/200&geoid=-20", "out")
    data = output_for(port, Feed(), "msl").encode(updates, answers_to(updates))
    read, _ = decoded(AsterixDecoder(), data)
    assert len(items_of(data)) == 4
    seven, a, b, a_again = track_ids(read)
    assert (seven, a) == (b"7", a_again)
    assert a != b
    assert read["alt_m"] == pytest.approx(3028, abs=STEP_M / 2)
    assert read["alt_sigma_m"] == pytest.approx(20, abs=STEP_M)
    first = read[["time", "lat_deg", "lon_deg", "v_east_mps", "v_north_mps"]][0].tolist()
    assert first == pytest.approx((79200.5, -33.5, -69.75, -30, 40), abs=1e-5)
    assert (read["ended"].tolist(), read["coasting"].tolist()) == ([0, 0, 0, 1], [0, 0, 1, 0])


def test_live_tracks_keep_their_numbers_and_never_share_one():
    numbers, live = TrackNumbers(), some_updates(*(b"uuid-%d" % each for each in range(5000)))
    first = numbers.of(live)
    for batch in range(20):
        passing = numbers.of(some_updates(*(b"%d-%d" % (batch, each) for each in range(10_000))))
        assert (numbers.of(live) == first).all()
        assert len({*first, *passing}) == 15_000


@pytest.mark.parametrize(
    ("text", "datum", "source", "cause"),
    [
        ("-?format=asterix", "wgs84", None, "SAC/SIC of its own"),
        ("-?format=asterix&source=1/2", "wgs84", 0x0102, "never pass for"),
        ("-?format=asterix&source=1/2", "unstated", None, "--truth-datum"),
        ("-?format=cot", "msl", None, "geoid="),
        ("-?format=cot&geoid=20", "takeoff", None, "takeoff"),
        ("-?format=cot&status=60", "wgs84", None, "no status"),
        ("-?geoid=20", "msl", None, "only asterix and cot"),
    ],
)
def test_an_output_that_would_mislead_is_refused(text, datum, source, cause):
    with pytest.raises(InputError, match=cause):
        output_for(PortName.parse(text, "out"), Feed(source), datum)


def test_a_tracker_that_turns_out_to_have_our_source_is_not_passed_on():
    updates = some_updates(b"1")
    feed = feed_for([CAT062], Feed())
    echoed, _ = decoded(AsterixDecoder(feed), output_for(CAT062, Feed(), "wgs84").encode(updates, answers_to(updates)))
    with pytest.raises(InputError, match="25/200"):
        output_for(CAT062, feed, "wgs84").encode(echoed, answers_to(echoed))


def test_an_event_has_the_height_its_sigma_and_the_motion():
    updates = some_updates(b"7", b"8")
    updates["v_east_mps"][1] = np.nan
    answers = answers_to(updates, [Status.OK, Status.OUTSIDE])
    lines = output_for(PortName("-", "cot", geoid=10.0), Feed(), "msl").encode(updates, answers).splitlines()
    good, doubted = map(ElementTree.fromstring, lines)
    assert (good.get("type"), good.get("time")) == ("a-u-A", "2026-03-01T22:00:00.500Z")
    assert (datetime.fromisoformat(good.get("stale")) - datetime.fromisoformat(good.get("time"))).seconds == 30
    assert [float(good.find("point").get(name)) for name in ("lat", "lon", "hae", "le")] == [-33.5, -69.75, 3058, 20]
    assert good.find("detail/track").attrib == {"course": "323.1", "speed": "50.0"}
    assert doubted.find("point").get("hae") == doubted.find("point").get("le") == "9999999.0"
    assert doubted.find("detail/track") is None


@settings(deadline=None, derandomize=True)
@given(
    st.one_of(
        st.binary(min_size=1, max_size=64), st.text("<>&\"'%s\n]\uffffé", min_size=1, max_size=20).map(str.encode)
    )
)
def test_any_id_stays_text(id):
    updates = some_updates(id)
    (line,) = output_for(PortName("-", "cot"), Feed(), "wgs84").encode(updates, answers_to(updates)).splitlines()
    event = ElementTree.fromstring(line)
    assert [each.tag for each in event.iter()] == ["event", "point", "detail", "contact", "track"]
    if id.isascii() and id.decode().isprintable():
        assert event.find("detail/contact").get("callsign") == id.decode()


def test_tracks_have_the_update_beside_its_answer():
    updates = some_updates(b"7")
    track = json.loads(output_for(PortName("-", "tracks"), Feed(), "msl").encode(updates, answers_to(updates)))
    wanted = {"track_id": "7", "lat_deg": -33.5, "v_north_mps": 40, "v_up_mps": None, "corrected_alt_m": 3048}
    assert track.items() >= (wanted | {"status": "ok"}).items()


def test_a_slow_line_gets_whole_blocks_and_loses_the_oldest():
    class Slow:
        datagrams, taken, room = False, b"", 0

        def write(self, data):
            self.taken, count, self.room = self.taken + data[: self.room], min(self.room, len(data)), 0
            return count

    port, updates = Slow(), some_updates(*(b"%d" % each for each in range(MAX_QUEUED_ANSWERS + 500)))
    outbox, port.room = Outbox(port, Blocks(), may_drop=True), 50
    outbox.send(output_for(CAT062, Feed(), "wgs84").encode(updates, answers_to(updates)), len(updates))
    for port.room in (1, 2, 7, 1000, 10**6, 10**6):
        outbox.flush()
    read, _ = decoded(AsterixDecoder(), port.taken)
    assert (outbox.queued, len(read) + outbox.dropped) == (0, len(updates))
    assert (track_ids(read)[-9000:] == track_ids(updates)[-9000:]).all()
