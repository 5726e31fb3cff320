"""No command destroys an input, drops an option, or lets a file steer the terminal."""

import json
import os
import re
import shlex

import pytest
from click import UsageError

from trackalt.cli.main import cli
from trackalt_bridge.errors import InputError

TRACKS = "time,track_id,lat_deg,lon_deg,alt_m\n1000,1,10,10,500\n"
CONTROL = re.compile("[\0-\x08\x0b-\x1f\x7f-\x9f]")


def run(line):
    cli(shlex.split(line), standalone_mode=False)


@pytest.fixture
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = ("model", "a.csv", "truth.csv", "nights/1.csv", "run/run.npz", "real/radars.csv", "real/report.html")
    for name in names:
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(TRACKS)
    (tmp_path / "map.toml").write_text('[tracks]\nalt_m = "Height"')
    (tmp_path / "link").symlink_to("nights")
    os.link("nights/1.csv", "twin.csv")
    return tmp_path


@pytest.mark.parametrize(
    "line",
    [
        "correct model a.csv -o a.csv",
        "correct model a.csv -o model",
        "correct model a.csv -o new/../a.csv",
        "simulate -o new/../real",
        "correct model nights -o nights/1.csv",
        "correct model nights -o link/1.csv",
        "correct model nights -o twin.csv",
        "correct model nights -o nights/new.csv",
        "correct model a.csv --columns map.toml -o map.toml",
        "correct model a.csv -o new --status ./new",
        "harness model nights -o nights/1.csv",
        "harness model a.csv --truth truth.csv --transcript truth.csv",
        "harness model a.csv --columns map.toml --junit map.toml",
        "evaluate model a.csv --truth nights --report nights/1.csv",
        "evaluate model a.csv --truth truth.csv --pairs a.csv",
        "convert run -o run/run.npz",
        "train a.csv --truth run/run.npz -o run",
        "simulate -o real",
        "demo -o real",
        "demo -o .",
    ],
)
def test_an_output_never_replaces_an_input(files_in, here, line):
    before = files_in(here)
    with pytest.raises(InputError, match=r"would be lost|input folder|two outputs"):
        run(line)
    assert files_in(here) == before


def test_simulate_replaces_its_own_files_until_one_is_edited(files_in, here):
    run("simulate -o site --hours 0.1")
    first = files_in(here)
    run("simulate -o site --hours 0.1 --seed 1")
    assert files_in(here) != first
    (here / "site/radars.csv").write_text("radar_id,lat_deg,lon_deg,alt_m\n1,5,5,5\n")
    with pytest.raises(InputError, match=r"radars\.csv would be lost"):
        run("simulate -o site --hours 0.1")


@pytest.mark.parametrize(
    "line",
    [
        "run model --in a --in b",
        "run model --in a --out b --in - --out -",
        "correct model a.csv --status b --status=c",
        "train a.csv --truth truth.csv -o run --radars a --radars b",
    ],
)
def test_an_option_that_takes_one_value_is_refused_twice(here, line):
    with pytest.raises(UsageError, match="2 times"):
        run(line)


def test_each_of_two_mappings_is_used(here, capsys):
    (here / "a.csv").write_text(TRACKS.replace("alt_m", "Height"))
    (here / "truth.toml").write_text('[truth]\nalt_m = "GPS"')
    run("inspect a.csv --json --columns map.toml --columns truth.toml")
    assert json.loads(capsys.readouterr().out)["usable"] == 1


def test_control_characters_from_a_file_never_reach_the_terminal(trackalt, model_path, here):
    steer = "\x1b]0;x\x07\x9b2J\x7f"
    (here / "cell.csv").write_text(f"{TRACKS}1001,1,10,10,{steer}\n")
    (here / "id.csv").write_text(f"{TRACKS}1001,{steer},10,10,500\n")
    (here / f"nights/{steer}.csv").write_text(f"{TRACKS}1001,1,100,10,500\n")
    for arguments in ("inspect", "cell.csv"), ("inspect", "nights"), ("correct", model_path, "id.csv"):
        done = trackalt(*arguments)
        assert "]0;x" in done.stdout + done.stderr
        assert not CONTROL.search(done.stdout + done.stderr)
