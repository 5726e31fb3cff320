"""What host and device agree on: the files that travel between them, their checksums, and the self-test."""

import hashlib
from pathlib import Path

AGENT = "agent.pyz"
DRIVER = "libedgetpu.deb"
MODEL = "model.trackalt"
RUNTIME = "runtime.tar.gz"
SETTINGS = "settings.json"
SUMS = "SHA256SUMS"
# In a release's folder, the link to its code.
RUNTIME_LINK = "runtime"
# The agent tests a release by running it in its folder, with these after its own arguments. A card keeps its agent
# when it gets new code, so this can never change.
SELF_TEST = ["--in", "-", "--out", "-"]
# The running service holds the ports, the accelerator, the recording folder and the saved calibration.
_NOT_IN_SELF_TEST = ("--in", "--out", "--device", "--record", "--state")


def sha256_of(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def sums_of(digests: dict[str, str]) -> bytes:
    """In the form that `sha256sum --check` reads."""
    return "".join(f"{digest}  {name}\n" for name, digest in sorted(digests.items())).encode()


def unless_self_test(arguments: list[str]) -> list[str]:
    """The arguments of `trackalt run`. In the agent's self-test, those that the running service needs are left out."""
    if arguments[-len(SELF_TEST) :] != SELF_TEST or not Path(RUNTIME_LINK).is_symlink():
        return arguments
    kept, rest = [], iter(arguments)
    for argument in rest:
        if argument in _NOT_IN_SELF_TEST:
            next(rest, None)
        elif argument.partition("=")[0] not in _NOT_IN_SELF_TEST:
            kept.append(argument)
    return kept + SELF_TEST
