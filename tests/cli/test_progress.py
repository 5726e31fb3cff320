import json
import os
import pty
import subprocess
import sys
from contextlib import suppress

from trackalt.cli import progress


def test_a_log_gets_no_line_from_short_work_and_plain_ones_from_long(trackalt, site, monkeypatch):
    arguments = "inspect", site / "train-tracks.csv.gz", "--json"
    short = trackalt(*arguments)
    monkeypatch.setattr(progress, "LINE_EVERY_S", 0.0)
    long = trackalt(*arguments)
    assert not short.stderr and json.loads(long.stdout) == json.loads(short.stdout)
    assert long.stderr.startswith("Reading the tracks: ") and " s left.\n" in long.stderr and "\x1b" not in long.stderr


def test_a_terminal_gets_a_bar_that_is_gone_before_an_error_is_told(site, tmp_path):
    (tmp_path / "1.csv.gz").write_bytes((site / "test-tracks.csv.gz").read_bytes())
    (tmp_path / "2.csv").write_text("time,track_id,lat_deg,lon_deg,alt_m\n1772402400,a,60,20,high\n")
    ours, theirs = pty.openpty()
    command, shown = [sys.executable, "-m", "trackalt", "inspect", tmp_path], b""
    with subprocess.Popen(command, stderr=theirs, env=os.environ | {"TERM": "xterm"}) as process:
        os.close(theirs)
        with suppress(OSError):  # how a pseudo-terminal ends
            while data := os.read(ours, 4096):
                shown += data
    os.close(ours)
    bar, _, message = shown.decode().rpartition("\x1b[?25h")  # the cursor is shown again
    assert process.returncode == 2 and "Reading the tracks" in bar and " left" in bar and "trackalt: " in message
