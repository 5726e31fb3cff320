"""From a blank card to a running device, and on through a deploy, a rollback and a power cut: `make test-device`.

Each class is one machine, which `-k` can run alone, and its tests follow on from one another. Compiling on the emulator
is most of the time, so today's code does it twice only: at a first start, and in `deploy --code`. The card of release
0.1.0 never changes, so it is kept with the base image once it has compiled.
"""

import io
import json
import logging
import os
import re
import subprocess
import sys
import time
import tomllib
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
import serial
from prometheus_client.parser import text_string_to_metric_families

from trackalt_analysis.readers.recordings import read_tracks, stream_tracks
from trackalt_analysis.readers.truth_reading import read_truth
from trackalt_bridge.records import UPDATE, joined
from trackalt_bridge.wire.cot import UNKNOWN_M
from trackalt_bridge.wire.csv.encoder import ANSWER_HEADER
from trackalt_edge.model.file import load_model, save_model
from trackalt_edge.site_model import Stage

log = logging.getLogger(__name__)

ROOT = Path(__file__).parents[2]
STORED = ROOT / "tests/stored"
OLD_MODEL, OLD_COMMIT = STORED / "format-1.trackalt", "5cd9ec4"
UART, DISPLAY, RECEIVER, METRICS = "/dev/ttyAMA0", "/dev/ttyS1", "/dev/ttyS2", "127.0.0.1:9762"
ON_THE_UART = ("--in", UART, "--out", UART)
REPLAYED = 2000
STOCK_CMDLINE = "console=serial0,115200 console=tty1 root=PARTUUID=1a2b3c4d-02 rootfstype=ext4 fsck.repair=yes rootwait"

# These two have the form of what Raspberry Pi Imager writes, less the steps that need a Pi's own packages or a network.
FIRSTRUN = """#!/bin/sh
set +e
echo by-firstrun >/etc/hostname
sed -i s/raspberrypi/by-firstrun/ /etc/hosts
install -o pi -m 700 -d /home/pi/.ssh
echo '{key}' >/home/pi/.ssh/authorized_keys
systemctl enable ssh
rm -f /boot/firstrun.sh
sed -i 's| systemd.run.*||g' /boot/cmdline.txt
exit 0
"""
USER_DATA = """#cloud-config
hostname: by-cloud-init
manage_etc_hosts: true
users:
- name: pi
  shell: /bin/bash
  lock_passwd: true
  ssh_authorized_keys:
    - {key}
  sudo: ALL=(ALL) NOPASSWD:ALL
runcmd:
  - [ systemctl, enable, --now, ssh ]
"""


@pytest.fixture(scope="module")
def first_path(tmp_path_factory):
    """A stored model as today's code writes it, with the datum that displays need."""
    model, path = load_model(STORED / "format-2.trackalt"), tmp_path_factory.mktemp("first") / "site.trackalt"
    model.manifest.datum = "wgs84"
    save_model(model, path)
    return path


@pytest.fixture(scope="module")
def second_path(first_path):
    """The same site without the network's correction, so that its answers differ."""
    model, path = load_model(first_path), first_path.with_name("physics.trackalt")
    model.site_model.site["stage"], model.manifest.stages = Stage.PHYSICS, "physics"
    save_model(model, path)
    return path


@pytest.fixture(scope="module")
def tracks(tmp_path_factory):
    path = tmp_path_factory.mktemp("feed") / "tracks.csv"
    pd.read_csv(STORED / "format-2.csv.gz", dtype=str, nrows=REPLAYED).to_csv(path, index=False)
    return path


@pytest.fixture(scope="module")
def truth(tracks):
    """Aircraft that fly the tracks' paths, at their true heights."""
    table, path = pd.read_csv(tracks, dtype=str), tracks.with_name("truth.csv")
    table = table[["time", "track_id", "lat_deg", "lon_deg", "true_alt_m"]]
    table.to_csv(path, header=["time", "aircraft_id", "lat_deg", "lon_deg", "alt_m"], index=False)
    return path


@pytest.fixture
def succeed(trackalt):
    def command(*arguments, **options):
        done = trackalt(*arguments, **options)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    return command


@pytest.fixture(scope="module")
def as_released(tmp_path_factory):
    """The options with which `succeed` runs release 0.1.0, taken from git's history."""
    folder = tmp_path_factory.mktemp("released")
    archive = subprocess.run(["git", "archive", OLD_COMMIT], cwd=ROOT, stdout=subprocess.PIPE, check=True).stdout
    subprocess.run(["tar", "-x"], cwd=folder, input=archive, check=True)
    project = tomllib.loads((folder / "pyproject.toml").read_text())["project"]
    metadata = folder / "trackalt-0.1.0.dist-info/METADATA"  # where `flash` learns what the device needs
    metadata.parent.mkdir()
    requirements = "".join(f"Requires-Dist: {each}\n" for each in project["dependencies"])
    metadata.write_text(f"Metadata-Version: 2.1\nName: trackalt\nVersion: 0.1.0\n{requirements}")
    paths = [folder, *(package.parent for package in folder.glob("*/trackalt_*"))]
    return {"cwd": folder, "env": os.environ | {"PYTHONPATH": os.pathsep.join(map(str, paths))}}


@pytest.fixture
def flash(machine, succeed):
    def prepare(stock_date, path, *more, **options):
        machine.write("config.txt", "auto_initramfs=1\narm_64bit=1\n\n[cm4]\notg_mode=1\n\n[all]\n")
        machine.write("issue.txt", f"Raspberry Pi reference {stock_date}\nGenerated using pi-gen, stage2\n")
        succeed("flash", path, machine.card, *ON_THE_UART, *more, "--python", "3.11", **options)

    return prepare


@pytest.fixture
def pass_harness(machine, tracks, succeed, tmp_path):
    def replay(path, *more, **options):
        """Returns the device's own answers."""
        transcript = tmp_path / "transcript"
        command = ("harness", path, tracks, "--port", machine.port, "--timeout", 60, "--json", *more)
        report = json.loads(succeed(*command, "--transcript", transcript, **options))
        log.info("harness: %s", report)
        assert (report["passed"], report["answered"], report["mismatched"]) == (True, REPLAYED, 0)
        lines = re.findall(rb"(?m)^\S+ < (\d.*)\*\w{8}\\n$", transcript.read_bytes())
        return pd.read_csv(io.BytesIO(ANSWER_HEADER + b"\n".join(lines)))

    return replay


@pytest.fixture
def remote(machine):
    """The end of a command that reaches the machine over ssh."""
    return ["device", "--ssh-config", machine.ssh_config]


@pytest.fixture
def device_status(succeed, remote):
    return lambda: json.loads(succeed("status", *remote, "--json"))


def model_id(path):
    return load_model(path).manifest.model_id


def image_as_bookworm(machine):
    imager = "systemd.run=/boot/firstrun.sh systemd.run_success_action=reboot systemd.unit=kernel-command-line.target"
    machine.write("cmdline.txt", f"{STOCK_CMDLINE} cloud-init=disabled {imager}\n")
    machine.write("firstrun.sh", FIRSTRUN.format(key=machine.public_key))


def service_process(machine):
    process = "/proc/" + machine.ssh("systemctl show --value --property=MainPID trackalt")
    log.info("the service: %s", " ".join(machine.ssh(f"grep -E 'Rss[AF]|VmRSS|VmHWM' {process}/status").split()))
    return process


def assert_same_heights(shown_m, answers):
    """A display gets no height for an answer that is not trusted. CAT062 counts in steps of 1.9 m."""
    trusted = answers["status"].isin(["ok", "warming", "coasting"])
    assert trusted.mean() > 0.9
    np.testing.assert_allclose(shown_m, answers["corrected_alt_m"].where(trusted), atol=1.1)


class TestCloudInitAsOnTrixie:
    """A card with every kind of port. Only the route is trixie's: the system and its cloud-init are bookworm's."""

    def test_the_service_comes_up_by_itself(self, machine, flash, first_path):
        machine.write("cmdline.txt", f"{STOCK_CMDLINE} resize\n")
        machine.write("meta-data", "dsmode: local\ninstance_id: rpios-image\n")
        machine.write("user-data", USER_DATA.format(key=machine.public_key))
        display = f"{DISPLAY}?format=asterix&source=25/200"
        flash("2025-12-04", first_path, "--out", display, "--truth", RECEIVER, "--metrics", METRICS, "--record", "feed")
        assert "systemd.run" not in machine.read("cmdline.txt")
        machine.boot(until="Server listening")
        with machine.memory_logged("the first start"):
            assert machine.status()["model_id"] == model_id(first_path)

    def test_imagers_user_data_was_applied_without_waiting_for_the_first_compile(self, machine):
        assert machine.ssh("hostname") == "by-cloud-init"
        assert machine.console().index("Server listening") < machine.console().index("is answering")

    def test_the_harness_passes_with_live_truth_and_cat062_has_the_same_answers(
        self, machine, pass_harness, first_path, truth
    ):
        with serial.Serial(machine.truth_port):
            time.sleep(2)  # QEMU looks once a second for someone on a pseudo-terminal, and the updates must not lead
            answers = pass_harness(first_path, "--live-truth", truth, "--truth-port", machine.truth_port)
        machine.status()  # by when the second output has caught up
        assert_same_heights(joined(stream_tracks(machine.display), UPDATE)["alt_m"], answers)

    def test_fetch_brings_the_recording_of_both_feeds(self, succeed, remote, tracks, tmp_path):
        folder = tmp_path / "recordings"
        assert "1 new, 0 grown" in succeed("fetch", *remote, "-o", folder)
        fetched, sent = read_tracks(list(folder.iterdir())), read_tracks([tracks])
        assert fetched[["time", "alt_m"]].tolist() == sent[["time", "alt_m"]].tolist()
        assert len(read_truth(list(folder.iterdir())).points) == REPLAYED
        assert "0 new, 0 grown, 1 already here" in succeed("fetch", *remote, "-o", folder)

    def test_status_and_metrics_show_the_truth_heard_and_matched(self, machine, first_path, tracks, truth):
        """The harness ends with a reset, which forgets the matches. So this plays the feeds once more."""
        header, *updates = tracks.read_bytes().splitlines(keepends=True)
        points = truth.read_bytes().splitlines(keepends=True)[1:]
        with serial.Serial(machine.port, timeout=60) as line, serial.Serial(machine.truth_port) as receiver:
            time.sleep(2)
            line.write(header)
            for update, point in zip(updates, points, strict=True):
                receiver.write(point)
                line.write(update)
                while (answer := line.readline()).startswith(b"#"):
                    pass
                assert answer
        machine.status()
        status = json.loads(machine.ssh(f"busybox wget -qO- http://{METRICS}/status"))
        log.info("status: %s", status)
        assert (status["model_id"], status["truth"]["points"]) == (model_id(first_path), 2 * REPLAYED)
        assert [output["answered"] for output in status["outputs"].values()] == [2 * REPLAYED] * 2
        assert status["live"]["aircraft"] >= 5
        assert status["live"]["corrected_rmse_m"] < status["live"]["tracker_rmse_m"]

        families = text_string_to_metric_families(machine.ssh(f"busybox wget -qO- http://{METRICS}/metrics"))
        metrics = {sample.name: sample.value for family in families for sample in family.samples}
        assert metrics["trackalt_updates_total"] == metrics["trackalt_truth_points_total"] == 2 * REPLAYED
        assert metrics["trackalt_live_aircraft"] == status["live"]["aircraft"]

    def test_the_service_is_unprivileged_and_has_not_restarted(self, machine, device_status):
        assert machine.ssh(f"stat --format=%U {service_process(machine)}") == "trackalt"
        assert device_status()["restarts"] == 0

    def test_a_second_model_is_deployed_with_cot_for_cat062(self, machine, succeed, remote, pass_harness, second_path):
        with machine.memory_logged("deploy"):
            succeed("deploy", second_path, *remote, "--out", UART, "--out", f"{DISPLAY}?format=cot")
        before = machine.display.stat().st_size
        answers = pass_harness(second_path)
        assert model_id(second_path) in machine.ssh(f"busybox wget -qO- http://{METRICS}/metrics")
        events = map(ElementTree.fromstring, machine.display.read_bytes()[before:].splitlines())
        shown_m = pd.Series([float(event.find("point").get("hae")) for event in events])
        assert_same_heights(shown_m.where(shown_m != UNKNOWN_M), answers)

    def test_damaged_models_are_refused(self, trackalt, remote, device_status, first_path, second_path, tmp_path):
        damaged = tmp_path / "damaged.trackalt"
        damaged.write_bytes(first_path.read_bytes()[:-1000])
        refusal = trackalt("deploy", damaged, *remote)
        assert refusal.returncode == 2 and "is damaged" in refusal.stderr

        model = load_model(first_path)  # this one is a sound file, so only the device's self-test can tell
        model.probes[:, -1] ^= 64
        save_model(model, damaged)
        refusal = trackalt("deploy", damaged, *remote)
        assert refusal.returncode == 1 and "self-test failed on the device" in refusal.stderr
        assert device_status()["status"]["model_id"] == model_id(second_path)

    def test_rollback_returns_to_the_first_model_and_options(self, machine, succeed, remote, first_path):
        assert "format=asterix" in succeed("rollback", *remote)
        assert machine.status()["model_id"] == model_id(first_path)

    def test_a_power_cut_in_mid_deploy_leaves_the_old_model(self, machine, remote, first_path, second_path):
        assert machine.status()["model_id"] == model_id(first_path)
        before = len(machine.console())
        with subprocess.Popen([sys.executable, "-m", "trackalt", "deploy", second_path, *remote]) as deploy:
            # Once the old service has stopped, the card names the new release, which has not yet proved healthy.
            while "Stopped trackalt.service" not in machine.console()[before:] and deploy.poll() is None:
                time.sleep(0.1)
            machine.cut_power()
        assert deploy.returncode == 2
        assert machine.boot()["model_id"] == model_id(first_path)
        assert "A deploy or rollback was cut short" in machine.console()[before:]

    def test_the_harness_passes_after_the_power_cut(self, pass_harness, device_status, first_path):
        pass_harness(first_path)
        assert not device_status()["on_trial"]


class TestCmdlineAsOnBookworm:
    """The routes differ only until the service is started, so this one does not wait for it to compile."""

    def test_the_service_is_started_by_itself(self, machine, flash, trackalt, remote, first_path):
        image_as_bookworm(machine)
        flash("2025-05-13", first_path)
        machine.boot(until="Finished trackalt-install.service")
        status = json.loads(trackalt("status", *remote, "--json").stdout)
        assert (status["model_id"], status["restarts"]) == (model_id(first_path), 0)
        assert status["service"].startswith("activating (start")

    def test_imagers_script_was_still_run_and_neither_will_run_again(self, machine):
        assert machine.ssh("hostname") == "by-firstrun"
        assert "systemd.run" not in machine.ssh("cat /boot/firmware/cmdline.txt")


class TestCardOfTheFirstRelease:
    """Release 0.1.0 flashes the card, and judges the answers of its own code. Today's deploys and rolls back."""

    def test_it_comes_up_and_answers(self, machine, flash, pass_harness, device_status, as_released):
        if not (restored := machine.restore(OLD_COMMIT)):
            image_as_bookworm(machine)
            flash("2025-05-13", OLD_MODEL, **as_released)
        assert machine.boot()["model_id"] == model_id(OLD_MODEL)
        if not restored:
            machine.keep(OLD_COMMIT)
        pass_harness(OLD_MODEL, **as_released)
        assert not device_status()["takes_options"]

    def test_new_code_compiles_while_the_old_service_answers(
        self, machine, remote, pass_harness, device_status, first_path, as_released
    ):
        before, process = device_status(), service_process(machine)
        command = [sys.executable, "-m", "trackalt", "deploy", first_path, *remote, "--code"]
        with machine.memory_logged("deploy --code"), subprocess.Popen(command, stderr=subprocess.PIPE) as deploy:
            compiled = (
                f"find /var/cache/trackalt -ignore_readdir_race -name '*.nbc' -not -path '*/{before['runtime']}/*'"
            )
            while not machine.ssh(compiled) and deploy.poll() is None:
                time.sleep(20)
            pass_harness(OLD_MODEL, **as_released)
            meanwhile, said = service_process(machine), deploy.communicate()[1].decode()
        assert deploy.returncode == 0, said
        assert meanwhile == process
        assert device_status()["runtime"] != before["runtime"]
        assert "Out of memory" not in machine.console()

    def test_the_new_code_answers_with_the_new_model(self, machine, pass_harness, first_path):
        pass_harness(first_path)
        service_process(machine)

    def test_rollback_returns_to_the_old_code_and_model(self, succeed, remote, pass_harness, as_released):
        succeed("rollback", *remote)
        pass_harness(OLD_MODEL, **as_released)

    def test_flashing_it_once_more_renews_the_agent(self, machine, succeed, device_status, second_path):
        """The card still has this code compiled."""
        machine.ssh("sync")
        machine.cut_power()
        succeed("flash", second_path, machine.card, *ON_THE_UART, "--python", "3.11")
        machine.boot(until=f"Model {model_id(second_path)} is answering")
        assert machine.status()["model_id"] == model_id(second_path)
        assert device_status()["takes_options"]
