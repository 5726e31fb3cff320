"""`flash` on folders and image files, with small local wheels in place of the device's libraries."""

import copy
import dataclasses
import hashlib
import importlib.metadata
import io
import json
import os
import re
import subprocess
import sys
import tarfile
import zipfile

import pytest

from trackalt_bridge.errors import InputError
from trackalt_edge.model.file import load_model, save_model
from trackalt_hardware import bundle
from trackalt_hardware.flash import boot_hook, boot_partition
from trackalt_hardware.flash.card import flash
from trackalt_hardware.flash.coral_driver import read_driver
from trackalt_hardware.payload import options_of
from trackalt_hardware.run_settings import RunSettings


def settings_for(in_name, out_name, *others):
    return RunSettings(options_of(["--in", in_name, "--out", out_name, *others]))


UART = "/dev/ttyAMA0"
PINS = settings_for(UART, UART)
ROOT = "console=tty1 root=PARTUUID=0a1b2c3d-02 rootfstype=ext4 fsck.repair=yes rootwait"
IMAGER = "systemd.run=/boot/firstrun.sh systemd.run_success_action=reboot systemd.unit=kernel-command-line.target"
BOOKWORM = {
    "cmdline.txt": f"console=serial0,115200 {ROOT}\n",
    "config.txt": "auto_initramfs=1\narm_64bit=1\n[cm4]\notg_mode=1",
    "issue.txt": "Raspberry Pi reference 2024-11-19\n",
    "kernel8.img": "kernel",
}
WITH_IMAGER = {"cmdline.txt": f"console=serial0,115200 {ROOT} {IMAGER}", "firstrun.sh": "#!/bin/bash\nexit 0\n"}
TRIXIE = {
    "issue.txt": "Raspberry Pi reference 2025-12-04\n",
    "user-data": "#cloud-config\nhostname: mast\nbootcmd: [date]\n",
    "meta-data": "instance-id: one\n",
}


@pytest.fixture(scope="module", autouse=True)
def local_wheels(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheels")
    names = [re.match(r"[\w-]+", each)[0] for each in importlib.metadata.requires("trackalt") if "extra" not in each]
    installed = [(name, importlib.metadata.version(name)) for name in names]
    for name, version in [*installed, ("numpy", "1.26.4"), ("tflite-runtime", "2.14")]:
        name, tag = name.replace("-", "_"), "py3-none-manylinux_2_34_aarch64"
        with zipfile.ZipFile(folder / f"{name}-{version}-{tag}.whl", "w") as wheel:
            info = f"{name}-{version}.dist-info"
            wheel.writestr(f"{name}-{version}.data/platlib/{name}_stand_in.py", version)
            wheel.writestr(f"{info}/METADATA", f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n")
            wheel.writestr(f"{info}/WHEEL", f"Wheel-Version: 1.0\nTag: {tag}\n")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PIP_CONFIG_FILE", os.devnull)
        patch.setenv("PIP_NO_INDEX", "1")
        patch.setenv("PIP_FIND_LINKS", str(folder))
        patch.setenv("XDG_CACHE_HOME", str(folder / "cache"))
        # An edit to the checkout during the tests must not count as a change between two runs.
        own = list(bundle._own_files())
        patch.setattr(bundle, "_own_files", lambda: own)
        yield


def folder_of(path, files):
    path.mkdir()
    for name, text in (BOOKWORM | files).items():
        if text is not None:
            (path / name).write_bytes(text.encode())
    return path


@pytest.fixture
def folder(tmp_path):
    return lambda files={}: folder_of(tmp_path / "boot fs", files)


@pytest.fixture
def image(tmp_path, folder, program):
    """Laid out as Raspberry Pi OS is, and sparse."""

    def make(files=(), boot_mb=512):
        path, start, sectors = tmp_path / "pi.img", 16384, boot_mb * 2048
        with path.open("wb") as file:
            file.truncate((start + sectors + 2048) * 512)
        table = f"{start},{sectors},c\n{start + sectors},,83\n"
        subprocess.run([program("sfdisk"), "-q", path], input=table.encode(), check=True)
        kind = ["-F", "32"] if boot_mb == 512 else []
        make_fat = [program("mkfs.vfat"), *kind, f"--offset={start}", path, str(sectors // 2)]
        subprocess.run(make_fat, check=True, capture_output=True)
        subprocess.run([program("mcopy"), "-i", f"{path}@@8M", *folder(dict(files)).iterdir(), "::"], check=True)
        return path.rename(tmp_path / "-a $pi@@1.img")

    return make


@pytest.fixture(params=["folder", "image"])
def target(request):
    return request.getfixturevalue(request.param)


def contents(target):
    partition = boot_partition.open_partition(target)
    return {name: partition.read(name) for name in partition.names() - {"trackalt"}}


def runtime(files):
    with tarfile.open(fileobj=io.BytesIO(files["trackalt/runtime.tar.gz"])) as archive:
        return {entry.name: archive.extractfile(entry).read() for entry in archive}


def test_the_command_leaves_a_whole_payload_and_keeps_imagers_script(target, trackalt, model_path):
    card = target(WITH_IMAGER)
    done = trackalt("flash", model_path, card, "--in", UART, "--out", UART, "--baud", 460800, "--source", "25/100")
    assert done.returncode == 0, done.stderr
    files = contents(card)
    sums = dict(line.split()[::-1] for line in files["trackalt/SHA256SUMS"].decode().splitlines())
    assert set(sums) == {"runtime.tar.gz", "model.trackalt", "settings.json", "agent.pyz"}
    assert all(hashlib.sha256(files[f"trackalt/{name}"]).hexdigest() == sums[name] for name in sums)
    assert files["trackalt/model.trackalt"] == model_path.read_bytes()
    assert {"trackalt/__main__.py", "trackalt_edge/engine.py", "numba_stand_in.py"} <= set(runtime(files))
    settings = json.loads(files["trackalt/settings.json"])
    assert settings["python"] == "3.11"
    assert settings["arguments"] == ["--in", UART, "--out", UART, "--baud", "460800", "--source", "6500"]
    assert files["cmdline.txt"].decode() == f"{ROOT} systemd.run=/boot/trackalt-first-boot.sh {IMAGER}\n"
    assert files["cmdline.txt.before-trackalt"].decode() == WITH_IMAGER["cmdline.txt"]
    assert files["firstrun.sh"].decode() == WITH_IMAGER["firstrun.sh"]
    config = files["config.txt"].decode()
    assert config.startswith(BOOKWORM["config.txt"] + "\n")
    assert all(f"[{pi}]\nenable_uart=1\ndtoverlay=disable-bt\n" in config for pi in ("pi3", "pi4", "pi02"))
    assert "[pi5]\ndtparam=uart0=on\n[all]\n" in config


def test_a_dry_run_and_a_second_run_change_nothing(target, model_path):
    card = target()
    before = contents(card)
    listed = flash(model_path, card, PINS, dry_run=True)
    assert contents(card) == before
    flash(model_path, card, PINS)
    after = contents(card)
    assert {change.name for change in listed.changes} == {name for name in after if after[name] != before.get(name)}
    assert flash(model_path, card, PINS).changes == []
    assert contents(card) == after


def test_new_settings_replace_the_old_and_leave_a_sound_file_system(image, model_path, tmp_path, program):
    card = image()
    flash(model_path, card, PINS)
    flash(model_path, card, settings_for("udp://127.0.0.1:8600", "udp://127.0.0.1:8601"))
    files = contents(card)
    assert b"udp://127.0.0.1:8601" in files["trackalt/settings.json"]
    assert b"disable-bt" not in files["config.txt"]
    assert files["cmdline.txt"].count(b"systemd.run=") == 1
    assert files["cmdline.txt.before-trackalt"].decode() == BOOKWORM["cmdline.txt"]
    alone = tmp_path / "boot.vfat"
    subprocess.run(["dd", f"if={card}", f"of={alone}", "bs=1M", "skip=8", "count=512", "conv=sparse"], check=True)
    subprocess.run([program("fsck.vfat"), "-n", alone], check=True)
    assert contents(alone) == files


@pytest.mark.parametrize("own_vendor_data", [False, True])
def test_trixie_keeps_its_cloud_init_files(folder, model_path, own_vendor_data):
    theirs = TRIXIE | ({"vendor-data": "#cloud-config\ntimezone: UTC\n"} if own_vendor_data else {})
    card = folder(theirs)
    assert flash(model_path, card, PINS).python == "3.13"
    assert {name: (card / name).read_text() for name in theirs} == theirs
    hooked = [name for name in ("cmdline.txt", "vendor-data") if boot_hook.SCRIPT_NAME in (card / name).read_text()]
    assert hooked == ["cmdline.txt" if own_vendor_data else "vendor-data"]


def test_imagers_serial_console_is_turned_off_only_for_the_pins_and_no_secret_is_copied(target, model_path):
    start = '#cloud-config\nuser:\n  passwd: "sécret"\nrpi:\n  interfaces:\n    serial:'
    card = target(TRIXIE | {"user-data": f"{start} true\n"})
    flash(model_path, card, settings_for("/dev/ttyUSB0", "/dev/ttyUSB0"))
    assert contents(card)["user-data"].decode() == f"{start} true\n"
    assert "cret" not in flash(model_path, card, PINS).summary()
    files = contents(card)
    assert files["user-data"].decode() == f"{start}\n      console: false\n      hardware: true\n"
    assert [name for name in files if "sécret".encode() in files[name]] == ["user-data"]
    assert flash(model_path, card, PINS).changes == []


@pytest.mark.parametrize(
    ("word", "python"), [("init=/usr/lib/raspberrypi-sys-mods/firstboot", "3.11"), ("resize", "3.13")]
)
def test_releases_built_on_one_day_are_told_apart(folder, model_path, word, python):
    card = folder({"issue.txt": TRIXIE["issue.txt"], "cmdline.txt": f"{ROOT} {word}\r\n"})
    assert flash(model_path, card, PINS, dry_run=True).python == python


@pytest.mark.parametrize("console", ["serial0,115200", "ttyAMA0,115200n8", "ttyS0"])
def test_the_console_leaves_the_pins_under_any_name(folder, model_path, console):
    card = folder(TRIXIE | {"cmdline.txt": f'console={console} root=/dev/sda2 note="a  b"'})
    flash(model_path, card, PINS)
    assert (card / "cmdline.txt").read_text() == 'console=tty1 root=/dev/sda2 note="a  b"\n'


def test_an_odd_port_name_is_only_data_and_leaves_the_pins_alone(folder, model_path):
    card, port = folder(), '/dev/serial/by-id/usb-O\'Neil_$HOME %n "µ";x'
    flash(model_path, card, settings_for(port, port))
    files = contents(card)
    assert json.loads(files["trackalt/settings.json"])["arguments"][:2] == ["--in", port]
    assert [name for name in files if b"usb-O'Neil" in files[name]] == ["trackalt/settings.json"]
    assert files["config.txt"].decode() == BOOKWORM["config.txt"]
    assert b"console=serial0" in files["cmdline.txt"]


def test_a_column_map_goes_with_the_model(folder, trackalt, model_path, tmp_path):
    card, columns = folder(), tmp_path / "vendor's.toml"
    columns.write_text('[tracks]\nalt_m = "Height"\n')
    assert trackalt("flash", model_path, card, "--in", UART, "--out", UART, "--columns", columns).returncode == 0
    path = json.loads((card / "trackalt/settings.json").read_text())["arguments"][-1]
    assert path == "/boot/firmware/trackalt-columns.toml"
    assert (card / "trackalt-columns.toml").read_text() == columns.read_text()


def test_recordings_go_where_the_service_may_write(folder, trackalt, model_path):
    card = folder()
    command = ["flash", model_path, card, "--in", UART, "--out", UART, "--date", "2026-03-01", "--record"]
    for given in ("feed", "/var/lib/trackalt/feed"):
        assert trackalt(*command, given).returncode == 0
        arguments = json.loads((card / "trackalt/settings.json").read_text())["arguments"]
        assert arguments[4:] == ["--date", "2026-03-01", "--record", "/var/lib/trackalt/feed"]
    for given in ("/home/pi/feed", "../feed"):
        refused = trackalt(*command, given)
        assert refused.returncode == 2 and "Give a path in /var/lib/trackalt" in refused.stderr
    assert "Missing option '--out'" in trackalt(*command[:5]).stderr


@pytest.mark.parametrize(
    ("files", "settings", "cure"),
    [
        ({"kernel7l.img": "k"}, PINS, r"32-bit.*Lite \(64-bit\)"),
        ({"kernel8.img": None}, PINS, "no kernel8.img"),
        ({"cmdline.txt": None}, PINS, "bootfs folder"),
        ({"cmdline.txt": f"{ROOT}\nquiet\n"}, PINS, "one line"),
        ({"issue.txt": "Raspberry Pi reference 2023-05-03"}, PINS, "older than bookworm"),
        ({"issue.txt": None}, PINS, "Give --python"),
        ({}, settings_for(UART, "-"), "`-` is not a port. Give /dev/ttyAMA0"),
        ({}, settings_for("/dev/ttyS0", "/dev/ttyS0", "--parity", "even"), "no parity bit"),
        (TRIXIE | {"user-data": "rpi: {interfaces: {serial: true}}"}, PINS, "user-data .* login console"),
        ({}, settings_for("COM3", UART), "not a port on a Raspberry Pi"),
        ({}, settings_for("/dev/serial0", UART), "different UART"),
        ({}, settings_for("/dev/ttyUSB0\nx", UART), "control character"),
        ({}, settings_for("udp://127.0.0.1", UART), "no port number"),
        ({}, settings_for(UART, UART, "--out-baud", "9600"), "one baud rate"),
    ],
)
def test_what_cannot_work_is_refused_with_its_cure(folder, model_path, files, settings, cure):
    card = folder(files)
    before = contents(card)
    with pytest.raises(InputError, match=cure):
        flash(model_path, card, settings)
    assert contents(card) == before


@pytest.mark.parametrize(
    ("start", "cure"), [(b"\xfd7zXZ\0", "xz --decompress"), (b"PK\x03\x04", "unzip"), (b"", "FAT boot partition")]
)
def test_a_file_that_is_no_plain_image_is_refused(tmp_path, model_path, start, cure):
    (tmp_path / "pi.img").write_bytes(start)
    with pytest.raises(InputError, match=cure):
        flash(model_path, tmp_path / "pi.img", PINS)


def test_a_damaged_model_a_full_image_and_a_short_image_are_refused(image, model_path, tmp_path):
    card = image({"filler": "x" * 900_000}, boot_mb=1)
    before = card.read_bytes()
    (tmp_path / "cut.trackalt").write_bytes(model_path.read_bytes()[:-99])
    with pytest.raises(InputError, match="Copy or convert it again"):
        flash(tmp_path / "cut.trackalt", card, PINS)
    with pytest.raises(InputError, match="MB free, and needs"):
        flash(model_path, card, PINS)
    assert card.read_bytes() == before
    card.write_bytes(before[:-512])
    with pytest.raises(InputError, match="cut short"):
        flash(model_path, card, PINS)


@pytest.mark.parametrize("step", ["write", "rename"])
def test_a_failure_at_any_step_leaves_the_files_as_they_were(target, model_path, monkeypatch, step):
    card = target(WITH_IMAGER)
    monkeypatch.setattr(os, "sync", lambda: None)
    before, partition = contents(card), boot_partition.open_partition(card)
    changes = flash(model_path, card, PINS, dry_run=True).changes
    working = getattr(partition, step)
    for failing in range(len(changes)):
        calls = iter(range(99))

        def faulty(*arguments, calls=calls, failing=failing):
            working(*arguments)
            if next(calls) == failing:
                raise OSError("I/O error")

        monkeypatch.setattr(partition, step, faulty)
        with pytest.raises(OSError, match="I/O error"):
            boot_partition.apply(partition, changes)
        assert contents(card) == before


def driver(tmp_path, program, architecture, name="libedgetpu1-std", version="16.0tf2.13.1-2"):
    (tmp_path / "deb/DEBIAN").mkdir(parents=True, exist_ok=True)
    control = f"Package: {name}\nVersion: {version}\nArchitecture: {architecture}\nDescription: stand-in\n"
    (tmp_path / "deb/DEBIAN/control").write_text(control)
    path = tmp_path / f"{architecture}.deb"
    subprocess.run([program("dpkg-deb"), "-Zxz", "--build", tmp_path / "deb", path], check=True, capture_output=True)
    return path


@pytest.fixture
def coral_model(model, tmp_path):
    """Uncompiled graphs stand in for compiled ones: `flash` only carries them."""
    stand_in = dataclasses.replace(copy.deepcopy(model), coral_cnn_lstm=model.cnn_lstm, coral_svm=model.svm)
    save_model(stand_in, tmp_path / "coral.trackalt")
    return tmp_path / "coral.trackalt"


def test_coral_brings_its_driver_and_runtime_and_goes_again(target, coral_model, tmp_path, program):
    card, deb = target(), driver(tmp_path, program, "arm64")
    flash(coral_model, card, PINS, coral_driver=deb)
    files = contents(card)
    assert files["trackalt/libedgetpu.deb"] == deb.read_bytes()
    assert b"libedgetpu.deb" in files["trackalt/SHA256SUMS"]
    assert json.loads(files["trackalt/settings.json"])["arguments"][-2:] == ["--device", "coral"]
    assert (runtime(files)["numpy_stand_in.py"], runtime(files)["tflite_runtime_stand_in.py"]) == (b"1.26.4", b"2.14")
    flash(coral_model, card, PINS)
    assert "trackalt/libedgetpu.deb" not in contents(card)


def test_coral_refuses_trixie_a_wrong_driver_and_a_plain_model(folder, model_path, coral_model, tmp_path, program):
    card, deb, cut = folder(TRIXIE), driver(tmp_path, program, "arm64"), tmp_path / "cut.deb"
    cut.write_bytes(deb.read_bytes()[:-20])
    for path, cure in [(deb, "bookworm"), (driver(tmp_path, program, "amd64"), "for amd64"), (cut, "cut short")]:
        with pytest.raises(InputError, match=cure):
            flash(coral_model, card, PINS, coral_driver=path)
    with pytest.raises(InputError, match="convert --coral"):
        flash(model_path, card, PINS, coral_driver=deb)


@pytest.mark.parametrize(
    ("name", "version", "cause"),
    [
        ("libedgetpu1-std", "16.0", "another TensorFlow"),
        ("libedgetpu1-std", "16.0tf2.17.1-1", "another TensorFlow"),
        ("libedgetpu1-max", "16.0tf2.13.1-2", "question about heat"),
        ("libedgetpu1-legacy-std", "16.0tf2.13.1-2", "legacy"),
    ],
)
def test_a_coral_driver_that_cannot_work_is_refused_with_the_one_that_does(tmp_path, program, name, version, cause):
    with pytest.raises(InputError, match=f"{cause}.*libedgetpu1-std 16.0tf2.13.1-2"):
        read_driver(driver(tmp_path, program, "arm64", name, version))


@pytest.mark.skipif(sys.platform != "linux", reason="the script is for Linux")
@pytest.mark.parametrize(("files", "left"), [({}, f"{ROOT}\n"), (WITH_IMAGER, f"{ROOT} {IMAGER}\n")])
def test_the_first_boot_script_unhooks_itself_and_installs_until_it_succeeds(folder, model_path, tmp_path, files, left):
    card = folder(files)
    flash(model_path, card, PINS)
    script = (card / boot_hook.SCRIPT_NAME).read_text().replace("boot=/boot/firmware", "boot=boot")
    script = script.replace("/etc/systemd/system", ".").replace("/usr/bin/python3", sys.executable)
    (tmp_path / "boot").symlink_to(card)

    def run(*arguments):
        stand_ins = 'sync() { :; }; systemctl() { echo "$@" >>calls; }\n'
        return subprocess.run(["sh", "-c", stand_ins + script, "sh", *arguments], cwd=tmp_path).returncode

    assert run() == 0
    assert (card / "cmdline.txt").read_text() == left
    assert (tmp_path / "calls").read_text() == "enable trackalt-install.service\ndisable hciuart.service\n"
    for status in (1, 0):
        (card / "trackalt/agent.pyz").write_text(f"print('status {status}'); raise SystemExit({status})")
        assert run("install") == status
        assert (card / boot_hook.PENDING_NAME).exists() == bool(status)
        assert (card / boot_hook.LOG_NAME).read_text() == f"status {status}\n"


def test_a_pressure_model_needs_a_truth_port(folder, pressure_model_path):
    card = folder(BOOKWORM)
    with pytest.raises(InputError, match="receiver with --truth"):
        flash(pressure_model_path, card, PINS)
    assert flash(pressure_model_path, card, settings_for(UART, UART, "--truth", "/dev/ttyUSB0"), dry_run=True).changes


def test_a_display_needs_a_model_with_a_known_datum(model_path):
    with pytest.raises(InputError, match="--truth-datum"):
        settings_for(UART, "udp://192.0.2.1:6969?format=cot").require_fit(model_path, load_model(model_path).manifest)
