"""One small simulated site and the models trained on it, shared by all tests."""

import fcntl
import hashlib
import io
import logging
import os
import re
import shutil
import subprocess
import sys
from contextlib import chdir, redirect_stderr, redirect_stdout
from pathlib import Path

import pandas as pd
import pytest

from trackalt import api
from trackalt.cli.main import main
from trackalt_analysis.readers.recordings import read_tracks
from trackalt_analysis.simulator import simulate_site
from trackalt_edge.engine import Engine
from trackalt_edge.model.file import load_model, save_model

MODEL_SOURCES = ("train/**/*.py", "convert/**/*.py", "analysis/*/simulator/*.py", "edge/**/*.py", "tests/conftest.py")
# These use their process's descriptors or signals, or start ssh on them.
OWN_PROCESS = ("bench", "demo", "deploy", "fetch", "record", "rollback", "run", "status")
# Two workers take files in this order, so that neither is left with a long one at the end. The first trains both
# models. The next few need none, and so keep the other worker from waiting.
LONGEST_FIRST = (
    "test_mishaps.py",
    "test_training.py",
    "test_interruptions.py",
    "test_docs.py",
    "test_accuracy.py",
    "test_deploy.py",
    "test_speed_benchmark.py",
    "test_outside.py",
    "test_harness.py",
    "test_unattended.py",
    "test_service.py",
    "test_packaging.py",
)


def pytest_collection_modifyitems(items):
    places = {name: place for place, name in enumerate(LONGEST_FIRST)}
    items.sort(key=lambda item: places.get(item.path.name, len(places)))


@pytest.fixture(scope="session")
def site(tmp_path_factory):
    folder = tmp_path_factory.mktemp("site")
    simulate_site(folder, seed=1, hours=3)
    return folder


@pytest.fixture(scope="session")
def trained(site, tmp_path_factory, pytestconfig):
    """A model is kept in pytest's cache until the numerical code changes. `pytest --cache-clear` trains it again."""
    sources = (path.read_bytes() for pattern in MODEL_SOURCES for path in sorted(pytestconfig.rootpath.glob(pattern)))
    digest = hashlib.sha256(
        b"".join(source for source in sources if re.search(rb"numpy|jit import|tensorflow|keras|class Config", source))
    ).hexdigest()

    def model_file(name, settings, without=()):
        cached, folder = (
            pytestconfig.cache.mkdir("models") / f"{name}-{digest}.trackalt",
            tmp_path_factory.mktemp("run"),
        )
        with cached.with_suffix(".lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)  # of several workers, one trains
            if not cached.exists():
                tracks, config = folder / "tracks.csv", folder / "quick.toml"
                config.write_text(settings)
                table = pd.read_csv(site / "train-tracks.csv.gz", dtype=str)
                table.drop(columns=list(without)).to_csv(tracks, index=False)
                api.train(tracks, site / "train-truth.csv.gz", folder, site / "radars.csv", config)
                api.convert(folder, cached, "physics+cnn-lstm")
        return Path(shutil.copy(cached, folder / "site.trackalt"))

    return model_file


@pytest.fixture(scope="session")
def model_path(trained):
    return trained("all", "epochs = 8\nrepeats = 4")


@pytest.fixture(scope="session")
def bare_model(trained):
    """Of a feed with no plots."""
    without = ["alt_sigma_m", "radar_id", "snr_db", "plot_alt_m", "plot_time"]
    return load_model(trained("bare", "epochs = 5\nrepeats = 2", without))


@pytest.fixture(scope="session")
def model(model_path):
    return load_model(model_path)


@pytest.fixture
def engine(model):
    return Engine(model)


@pytest.fixture(scope="session")
def answer(model):
    """Answers from an engine that has seen nothing else."""
    engine = Engine(model)

    def fresh_answers(updates):
        engine.reset()
        return engine.answer(updates)

    return fresh_answers


@pytest.fixture(scope="session")
def pressure_model_path(model_path, tmp_path_factory):
    """A model of radar heights under another label, for tests of what the label decides."""
    model, path = load_model(model_path), tmp_path_factory.mktemp("pressure") / "site.trackalt"
    model.manifest.training.altitude = "pressure"
    save_model(model, path)
    return path


@pytest.fixture(scope="session")
def updates(site):
    return read_tracks([site / "test-tracks.csv.gz"])[:4000]


def run_here(words, cwd):
    """Runs a command in this process, which saves the seconds that its imports take."""
    out, err = (io.TextIOWrapper(io.BytesIO(), "utf-8", write_through=True) for _ in range(2))
    log = logging.getLogger("trackalt")
    level = log.level
    with pytest.MonkeyPatch.context() as patch, chdir(cwd), redirect_stdout(out), redirect_stderr(err):
        patch.setattr(sys, "argv", ["trackalt", *words])
        patch.setattr(log, "handlers", [])
        patch.setattr(log, "propagate", log.propagate)
        with pytest.raises(SystemExit) as ended:
            main()
    log.setLevel(level)
    return subprocess.CompletedProcess(
        words, ended.value.code, *(each.buffer.getvalue().decode() for each in (out, err))
    )


@pytest.fixture(scope="session")
def trackalt():
    """Runs a command as a user would. `fresh`, or an option for `subprocess.run`, gives it a process of its own."""

    def command(*arguments, fresh=False, check=False, cwd=".", **options):
        words = list(map(str, arguments))
        if fresh or options or words[0] in OWN_PROCESS:
            program = [sys.executable, "-m", "trackalt", *words]
            done = subprocess.run(program, capture_output=True, text=True, cwd=cwd, **options)
        else:
            done = run_here(words, cwd)
        assert not (check and done.returncode), done.stderr
        return done

    return command


@pytest.fixture(scope="session")
def files_in():
    """Every file below a folder, with its bytes."""
    return lambda folder: {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.fixture(scope="session")
def program():
    """Finds an outside program. Without it a test is skipped, except in CI."""

    def find(name):
        if path := shutil.which(name):
            return path
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(f"{name} is not installed")

    return find
