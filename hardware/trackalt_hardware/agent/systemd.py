"""Set the service up with systemd, restart it, and judge its health."""

import json
import subprocess
import time
from dataclasses import dataclass
from importlib import resources
from pathlib import Path
from typing import Any

from trackalt_hardware.agent.launch import USER
from trackalt_hardware.agent.store import Refused, Release, write

UNIT = "trackalt.service"
# The service's loop feeds the watchdog every 5 s, with or without traffic.
HEALTHY_BEATS = 2
HEALTHY_WITHIN_S = 90

_ACCOUNT = f'u {USER} - "trackalt service" /var/lib/trackalt\nm {USER} dialout\nm {USER} plugdev\n'
# For the whole journal, as systemd's own lines about a service that keeps restarting would wear the card too.
_JOURNAL = "[Journal]\nStorage=volatile\nRuntimeMaxUse=16M\n"
# The USB Accelerator has one id before its firmware is loaded, and another after.
_CORAL_RULES = "".join(
    f'SUBSYSTEM=="usb", ATTR{{idVendor}}=="{vendor}", ATTR{{idProduct}}=="{product}", GROUP="plugdev", MODE="0660"\n'
    for vendor, product in (("1a6e", "089a"), ("18d1", "9302"))
)


@dataclass(frozen=True)
class ServiceState:
    state: str
    pid: str
    restarts: int
    last_beat: str
    status: dict[str, Any] | None


def call(*command: str) -> str:
    result = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True)
    if result.returncode:
        raise Refused(f"`{' '.join(command)}` failed: " + result.stderr.strip().partition("\n")[0])
    return result.stdout


def set_up(root: Path) -> None:
    write(root / "etc/sysusers.d/trackalt.conf", _ACCOUNT.encode())
    call("systemd-sysusers", f"--root={root}", "trackalt.conf")
    write(root / "etc/systemd/journald.conf.d/trackalt.conf", _JOURNAL.encode())
    write(root / "etc/systemd/system" / UNIT, (resources.files(__package__) / UNIT).read_bytes())
    call("systemctl", "enable", UNIT)
    call("systemctl", "try-restart", "--no-block", "systemd-journald.service")


def set_up_coral(root: Path, driver: Path) -> None:
    write(root / "etc/udev/rules.d/70-trackalt-coral.rules", _CORAL_RULES.encode())
    dpkg = ("env", "DEBIAN_FRONTEND=noninteractive", "dpkg")
    call(*dpkg, "--install", str(driver))
    call("udevadm", "control", "--reload")
    call("udevadm", "trigger", "--subsystem-match=usb")


def service_state() -> ServiceState:
    names = "ActiveState,SubState,MainPID,NRestarts,WatchdogTimestampMonotonic,StatusText"
    lines = call("systemctl", "show", f"--property={names}", UNIT).split("\n")
    shown = {name: value for name, _, value in (line.partition("=") for line in lines)}
    return ServiceState(
        state=f"{shown['ActiveState']} ({shown['SubState']})",
        pid=shown["MainPID"],
        restarts=int(shown["NRestarts"]),
        last_beat=shown["WatchdogTimestampMonotonic"],
        status=json.loads(shown["StatusText"]) if shown.get("StatusText") else None,
    )


def restart_healthy(release: Release) -> None:
    """Restart, and see one process report the release's model and then keep feeding the watchdog."""
    call("systemctl", "restart", UNIT)  # returns once the service is ready, or has failed
    first, beats, deadline = service_state(), set(), time.monotonic() + HEALTHY_WITHIN_S
    while time.monotonic() < deadline:
        now = service_state()
        if now.state != "active (running)" or now.pid != first.pid:
            raise Refused("The service started and then stopped.")
        if (reported := (now.status or {}).get("model_id")) != release.model_id:
            raise Refused(f"The service reports model {reported}, not {release.model_id}.")
        beats.add(now.last_beat)
        if len(beats - {first.last_beat}) >= HEALTHY_BEATS:
            return
        time.sleep(0.2)
    raise Refused("The service started and then hung.")
