"""Run a release: as the service, or for its self-test. Both use one cache, so the second warms the first."""

import os
import pwd
import shutil
import subprocess
import sys
from pathlib import Path
from typing import NoReturn

from trackalt_hardware.agent.store import Refused, Release, Store
from trackalt_hardware.payload import MODEL, SELF_TEST, STATE_FOLDER

USER = "trackalt"
SELF_TEST_WITHIN_S = 1800


def become(store: Store, release: Release, self_test: bool = False) -> NoReturn:
    """Replace this process with `trackalt run`."""
    cache = store.cache / release.runtime.name
    _drop_torn(cache / "numba")
    environment = os.environ | {
        "PYTHONPATH": str(release.runtime),  # not through `current`: Numba's cache goes by the source's path
        "NUMBA_CACHE_DIR": str(cache / "numba"),
        "PYTHONPYCACHEPREFIX": str(cache / "python"),
        "OPENBLAS_NUM_THREADS": "1",
    }
    os.chdir(release.folder)
    run = [sys.executable, "-s", "-m", "trackalt", "run", str(release.folder / MODEL)]
    interpreter = ["--interpreter", "tflite"] if release.for_coral else []
    test = [*run, *interpreter, *release.arguments, *SELF_TEST]
    if self_test:
        # If memory runs out, the kernel should end the test and not the service.
        Path("/proc/self/oom_score_adj").write_text("1000")
    serve = [*run, "--wait", "--state", str(store.root / STATE_FOLDER), *release.arguments]
    os.execve(sys.executable, test if self_test else serve, environment)


def self_test(store: Store, release: Release) -> None:
    """Start the release on an empty input, as the service's user. Loading a model replays its self-test."""
    store.cache.mkdir(parents=True, exist_ok=True)
    user = group = groups = None
    if store.root == Path("/"):  # a folder that stands for a device has no users of its own
        account = pwd.getpwnam(USER)
        user, group, groups = account.pw_uid, account.pw_gid, [account.pw_gid]
        os.chown(store.cache, user, group)
    try:
        result = subprocess.run(
            [sys.executable, "-I", sys.argv[0], "--root", str(store.root), "self-test", release.name],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
            text=True,
            timeout=SELF_TEST_WITHIN_S,
            user=user,
            group=group,
            extra_groups=groups,
        )
    except subprocess.TimeoutExpired:
        raise Refused(f"The self-test did not end within {SELF_TEST_WITHIN_S // 60} minutes.") from None
    if result.returncode < 0:
        raise Refused(f"The self-test was ended by signal {-result.returncode}. Signal 9 means too little memory.")
    if result.returncode:
        raise Refused("The self-test failed on the device: " + result.stderr.strip().rpartition("\n")[2])


def _drop_torn(cache: Path) -> None:
    """Numba does not flush its cache, and cannot load a file that a power cut left short. A whole pickle ends in `.`"""
    if not all(path.read_bytes().endswith(b".") for path in cache.glob("*/*.nb[ic]")):
        shutil.rmtree(cache)
