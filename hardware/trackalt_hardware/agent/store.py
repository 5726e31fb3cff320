"""Releases on the card: named by hash, whole or absent, and chosen by one symlink."""

import fcntl
import hashlib
import json
import os
import shutil
import subprocess
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from trackalt_bridge.atomic import replacing
from trackalt_bridge.errors import InputError
from trackalt_hardware.payload import MODEL, RUNTIME, RUNTIME_LINK, SETTINGS, sha256_of


class Refused(Exception):
    """A check failed, and the device keeps the release that it had."""


class Busy(InputError):
    """Another command holds the store."""


@dataclass(frozen=True)
class Release:
    """A folder with a model, settings, any files that the settings name, and a link to a runtime."""

    folder: Path

    @property
    def name(self) -> str:
        return self.folder.name

    @property
    def runtime(self) -> Path:
        return (self.folder / RUNTIME_LINK).resolve()

    @property
    def for_coral(self) -> bool:
        return (self.runtime / "tflite_runtime").exists()

    @property
    def arguments(self) -> list[str]:
        return list(json.loads((self.folder / SETTINGS).read_bytes())["arguments"])

    @property
    def model_id(self) -> str | None:
        """None if the model is damaged."""
        try:
            with zipfile.ZipFile(self.folder / MODEL) as model:
                return str(json.loads(model.read("manifest.json"))["model_id"])
        except (OSError, zipfile.BadZipFile, KeyError, ValueError):
            return None

    def files(self) -> dict[str, Path]:
        return {path.name: path for path in self.folder.iterdir() if path.is_file()}


def flush(path: Path) -> None:
    """Put a file's bytes, or a folder's names, on the card."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def write(path: Path, content: bytes) -> None:
    with replacing(path) as file:
        file.write(content)
    flush(path.parent)


class Store:
    """/opt/trackalt. While `trial.json` exists the links are unproven, and it holds what they were before."""

    def __init__(self, root: Path) -> None:
        self.root = root.resolve()
        self.home = self.root / "opt/trackalt"
        self.cache = self.root / "var/cache/trackalt"
        self.scratch = self.home / "scratch"
        self.trial = self.home / "trial.json"

    def linked(self, link: str) -> Release | None:
        """The release that is `current` or `previous`."""
        path = self.home / link
        return Release(path.resolve()) if path.exists() else None

    def current(self) -> Release:
        if release := self.linked("current"):
            return release
        raise InputError(f"No release is installed in {self.home}. Prepare the card with `trackalt flash`.")

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Hold the store. The kernel lets go if we die, which is how a cut deploy is told from a live one."""
        self.home.mkdir(parents=True, exist_ok=True)
        with os.fdopen(os.open(self.home / "lock", os.O_WRONLY | os.O_CREAT, 0o600), "wb") as lock:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise Busy("Another deploy or rollback is under way on the device. Wait for it to end.") from None
            yield

    def add_runtime(self, archive: Path) -> Path:
        runtime = self.home / "runtimes" / sha256_of(archive)[:16]
        if not runtime.exists():
            staged = self.staging("runtime")
            unpack = ["tar", "-xzf", "-", "--no-same-owner", "--no-same-permissions"]
            with archive.open("rb") as packed:
                result = subprocess.run(unpack, stdin=packed, cwd=staged, capture_output=True, text=True)
            if result.returncode:
                raise Refused(f"{RUNTIME} cannot be unpacked: {result.stderr.strip()[-300:]}")
            os.sync()  # once, where thousands of fsyncs would take minutes on a card
            self._publish(staged, runtime)
        return runtime

    def add_release(self, files: dict[str, Path], runtime: Path) -> Release:
        contents = [runtime.name, *sorted((name, sha256_of(path)) for name, path in files.items())]
        folder = self.home / "releases" / hashlib.sha256(json.dumps(contents).encode()).hexdigest()[:12]
        if not folder.exists():
            staged = self.staging("release")
            for name, path in files.items():
                write(staged / name, path.read_bytes())
            (staged / RUNTIME_LINK).symlink_to(f"../../runtimes/{runtime.name}")
            self._publish(staged, folder)
        for name, path in files.items():  # deploying a model again mends a copy that the card has damaged
            if sha256_of(folder / name) != sha256_of(path):
                write(folder / name, path.read_bytes())
        return Release(folder)

    def staging(self, name: str) -> Path:
        folder = self.scratch / name
        folder.mkdir(parents=True)
        return folder

    def begin_trial(self, release: Release) -> None:
        before = {link: each.name if (each := self.linked(link)) else None for link in ("current", "previous")}
        write(self.trial, json.dumps(before).encode())
        if before["current"] != release.name:
            self._link("previous", before["current"])
            self._link("current", release.name)

    def end_trial(self) -> None:
        self.trial.unlink()
        flush(self.home)

    def undo_trial(self) -> bool:
        """Put the links back, and say whether there was a trial."""
        if not self.trial.exists():
            return False
        for link, name in json.loads(self.trial.read_bytes()).items():
            self._link(link, name)
        self.end_trial()
        return True

    def prune(self) -> None:
        """Remove all that neither the current release nor the previous one needs."""
        if self.trial.exists():
            return
        kept = [release for link in ("current", "previous") if (release := self.linked(link))]
        needed = {release.name for release in kept} | {release.runtime.name for release in kept}
        _remove(self.scratch)
        for path in [*self.home.glob("releases/*"), *self.home.glob("runtimes/*")]:
            if path.name not in needed:
                path.rename(self.scratch)  # so that a cut never leaves half a folder under a hash's name
                flush(path.parent)
                _remove(self.scratch)
        for path in [*self.cache.glob("*"), *self.home.glob(".*.partial")]:
            if path.name not in needed:
                _remove(path)

    def _publish(self, staged: Path, folder: Path) -> None:
        folder.parent.mkdir(exist_ok=True)
        flush(staged)
        staged.rename(folder)
        flush(folder.parent)

    def _link(self, link: str, name: str | None) -> None:
        if name:
            partial = self.home / f".{link}.partial"
            partial.unlink(missing_ok=True)
            partial.symlink_to(f"releases/{name}")
            partial.replace(self.home / link)
        else:
            (self.home / link).unlink(missing_ok=True)
        flush(self.home)


def _remove(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)
