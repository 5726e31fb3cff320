"""A folder that stands for a device, with stand-ins for ssh and systemd. The agent is the real zipapp."""

import io
import json
import os
import shutil
import socket
import subprocess
import sys
import tarfile
import threading
from pathlib import Path

import pytest

from trackalt_edge.model.file import load_model, save_model
from trackalt_hardware.deploy import agent_archive
from trackalt_hardware.payload import sums_of

PROGRAMS = {
    "ssh": r"""
printf '%s\n' "$@" >"$DEVICE/ssh-arguments"
for remote; do :; done
moved="s|/opt/trackalt|$DEVICE&|g; s|/var/lib/|$DEVICE&|"
sh -c "$(printf %s "$remote" | sed "$moved; s|/usr/bin/python3 -I|device-python|g")"
""",
    "device-python": """
[ "$1" != -c ] || exec "$PYTHON" -IS "$@"
agent=$1; shift; exec "$PYTHON" -IS "$FAULTS" "$agent" --root "$DEVICE" "$@"
""",
    "id": 'echo "${LOGIN_UID:-0}"',
    "sudo": '[ -z "$SUDO_PASSWORD" ] || exit 1; shift; echo "$*" >>"$DEVICE/sudo-calls"; exec "$@"',
    "systemd-sysusers": "",
    "dpkg": 'echo "$*" >>"$DEVICE/dpkg-calls"',
    "udevadm": "",
    "systemctl": r"""
cd "$DEVICE"
agent() { exec "$PYTHON" -I opt/trackalt/agent.pyz --root "$DEVICE" "$1"; }
stop() { [ ! -e pid ] || kill -9 "$(cat pid)"; while [ -e alive ]; do sleep 0.01; done; }
case "$*" in
show*)
    if [ -e pid ]; then printf 'ActiveState=active\nSubState=running\n'
    else printf 'ActiveState=activating\nSubState=auto-restart\n'; fi
    pid=$(cat pid 2>/dev/null)
    printf 'MainPID=%s\nNRestarts=0\n' "${pid:-0}"
    cat "notified-$pid" 2>/dev/null || echo WatchdogTimestampMonotonic=0 ;;
stop*) stop ;;
"restart trackalt.service")
    stop
    (agent recover)
    touch alive
    (
        NOTIFY_SOCKET=$SYSTEMD_SOCKET agent serve &
        echo $! >pid; wait $!; rm pid alive
    ) </dev/null >/dev/null 2>>journal &
    until [ -e "notified-$(cat pid 2>/dev/null)" ]; do [ -e alive ] || exit 1; sleep 0.01; done ;;
enable*) touch enabled ;;
esac
""",
}

# In place of `trackalt run`, where a test makes dozens of deploys. A word in AILMENT makes the service misbehave.
QUICK_RUN = """
import sys
sys.pycache_prefix = None  # or each new runtime would compile the standard library again
import json, os, socket, time, zipfile
model_id = json.loads(zipfile.ZipFile(sys.argv[2]).read("manifest.json"))["model_id"]
ailment = os.environ.get(f"AILMENT_{model_id}")
os.makedirs(os.environ["NUMBA_CACHE_DIR"], exist_ok=True)
is_self_test = sys.argv[-1] == "-"
with open(os.environ["DEVICE"] + ("/self-test.json" if is_self_test else "/service.json"), "w") as seen:
    json.dump({"arguments": sys.argv[3:], "cache": os.environ["NUMBA_CACHE_DIR"], "code": __file__}, seen)
if is_self_test or ailment == "fails to start":
    sys.exit()
report = "READY=1\\nWATCHDOG=1\\nSTATUS=" + json.dumps({"model_id": "other" if ailment == "wrong model" else model_id})
while True:
    socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM).sendto(report.encode(), "\\0" + os.environ["NOTIFY_SOCKET"][1:])
    time.sleep({"hangs": 600, "stops": 1}.get(ailment, 0.05))
    if ailment == "stops":
        sys.exit()
"""


class FolderDevice:
    def __init__(self, root, scratch):
        self.root, self.home, self.scratch = root, root / "opt/trackalt", scratch

    def runtime(self, source=QUICK_RUN):
        """With no source the tree is empty, and Python finds the installed trackalt."""
        path = self.scratch / f"runtime-{len(source or '')}.tar.gz"
        with tarfile.open(path, "w:gz") as archive:
            for name, content in {"__init__.py": "", "__main__.py": source}.items() if source else ():
                entry = tarfile.TarInfo(f"trackalt/{name}")
                entry.size = len(content)
                archive.addfile(entry, io.BytesIO(content.encode()))
        return path

    def newer_runtime(self):
        return self.runtime(QUICK_RUN + "# newer")

    def payload(self, model, real=False, arguments=("--in", "in", "--out", "out"), python=None, driver=False):
        folder = self.scratch / "payload"
        folder.mkdir()
        shutil.copy(model, folder / "model.trackalt")
        shutil.copy(self.runtime(None if real else QUICK_RUN), folder / "runtime.tar.gz")
        python = python or "{}.{}".format(*sys.version_info)
        (folder / "settings.json").write_text(json.dumps({"arguments": arguments, "python": python}))
        (folder / "agent.pyz").write_bytes(agent_archive())
        if driver:
            (folder / "libedgetpu.deb").write_text("a driver")
        (folder / "SHA256SUMS").write_bytes(sums_of({path.name: path.read_bytes() for path in folder.iterdir()}))
        return folder

    def install(self, payload):
        command = ["device-python", payload / "agent.pyz", "install", payload]
        return subprocess.run(command, capture_output=True, text=True)

    def power_off(self):
        subprocess.run(["systemctl", "stop"], check=True)

    def boot(self):
        """The id of the model that the service then reports."""
        assert (self.root / "enabled").exists()
        started = subprocess.run(["systemctl", "restart", "trackalt.service"])
        assert started.returncode == 0, (self.root / "journal").read_text()
        return self.running()

    def running(self):
        notified = self.root / f"notified-{int((self.root / 'pid').read_text())}"
        return json.loads(notified.read_text().partition("StatusText=")[2])["model_id"]

    def seen_by(self, name):
        return json.loads((self.root / f"{name}.json").read_text())

    def folders(self, name):
        return sorted(path.name for path in self.home.glob(f"{name}/*"))

    def faults(self, kind, monkeypatch):
        """Fails the agent's first step, then its second, and so on, until a pass meets no fault."""
        marker = self.root / "fault"
        for step in range(1, 200):
            monkeypatch.setenv("FAULT", f"{kind} {step}")
            yield step
            if not marker.exists():
                return
            marker.unlink()
        pytest.fail("the steps never end")


def _listen(link, root):
    """systemd's end of sd_notify."""
    for beat in range(1, sys.maxsize):
        message, ancillary, _, _ = link.recvmsg(4096, 64)
        if not message:
            return
        ready, watchdog, status = message.decode().split("\n")
        assert (ready, watchdog) == ("READY=1", "WATCHDOG=1")
        (root / "notice").write_text(f"WatchdogTimestampMonotonic={beat}\nStatusText={status.partition('=')[2]}\n")
        (root / "notice").replace(root / f"notified-{int.from_bytes(ancillary[0][2][:4], sys.byteorder)}")


@pytest.fixture
def blank(tmp_path, monkeypatch):
    """A device with nothing installed."""
    if sys.platform != "linux":
        pytest.skip("the agent runs on Linux")
    root, programs = tmp_path / "device", tmp_path / "bin"
    root.mkdir()
    programs.mkdir()
    for name, script in PROGRAMS.items():
        (programs / name).write_text(f"#!/bin/sh\n{script}\n")
        (programs / name).chmod(0o755)
    monkeypatch.setenv("PATH", str(programs), prepend=os.pathsep)
    monkeypatch.setenv("DEVICE", str(root))
    monkeypatch.setenv("PYTHON", sys.executable)
    monkeypatch.setenv("FAULTS", str(Path(__file__).with_name("faults.py")))
    monkeypatch.delenv("PYTHONDONTWRITEBYTECODE", raising=False)
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as link:
        link.setsockopt(socket.SOL_SOCKET, socket.SO_PASSCRED, 1)
        link.bind("")
        monkeypatch.setenv("SYSTEMD_SOCKET", "@" + link.getsockname()[1:].decode())
        listener = threading.Thread(target=_listen, args=(link, root))
        listener.start()
        device = FolderDevice(root, tmp_path)
        yield device
        device.power_off()
        link.sendto(b"", link.getsockname())
        listener.join()


@pytest.fixture(scope="session")
def models(model_path, tmp_path_factory):
    """Three sound models with different ids, as (path, id)."""
    folder, made = tmp_path_factory.mktemp("models"), []
    for index in range(3):
        model = load_model(model_path)
        model.sample = model.sample[: 200 + index]
        save_model(model, folder / f"{index}.trackalt")
        made.append((folder / f"{index}.trackalt", model.manifest.model_id))
    return made


@pytest.fixture
def device(blank, models):
    """A device that is running the first model."""
    assert blank.install(blank.payload(models[0][0])).returncode == 0
    blank.boot()
    return blank
