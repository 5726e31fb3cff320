"""What host and device agree on: the files that travel between them, their checksums, and the self-test."""

import hashlib
import json
import os
import re
from collections.abc import Collection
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
# The one folder in which the unit lets the service keep files.
STATE_FOLDER = "var/lib/trackalt"

# Each option of `trackalt run` with its values. A flag has none.
Options = dict[str, list[str]]


def sha256_of(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def sums_of(files: dict[str, bytes]) -> bytes:
    """In the form that `sha256sum --check` reads."""
    return "".join(f"{hashlib.sha256(files[name]).hexdigest()}  {name}\n" for name in sorted(files)).encode()


def options_of(arguments: list[str]) -> Options:
    """The reverse of `arguments_of`."""
    options: Options = {}
    values: list[str] = []
    for word in arguments:
        if word.startswith("--"):
            option, *attached = word.split("=", 1)
            values = options.setdefault(option, [])
            values += attached
        else:
            values.append(word)
    return options


def arguments_of(options: Options) -> list[str]:
    arguments = []
    for option, values in options.items():
        arguments += [word for value in values for word in (option, value)] or [option]
    return arguments


def settings_file(options: Options, python: str) -> bytes:
    return (json.dumps({"arguments": arguments_of(options), "python": python}) + "\n").encode()


def unless_self_test(arguments: list[str], held: Collection[str]) -> list[str]:
    """The arguments of `trackalt run`. The agent's self-test goes without the options that the service holds.

    Its ports are stand-ins in the same formats, or their code would compile only once the old service had stopped.
    """
    if arguments[-len(SELF_TEST) :] != SELF_TEST or not Path(RUNTIME_LINK).is_symlink():
        return arguments
    model, *rest = arguments[: -len(SELF_TEST)]
    options = options_of(rest)
    kept = {option: values for option, values in options.items() if option not in held}
    for option in options.keys() & {"--in", "--out", "--truth"}:
        kept[option] = [_stand_in(port, ends=option == "--in") for port in options[option]]
    return [model, *arguments_of(kept)]


def _stand_in(port: str, ends: bool) -> str:
    """Standard input, which the agent leaves empty, or a pseudo-terminal that lasts as long as this process."""
    address = "-?" if ends else f"{os.ttyname(os.openpty()[1])}?parity=none&"
    return address + "&".join(re.findall(r"[?&]((?:format|source|geoid)=[^?&]*)", port))
