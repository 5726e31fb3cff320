"""One small simulated site and the models trained on it, shared by all tests."""

import fcntl
import hashlib
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

from trackalt import api
from trackalt_analysis.readers.recordings import read_tracks
from trackalt_analysis.simulator import simulate_site
from trackalt_edge.engine import Engine
from trackalt_edge.model.file import load_model

MODEL_SOURCES = ("train/**/*.py", "convert/**/*.py", "analysis/*/simulator/*.py", "edge/**/*.py", "tests/conftest.py")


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


@pytest.fixture(scope="session")
def answer(model):
    """Answers from an engine that has seen nothing else."""
    engine = Engine(model)

    def fresh_answers(updates):
        engine.reset()
        return engine.answer(updates)

    return fresh_answers


@pytest.fixture(scope="session")
def updates(site):
    return read_tracks([site / "test-tracks.csv.gz"])[:4000]


@pytest.fixture(scope="session")
def trackalt():
    """Runs a command as a user would."""

    def command(*arguments, **options):
        return subprocess.run(
            [sys.executable, "-m", "trackalt", *map(str, arguments)], capture_output=True, text=True, **options
        )

    return command


@pytest.fixture(scope="session")
def program():
    """Finds an outside program. Without it a test is skipped, except in CI."""

    def find(name):
        if path := shutil.which(name):
            return path
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(f"{name} is not installed")

    return find
