"""Keep the serial option of Raspberry Pi Imager from undoing our UART settings at the first boot.

cloud-init hands `rpi.interfaces.serial` to raspi-config. Unless it says "no console, with hardware", that puts the
console back in cmdline.txt or takes the UART out of config.txt. These files also hold passwords and keys, so only the
option's own lines change, and no message quotes them.
"""

import re

from trackalt_bridge.errors import InputError

FILES = ("user-data", "vendor-data", "rpi-preseed.toml")

# A YAML key's line, with the lines that are indented under it and any blank or comment lines among those.
_ENTRY = r"""^(?P<indent>{indent})["']?{key}["']? *:.*(?:(?:\n[ \t\r]*(?:#.*)?)*\n(?P=indent) +[^\s#].*)*"""
_RPI = re.compile(_ENTRY.format(indent="", key="rpi"), re.MULTILINE)
_SERIAL = re.compile(_ENTRY.format(indent=" +", key="serial"), re.MULTILINE)
_COMMENT = re.compile(r"(?:^|[ \t])#.*", re.MULTILINE)
_PRESEED_SERIAL = re.compile(r'^(serial *= *)"(?:off|default|console|console_hardware)"', re.MULTILINE)


def _has_key(key: str, text: str) -> bool:
    return bool(re.search(rf"""(?:^|[\s{{,])["']?{key}["']? *:""", _COMMENT.sub("", text)))


def _hardware_only(serial: re.Match[str]) -> str:
    """What Imager writes for its choice "Hardware"."""
    end = "\r" * ("\r" in serial.string)
    lines = [serial["indent"] + line for line in ("serial:", "  console: false", "  hardware: true")]
    return f"{end}\n".join(lines) + "\r" * serial[0].endswith("\r")


def _can_be_edited(rpi: str) -> bool:
    """Whether the option is a whole entry on lines of its own, and not part of something in braces or an alias."""
    rest = _COMMENT.sub("", _SERIAL.sub("", rpi))
    entries = _COMMENT.sub("", "\n".join(entry[0] for entry in _SERIAL.finditer(rpi)))
    if _has_key("serial", rest) or "*" in rest or "&" in entries:
        return False
    closed = all(part.count("{") == part.count("}") for part in (rest, entries))
    return closed and not (entries and "{" in rest)


def _cloud_config_without_console(name: str, text: str) -> str:
    sections = [section[0] for section in _RPI.finditer(text)]
    if not _has_key("rpi", text) or not _has_key("serial", text):
        return text
    if not sections or not all(map(_can_be_edited, sections)):
        raise InputError(
            f"{name} on the card sets `serial` under `rpi`, in a form that flash cannot change safely. At the first "
            "boot, cloud-init would put a login console on pins 8 and 10, or turn their UART off. Remove `serial` "
            "from the file, or write the card again with Imager's serial option disabled."
        )
    return _RPI.sub(lambda section: _SERIAL.sub(_hardware_only, section[0]), text)


def without_console(name: str, text: str) -> str:
    """One of FILES, with any serial option set to leave the UART on and the console off."""
    if name.endswith(".toml"):
        return _PRESEED_SERIAL.sub(r'\1"hardware"', text)
    return _cloud_config_without_console(name, text)
