import random

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from trackalt_bridge.errors import InputError
from trackalt_bridge.feed import Feed
from trackalt_bridge.originals import Originals
from trackalt_bridge.records import UPDATE, blank_updates, joined, track_ids
from trackalt_bridge.wire.asterix.decoder import OTHER_TRACKERS, AsterixDecoder
from trackalt_bridge.wire.asterix.encoder import encode_updates
from trackalt_bridge.wire.protocol import Reset

CAT065 = bytes.fromhex("41000cf8196402043c608718")
MIDNIGHT = 1_709_251_200  # 2024-03-01


def block(number=7, source=1, **fields):
    update = blank_updates(1)
    track_ids(update)[0] = b"%d" % number
    for name, value in ({"time": 1000.0, "lat_deg": 50.0, "lon_deg": 8.0, "alt_m": 3000.0} | fields).items():
        update[name] = value
    return encode_updates(update, source)


def with_length(data, length):
    return data[:1] + length.to_bytes(2) + data[3:]


def decode(*pieces, decoder=None):
    decoder = decoder or AsterixDecoder()
    events = [event for piece in pieces for event in decoder.feed(piece)]
    return joined((event for event in events if not isinstance(event, Reset)), UPDATE)


def numbers(updates):
    return [int(id) for id in track_ids(updates)]


def test_a_lone_block_is_answered_at_once_with_every_field():
    fields = {"v_east_mps": -120.25, "v_north_mps": 3.5, "v_up_mps": -6.35, "alt_sigma_m": 38.1, "radar_id": 6413}
    fields |= {
        "plot_alt_m": 3048.0,
        "plot_time": 996.5,
        "coasting": True,
        "ended": True,
        "alt_source": 3,
        "made_up": True,
    }
    (update,) = decode(block(**fields))
    assert {name: update[name] for name in fields} == pytest.approx(fields)


@pytest.mark.parametrize(("lon_deg", "expected"), [(-180, -180), (179.99999, 179.99999), (180.5, -179.5)])
def test_negative_altitudes_and_the_180th_meridian_keep_their_values(lon_deg, expected):
    (update,) = decode(block(lat_deg=-17.0, lon_deg=lon_deg, alt_m=-381.0, plot_alt_m=-381.0))
    got = [update[name] for name in ("lat_deg", "lon_deg", "alt_m", "plot_alt_m")]
    assert got == pytest.approx([-17, expected, -381, -381], abs=1e-5)


@pytest.mark.parametrize("src", range(8))
def test_an_altitude_from_gnss_or_a_guess_is_absent(src):
    assert np.isnan(decode(block(alt_source=1 + src))["alt_m"][0]) == (src in (1, 4, 5, 6))


def test_a_placeholder_altitude_is_absent():
    assert np.isnan(decode(block()[:-2] + b"\x7f\xff", block(alt_m=9999999), block(alt_m=np.nan))["alt_m"]).sum() == 3


def test_two_updates_with_one_time_are_both_given():
    assert numbers(decode(block() * 2)) == [7, 7]


@pytest.mark.parametrize("length", [0, 2, 20, 60, 0xFFFF])
@pytest.mark.parametrize("damaged", [block(2), CAT065], ids=["ours", "other"])
def test_a_wrong_block_length_does_not_hold_up_the_next_block(damaged, length):
    decoder = AsterixDecoder()
    assert numbers(decode(block(1), with_length(damaged, length), block(3), decoder=decoder)) == [1, 3]
    assert decoder.unreadable == 1


@pytest.mark.parametrize(("length", "expected"), [(4, [2, 3]), (0, [3]), (2, [3]), (5, [3]), (200, [3])])
def test_a_wrong_length_in_the_reserved_field_costs_only_its_block(length, expected):
    plain = block(2)
    data = plain[:5] + bytes([plain[5] | 1, 1, 0x04]) + plain[6:] + bytes([length, 0x80, 0, 0])
    decoder = AsterixDecoder()
    assert numbers(decode(with_length(data, len(data)), block(3), decoder=decoder)) == expected
    assert decoder.unreadable == 2 - len(expected)


def test_the_block_after_any_lost_or_damaged_byte_is_found():
    middle = block(2, v_east_mps=10, v_north_mps=1, radar_id=3, plot_alt_m=3000, plot_time=999, alt_sigma_m=30)
    for at in range(len(middle)):
        for byte in [b"", *(bytes([middle[at] ^ 1 << bit]) for bit in range(8))]:
            got = numbers(
                decode(block(1) + middle[:at] + byte + middle[at + 1 :] + block(3), decoder=AsterixDecoder(Feed(1)))
            )
            assert (got[0], got[-1]) == (1, 3)


def test_finish_ends_a_cut_block_and_keeps_the_rest():
    decoder = AsterixDecoder()
    decode(block(1) * 3 + CAT065 + block(2)[:-1], decoder=decoder)
    assert list(decoder.finish()) == []
    assert numbers(decode(block(3, source=9) + block(4), decoder=decoder)) == [4]
    assert (decoder.unreadable, decoder.skipped) == (1, {"CAT065": 1, OTHER_TRACKERS: 1})


def test_trackers_never_mix_and_the_other_is_logged_once(caplog):
    decoder = AsterixDecoder()
    assert numbers(decode((block(1, source=0x1964) + block(2, source=0x0102)) * 20, decoder=decoder)) == [1] * 20
    assert decoder.source == 0x1964
    assert caplog.text.count("SAC/SIC 1/2") == 1
    assert numbers(decode(block(1, source=5) + block(2, source=6), decoder=AsterixDecoder(Feed(source=6)))) == [2]


def test_a_damaged_source_does_not_capture_the_decoder():
    decoder = AsterixDecoder()
    events = list(decoder.feed(block(1, source=77) + block(2) * 10))
    assert decoder.source == 1
    assert isinstance(events[1], Reset)
    assert numbers(joined(events[2:], UPDATE)) == [2] * 8


def test_an_undated_plot_keeps_its_age_across_midnight():
    (update,) = decode(block(time=MIDNIGHT + 1, plot_time=MIDNIGHT - 2))
    assert (update["time"], update["time"] - update["plot_time"]) == (1, 3)


@pytest.mark.parametrize("following", [block(3), CAT065 + block(3)], ids=["ours", "other"])
@pytest.mark.parametrize("lost", [1, 2, 3, 4, 6])
def test_a_block_that_lost_bytes_does_not_borrow_its_neighbours(lost, following):
    data = block(1) + block(2, v_up_mps=5, radar_id=1)[:-lost] + following
    for pieces in [data], [data[at : at + 1] for at in range(len(data))]:
        assert numbers(decode(*pieces, decoder=AsterixDecoder(Feed(1)))) == [1, 3]


def test_records_that_share_bytes_are_both_kept_whole():
    cut = block(2, v_up_mps=5, v_east_mps=1, v_north_mps=1)[:-14]
    whole, originals = block(3, lat_deg=36, lon_deg=16, time=49_876), Originals()
    updates = decode(cut + whole, decoder=AsterixDecoder(Feed(1, originals=originals)))
    data, starts = originals.of(updates)
    assert len(data) > len(cut + whole) and data[starts[1] :].tobytes() == whole[3:]


def test_a_block_that_only_ends_like_the_start_of_one_waits_for_the_next_or_for_silence():
    decoder = AsterixDecoder(Feed(1))
    assert (numbers(decode(block(1, radar_id=62), decoder=decoder)), decoder.awaits_next) == ([], True)
    assert numbers(decode(block(2, radar_id=62), decoder=decoder)) == [1]
    assert (numbers(joined(decoder.finish(), UPDATE)), decoder.awaits_next, decoder.unreadable) == ([2], False, 0)


def test_a_long_stream_loses_nothing_between_its_arrays():
    assert numbers(decode(b"".join(map(block, range(1000))) * 100)) == list(range(1000)) * 100


@settings(derandomize=True, deadline=None, max_examples=300)
@given(st.integers(0, 2**32))
def test_damaged_bytes_give_the_same_updates_however_they_are_split(seed):
    rng = random.Random(seed)
    pair = with_length(block(1) + block(2)[3:], 2 * len(block()) - 3)
    data = bytearray(b"".join(rng.choice([block(n, radar_id=62), pair, CAT065]) for n in range(20)))
    for _ in range(rng.randint(0, 12)):
        at = rng.randrange(len(data))
        data[at : at + rng.randint(0, 3)] = rng.choice([b"", b">", b"\xff" * 9, rng.randbytes(rng.randint(1, 5))])
    size = rng.choice([1, 2, 7, 50])
    results = []
    for pieces in [bytes(data)], [bytes(data[at : at + size]) for at in range(0, len(data), size)]:
        decoder = AsterixDecoder(Feed(source=1))
        updates = joined([decode(*pieces, decoder=decoder), *decoder.finish()], UPDATE)
        results.append((encode_updates(updates), decoder.unreadable, decoder.skipped))
    assert results[0] == results[1]


@pytest.mark.parametrize("noise", [random.Random(0).randbytes(1 << 16), b">" * 65536, b">\xff\xff" * 20000])
def test_noise_gives_no_update_and_is_not_kept(noise):
    decoder = AsterixDecoder()
    for _ in range(20):
        assert len(decode(noise, decoder=decoder)) == 0
        assert len(decoder._scanner._unfinished) < 2000
    assert numbers(decode(block() * 100, decoder=decoder)) == [7] * 100


def test_a_track_id_that_is_no_track_number_is_refused():
    with pytest.raises(InputError, match="0 to 65535"):
        block(70000)
