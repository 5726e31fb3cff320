"""The first boot's install, and the unit."""

import shutil
import subprocess
from importlib import resources

import pytest

UNIT = resources.files("trackalt_hardware") / "agent/trackalt.service"


def test_systemd_accepts_the_unit_and_rates_it_sandboxed(program):
    analyze = program("systemd-analyze")
    verified = subprocess.run([analyze, "verify", "--recursive-errors=no", UNIT], capture_output=True, text=True)
    assert (verified.returncode, verified.stderr) == (0, "")
    rated = subprocess.run([analyze, "security", "--offline=yes", "--threshold=25", UNIT], capture_output=True)
    assert rated.returncode == 0, rated.stdout


@pytest.mark.parametrize("module", ["usbserial", "cdc_acm"])
def test_systemd_loads_the_drivers_of_usb_adapters_before_it_decides_which_devices_are_allowed(program, module):
    verify = [program("systemd-analyze"), "verify", UNIT]
    dump = subprocess.run(verify, capture_output=True, text=True, env={"SYSTEMD_LOG_LEVEL": "debug"}).stdout
    assert f"Wants: modprobe@{module}.service" in dump
    assert f"After: modprobe@{module}.service" in dump


def test_systemd_makes_the_account_from_what_was_installed(program, request):
    sysusers = program("systemd-sysusers")
    root = request.getfixturevalue("device").root
    made = subprocess.run([sysusers, f"--root={root}", "--dry-run", "trackalt.conf"], capture_output=True, text=True)
    assert made.returncode == 0
    assert all(f"'{name}'" in made.stderr for name in ("trackalt", "dialout", "plugdev"))


def test_arguments_reach_the_service_as_they_were_written(blank, models):
    arguments = ["--in", "/dev/a b;$(c) %i ${HOME} 'é\"", "--out", "udp://127.0.0.1:9"]
    assert blank.install(blank.payload(models[0][0], arguments=arguments)).returncode == 0
    assert blank.boot() == models[0][1]
    assert blank.seen_by("service")["arguments"] == [
        "--wait",
        "--state",
        str(blank.root / "var/lib/trackalt"),
        *arguments,
    ]


def test_a_changed_payload_is_a_new_release_and_can_bring_a_coral_driver(device, models):
    shutil.rmtree(device.scratch / "payload")
    assert device.install(device.payload(models[1][0], driver=True)).returncode == 0
    assert device.boot() == models[1][1]
    assert len(device.folders("releases")) == 2
    assert "libedgetpu.deb" in (device.root / "dpkg-calls").read_text()
    assert 'GROUP="plugdev"' in (device.root / "etc/udev/rules.d/70-trackalt-coral.rules").read_text()


@pytest.mark.parametrize("name", ["model.trackalt", "runtime.tar.gz", "settings.json"])
def test_a_damaged_payload_changes_nothing(blank, models, name):
    payload = blank.payload(models[0][0])
    (payload / name).write_bytes((payload / name).read_bytes()[:-1])
    result = blank.install(payload)
    assert result.returncode == 1 and f"{name} is missing or does not match" in result.stderr
    assert not blank.home.exists()


def test_a_runtime_for_another_python_is_refused(blank, models):
    result = blank.install(blank.payload(models[0][0], python="3.2"))
    assert result.returncode == 2 and "Flash with --python 3." in result.stderr


def test_an_install_cut_at_any_step_is_finished_by_the_next(blank, models, monkeypatch):
    payload = blank.payload(models[0][0])
    for step in blank.faults("power", monkeypatch):  # noqa: B007
        blank.power_off()
        for folder in ("opt", "etc"):
            shutil.rmtree(blank.root / folder, ignore_errors=True)
        (blank.root / "enabled").unlink(missing_ok=True)
        blank.install(payload)
        monkeypatch.delenv("FAULT")
        assert blank.install(payload).returncode == 0
        assert blank.boot() == models[0][1]
        assert (blank.root / "etc/systemd/system/trackalt.service").read_bytes() == UNIT.read_bytes()
    assert step > 10


def test_a_cache_file_torn_by_a_power_cut_is_dropped_and_a_whole_one_is_kept(device):
    cached = device.root / device.seen_by("service")["cache"] / "package/function.nbi"
    cached.parent.mkdir(parents=True)
    for content, kept in ((b"whole.", True), (b"", False)):
        cached.write_bytes(content)
        device.boot()
        assert cached.exists() == kept
