"""The agent's commands. Each may be cut at any point, and leaves the old release or the new one."""

import argparse
import json
import logging
import os
import signal
import sys
import tarfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from trackalt_bridge.errors import InputError
from trackalt_hardware.agent import launch, systemd
from trackalt_hardware.agent.store import Busy, Refused, Release, Store, write
from trackalt_hardware.payload import AGENT, DRIVER, MODEL, RUNTIME, SETTINGS, SUMS, sha256_of

log = logging.getLogger("trackalt")

PYTHON = f"{sys.version_info.major}.{sys.version_info.minor}"
# The settings that `flash` gave. The card's boot files are set up for their ports, whatever is deployed later.
FLASHED_SETTINGS = "flashed.json"


def install(store: Store, payload: Path) -> None:
    """Take a payload from the boot partition. One that was taken before leaves later deploys alone."""
    files = _checked(payload, MODEL, RUNTIME, SETTINGS, AGENT)
    if (python := json.loads(files[SETTINGS].read_bytes())["python"]) != PYTHON:
        raise InputError(f"The runtime is for Python {python}, and this is {PYTHON}. Flash with --python {PYTHON}.")
    receipt, sums = store.home / "flashed", (payload / SUMS).read_bytes()
    with store.locked():
        store.undo_trial()
        store.prune()
        is_new = not receipt.exists() or receipt.read_bytes() != sums
        if is_new:
            agent, driver = files.pop(AGENT), files.pop(DRIVER, None)
            runtime = store.add_runtime(files.pop(RUNTIME))
            release = store.add_release(files, runtime)
            if driver:
                systemd.set_up_coral(store.root, driver)
            write(store.home / AGENT, agent.read_bytes())
            write(store.home / FLASHED_SETTINGS, files[SETTINGS].read_bytes())
            store.begin_trial(release)
            store.end_trial()
            systemd.set_up(store.root)
            store.prune()
            os.sync()  # what other programs wrote must be on the card before the receipt is
            write(receipt, sums)
        systemd.call("systemctl", "restart" if is_new else "start", "--no-block", systemd.UNIT)
    log.info("Release %s is installed.", store.current().name)


def deploy(store: Store) -> None:
    """Take a model, and perhaps a runtime and settings, as a tar stream on standard input."""
    with _changing(store):
        current, incoming = store.current(), store.staging("incoming")
        _receive(incoming)
        files = _checked(incoming, MODEL)
        runtime = current.runtime
        if RUNTIME in files:
            log.info("Unpacking the runtime.")
            runtime = store.add_runtime(files.pop(RUNTIME))
        _switch(store, store.add_release(current.files() | files, runtime))


def rollback(store: Store) -> None:
    with _changing(store):
        if not (previous := store.linked("previous")):
            raise InputError("The device has no previous release. Deploy the model that you want.")
        _switch(store, previous)


def recover(store: Store) -> None:
    """Before each start of the service: undo a trial that nobody is watching any more."""
    if store.trial.exists():
        with suppress(Busy), store.locked():
            if store.undo_trial():
                log.warning("A deploy or rollback was cut short. Going back to release %s.", store.current().name)


def status(store: Store) -> None:
    current, previous, service = store.current(), store.linked("previous"), systemd.service_state()
    flashed = store.home / FLASHED_SETTINGS
    report = {
        "release": current.name,
        "model_id": current.model_id,
        "runtime": current.runtime.name,
        "on_trial": store.trial.exists(),
        "previous_release": previous.name if previous else None,
        "previous_model_id": previous.model_id if previous else None,
        "arguments": current.arguments,
        "flashed_arguments": json.loads(flashed.read_bytes())["arguments"] if flashed.exists() else [],
        "takes_options": True,
        "python": PYTHON,
        "coral": current.for_coral,
        "service": service.state,
        "restarts": service.restarts,
        "status": service.status,
    }
    print(json.dumps(report))


@contextmanager
def _changing(store: Store) -> Iterator[None]:
    signal.signal(signal.SIGHUP, signal.SIG_IGN)  # a dropped connection must not leave a trial unjudged
    with store.locked():
        _go_back(store)
        store.prune()
        try:
            yield
        finally:
            store.prune()


def _switch(store: Store, release: Release) -> None:
    log.info("Replaying the self-test of model %s. With new code this compiles, for minutes.", release.model_id)
    launch.self_test(store, release)
    log.info("Switching to release %s, and watching the service.", release.name)
    try:
        store.begin_trial(release)
        systemd.restart_healthy(release)
        store.end_trial()
    except (Refused, OSError) as error:
        _go_back(store)
        raise Refused(
            f"Release {release.name} did not come up healthy. {error}\n"
            f"The device is on release {store.current().name}. For the cause, run `journalctl -u trackalt` there."
        ) from error


def _go_back(store: Store) -> None:
    if store.undo_trial():
        log.info("Going back to release %s.", store.current().name)
        try:
            systemd.restart_healthy(store.current())
        except Refused as error:
            log.warning("That release is not healthy either, so check its ports. %s", error)


def _receive(folder: Path) -> None:
    try:
        with tarfile.open(fileobj=sys.stdin.buffer, mode="r|") as stream:
            for member in stream:
                if member.name == Path(member.name).name and member.isfile():
                    stream.makefile(member, str(folder / member.name))
    except tarfile.TarError as error:
        raise Refused(f"The copy was cut short or damaged ({error}). Deploy again.") from error


def _checked(folder: Path, *required: str) -> dict[str, Path]:
    """The files that the folder's checksums list, all of which match."""
    lines = (folder / SUMS).read_text(errors="replace").splitlines() if (folder / SUMS).exists() else []
    sums = {Path(line[66:]).name: line[:64] for line in lines}
    for name in (*required, *sums):
        if not (folder / name).is_file() or sha256_of(folder / name) != sums.get(name):
            raise Refused(f"{name} is missing or does not match its checksum. Copy it to the device again.")
    return {name: folder / name for name in sums}


def main() -> None:
    """Exit status: 0 done, 1 a check failed, 2 wrong usage or unusable input."""
    parser = argparse.ArgumentParser(prog=AGENT)
    parser.add_argument("--root", type=Path, default=Path("/"), help="a folder that stands for the device")
    commands = parser.add_subparsers(required=True)
    for command in (deploy, rollback, recover, status):
        commands.add_parser(command.__name__).set_defaults(run=command)
    commands.add_parser("serve").set_defaults(run=lambda store: launch.become(store, store.current()))
    installing, testing = commands.add_parser("install"), commands.add_parser("self-test")
    installing.add_argument("payload", type=Path)
    installing.set_defaults(run=install)
    testing.add_argument("name")
    testing.set_defaults(run=lambda store, name: launch.become(store, Release(store.home / "releases" / name), True))
    given = vars(parser.parse_args())
    logging.basicConfig(level=logging.INFO, format="%(message)s")
    os.umask(0o022)
    try:
        given.pop("run")(Store(given.pop("root")), **given)
    except (Refused, InputError, OSError) as error:
        log.error("trackalt: %s", error)
        sys.exit(1 if isinstance(error, Refused) else 2)
