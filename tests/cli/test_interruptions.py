import resource
import signal
import subprocess
import sys

import pytest

from trackalt_analysis.simulator import simulate_site


@pytest.fixture(scope="module")
def earlier(trackalt, tmp_path_factory):
    """A folder with a run and a model in it, and the commands that would replace each."""
    site, folder = tmp_path_factory.mktemp("site"), tmp_path_factory.mktemp("results")
    simulate_site(site, hours=1.3)
    (site / "quick.toml").write_text("physics = false\nepochs = 1\nfilters = 4\nunits = 4")
    train = ["train", site / "train-tracks.csv.gz", "--truth", site / "train-truth.csv.gz"]
    commands = {
        "train": [*train, "--config", site / "quick.toml", "-o", folder / "run"],
        "convert": ["convert", folder / "run", "-o", folder / "site.trackalt"],
    }
    for arguments in commands.values():
        trackalt(*arguments, check=True)
    return folder, commands


@pytest.mark.parametrize(("name", "under_way"), [("train", "Fitting"), ("convert", "Converting")])
def test_ctrl_c_leaves_earlier_results_whole(files_in, earlier, name, under_way):
    folder, commands = earlier
    before = files_in(folder)
    with subprocess.Popen(
        [sys.executable, "-m", "trackalt", *commands[name]],
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # a background shell ignores it
    ) as process:
        next(line for line in process.stderr if under_way in line)
        process.send_signal(signal.SIGINT)
        assert "Traceback" not in process.stderr.read()
    assert process.returncode != 0
    assert files_in(folder) == before


@pytest.mark.parametrize("name", ["train", "convert"])
def test_a_disk_that_takes_no_more_leaves_earlier_results_whole(files_in, trackalt, earlier, name):
    folder, commands = earlier
    before = files_in(folder)
    room = len(before[folder / ("run/run.npz" if name == "train" else "site.trackalt")]) - 1000
    done = trackalt(*commands[name], preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (room, room)))
    assert done.returncode == 2
    assert "no room" in done.stderr
    assert files_in(folder) == before
