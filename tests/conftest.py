"""One small simulated site and one model trained on it, shared by all tests."""

import hashlib
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from trackalt import api
from trackalt_analysis.recordings import read_tracks
from trackalt_analysis.simulator import simulate_site
from trackalt_edge.engine import Engine
from trackalt_edge.model_file import load_model

MODEL_SOURCES = ("train/*/*.py", "convert/*/*.py", "analysis/*/simulator/*.py", "edge/*/*.py", "tests/conftest.py")


@pytest.fixture(scope="session")
def site(tmp_path_factory):
    folder = tmp_path_factory.mktemp("site")
    simulate_site(folder, seed=1, hours=3)
    return folder


@pytest.fixture(scope="session")
def model_path(site, tmp_path_factory, pytestconfig):
    """Kept in pytest's cache until the numerical code changes. `pytest --cache-clear` trains it again."""
    sources = (path.read_bytes() for pattern in MODEL_SOURCES for path in sorted(pytestconfig.rootpath.glob(pattern)))
    digest = hashlib.sha256(
        b"".join(source for source in sources if re.search(rb"numpy|jit import|tensorflow|keras|class Config", source))
    ).hexdigest()
    cached, folder = pytestconfig.cache.mkdir("models") / f"{digest}.trackalt", tmp_path_factory.mktemp("run")
    if not cached.exists():
        (folder / "quick.toml").write_text("epochs = 6\nrepeats = 3")
        tracks, truth = [site / "train-tracks.csv.gz"], [site / "train-truth.csv.gz"]
        api.train(tracks, truth, folder, radars=site / "radars.csv", config=folder / "quick.toml")
        api.convert(folder, cached, "physics+cnn-lstm")
    return Path(shutil.copy(cached, folder / "site.trackalt"))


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
