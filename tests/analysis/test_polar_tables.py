import json
import re

import msgspec
import numpy as np
import pymap3d
import pytest

from trackalt.python_values import ArrayCells
from trackalt_analysis.readers.recordings import read_tracks
from trackalt_analysis.readers.tally import Tally
from trackalt_bridge.columns.column_map import ColumnMap
from trackalt_bridge.columns.map_file import load_column_map
from trackalt_bridge.columns.mapping import Mapping
from trackalt_bridge.errors import InputError
from trackalt_bridge.feed import Feed
from trackalt_bridge.wire.formats import FORMATS

POLAR = '[tracks]\nrange_m = "r"\nazimuth_deg = "az"\nelevation_deg = "el"\n'
SITE = "lat_deg = 56, lon_deg = 11, alt_m = 20"
VELOCITY = 'v_forward_mps = "f"\nv_right_mps = "s"\nv_above_mps = "u"\n'
POSITION = ["lat_deg", "lon_deg", "alt_m"]


@pytest.fixture
def columns_of(tmp_path):
    def load(text):
        (tmp_path / "map.toml").write_text(text)
        return load_column_map(tmp_path / "map.toml")

    return load


def converted(columns, **cells):
    count = len(cells["r"])
    return Mapping("tracks", columns.tracks).updates(ArrayCells({"time": [1] * count, "track_id": [1] * count} | cells))


def test_positions_agree_with_another_library_from_any_site(columns_of):
    random = np.random.default_rng(0)
    limits = {"r": (1, 4e5), "az": (-180, 360), "el": (-5, 10), "y": (-89, 89), "x": (-180, 180), "z": (-100, 3000)}
    cells = {name: random.uniform(*limit, 500) for name, limit in limits.items()}
    columns = columns_of(POLAR + 'sensor = { lat_deg = "y", lon_deg = "x", alt_m = "z", heading_deg = 62 }')
    updates = converted(columns, **cells)
    expected = pymap3d.aer2ecef(cells["az"] + 62, *(cells[name] for name in ("el", "r", "y", "x", "z")))
    np.testing.assert_allclose(pymap3d.geodetic2ecef(*(updates[name] for name in POSITION)), expected, 0, 1e-3)


@pytest.mark.parametrize(
    ("pose", "measured", "true"),
    [
        ("heading_deg = 62, pitch_deg = 15", (0, 10), (62, 25)),
        ("heading_deg = 62, pitch_deg = 15", (90, 0), (152, 0)),
        ("pitch_deg = 30", (45, 0), (49.1066, 20.7048)),  # the sine of the elevation is sin 30° · cos 45°
        ("roll_deg = 10", (90, 0), (90, -10)),
    ],
)
def test_a_tilted_sensor_turns_the_whole_ray(columns_of, pose, measured, true):
    columns = columns_of(f"{POLAR}sensor = {{ {SITE}, {pose} }}")
    update = converted(columns, r=[5000], az=measured[:1], el=measured[1:])[0]
    np.testing.assert_allclose(pymap3d.geodetic2aer(*update[POSITION].tolist(), 56, 11, 20), (*true, 5000), atol=1e-4)


def test_a_velocity_along_the_sensors_axes_is_that_of_the_positions(columns_of):
    columns = columns_of(f"{POLAR}{VELOCITY}sensor = {{ {SITE}, heading_deg = 200, pitch_deg = 12, roll_deg = -3 }}")
    forward, right, above = np.array([[80_000, 80_030], [9000, 8980], [500, 504]])
    level = np.hypot(forward, right)
    angles = {"az": np.degrees(np.arctan2(right, forward)), "el": np.degrees(np.arctan2(above, level))}
    before, after = converted(columns, r=np.hypot(level, above), f=[30] * 2, s=[-20] * 2, u=[4] * 2, **angles)
    moved = pymap3d.geodetic2enu(*after[POSITION].tolist(), *before[POSITION].tolist())
    np.testing.assert_allclose(before[["v_east_mps", "v_north_mps", "v_up_mps"]].tolist(), moved, atol=1e-3)


def test_a_remembered_pose_gives_the_same_positions_in_a_file_and_on_a_line(tmp_path, columns_of):
    columns = columns_of(f"{POLAR}sensor = {{ {SITE} }}")
    stored = msgspec.json.decode(msgspec.json.encode(columns.to_remember(None)), type=ColumnMap)
    names, rows = ["time", "track_id", "r", "az", "el"], [[1, 7, 0, 0, 0], [2, 7, 900, 10, 95], [3, 7, 900, 10, 90]]
    (tmp_path / "a").write_text(json.dumps([dict(zip(names, row, strict=True)) for row in rows]))
    in_file = read_tracks([tmp_path / "a"], tally := Tally(), Feed(columns=stored))
    lines = "".join(",".join(map(str, row)) + "\n" for row in [names, *rows])
    (on_line,) = FORMATS["csv"].decoder(Feed(columns=stored)).feed(lines.encode())
    assert in_file[POSITION].tolist() == on_line[POSITION].tolist() == [pytest.approx((56, 11, 920))]
    assert tally.skipped == {"no valid position": 2}


@pytest.mark.parametrize(
    ("mapping", "cause"),
    [
        (POLAR, "where the radar stands"),
        (POLAR + "sensor = { lat_deg = 56, lon_deg = 11 }", "at least its position"),
        (POLAR + "sensor = { lat_deg = 156, lon_deg = 11, alt_m = 0 }", "lat_deg is 156"),
        (POLAR + f"sensor = {{ {SITE}, pitch = 3 }}", "Did you mean pitch_deg?"),
        (POLAR + f'alt_m = "h"\nsensor = {{ {SITE} }}', "give either"),
        (POLAR + f'v_right_mps = "s"\nsensor = {{ {SITE} }}', "give all of"),
        (f"[tracks]\nsensor = {{ {SITE} }}", "give either"),
    ],
)
def test_half_a_polar_mapping_is_refused(columns_of, mapping, cause):
    with pytest.raises(InputError, match=re.escape(cause)):
        columns_of(mapping)
