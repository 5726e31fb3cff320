"""Put a UART on pins 8 and 10 in config.txt, and take the console off it in cmdline.txt."""

import re
from collections.abc import Collection

from trackalt_hardware.run_settings import FULL_UART, MINI_UART

_BEGIN, _END = "# trackalt: the UART on pins 8 and 10", "# trackalt: end"
_BLOCK = re.compile(rf"^{_BEGIN}\r?$.*?^{_END}\r?$\n?", re.MULTILINE | re.DOTALL)
# On these, Bluetooth has the full UART and the pins have the mini UART, until disable-bt swaps them.
_BLUETOOTH_MODELS = ("pi3", "pi4", "pi02")
# Depending on the model and the overlays, any of these can be the UART on the pins.
_PIN_UART_NAMES = {"serial0", "serial1", "ttyAMA0", "ttyS0"}


def uses_pins(ports: Collection[str]) -> bool:
    return FULL_UART in ports or MINI_UART in ports


def config_for(config: str, ports: Collection[str]) -> str:
    """config.txt with one block of ours at its end, or with none if no port is on the pins."""
    config = _BLOCK.sub("", config)
    if not uses_pins(ports):
        return config
    settings = ["enable_uart=1", *(["dtoverlay=disable-bt"] if FULL_UART in ports else [])]
    # The first [all] lifts whatever filter the file ended under.
    lines = [_BEGIN, "[all]"]
    for model in _BLUETOOTH_MODELS:
        lines += [f"[{model}]", *settings]
    lines += ["[pi5]", "dtparam=uart0=on", "[all]", _END, ""]
    return config + ("\n" if config and not config.endswith("\n") else "") + "\n".join(lines)


def without_console(words: list[str], ports: Collection[str]) -> list[str]:
    """The kernel's arguments with no console on these ports. systemd starts a login only where there is one."""
    taken = {port.removeprefix("/dev/") for port in ports}
    if taken & _PIN_UART_NAMES:
        taken |= _PIN_UART_NAMES
    kept = [
        word
        for word in words
        if not ((match := re.match(r"(?:console|kgdboc)=(?:/dev/)?([^,]+)", word)) and match[1] in taken)
    ]
    if taken & _PIN_UART_NAMES and not any(word.startswith("console=") for word in kept):
        kept.insert(0, "console=tty1")  # with none named, the kernel takes the device tree's, which is a UART
    return kept
