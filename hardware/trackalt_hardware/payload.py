"""What host and device agree on: the names of the files that travel between them, and their checksums."""

import hashlib
from pathlib import Path

AGENT = "agent.pyz"
DRIVER = "libedgetpu.deb"
MODEL = "model.trackalt"
RUNTIME = "runtime.tar.gz"
SETTINGS = "settings.json"
SUMS = "SHA256SUMS"


def sha256_of(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def sums_of(digests: dict[str, str]) -> bytes:
    """In the form that `sha256sum --check` reads."""
    return "".join(f"{digest}  {name}\n" for name, digest in sorted(digests.items())).encode()
