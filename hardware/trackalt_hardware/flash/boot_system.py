"""Tell from a boot partition which Raspberry Pi OS it starts."""

import re
from pathlib import Path

from trackalt_bridge.errors import InputError

BOOKWORM_PYTHON, TRIXIE_PYTHON = "3.11", "3.13"

_FIRST_BOOKWORM, _FIRST_TRIXIE = "2023-10-10", "2025-10-01"
# The 32-bit system carries kernel8.img too, so only these tell the two apart.
_32_BIT_KERNELS = {"kernel.img", "kernel7.img", "kernel7l.img"}
_CURE = "Write Raspberry Pi OS Lite (64-bit), bookworm or trixie"


def require_64_bit_pi(target: Path, names: set[str]) -> None:
    if missing := sorted({"cmdline.txt", "config.txt"} - names):
        raise InputError(
            f"{target} is not a Raspberry Pi boot partition: it has no {' or '.join(missing)}. "
            "Give the card's bootfs folder, or a Raspberry Pi OS .img file."
        )
    if kernels := sorted(names & _32_BIT_KERNELS):
        raise InputError(f"{target} holds a 32-bit system (it has {kernels[0]}). {_CURE}.")
    if not names & {"kernel8.img", "kernel_2712.img"}:
        raise InputError(f"{target} has no kernel8.img, so it is not a 64-bit Raspberry Pi OS. {_CURE}.")


def python_version(target: Path, names: set[str], issue: str, cmdline: str, config: str) -> str:
    """issue.txt gives only the date of the build, and old releases are still rebuilt, so other signs count too."""
    built = match[0] if (match := re.search(r"\d{4}-\d\d-\d\d", issue)) else ""
    words = cmdline.split()
    since_bookworm = names & {"initramfs8", "kernel_2712.img"} or "auto_initramfs" in config
    if built and (built < _FIRST_BOOKWORM or not since_bookworm):
        raise InputError(
            f"{target} looks older than bookworm, and trackalt needs Python {BOOKWORM_PYTHON} or later. {_CURE}, "
            "or give --python if you know that it is one of those."
        )
    if built and (built < _FIRST_TRIXIE or "init=/usr/lib/raspberrypi-sys-mods/firstboot" in words):
        return BOOKWORM_PYTHON
    if built and ("resize" in words or "meta-data" in names):
        return TRIXIE_PYTHON
    raise InputError(
        f"{target} does not show which release it holds. "
        f"Give --python {BOOKWORM_PYTHON} for bookworm, or --python {TRIXIE_PYTHON} for trixie."
    )
