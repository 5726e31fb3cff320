"""The options with which a device calls `trackalt run`, and which of them can work there."""

import logging
import re
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath

from trackalt_bridge.datums import to_ellipsoid_m
from trackalt_bridge.errors import InputError
from trackalt_bridge.feed import PRESSURE
from trackalt_bridge.ports.names import DISPLAY_FORMATS, PortName, Role
from trackalt_bridge.ports.opening import require_compatible, require_distinct, require_own_port
from trackalt_bridge.ports.serial import LineSettings
from trackalt_edge.model.manifest import Manifest
from trackalt_hardware.payload import STATE_FOLDER, Options

log = logging.getLogger("trackalt")

FULL_UART, MINI_UART = "/dev/ttyAMA0", "/dev/ttyS0"
_PORTS = f"Give {FULL_UART} (the Pi's pins 8 and 10), /dev/serial/by-id/NAME, udp://ADDRESS:PORT or tcp://ADDRESS:PORT."
_ROLES: dict[str, Role] = {"--in": "in", "--out": "out", "--truth": "truth"}


@dataclass(frozen=True)
class RunSettings:
    """Options of `run`, and the files that they name, each under the name that its copy has on the device."""

    options: Options = field(default_factory=dict)
    files: dict[str, Path] = field(default_factory=dict)
    port_options: tuple[str, ...] = ("--in", "--out")

    @property
    def ports(self) -> tuple[str, ...]:
        """Their addresses, without their settings."""
        return tuple(text.partition("?")[0] for option in self.port_options for text in self.options.get(option, ()))

    def _names(self, option: str) -> list[PortName]:
        default_format = self._value("--format") if option == "--in" else None
        return [PortName.parse(text, _ROLES[option], default_format) for text in self.options.get(option, ())]

    def _value(self, option: str) -> str:
        return self.options.get(option, [""])[-1]

    def check(self) -> None:
        """Refuse what cannot work on a Pi. The service would wait for such a port for ever, and seem healthy."""
        for port in self.ports:
            _check_port(port)
        sources, sinks, truths = map(self._names, _ROLES)
        for name in (*sources, *sinks, *truths):
            if name.address == MINI_UART and (name.parity or self._value("--parity")) not in ("", "none"):
                raise InputError(f"{MINI_UART} is the mini UART, which has no parity bit. Give {FULL_UART}.")
        baud, out_baud = self._value("--baud"), self._value("--out-baud")
        line = LineSettings(int(baud or LineSettings.baud), out_baud=int(out_baud) if out_baud else None)
        require_distinct(sinks)
        for source in sources:
            for sink in sinks:
                require_compatible(source, sink, line)
            for truth in truths:
                require_own_port(truth, source, *sinks)

    def require_fit(self, model: Path, manifest: Manifest) -> None:
        """Refuse an output that the model's datum cannot serve, and a model of pressure altitude with no receiver."""
        for sink in self._names("--out"):
            if sink.format in DISPLAY_FORMATS:
                to_ellipsoid_m(manifest.datum, sink.geoid)
        if manifest.training.altitude == PRESSURE and not self.options.get("--truth"):
            raise InputError(
                f"{model} is a model of pressure altitude, which corrects nothing without live truth. Give the port of "
                "the device's receiver with --truth, such as 'tcp://127.0.0.1:30047?format=readsb'."
            )

    def warn(self) -> None:
        for port in dict.fromkeys(self.ports):
            if port == MINI_UART:
                log.warning("%s is the mini UART: it loses bytes, and a Pi 5 has none. Prefer /dev/ttyAMA0.", port)
            elif re.fullmatch(r"/dev/ttyAMA[1-5]", port):
                log.warning("%s needs its overlay in config.txt: see overlays/README on the card.", port)
            elif re.fullmatch(r"/dev/tty(USB|ACM)\d+", port):
                log.warning("%s can change number when it is plugged in again. Prefer /dev/serial/by-id/NAME.", port)
        if date := self._value("--date"):
            log.warning("Every start of the service will take its first record to be from %s.", date)


def _check_port(port: str) -> None:
    kind = PortName(port).kind
    if kind == "standard":
        raise InputError(f"A service has no standard input or output, so `-` is not a port. {_PORTS}")
    if not port.isprintable() or port != port.strip():
        raise InputError(f"The port {port!r} has a control character or an outer space. Type it again.")
    if kind == "serial" and (not re.fullmatch(r"/dev(/[^/.][^/]*)+", port) or port.startswith("/dev/cu.")):
        raise InputError(f"{port} is not a port on a Raspberry Pi. {_PORTS}")
    if port in ("/dev/serial0", "/dev/serial1"):
        raise InputError(f"{port} is a different UART from one Pi to another. {_PORTS}")


def writable_path(path: Path) -> str:
    """The path on a device, where the service may write only in its state folder. A relative one starts there."""
    state = PurePosixPath("/", STATE_FOLDER)
    placed = state / path.as_posix()
    if ".." in placed.parts or not placed.is_relative_to(state):
        raise InputError(
            f"The service on a device cannot write to {path}. Give a path in {state}, such as {state}/feed."
        )
    return str(placed)
