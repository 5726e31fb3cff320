"""A port as a user names it: an address, then its own settings, as in `/dev/ttyUSB0?baud=9600&format=sbs`."""

import dataclasses
import ipaddress
import math
import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, NamedTuple, TypeAlias
from urllib.parse import urlsplit

from trackalt_bridge.errors import InputError

STANDARD_STREAM = "-"
# What a port is for. A `link` is the harness's end of a device's line.
Role: TypeAlias = Literal["in", "out", "truth", "link"]

# The first is the default.
FORMAT_NAMES: dict[Role, tuple[str, ...]] = {
    "in": ("csv", "jsonl", "frames", "asterix"),
    "out": ("csv", "jsonl", "frames", "asterix", "cot", "tracks"),
    "truth": ("csv", "readsb", "sbs", "asterix"),
}
# These outputs give heights above the ellipsoid, and carry no status.
DISPLAY_FORMATS = ("asterix", "cot")
PARITIES = ("none", "even", "odd")
# The geoid is nowhere further than this from the ellipsoid.
MAX_GEOID_M = 110.0

_OF_THE_LINE = ("baud", "parity", "interface")
_SETTINGS: dict[Role, tuple[str, ...]] = {
    "in": ("format", "source", *_OF_THE_LINE),
    "out": ("format", "source", "geoid", "status", *_OF_THE_LINE),
    "truth": ("format", "geoid", *_OF_THE_LINE),
    "link": _OF_THE_LINE,
}
_FORMS = {
    "udp": "Write udp://ADDRESS:PORT, such as udp://127.0.0.1:8600 or udp://239.1.2.3:8600?interface=eth0",
    "tcp": "Write tcp://ADDRESS:PORT, such as tcp://127.0.0.1:30003",
}


class Endpoint(NamedTuple):
    host: ipaddress.IPv4Address | ipaddress.IPv6Address
    port: int


@dataclass(frozen=True)
class PortName:
    """A setting that the name leaves to the command is None."""

    address: str
    format: str | None = None
    baud: int | None = None
    parity: str | None = None
    source: int | None = None  # 256·SAC + SIC
    geoid: float | None = None  # metres to add to a sea-level height to get an ellipsoidal one
    interface: str | None = None
    status: float | None = None  # the least time between status records; infinite for none

    @classmethod
    def parse(cls, text: str, role: Role, default_format: str | None = None) -> "PortName":
        """`default_format` is the command's, which a name with no format of its own takes."""
        address, _, query = text.partition("?")
        settings: dict[str, Any] = {}
        for setting in filter(None, re.split("[&?]", query)):
            key, _, value = setting.partition("=")
            if key not in _SETTINGS[role]:
                raise InputError(f"{text}: this port has no setting `{key}`. It takes {', '.join(_SETTINGS[role])}.")
            if key in settings:
                raise InputError(f"{text} gives `{key}` twice. Give it once.")
            try:
                settings[key] = _one_of(FORMAT_NAMES[role], value) if key == "format" else _READERS[key](value)
            except ValueError as cure:
                raise InputError(f"{text}: `{key}` cannot be `{value}`. {cure}") from None
        name = cls(address, **{"format": default_format, **settings})
        name._require_sense(text, role)
        return name

    @property
    def kind(self) -> str:
        """One of standard, serial, udp and tcp."""
        scheme = self.address[:4].lower()
        if scheme in ("udp:", "tcp:"):
            return scheme[:3]
        return "standard" if self.address == STANDARD_STREAM else "serial"

    @property
    def endpoint(self) -> Endpoint:
        """Of UDP or TCP. Host names are not looked up: a device may start before any name server does, or have none."""
        name, form = self.address, _FORMS[self.kind]
        try:
            parts = urlsplit(name)
            host = ipaddress.ip_address("127.0.0.1" if parts.hostname == "localhost" else parts.hostname or "")
        except ValueError:
            raise InputError(f"{name} has no numeric IP address. {form}.") from None
        try:
            port = parts.port or 0
        except ValueError:
            port = 0
        if not port:
            raise InputError(f"{name} has no port number from 1 to 65535. {form}.")
        if parts.path.strip("/") or parts.fragment:
            raise InputError(f"{name} has more after its port number than ?SETTING=VALUE. {form}.")
        return Endpoint(host, port)

    def is_same_line(self, other: "PortName") -> bool:
        """Whether both lead to one serial device or one TCP peer, which is then opened once for both directions."""
        if self.kind == other.kind == "tcp":
            return self.endpoint == other.endpoint
        return self.kind == other.kind == "serial" and Path(self.address).resolve() == Path(other.address).resolve()

    def sharing(self, other: "PortName") -> "PortName":
        """With the line's settings that only the other name of the same line gives."""
        return dataclasses.replace(self, baud=self.baud or other.baud, parity=self.parity or other.parity)

    def _require_sense(self, text: str, role: Role) -> None:
        if not self.address or (self.kind == "serial" and "://" in self.address):
            raise InputError(
                f"{text} is not a port. Give a serial device, udp://ADDRESS:PORT, tcp://ADDRESS:PORT or `-`."
            )
        if self.kind == "tcp" and role == "link":
            raise InputError(f"{text} is not a port for the harness. Give a serial device or udp://ADDRESS:PORT.")
        if self.kind != "serial" and (key := "baud" if self.baud else self.parity and "parity"):
            raise InputError(f"{text} is not a serial line, so it has no `{key}`. Leave that out.")
        if self.source is not None and self.format != "asterix":
            raise InputError(f"{text}: only ASTERIX has a `source`. Add format=asterix, or leave it out.")
        if role == "out":
            self._require_sense_as_output(text)
        host = self.endpoint.host if self.kind in _FORMS else None
        if self.kind == "tcp" and host and (host.is_multicast or host.is_unspecified):
            raise InputError(
                f"{text} names no machine. trackalt connects and does not listen: give the server's address."
            )
        if host and host.is_multicast and host.version == 6:
            raise InputError(f"{text} is an IPv6 group, and only IPv4 groups are supported. {_FORMS['udp']}.")
        if self.interface and not (host and host.is_multicast):
            raise InputError(f"{text} is not a multicast group, so it has no `interface` to choose. Leave that out.")

    def _require_sense_as_output(self, text: str) -> None:
        for_displays = self.format in DISPLAY_FORMATS
        if self.format == "asterix" and not self.source:
            raise InputError(
                f"{text}: our CAT062 needs a SAC/SIC of its own, not 0/0 or the tracker's, as in &source=25/200."
            )
        if self.geoid is not None and not for_displays:
            raise InputError(f"{text}: only asterix and cot take a `geoid`. The others keep the model's datum.")
        if for_displays and self.status not in (None, math.inf):
            raise InputError(f"{text}: {self.format} carries no status. Leave `status` out.")


def listening_endpoint(text: str) -> Endpoint:
    """ADDRESS:PORT, for a server."""
    try:
        return PortName(f"tcp://{text.removeprefix('http://')}").endpoint
    except InputError:
        raise InputError(
            f"{text} is not an address to serve at. Give 127.0.0.1:9762 for this machine, or 0.0.0.0:9762 for all."
        ) from None


def source_number(text: str) -> int:
    if (pair := re.fullmatch(r"(\d{1,3}) ?/ ?(\d{1,3})", text.strip())) and max(map(int, pair.groups())) < 256:
        return 256 * int(pair[1]) + int(pair[2])
    if re.fullmatch(r"\d{1,5}", text.strip()) and int(text) < 2**16:
        return int(text)
    raise ValueError("Give SAC/SIC in decimal, such as 25/100, or 256·SAC + SIC.")


def _one_of(choices: tuple[str, ...], text: str) -> str:
    if text.lower() not in choices:
        raise ValueError(f"Give one of {', '.join(choices)}.")
    return text.lower()


def _baud(text: str) -> int:
    if not re.fullmatch(r"[1-9]\d{0,8}", text):
        raise ValueError("Give bits per second, such as 115200.")
    return int(text)


def _geoid_m(text: str) -> float:
    if not re.fullmatch(r"[-+]?(\d+\.?\d*|\.\d+)", text) or abs(float(text)) > MAX_GEOID_M:
        raise ValueError(f"Give the height of sea level over the ellipsoid in metres, within ±{MAX_GEOID_M:g}.")
    return float(text)


def _status_s(text: str) -> float:
    if not re.fullmatch(r"off|[1-9]\d{0,8}", text.lower()):
        raise ValueError("Give off, or the seconds between status records, such as 60.")
    return math.inf if text.lower() == "off" else float(text)


def _interface(text: str) -> str:
    if not text:
        raise ValueError("Name one, as in interface=eth0.")
    return text


_READERS: dict[str, Callable[[str], Any]] = {
    "baud": _baud,
    "parity": lambda text: _one_of(PARITIES, text),
    "source": source_number,
    "geoid": _geoid_m,
    "interface": _interface,
    "status": _status_s,
}
