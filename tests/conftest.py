"""One small simulated site and one model trained on it, shared by all tests."""

import subprocess
import sys

import pytest

from trackalt import api
from trackalt_analysis.recordings import read_tracks
from trackalt_analysis.simulator import simulate_site
from trackalt_edge.engine import Engine
from trackalt_edge.model_file import load_model


@pytest.fixture(scope="session")
def site(tmp_path_factory):
    folder = tmp_path_factory.mktemp("site")
    simulate_site(folder, seed=1, hours=3)
    return folder


@pytest.fixture(scope="session")
def run_folder(site, tmp_path_factory):
    folder = tmp_path_factory.mktemp("run")
    (folder / "quick.toml").write_text("epochs = 8")
    tracks, truth = [site / "train-tracks.csv.gz"], [site / "train-truth.csv.gz"]
    api.train(tracks, truth, folder, site / "radars.csv", folder / "quick.toml")
    return folder


@pytest.fixture(scope="session")
def model_path(run_folder):
    api.convert(run_folder, run_folder / "site.trackalt", "physics+cnn-lstm")
    return run_folder / "site.trackalt"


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
