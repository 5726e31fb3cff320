"""Pack trackalt and its dependencies for a 64-bit ARM device, which needs no network and no pip to unpack them."""

import gzip
import hashlib
import importlib.metadata
import importlib.util
import logging
import os
import re
import shutil
import subprocess
import sys
import tarfile
import tempfile
import zipfile
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import BinaryIO

from trackalt_bridge.atomic import replacing
from trackalt_bridge.errors import InputError

log = logging.getLogger("trackalt")

CORAL_PYTHON = "3.11"  # the last that tflite-runtime was built for

_PACKAGES = (
    "trackalt",
    *(f"trackalt_{part}" for part in ["analysis", "bridge", "convert", "edge", "hardware", "train"]),
)
_CORAL_REQUIREMENTS = ("tflite-runtime", "numpy<2")
# pip takes each platform literally, so name every glibc up to 2.36, which is bookworm's.
_PLATFORMS = ("manylinux2014_aarch64", *(f"manylinux_2_{minor}_aarch64" for minor in range(17, 37)))
# Numba's cache goes by its sources' times, so they must not depend on the device's clock, which may say anything.
_FILE_TIME_S = 1_700_000_000


def _cache_folder() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "trackalt"


def _requirements(coral: bool) -> list[str]:
    required = [each for each in importlib.metadata.requires("trackalt") or () if "extra ==" not in each]
    return [*required, *_CORAL_REQUIREMENTS] if coral else required


def _host_pins() -> list[str]:
    """This machine's versions of the device's libraries, with which the model's self-test was answered."""
    names = (re.split(r"[^\w.-]", requirement)[0] for requirement in _requirements(coral=False))
    return [f"{name}=={importlib.metadata.version(name)}" for name in names]


def _download(python: str, coral: bool, folder: Path) -> None:
    log.info("Downloading the device's libraries for Python %s, once.", python)
    command = [sys.executable, "-m", "pip", "download", "--quiet", "--disable-pip-version-check", "--no-input"]
    command += ["--dest", str(folder), "--only-binary=:all:", "--implementation=cp", f"--python-version={python}"]
    command += [*(f"--platform={platform}" for platform in _PLATFORMS), *_requirements(coral)]
    host = _host_pins()
    # NumPy gives way first: a Coral needs an old one, and it is the first to drop an old Python.
    but_numpy = [pin for pin in host if not pin.startswith("numpy==")]
    for pins in [but_numpy, []] if coral else [host, but_numpy, []]:
        pip = subprocess.run([*command, *pins], capture_output=True, text=True, errors="replace")
        if not pip.returncode:
            if pins != host:
                loose = ", ".join(pin for pin in host if pin not in pins)
                log.warning("The device cannot have all of this machine's %s, and gets the newest that fit.", loose)
            return
    raise InputError(
        f"pip could not download the device's libraries for Python {python}. This machine needs pip and, once, "
        f"a package index, or wheels in a folder named by PIP_FIND_LINKS. pip said:\n{pip.stderr.strip()}"
    )


def _wheel_files(wheel: Path) -> Iterator[tuple[str, bytes]]:
    """What pip would put in site-packages. Scripts and headers are left out."""
    with zipfile.ZipFile(wheel) as archive:
        for entry in sorted(archive.namelist()):
            name = re.sub(r"^[^/]+\.data/(purelib|platlib)/", "", entry)
            if name and not name.endswith("/") and not name.partition("/")[0].endswith(".data"):
                yield name, archive.read(entry)


def _own_files() -> Iterator[tuple[str, bytes]]:
    """This trackalt as it is imported, whether from a checkout or a wheel."""
    for package in _PACKAGES:
        spec = importlib.util.find_spec(package)
        assert spec and spec.origin
        folder = Path(spec.origin).parent
        for name in sorted(path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file()):
            if not any(part == "__pycache__" or part.startswith(".") for part in name.split("/")):
                yield f"{package}/{name}", (folder / name).read_bytes()
    version = importlib.metadata.version("trackalt")
    metadata = f"Metadata-Version: 2.1\nName: trackalt\nVersion: {version}\n"
    yield f"trackalt-{version}.dist-info/METADATA", metadata.encode()


def _gzipped_tar_part(files: Iterable[tuple[str, bytes]], stream: BinaryIO, last: bool) -> None:
    """Gzip streams may follow one another, so the slow part of the archive is compressed only once."""
    with gzip.GzipFile("", "wb", compresslevel=6, fileobj=stream, mtime=0) as packed:
        for name, content in files:
            entry = tarfile.TarInfo(name)
            entry.size, entry.mtime = len(content), _FILE_TIME_S
            packed.write(entry.tobuf() + content + bytes(-len(content) % tarfile.BLOCKSIZE))
        if last:
            packed.write(bytes(2 * tarfile.BLOCKSIZE))


def _dependencies(python: str, coral: bool) -> Path:
    wanted = _requirements(coral), _host_pins(), importlib.metadata.version("trackalt")
    key = hashlib.sha256(repr(wanted).encode()).hexdigest()[:12]
    path = _cache_folder() / f"python{python}-{key}" / "dependencies.gz"
    if not path.exists():
        with tempfile.TemporaryDirectory() as folder:
            _download(python, coral, Path(folder))
            files = (file for wheel in sorted(Path(folder).glob("*.whl")) for file in _wheel_files(wheel))
            with replacing(path) as stream:
                _gzipped_tar_part(files, stream, last=False)
    return path


def runtime_archive(python: str, coral: bool = False) -> Path:
    """A .tar.gz of a tree for PYTHONPATH, in the user's cache folder. The same inputs give the same bytes."""
    if not re.fullmatch(r"3\.(1[1-9]|[2-9]\d)", python):
        raise InputError(f"trackalt cannot run on Python {python}. Give 3.11 for bookworm, or 3.13 for trixie.")
    if coral and python != CORAL_PYTHON:
        raise InputError(
            f"A Coral needs tflite-runtime, which ends at Python {CORAL_PYTHON}, and the device has {python}. "
            "Use Raspberry Pi OS bookworm (Imager calls it Legacy), or do without the Coral."
        )
    dependencies = _dependencies(python, coral)
    path = dependencies.with_name("runtime.tar.gz")
    with replacing(path) as stream, dependencies.open("rb") as cached:
        shutil.copyfileobj(cached, stream)
        _gzipped_tar_part(_own_files(), stream, last=True)
    return path
