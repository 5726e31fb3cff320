"""An emulated ARM machine: Debian bookworm on one disk, and a card with Raspberry Pi OS's boot partition on another.

It has no Pi firmware, so config.txt is never read, and no baud rate, so it cannot show a wrong one.
"""

import hashlib
import json
import logging
import os
import re
import shlex
import signal
import socket
import subprocess
import tempfile
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest
import serial

log = logging.getLogger(__name__)

HERE = Path(__file__).parent
QEMU = "qemu-system-aarch64 -M virt -cpu cortex-a53 -m 512 -nodefaults -display none -no-reboot -device virtio-rng-pci"
BOOT_START_SECTOR, BOOT_SECTORS = 16384, 1048576
PATIENCE_S = 3600
WATCH_MEMORY = """
import contextlib, os, time
while True:
    print(open("/proc/meminfo").read(100))
    for process in filter(str.isdigit, os.listdir("/proc")):
        with contextlib.suppress(OSError):
            if os.stat(f"/proc/{process}").st_uid not in (0, os.getuid()):
                print(*(line for line in open(f"/proc/{process}/status") if line.startswith("VmHWM")))
    time.sleep(3)
"""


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
            output_of(*qemu_command(new, "", new / "console.log"), "-drive", disk, timeout=PATIENCE_S)
            console = (new / "console.log").read_text(errors="replace")
            assert "Base image provisioned" in console, console[-4000:]
            new.rename(base)
    return base


class Machine:
    """One device. `card` is the image that `flash` prepares.

    `port` is the host's end of its ttyAMA0, and `truth_port` of its ttyS2. The file `display` gets its ttyS1.
    """

    def __init__(self, base, folder):
        self.card, self.ssh_config, self._console = folder / "card.img", folder / "ssh_config", folder / "console.log"
        self._base, self._folder, self._qemu, self.display = base, folder, None, folder / "display"
        self._console.touch()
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

    @contextmanager
    def memory_logged(self, during):
        """Log the peak of trackalt's largest process, and the least memory that was available."""
        command = ["ssh", "-F", self.ssh_config, "device", f"python3 -uc {shlex.quote(WATCH_MEMORY)}"]
        with tempfile.TemporaryFile("w+") as looks:
            with subprocess.Popen(command, stdout=looks) as ssh:
                try:
                    yield
                finally:
                    ssh.terminate()
            looks.seek(0)
            seen = looks.read()
        peaks_kb, available_kb = (map(int, re.findall(rf"{key}:\s+(\d+) kB", seen)) for key in ("HWM", "Available"))
        log.info("%s: largest process %d kB, least available %d kB", during, max(peaks_kb), min(available_kb))

    def keep(self, name):
        """Store the running machine's disks beside the base image, as a power cut would leave them."""
        self.ssh("sync")
        new = Path(tempfile.mkdtemp(dir=self._base))
        self._qemu.send_signal(signal.SIGSTOP)
        output_of("cp", "--sparse=always", "root.qcow2", "card.img", "key", "key.pub", new, cwd=self._folder)
        self._qemu.send_signal(signal.SIGCONT)
        new.rename(self._base / name)

    def restore(self, name):
        """Take the disks that were kept, if there are any."""
        if kept := list(self._base.glob(f"{name}/*")):
            output_of("cp", "--sparse=always", *kept, self._folder)
        return bool(kept)

    def boot(self, until=None):
        """Power on, follow any reboots, and wait for a status on the serial line, or for `until` in the console."""
        deadline = time.monotonic() + PATIENCE_S
        for _ in range(4):
            before = len(self.console())
            self._power_on()
            with suppress(serial.SerialException):  # the port goes when the machine reboots
                return self._await(until, before, deadline) if until else self.status(deadline)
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

    def _await(self, text, start, deadline):
        with serial.Serial(self.port, timeout=1) as line:
            while text not in self.console()[start:]:
                assert time.monotonic() < deadline, self.console()[-4000:]
                line.read()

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
            *("-chardev", "pty,id=feed", "-serial", "chardev:feed"),
            *("-chardev", f"file,id=display,append=on,path={self.display}", "-device", "pci-serial,chardev=display"),
            *("-chardev", "pty,id=truth", "-device", "pci-serial,chardev=truth"),
            *("-netdev", f"user,id=net,restrict=on,hostfwd=tcp:127.0.0.1:{ssh_port}-:22"),
            *("-device", "virtio-net-pci,netdev=net,romfile="),
        ]
        self._qemu = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
        greeting = self._qemu.stdout.readline() + self._qemu.stdout.readline()
        ports = {label: port for port, label in re.findall(r"(/dev/pts/\d+) \(label (\w+)\)", greeting)}
        assert len(ports) == 2, greeting
        self.port, self.truth_port = ports["feed"], ports["truth"]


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
