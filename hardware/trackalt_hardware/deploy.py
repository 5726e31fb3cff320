"""Deploy, roll back and ask for status, by running the device's agent through the system's ssh."""

import io
import json
import logging
import re
import shlex
import shutil
import subprocess
import tarfile
import tempfile
import zipfile
from dataclasses import dataclass, replace
from importlib import resources
from pathlib import Path
from typing import IO, Any

import msgspec

from trackalt_bridge.errors import InputError
from trackalt_hardware.payload import (
    AGENT,
    MODEL,
    RUNTIME,
    SETTINGS,
    SUMS,
    options_of,
    settings_file,
    sha256_of,
    sums_of,
)
from trackalt_hardware.run_settings import FULL_UART, MINI_UART, RunSettings

log = logging.getLogger("trackalt")

_AGENT_PATH = f"/opt/trackalt/{AGENT}"
_AGENT_COMMAND = f"/usr/bin/python3 -I {_AGENT_PATH}"
_SSH_FAILED, _NO_AGENT, _NO_SUDO = 255, 90, 91
_AS_USER = f'test -f {_AGENT_PATH} || exit {_NO_AGENT}; exec {_AGENT_COMMAND} "$1"'
_AS_ROOT = (
    f'[ "$(id -u)" = 0 ] || {{ sudo -n {_AGENT_COMMAND} --help >/dev/null || exit {_NO_SUDO}; sudo="sudo -n"; }}; '
    f'exec ${{sudo-}} {_AGENT_COMMAND} "$1"'
)
# Without these, ssh waits for hours on a device that has lost power.
_SSH_OPTIONS = ("-T", "-o", "ConnectTimeout=30", "-o", "ServerAliveInterval=10", "-o", "ServerAliveCountMax=6")


class DeviceRefused(Exception):
    """The agent did not do what was asked, and has said why on standard error."""

    def __init__(self, exit_status: int) -> None:
        self.exit_status = exit_status


class DeviceStatus(msgspec.Struct):
    """What a device has installed, and what its service last said."""

    release: str
    model_id: str | None
    runtime: str
    on_trial: bool
    previous_release: str | None
    previous_model_id: str | None
    arguments: list[str]
    python: str
    coral: bool
    service: str
    restarts: int
    status: dict[str, Any] | None
    takes_options: bool = False  # the agent of 0.1.0 does not
    flashed_arguments: list[str] = []

    @property
    def running(self) -> bool:
        return self.service == "active (running)"

    def summary(self) -> str:
        rows = {
            "release": self.release + (", on trial" if self.on_trial else ""),
            "model": self.model_id or "damaged",
            "previous": f"{self.previous_release}, model {self.previous_model_id}" if self.previous_release else "none",
            "arguments": shlex.join(self.arguments),
            "service": f"{self.service}, {self.restarts} restarts",
            "status": json.dumps(self.status) if self.status else "none yet",
        }
        return "\n".join(f"{name:<10} {value}" for name, value in rows.items())


@dataclass(frozen=True)
class Device:
    """A flashed device, as ssh names it."""

    host: str
    ssh_config: Path | None = None

    def __post_init__(self) -> None:
        # ssh may put a name into a ProxyCommand, so it has to be safe in a shell too.
        if not re.fullmatch(r"(ssh://)?(\w[\w.-]*@)?[\w:\[][\w.:%\[\]-]*", self.host):
            raise InputError(f"{self.host!r} is not a host. Give NAME, USER@NAME or ssh://USER@NAME:PORT.")
        if self.ssh_config and not self.ssh_config.exists():
            raise InputError(f"There is no file {self.ssh_config}. Check --ssh-config.")

    def status(self) -> DeviceStatus:
        # A login script may print before the agent does.
        answer = self._run(_AS_USER, "status").strip().rpartition(b"\n")[2]
        try:
            return msgspec.json.decode(answer, type=DeviceStatus)
        except msgspec.DecodeError as error:
            raise InputError(f"{self.host} gave a status that cannot be read ({error}). Flash it again.") from error

    def deploy(
        self, model: Path, code: bool = False, settings: RunSettings | None = None, without: tuple[str, ...] = ()
    ) -> DeviceStatus:
        """Make this the device's model and, with `code`, this trackalt its runtime.

        The options in `settings` replace the device's own of those names, and those in `without` go.
        """
        from trackalt_edge.model.file import load_model

        manifest = load_model(model).manifest
        before, files = self.status(), {MODEL: model.read_bytes()}
        after = RunSettings(options_of(before.arguments))
        if settings and (settings.options or without):
            after = self._changed(before, settings, without)
            files |= {name: path.read_bytes() for name, path in settings.files.items()}
            files[SETTINGS] = settings_file(after.options, before.python)
        after.require_fit(model, manifest)
        if code:
            from trackalt_hardware.bundle import runtime_archive

            runtime = runtime_archive(before.python, before.coral)
            if not sha256_of(runtime).startswith(before.runtime):
                files[RUNTIME] = runtime.read_bytes()
        with tempfile.TemporaryFile() as stream:
            _pack(files, stream)
            log.info("Copying %.1f MB to %s.", stream.tell() / 1e6, self.host)
            stream.seek(0)
            self._run(_AS_ROOT, "deploy", stream)
        return self.status()

    def rollback(self) -> DeviceStatus:
        """Swap the current release and the previous one."""
        self.status()
        self._run(_AS_ROOT, "rollback")
        return self.status()

    def _changed(self, before: DeviceStatus, given: RunSettings, without: tuple[str, ...]) -> RunSettings:
        if not before.takes_options:
            raise InputError(
                f"The agent on {self.host} is too old to change the options of `run`, so nothing was sent. "
                "Give them to `trackalt flash`, which also renews the agent, or deploy without them."
            )
        if before.on_trial:
            raise InputError(f"The last deploy to {self.host} has not ended. Wait, or deploy once without options.")
        old = replace(given, options=options_of(before.arguments))
        kept = {option: values for option, values in old.options.items() if option not in without}
        new = replace(given, options=kept | given.options)
        new.check()
        flashed = replace(given, options=options_of(before.flashed_arguments))
        if pins := {FULL_UART, MINI_UART} & set(new.ports) - {*old.ports, *flashed.ports}:
            raise InputError(f"{pins.pop()} needs changes to the card's boot files. Give it to `trackalt flash`.")
        given.warn()
        return new

    def ssh_command(self, script: str, argument: str) -> list[str]:
        """What runs a shell script on the device, with `argument` as its $1."""
        if not (ssh := shutil.which("ssh")):
            raise InputError("There is no `ssh` on the PATH. Install the OpenSSH client.")
        config = ("-F", str(self.ssh_config)) if self.ssh_config else ()
        return [ssh, *config, *_SSH_OPTIONS, "--", self.host, shlex.join(["sh", "-c", script, "sh", argument])]

    def _run(self, script: str, command: str, stdin: IO[bytes] | int = subprocess.DEVNULL) -> bytes:
        result = subprocess.run(self.ssh_command(script, command), stdin=stdin, stdout=subprocess.PIPE)
        if result.returncode == 0:
            return result.stdout
        if result.returncode in (1, 2):
            raise DeviceRefused(result.returncode)
        causes = {
            _NO_AGENT: f"trackalt is not installed on {self.host}. Prepare its card with `trackalt flash`.",
            _NO_SUDO: f"sudo on {self.host} is missing or wants a password. Log in as root, or add this line with "
            f"`sudo visudo`: USER ALL=(root) NOPASSWD: {_AGENT_COMMAND} *",
            _SSH_FAILED: f"ssh could not reach {self.host}, or lost it. Check that ssh alone logs in, then see what "
            "the device is running with `trackalt status`.",
        }
        cut = f"`{command}` was cut short on {self.host}. See what the device is running with `trackalt status`."
        raise InputError(causes.get(result.returncode, cut))


def _pack(files: dict[str, bytes], stream: IO[bytes]) -> None:
    with tarfile.open(fileobj=stream, mode="w") as archive:
        for name, content in ({SUMS: sums_of(files)} | files).items():
            entry = tarfile.TarInfo(name)
            entry.size = len(content)
            archive.addfile(entry, io.BytesIO(content))


def agent_archive() -> bytes:
    """The agent as a zipapp. The same sources give the same bytes."""
    hardware, bridge = resources.files("trackalt_hardware"), resources.files("trackalt_bridge")
    sources = {f"trackalt_hardware/agent/{each.name}": each for each in (hardware / "agent").iterdir()}
    sources |= {f"trackalt_hardware/{name}": hardware / name for name in ("__init__.py", "payload.py")}
    sources |= {f"trackalt_bridge/{name}": bridge / name for name in ("__init__.py", "atomic.py", "errors.py")}
    members = {name: source.read_bytes() for name, source in sources.items() if source.is_file()}
    members["__main__.py"] = b"from trackalt_hardware.agent.commands import main\n\nmain()\n"
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, content in sorted(members.items()):
            archive.writestr(zipfile.ZipInfo(name), content)
    return buffer.getvalue()
