"""From a blank card to a running device, and on through a deploy, a rollback and a power cut: `make test-device`.

Each class is one machine, and its tests follow on from one another. Each machine compiles the engine for itself.
"""

import json
import logging
import subprocess
import sys
import time

import pytest

from trackalt_bridge.wire.csv.encoder import UPDATE_HEADER, encode_updates
from trackalt_edge.model.file import load_model, save_model
from trackalt_edge.site_model import Stage

log = logging.getLogger(__name__)

UART = "/dev/ttyAMA0"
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
def second_path(model_path, tmp_path_factory):
    """The same site without the network's correction, so that its answers differ."""
    model, path = load_model(model_path), tmp_path_factory.mktemp("second") / "physics.trackalt"
    model.site_model.site["stage"], model.manifest.stages = Stage.PHYSICS, "physics"
    save_model(model, path)
    return path


@pytest.fixture
def succeed(trackalt):
    def command(*arguments):
        done = trackalt(*arguments)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    return command


@pytest.fixture
def flash(machine, model_path, succeed):
    def prepare(stock_date):
        machine.write("config.txt", "auto_initramfs=1\narm_64bit=1\n\n[cm4]\notg_mode=1\n\n[all]\n")
        machine.write("issue.txt", f"Raspberry Pi reference {stock_date}\nGenerated using pi-gen, stage2\n")
        succeed("flash", model_path, machine.card, "--in", UART, "--out", UART, "--python", "3.11")

    return prepare


@pytest.fixture
def pass_harness(machine, updates, succeed, tmp_path):
    def replay(path):
        tracks = tmp_path / "tracks.csv"
        tracks.write_bytes(UPDATE_HEADER + encode_updates(updates[:REPLAYED]))
        report = json.loads(succeed("harness", path, tracks, "--port", machine.port, "--timeout", 60, "--json"))
        log.info("harness: %s", report)
        assert (report["passed"], report["answered"], report["mismatched"]) == (True, REPLAYED, 0)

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


class TestCloudInitAsOnTrixie:
    """Only the route is trixie's: the system, its Python and its cloud-init are bookworm's."""

    def test_the_service_comes_up_by_itself(self, machine, flash, model_path):
        machine.write("cmdline.txt", f"{STOCK_CMDLINE} resize\n")
        machine.write("meta-data", "dsmode: local\ninstance_id: rpios-image\n")
        machine.write("user-data", USER_DATA.format(key=machine.public_key))
        flash("2025-12-04")
        assert "systemd.run" not in machine.read("cmdline.txt")
        assert machine.boot()["model_id"] == model_id(model_path)

    def test_imagers_user_data_was_applied_without_waiting_for_the_first_compile(self, machine):
        assert machine.ssh("hostname") == "by-cloud-init"
        assert machine.console().index("Server listening") < machine.console().index("is answering")

    def test_the_harness_passes(self, pass_harness, model_path):
        pass_harness(model_path)


class TestCmdlineAsOnBookworm:
    def test_the_service_comes_up_by_itself(self, machine, flash, model_path):
        imager = (
            "systemd.run=/boot/firstrun.sh systemd.run_success_action=reboot systemd.unit=kernel-command-line.target"
        )
        machine.write("cmdline.txt", f"{STOCK_CMDLINE} cloud-init=disabled {imager}\n")
        machine.write("firstrun.sh", FIRSTRUN.format(key=machine.public_key))
        flash("2025-05-13")
        assert machine.boot()["model_id"] == model_id(model_path)

    def test_imagers_script_was_still_run_and_neither_will_run_again(self, machine):
        assert machine.ssh("hostname") == "by-firstrun"
        assert "systemd.run" not in machine.ssh("cat /boot/firmware/cmdline.txt")

    def test_the_harness_passes(self, pass_harness, model_path):
        pass_harness(model_path)

    def test_the_service_is_unprivileged_and_has_not_restarted(self, machine, device_status):
        process = "/proc/$(systemctl show --value --property=MainPID trackalt)"
        log.info("memory: %s", " ".join(machine.ssh(f"grep -E 'VmRSS|VmHWM' {process}/status").split()))
        assert machine.ssh(f"stat --format=%U {process}") == "trackalt"
        assert device_status()["restarts"] == 0

    def test_a_second_model_is_deployed(self, succeed, remote, pass_harness, second_path):
        succeed("deploy", second_path, *remote)
        pass_harness(second_path)

    def test_damaged_models_are_refused(self, trackalt, remote, device_status, model_path, second_path, tmp_path):
        damaged = tmp_path / "damaged.trackalt"
        damaged.write_bytes(model_path.read_bytes()[:-1000])
        refusal = trackalt("deploy", damaged, *remote)
        assert refusal.returncode == 2 and "is damaged" in refusal.stderr

        model = load_model(model_path)  # this one is a sound file, so only the device's self-test can tell
        model.probes[:, -1] ^= 64
        save_model(model, damaged)
        refusal = trackalt("deploy", damaged, *remote)
        assert refusal.returncode == 1 and "self-test failed on the device" in refusal.stderr
        assert device_status()["status"]["model_id"] == model_id(second_path)

    def test_rollback_returns_to_the_first_model(self, machine, succeed, remote, model_path):
        succeed("rollback", *remote)
        assert machine.status()["model_id"] == model_id(model_path)

    def test_a_power_cut_in_mid_deploy_leaves_the_old_model(self, machine, remote, model_path, second_path):
        assert machine.status()["model_id"] == model_id(model_path)
        before = len(machine.console())
        with subprocess.Popen([sys.executable, "-m", "trackalt", "deploy", second_path, *remote]) as deploy:
            # Once the old service has stopped, the card names the new release, which has not yet proved healthy.
            while "Stopped trackalt.service" not in machine.console()[before:] and deploy.poll() is None:
                time.sleep(0.1)
            machine.cut_power()
        assert deploy.returncode == 2
        assert machine.boot()["model_id"] == model_id(model_path)
        assert "A deploy or rollback was cut short" in machine.console()[before:]

    def test_the_harness_passes_after_the_power_cut(self, pass_harness, device_status, model_path):
        pass_harness(model_path)
        assert not device_status()["on_trial"]
