"""What an installation can do without the host libraries, and without Linux."""

import json
import os
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from trackalt.cli.main import HOST_LIBRARIES, OUTPUT_CLOSED

ROOT = Path(__file__).parent.parent
MAIN = "from trackalt.cli.main import main; main()"
BASE_INSTALL = f"import sys; sys.modules.update(dict.fromkeys({HOST_LIBRARIES}))\n"
NO_POSIX = """
import select, sys
del select.poll
for name in [name for name in vars(select) if name.startswith("POLL")]:
    delattr(select, name)
sys.modules.update(dict.fromkeys(["termios", "fcntl", "pty", "tty", "resource", "pwd", "grp"]))
"""
UPDATES = "".join(f"{1_700_000_000 + 4 * step},7,60.0,25.0,3000\n" for step in range(3))


def python(code, *arguments, **options):
    return subprocess.run([sys.executable, "-c", code, *map(str, arguments)], capture_output=True, text=True, **options)


@pytest.fixture
def tracks(tmp_path):
    path = tmp_path / "tracks.csv"
    path.write_text("time,track_id,lat_deg,lon_deg,alt_m\n" + UPDATES)
    return path


def test_every_dependency_is_bounded_and_pinned_within_its_bounds():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    extras = project["optional-dependencies"]
    lines = (line for line in (ROOT / "constraints.txt").read_text().splitlines() if not line.startswith("#"))
    pins = {pin.name: str(pin.specifier).removeprefix("==") for pin in map(Requirement, lines)}
    for needed in map(Requirement, project["dependencies"] + extras["train"] + extras["dev"] + extras["bench"]):
        assert ">=" in str(needed.specifier), needed
        assert pins.get(canonicalize_name(needed.name), "0") in needed.specifier, f"{needed}: run `make constraints`"


def test_the_base_install_answers_updates(model_path):
    result = python(BASE_INSTALL + MAIN, "run", model_path, "--in", "-", input=UPDATES)
    assert result.returncode == 0, result.stderr
    assert [line.split(",")[1] for line in result.stdout.splitlines() if not line.startswith("#")] == ["7"] * 3


@pytest.mark.parametrize(
    "command",
    [
        "demo",
        "simulate -o site",
        "inspect tracks.csv",
        "train tracks.csv --truth tracks.csv -o run",
        "convert run -o site.trackalt",
        "correct site.trackalt tracks.csv",
        "evaluate site.trackalt tracks.csv --truth tracks.csv",
        "harness site.trackalt tracks.csv",
    ],
)
def test_a_host_command_in_the_base_install_names_the_extra(command, tracks):
    result = python(BASE_INSTALL + MAIN, *command.split(), cwd=tracks.parent)
    assert result.returncode == 2
    assert "trackalt[train]" in result.stderr and "Traceback" not in result.stderr


def test_every_host_module_imports_without_posix():
    sources = [*ROOT.glob("*/trackalt_*/**/*.py"), *ROOT.glob("trackalt/**/*.py")]
    names = [".".join(path.relative_to(ROOT).with_suffix("").parts[1:]) for path in sources]
    names = [name if name.startswith("trackalt_") else f"trackalt.{name}" for name in names]
    # The agent runs only on the device.
    names = [name.removesuffix(".__init__") for name in names if ".agent." not in name and "__main__" not in name]
    assert {"trackalt.cli.main", "trackalt_hardware.flash.card", "trackalt_train.training"} <= set(names)
    result = python(NO_POSIX + "for name in sys.argv[1:]: __import__(name)", *names)
    assert result.returncode == 0, result.stderr


def test_commands_on_files_run_without_posix(model_path, tracks):
    assert "correct" in python(NO_POSIX + MAIN, "--help", check=True).stdout
    assert json.loads(python(NO_POSIX + MAIN, "inspect", tracks, "--json", check=True).stdout)["usable"] == 3
    assert len(python(NO_POSIX + MAIN, "correct", model_path, tracks, check=True).stdout.splitlines()) == 4


@pytest.mark.parametrize(
    "command", ["harness MODEL tracks.csv", "run MODEL --in -", "record --in - -o night.rec", "bench MODEL"]
)
def test_commands_on_ports_say_that_they_need_linux(command, model_path, tracks):
    arguments = [model_path if word == "MODEL" else word for word in command.split()]
    result = python(NO_POSIX + MAIN, *arguments, cwd=tracks.parent, input="")
    assert result.returncode == 2 and "need Linux" in result.stderr, result.stderr


def test_a_closed_output_ends_a_command_quietly(model_path, tracks):
    reading, writing = os.pipe()
    os.close(reading)
    with os.fdopen(writing, "wb") as closed:
        command = [sys.executable, "-m", "trackalt", "correct", model_path, tracks]
        result = subprocess.run(command, stdout=closed, stderr=subprocess.PIPE, text=True)
    assert result.returncode == OUTPUT_CLOSED
    assert "pipe" not in result.stderr.lower()


def test_a_system_error_names_the_file_in_words(trackalt, tracks):
    folder = tracks.with_name("x" * 300)
    result = trackalt("simulate", "-o", folder, "--hours", 0.1)
    assert result.returncode == 2
    assert result.stderr.startswith(f"trackalt: {folder}") and result.stderr.endswith(": File name too long.\n")


def test_compiled_code_holds_the_gil_when_it_calls_cpython():
    # Python 3.13 crashes where it does not. Earlier ones notice only with the debugging allocator.
    code = """
import numpy as np
from trackalt_bridge.wire.csv.encoder import encode_updates
from trackalt_bridge.records import UPDATE
updates = np.zeros(1, UPDATE)
updates["track_id"][0, 0], updates["v_up_mps"] = ord("7"), 0.25
print(encode_updates(updates))
"""
    result = python(code, env=os.environ | {"PYTHONMALLOC": "debug"})
    assert ",0.25," in result.stdout, result.stderr
