"""An emulated ARM machine: Debian bookworm on one disk, and a card with Raspberry Pi OS's boot partition on another.

It has no Pi firmware, so config.txt is never read, and no baud rate, so it cannot show a wrong one.
"""

import hashlib
import json
import os
import re
import socket
import subprocess
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import pytest
import serial

HERE = Path(__file__).parent
QEMU = "qemu-system-aarch64 -M virt -cpu cortex-a53 -m 512 -nodefaults -display none -no-reboot -device virtio-rng-pci"
BOOT_START_SECTOR, BOOT_SECTORS = 16384, 1048576
PATIENCE_S = 1800


def output_of(*command, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert done.returncode == 0, f"{command}\n{done.stdout}{done.stderr}"
    return done.stdout


def qemu_command(base, cmdline, console):
    """The emulator's own log goes to a second serial port, which leaves ttyAMA0 to the feed, as on a Pi."""
    return [
        *QEMU.split(),
        *("-kernel", base / "vmlinuz", "-initrd", base / "initrd"),
        *("-append", f"{cmdline} console=ttyS0 panic=-1 systemd.journald.forward_to_console=1"),
        *("-chardev", f"file,id=log,append=on,path={console}", "-device", "pci-serial,chardev=log"),
    ]


@pytest.fixture(scope="session")
def base_image():
    """A folder with a kernel and a root file system, kept in the user's cache folder until their recipe changes."""
    recipe = hashlib.sha256((HERE / "extract.sh").read_bytes() + (HERE / "provision.sh").read_bytes()).hexdigest()
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "trackalt"
    base = cache / f"emulator-{recipe[:12]}"
    if not base.exists():
        cache.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=cache) as folder:
            new = Path(folder) / "base"
            new.mkdir()
            output_of("fakeroot", "sh", HERE / "extract.sh", cwd=new)
            disk = f"file={new / 'root.img'},format=raw,if=virtio"
            output_of(*qemu_command(new, "", new / "console.log"), "-drive", disk, timeout=2 * PATIENCE_S)
            console = (new / "console.log").read_text(errors="replace")
            assert "Base image provisioned" in console, console[-4000:]
            new.rename(base)
    return base


class Machine:
    """One device. `card` is the image that `flash` prepares, and `port` is the host's end of its serial line."""

    def __init__(self, base, folder):
        self.card, self.ssh_config, self._console = folder / "card.img", folder / "ssh_config", folder / "console.log"
        self._base, self._folder, self._qemu = base, folder, None
        self._boot = f"{self.card}@@{BOOT_START_SECTOR * 512}"
        output_of("qemu-img", "create", "-f", "qcow2", "-F", "raw", "-b", base / "root.img", folder / "root.qcow2")
        output_of("ssh-keygen", "-t", "ed25519", "-N", "", "-C", "test", "-f", folder / "key")
        self.public_key = (folder / "key.pub").read_text().strip()

        with self.card.open("wb") as card:
            card.truncate((2 * BOOT_START_SECTOR + BOOT_SECTORS) * 512)
        table = f"label: dos\n{BOOT_START_SECTOR},{BOOT_SECTORS},c\n{BOOT_START_SECTOR + BOOT_SECTORS},,83\n"
        output_of("sfdisk", self.card, input=table)
        output_of("mkfs.vfat", "-F32", "-s4", "-nbootfs", f"--offset={BOOT_START_SECTOR}", self.card, BOOT_SECTORS // 2)
        output_of("mcopy", "-i", self._boot, base / "vmlinuz", "::kernel8.img")

    def write(self, name, text):
        """Put a file on the boot partition."""
        (self._folder / "outgoing").write_text(text)
        output_of("mcopy", "-o", "-i", self._boot, self._folder / "outgoing", f"::{name}")

    def read(self, name):
        return output_of("mtype", "-i", self._boot, f"::{name}")

    def console(self):
        return self._console.read_text(errors="replace")

    def ssh(self, command):
        return output_of("ssh", "-F", self.ssh_config, "device", command, timeout=PATIENCE_S).strip()

    def boot(self):
        """Power on, follow any reboots, and return the first status that the service writes on the serial line."""
        deadline = time.monotonic() + PATIENCE_S
        for _ in range(4):
            self._power_on()
            with suppress(serial.SerialException):  # the port goes when the machine reboots
                return self.status(deadline)
            assert self._qemu.wait(60) == 0, self._qemu.stdout.read()
            self.cut_power()
        pytest.fail(f"The machine keeps rebooting.\n{self.console()[-4000:]}")

    def status(self, deadline=None):
        deadline = deadline or time.monotonic() + PATIENCE_S
        with serial.Serial(self.port, timeout=10) as line:
            while time.monotonic() < deadline:
                if status := re.fullmatch(rb"#\s*(\{.*\})\s*", line.readline()):
                    return json.loads(status[1])
        pytest.fail(f"The service wrote no status.\n{self.console()[-4000:]}")

    def cut_power(self):
        """Whatever the machine has not yet written to its disks is lost."""
        if self._qemu:
            self._qemu.kill()
            self._qemu.communicate()
            self._qemu = None

    def _cmdline(self):
        """What a Pi's firmware and initramfs make of cmdline.txt."""
        if "systemd.run=/boot/firstrun.sh" in self.read("cmdline.txt"):
            # raspberrypi-sys-mods' imager_fixup corrects Imager's paths, and replaces the script's ending.
            self.write("cmdline.txt", self.read("cmdline.txt").replace("/boot/", "/boot/firmware/"))
            script = re.split(r"(?m)^.*rm.*firstrun\.sh$", self.read("firstrun.sh"))[0]
            ending = "rm /boot/firmware/firstrun.sh\nsed -i -E 's/ systemd\\.\\S*//g' /boot/firmware/cmdline.txt\n"
            self.write("firstrun.sh", f"{script}{ending}exit 0\n")
        return self.read("cmdline.txt").splitlines()[0].replace("serial0", "ttyAMA0")

    def _power_on(self):
        with socket.create_server(("127.0.0.1", 0)) as free:
            ssh_port = free.getsockname()[1]
        self.ssh_config.write_text(
            f"Host device\nHostName 127.0.0.1\nPort {ssh_port}\nUser pi\nBatchMode yes\nLogLevel ERROR\n"
            f"IdentitiesOnly yes\nIdentityFile {self._folder / 'key'}\nHostKeyAlias device\n"
            f"StrictHostKeyChecking accept-new\nUserKnownHostsFile {self._folder / 'known_hosts'}\n"
        )
        command = [
            *qemu_command(self._base, self._cmdline(), self._console),
            *("-drive", f"file={self._folder / 'root.qcow2'},format=qcow2,if=virtio"),
            *("-drive", f"file={self.card},format=raw,if=virtio"),
            *("-serial", "pty"),
            *("-netdev", f"user,id=net,restrict=on,hostfwd=tcp:127.0.0.1:{ssh_port}-:22"),
            *("-device", "virtio-net-pci,netdev=net,romfile="),
        ]
        self._qemu = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
        greeting = self._qemu.stdout.readline()
        port = re.search(r"/dev/pts/\d+", greeting)
        assert port, greeting
        self.port = port[0]


@pytest.fixture(scope="class")
def machine(base_image, tmp_path_factory, request):
    """Switched off, with a boot partition that holds only a kernel. Its log is kept, and after a failure its disks."""
    folder = tmp_path_factory.mktemp("machine")
    machine = Machine(base_image, folder)
    yield machine
    machine.cut_power()
    if not request.session.testsfailed:
        machine.card.unlink()
        (folder / "root.qcow2").unlink()
