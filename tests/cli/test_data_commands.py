import json
import os
import shlex
from pathlib import Path

import pytest

TRACKS = "time,track_id,lat_deg,lon_deg,alt_m,snr_db\n60,a,55,8,100,12\n0,b,55,8,,\n120,a,55,8,110,\n5,c,,,1,\n"


def test_inspect_counts_a_recording_without_the_heavy_libraries(trackalt, tmp_path):
    (path := tmp_path / "night").write_text(TRACKS)
    result = trackalt("inspect", path, "--json", env=os.environ | {"PYTHONPROFILEIMPORTTIME": "1"})
    expected = {
        "format": "csv",
        "records": 4,
        "usable": 2,
        "skipped": {"no valid position": 1, "no radar altitude (answered `unusable`)": 1},
        "tracks": 2,
        "fields": ["time", "track_id", "lat_deg", "lon_deg", "alt_m", "snr_db"],
        "start_time": 0,
        "end_time": 120,
        "can_train": True,
    }
    assert json.loads(result.stdout).items() >= expected.items()
    imported = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert "pyarrow" in imported and not imported & {"numba", "tensorflow"}


def test_inspect_says_why_a_recording_cannot_train(trackalt, tmp_path):
    (path := tmp_path / "night").write_text("time,track_id,lat_deg,lon_deg,alt_m\n1,a,55,8,9999999\n")
    assert "no, since no update has an alt_m" in trackalt("inspect", path).stdout


@pytest.mark.parametrize(
    ("content", "cause"), [(None, "cannot be read"), (b"", "is empty"), (b"PK\x03\x04cut", "model")]
)
def test_inspect_refuses_an_unusable_file_with_status_2(trackalt, tmp_path, content, cause):
    path = tmp_path / "file"
    if content is not None:
        path.write_bytes(content)
    result = trackalt("inspect", path)
    assert (result.returncode, result.stdout) == (2, "")
    assert cause in result.stderr and "Traceback" not in result.stderr


def test_simulate_writes_files_that_its_suggested_command_can_read(trackalt, tmp_path):
    result = trackalt("simulate", "-o", tmp_path / "my site", "--hours", 0.2)
    assert result.returncode == 0, result.stderr
    written = result.stdout.splitlines()
    assert all(Path(path).is_file() for path in written)
    inputs = [word for word in shlex.split(result.stderr.partition("Next: ")[2]) if word in written]
    reports = [json.loads(trackalt("inspect", path, "--json").stdout) for path in inputs]
    assert [report["kind"] for report in reports] == ["tracks", "truth", "radars"]
    assert all(report["usable"] == report["records"] > 0 for report in reports)
