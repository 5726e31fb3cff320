"""Deploy, rollback and status, against a folder."""

import json
import os
import shutil
from contextlib import suppress

import msgspec
import pytest

from trackalt.cli.line import run
from trackalt_bridge.errors import InputError
from trackalt_bridge.ports.names import PortName
from trackalt_edge.model.file import load_model, save_model
from trackalt_hardware import bundle, deploy
from trackalt_hardware.deploy import Device, DeviceRefused
from trackalt_hardware.local_run import Pty
from trackalt_hardware.payload import options_of, sha256_of
from trackalt_hardware.run_settings import RunSettings

PI = Device("user@device")


def test_the_real_service_takes_a_sound_model_with_no_traffic_and_refuses_one_that_fails_its_self_test(
    blank, models, trackalt, pytestconfig, tmp_path
):
    pty = Pty()
    payload = blank.payload(models[0][0], real=True, arguments=["--in", pty.name, "--out", pty.name])
    assert blank.install(payload).returncode == 0
    cache = blank.root / "var/cache/trackalt" / sha256_of(payload / "runtime.tar.gz")[:16]
    cache.parent.mkdir(parents=True)
    cache.symlink_to(pytestconfig.cache.mkdir("device"))  # compile once, and not on each run of the tests
    if (compiled := os.environ.get("NUMBA_CACHE_DIR")) and not os.path.lexists(cache / "numba"):
        (cache / "numba").symlink_to(compiled)

    done = trackalt("deploy", models[1][0], "device")
    assert done.returncode == 0, done.stderr
    assert models[1][1] in done.stdout and models[1][1].encode() in os.read(pty.ours, 4096)

    wrong = load_model(models[2][0])
    wrong.probes[:, -1] ^= 64
    save_model(wrong, tmp_path / "wrong.trackalt")
    pid = (blank.root / "pid").read_text()
    refused = trackalt("deploy", tmp_path / "wrong.trackalt", "device")
    assert refused.returncode == 1 and "fails its self-test" in refused.stderr
    assert (blank.root / "pid").read_text() == pid

    status = json.loads(trackalt("status", "device", "--json").stdout)
    assert status["model_id"] == status["status"]["model_id"] == models[1][1]
    assert (status["previous_model_id"], status["status"]["updates"]) == (models[0][1], 0)
    blank.power_off()
    assert trackalt("status", "device").returncode == 1
    pty.close()


def test_rollback_swaps_the_two_releases_that_are_kept(device, models):
    with pytest.raises(DeviceRefused):
        PI.rollback()
    for index in (1, 2, 2):
        assert PI.deploy(models[index][0]).model_id == device.running() == models[index][1]
    assert len(device.folders("releases")) == 2
    assert PI.rollback().model_id == device.running() == models[1][1]
    assert PI.rollback().model_id == device.running() == models[2][1]


def test_installing_the_same_payload_again_keeps_a_later_deploy(device, models):
    PI.deploy(models[1][0])
    assert device.install(device.scratch / "payload").returncode == 0
    assert device.boot() == models[1][1]


def test_new_code_is_tested_with_the_cache_that_it_will_use_and_old_code_goes(device, models, monkeypatch):
    old, runtime = device.seen_by("service"), device.newer_runtime()
    monkeypatch.setattr(bundle, "runtime_archive", lambda python, coral: runtime)
    PI.deploy(models[1][0], code=True)
    tested, served = device.seen_by("self-test"), device.seen_by("service")
    assert tested["code"] == served["code"] != old["code"] and tested["cache"] == served["cache"]
    assert len(device.folders("runtimes")) == 2
    PI.deploy(models[2][0], code=True)
    assert device.folders("runtimes") == os.listdir(device.root / "var/cache/trackalt") == [sha256_of(runtime)[:16]]  # noqa: PTH208


def test_the_self_test_leaves_the_ports_the_coral_and_the_recordings_to_the_service(blank, models, monkeypatch):
    ports = ["--in", "a?baud=9600&format=asterix&source=1/2", "--out", "b", "--out", "c?format=jsonl&parity=odd"]
    others = ["--truth", "d?format=sbs&geoid=47", "--device", "coral", "--record=here", "--format", "jsonl"]
    blank.install(blank.payload(models[0][0], arguments=[*ports, *others]))
    PI.deploy(models[1][0])
    monkeypatch.chdir(blank.home / "current")
    taken = run.make_context("run", ["model.trackalt", *blank.seen_by("self-test")["arguments"]]).params
    assert (taken["device"], taken["record_folder"], taken["format_name"]) == ("cpu", None, "jsonl")
    assert PortName.parse(taken["in_name"], "in") == PortName("-", "asterix", source=258)
    stand_ins = [PortName.parse(name, "out") for name in taken["out_names"]]
    stand_ins.append(PortName.parse(taken["truth_name"], "truth"))
    carried = [(name.format, name.geoid) for name in stand_ins]
    assert carried == [(None, None), ("jsonl", None), ("sbs", 47)]
    assert len({name.address for name in stand_ins if name.address.startswith("/dev/pts/")}) == 3


def test_a_deploy_changes_only_the_options_given_and_a_rollback_restores_them(blank, models, trackalt, tmp_path):
    ports, columns = ["--in", "/dev/ttyAMA0", "--out", "/dev/ttyAMA0"], tmp_path / "vendor.toml"
    blank.install(blank.payload(models[0][0], arguments=[*ports, "--baud", "9600", "--format", "jsonl"]))
    columns.write_text('[tracks]\nalt_m = "Height"\n')
    done = trackalt("deploy", models[0][0], "device", "--baud", 19200, "--record", "feed", "--columns", columns)
    assert done.returncode == 0, done.stderr
    changed = [*ports, "--baud", "19200", "--format", "jsonl", "--columns", "trackalt-columns.toml"]
    recording = [*changed, "--record", "/var/lib/trackalt/feed"]
    assert blank.seen_by("service")["arguments"][-len(recording) :] == PI.deploy(models[1][0]).arguments == recording
    assert trackalt("deploy", models[1][0], "device", "--without", "record").returncode == 0
    assert PI.status().arguments == changed
    assert (blank.home / "current/trackalt-columns.toml").read_text() == columns.read_text()
    assert PI.rollback().arguments == recording


def test_a_deploy_moves_the_ports_to_the_network_and_back_to_the_pins(blank, models):
    pins = ["--in", "/dev/ttyAMA0", "--out", "/dev/ttyAMA0"]
    network = ["--in", "udp://127.0.0.1:8600", "--out", "udp://127.0.0.1:8601", "--out", "tcp://127.0.0.1:8602"]
    blank.install(blank.payload(models[0][0], arguments=pins))
    for ports in (network, pins):
        assert PI.deploy(models[0][0], settings=RunSettings(options_of(ports))).arguments == ports
        assert blank.seen_by("service")["arguments"][-len(ports) :] == ports


@pytest.mark.parametrize(
    ("options", "reported", "cure"),
    [
        ({"--baud": ["9600"]}, {"takes_options": False}, "too old"),
        ({"--baud": ["9600"]}, {"on_trial": True}, "has not ended"),
        ({"--out": ["COM3"]}, {}, "not a port on a Raspberry Pi"),
        ({"--out-baud": ["9600"]}, {}, "one baud rate"),
        ({"--out": ["/dev/ttyAMA0"]}, {}, "boot files"),
    ],
)
def test_options_that_the_device_cannot_take_are_refused(blank, models, monkeypatch, options, reported, cure):
    blank.install(blank.payload(models[0][0], arguments=["--in", "/dev/ttyUSB0", "--out", "/dev/ttyUSB0"]))
    status = msgspec.structs.replace(PI.status(), **reported)
    monkeypatch.setattr(Device, "status", lambda _: status)
    with pytest.raises(InputError, match=cure):
        PI.deploy(models[1][0], settings=RunSettings(options))
    assert blank.folders("releases") == [status.release]


@pytest.mark.parametrize(
    ("ailment", "cause"),
    [("fails to start", "restart"), ("stops", "then stopped"), ("hangs", "hung"), ("wrong model", "model other")],
)
def test_an_unhealthy_release_is_undone(device, models, monkeypatch, capfd, ailment, cause):
    before = PI.deploy(models[1][0])
    monkeypatch.setenv(f"AILMENT_{models[2][1]}", ailment)
    if ailment == "hangs":
        monkeypatch.setenv("FAULT", "clock 60")
    with pytest.raises(DeviceRefused) as refusal:
        PI.deploy(models[2][0])
    assert refusal.value.exit_status == 1 and cause in capfd.readouterr().err
    assert PI.status() == before


@pytest.mark.parametrize("damage", [lambda data: data[:3000], lambda data: data[:9000] + b"altered" + data[9007:]])
def test_a_copy_damaged_on_the_way_is_refused(device, models, monkeypatch, capfd, damage):
    before, pack = PI.status(), deploy._pack

    def damaged(files, stream):
        pack(files, stream)
        stream.seek(0)
        data = damage(stream.read())
        stream.seek(0)
        stream.truncate()
        stream.write(data)

    monkeypatch.setattr(deploy, "_pack", damaged)
    with pytest.raises(DeviceRefused):
        PI.deploy(models[1][0])
    assert "again" in capfd.readouterr().err
    assert PI.status() == before and not device.folders("scratch")


@pytest.mark.parametrize("kind", ["power", "error"])
@pytest.mark.parametrize("command", ["deploy", "rollback"])
def test_a_failure_at_any_step_leaves_the_old_release_or_the_new(device, models, monkeypatch, kind, command):
    PI.deploy(models[1][0])
    runtime = device.newer_runtime()
    monkeypatch.setattr(bundle, "runtime_archive", lambda python, coral: runtime)
    saved = shutil.copytree(device.home, device.scratch / "saved", symlinks=True)
    old, new = (models[1][1], models[0][1]), (models[2 if command == "deploy" else 0][1], models[1][1])
    outcomes = []
    for _ in device.faults(kind, monkeypatch):
        with suppress(DeviceRefused, InputError):
            PI.deploy(models[2][0], code=True) if command == "deploy" else PI.rollback()
        monkeypatch.delenv("FAULT")
        running = device.boot() if kind == "power" else device.running()
        status = PI.status()
        outcomes.append((running, status.previous_model_id))
        assert status.model_id == running and not status.on_trial
        shutil.rmtree(device.home)
        shutil.copytree(saved, device.home, symlinks=True)
        if running != old[0]:
            device.boot()
    assert outcomes == [old] * outcomes.count(old) + [new] * outcomes.count(new)
    assert outcomes.count(old) >= 6 and outcomes[-1] == new


def test_a_bad_release_that_was_cut_after_the_switch_is_undone_at_boot(device, models, monkeypatch):
    monkeypatch.setenv(f"AILMENT_{models[1][1]}", "fails to start")
    for _ in device.faults("power", monkeypatch):
        with pytest.raises(InputError, match="lost it"):
            PI.deploy(models[1][0])
        monkeypatch.delenv("FAULT")
        if PI.status().model_id == models[1][1]:
            break
    assert PI.status().on_trial
    assert device.boot() == models[0][1]
    assert PI.deploy(models[2][0]).previous_model_id == models[0][1]


def test_two_deploys_do_not_run_at_once(device, models, capfd):
    import fcntl

    with (device.home / "lock").open() as lock, pytest.raises(DeviceRefused):
        fcntl.flock(lock, fcntl.LOCK_EX)
        PI.deploy(models[1][0])
    assert "under way" in capfd.readouterr().err


def test_a_user_who_is_not_root_goes_through_sudo(device, models, monkeypatch):
    monkeypatch.setenv("LOGIN_UID", "1000")
    PI.deploy(models[1][0])
    assert (device.root / "sudo-calls").read_text().endswith("agent.pyz deploy\n")
    monkeypatch.setenv("SUDO_PASSWORD", "needed")
    with pytest.raises(InputError, match="NOPASSWD"):
        PI.rollback()


def test_a_damaged_model_never_leaves_the_host_and_an_unflashed_device_is_named(blank, models, tmp_path):
    (tmp_path / "cut.trackalt").write_bytes(models[0][0].read_bytes()[:-100])
    with pytest.raises(InputError, match="damaged"):
        PI.deploy(tmp_path / "cut.trackalt")
    assert not (blank.root / "ssh-arguments").exists()
    with pytest.raises(InputError, match="trackalt flash"):
        PI.deploy(models[0][0])


@pytest.mark.parametrize("host", ["-V", "user@-V", "ssh://-V", "a b", "a;b", "$(a)", "a\n", ""])
def test_a_host_name_is_never_an_option_or_a_command(host):
    with pytest.raises(InputError, match="is not a host"):
        Device(host)


@pytest.mark.parametrize("host", ["pi.local", "me@192.0.2.1", "ssh://me@pi:2222", "me@fe80::1%eth0"])
def test_host_and_config_reach_ssh_as_they_were_given(device, tmp_path, host):
    (config := tmp_path / "my config").touch()
    Device(host, config).status()
    arguments = (device.root / "ssh-arguments").read_text().splitlines()
    assert arguments[:2] == ["-F", str(config)] and arguments[-3:-1] == ["--", host]


def test_a_pressure_model_is_deployed_only_where_truth_will_be_heard(blank, models, pressure_model_path):
    blank.install(blank.payload(models[0][0], arguments=["--in", "/dev/ttyUSB0", "--out", "/dev/ttyUSB0"]))
    with pytest.raises(InputError, match="receiver with --truth"):
        PI.deploy(pressure_model_path)
    assert "--truth" in PI.deploy(pressure_model_path, settings=RunSettings({"--truth": ["/dev/ttyUSB1"]})).arguments
    with pytest.raises(InputError, match="receiver with --truth"):
        PI.deploy(pressure_model_path, settings=RunSettings(), without=("--truth",))
    assert "--truth" in PI.deploy(pressure_model_path).arguments
