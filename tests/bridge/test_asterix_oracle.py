"""Our decoder against libasterix, on records built from its specifications with any mix of items."""

import math
import random

import numpy as np
import pytest
from asterix import base, generated
from hypothesis import example, given, settings
from hypothesis import strategies as st

from trackalt_bridge.records import track_ids
from trackalt_bridge.wire.asterix.blocks import Scanner

FOOT_M = 0.3048
SPECS = [getattr(generated, name) for name in dir(generated) if name.startswith(("Cat_062_", "Cat_021_"))]
CAT062 = [spec for spec in SPECS if spec.cv_category == 62 and spec.cv_edition >= (1, 17)]
CAT021 = [spec for spec in SPECS if spec.cv_category == 21 and spec.cv_edition >= (2, 1)]


def ending_in_fx(sizes, rng):
    parts = [bytearray(rng.randbytes(size)) for size in sizes]
    for part in parts:
        part[-1] = part[-1] & 0xFE | (part is not parts[-1])
    return b"".join(parts)


def random_item(item, rng, share):
    form = item.cv_rule.cv_variation
    if issubclass(form, base.Extended):
        sizes = [sum(field[1] if field else 1 for field in part) // 8 for part in form.cv_items_list]
        return ending_in_fx(sizes[: rng.randint(1, len(sizes))], rng)
    if issubclass(form, base.Repetitive):
        count, size = rng.randint(1, 4), (form.cv_variation.cv_bit_size + 1) // 8
        if form.cv_rep_bytes is None:
            return ending_in_fx([size] * count, rng)
        return bytes([count]) + rng.randbytes(count * size)
    if issubclass(form, base.Explicit):
        length = rng.randint(1, 255)
        return bytes([length]) + rng.randbytes(length - 1)
    if issubclass(form, base.Compound):
        return random_compound(form.cv_items_list, rng, share, {})
    return rng.randbytes(form.cv_bit_size // 8)


def random_compound(items, rng, share, given):
    numbers = [number for number, item in enumerate(items) if item]
    chosen = [n for n in numbers if items[n].cv_name in given or rng.random() < share] or [rng.choice(numbers)]
    fspec = bytearray([1] * (chosen[-1] // 7) + [0])
    for number in chosen:
        fspec[number // 7] |= 0x80 >> number % 7
    return bytes(fspec) + b"".join(given.get(items[n].cv_name) or random_item(items[n], rng, share) for n in chosen)


def random_block(spec, rng):
    def number(low, high, size):
        return rng.randint(low, high).to_bytes(size, signed=low < 0)

    items = [getattr(item, "cv_non_spare", None) for item in spec.cv_uap.cv_record.cv_items_list]
    records = b""
    for _ in range(rng.randint(1, 3)):
        time = number(0, 86400 * 128, 3)
        if spec.cv_category == 62:
            given = {"070": time, "040": number(0, 65535, 2)}
            given["105"] = number(-(2**24), 2**24, 4) + number(-(2**25), 2**25, 4)
        else:
            given = {rng.choice(["071", "073"]): time, "080": rng.randbytes(3)}
            name, bits, size = rng.choice([("130", 22, 3), ("131", 29, 4)])
            given[name] = number(-(2**bits), 2**bits, size) + number(-(2 ** (bits + 1)), 2 ** (bits + 1) - 1, size)
        given = {name: item for name, item in given.items() if rng.random() < 0.95} | {"010": rng.randbytes(2)}
        records += random_compound(items, rng, rng.choice([0.2, 0.6, 1.0]), given)
    return bytes([spec.cv_category]) + (3 + len(records)).to_bytes(2) + records


def field(record, name, *path):
    """A quantity in the specification's unit, a whole number, or NaN."""
    item = record.get_item(name)
    for part in path:
        item = item and item.variation.get_item(part)
    if item is None:
        return math.nan
    content = getattr(item.variation, "content", None)
    return content.as_quantity() if isinstance(content, base.ContentQuantity) else item.as_uint()


def height_m(feet, top_m=150_000 * FOOT_M):
    return feet * FOOT_M if -9000 <= feet * FOOT_M <= top_m else math.nan


def first(*values):
    return next((value for value in values if not math.isnan(value)), math.nan)


def expected_track(record):
    time, source = field(record, "070"), field(record, "080", "SRC")
    age_s = np.fmin.reduce([field(record, "290", name) for name in ("PSR", "SSR", "MDS")])
    height_ft = field(record, "340", "HEIGHT")
    if height_ft >= 2**15 * 25:  # the one choice that differs from the older editions, where it is unsigned
        height_ft -= 2**16 * 25
    return {
        "target": field(record, "040"),
        "time": time,
        "lat_deg": field(record, "105", "LAT"),
        "lon_deg": field(record, "105", "LON"),
        "alt_m": math.nan if source in (1, 4, 5, 6) else height_m(field(record, "130")),
        "v_east_mps": field(record, "185", "VX"),
        "v_north_mps": field(record, "185", "VY"),
        "v_up_mps": field(record, "220") * FOOT_M / 60,
        "alt_sigma_m": field(record, "500", "AGA") * FOOT_M,
        "radar_id": field(record, "340", "SID"),
        "snr_db": math.nan,
        "plot_alt_m": height_m(height_ft, 99_000),
        "plot_time": time - age_s,
        "coasting": field(record, "080", "CST") == 1,
        "ended": field(record, "080", "TSE") == 1,
        "alt_source": first(source + 1, 0),
        "made_up": 1 in [field(record, "080", "SIM"), *(field(record, "340", "TYP", n) for n in ("SIM", "RAB", "TST"))],
    }


def expected_pressure_track(record):
    calculated = field(record, "135", "CTB") if field(record, "135", "QNH") == 0 else math.nan
    alt_m = first(height_m(100 * field(record, "136")), height_m(100 * calculated))
    return expected_track(record) | {"alt_m": alt_m, "alt_source": 0, "alt_sigma_m": math.nan, "plot_alt_m": math.nan}


def expected_truth(record):
    flags = [field(record, "040", name) for name in ("SIM", "TST", "RAB", "GBS", "CL", "CPR", "NOGO", "ATP")]
    flagged = 1 in flags or flags[-1] == 2
    return {
        "target": -1 if flagged else field(record, "080") + first(field(record, "040", "ATP"), 0) * 2**24,
        "time": first(field(record, "071"), field(record, "073")),
        "lat_deg": first(field(record, "131", "LAT"), field(record, "130", "LAT")),
        "lon_deg": first(field(record, "131", "LON"), field(record, "130", "LON")),
        "alt_m": height_m(field(record, "140")),
    }


def test_the_oracle_has_the_editions():
    assert {(1, 17), (1, 21)} <= {spec.cv_edition for spec in CAT062}
    assert {(2, 1), (2, 7)} <= {spec.cv_edition for spec in CAT021}


@pytest.mark.parametrize(
    ("spec", "altitude"),
    [*((spec, "radar") for spec in CAT062 + CAT021), (CAT062[0], "pressure"), (CAT062[-1], "pressure")],
    ids=lambda each: each if isinstance(each, str) else f"{each.cv_category}-{each.cv_edition}",
)
@settings(derandomize=True, deadline=None, max_examples=60)
@given(seed=st.integers(0, 2**32))
@example(seed=1184932)
def test_every_field_agrees_with_libasterix(spec, altitude, seed):
    block = random_block(spec, random.Random(seed))
    records = spec.cv_uap.parse(base.Bits.from_bytes(block[3:]))
    of_tracks = expected_pressure_track if altitude == "pressure" else expected_track
    expect = of_tracks if spec.cv_category == 62 else expected_truth
    rows = [expect(record) | {"source": field(record, "010")} for record in records]
    usable = [
        row
        for row in rows
        if row["time"] < 86401 and abs(row["lat_deg"]) <= 90 and abs(row["lon_deg"]) <= 180 and row["target"] >= 0
    ]

    scanner = Scanner(spec.cv_category, altitude)
    ours = [(reports, row) for reports in scanner.stream(block, final=True) for row in range(len(reports.updates))]
    # A CAT021 height with no position is kept too, to be paired with the positions around it.
    lone = sum(math.isnan(reports.updates["lat_deg"][row]) for reports, row in ours)
    ours = [(reports, row) for reports, row in ours if not math.isnan(reports.updates["lat_deg"][row])]

    assert lone <= sum(math.isnan(row["lat_deg"]) and not math.isnan(row["alt_m"]) for row in rows)
    assert (len(ours), scanner.faults.total() + lone, scanner.damaged) == (len(usable), len(rows) - len(usable), 0)
    for (reports, row), expected in zip(ours, usable, strict=True):
        got = {
            name: (reports.origins if name in ("source", "target") else reports.updates)[name][row] for name in expected
        }
        assert {name: float(value) for name, value in got.items()} == pytest.approx(
            {name: float(value) for name, value in expected.items()}, rel=1e-12, nan_ok=True
        )
        if spec.cv_category == 62:
            assert track_ids(reports.updates)[row] == b"%d" % expected["target"]
