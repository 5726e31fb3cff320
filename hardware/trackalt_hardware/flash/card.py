"""Prepare a Raspberry Pi OS boot partition so that the device installs and starts trackalt by itself."""

import re
from dataclasses import dataclass
from pathlib import Path

from trackalt_bridge.errors import InputError
from trackalt_edge.model.file import load_model
from trackalt_hardware import bundle, payload
from trackalt_hardware.deploy import agent_archive
from trackalt_hardware.flash import boot_hook, boot_imager, boot_system, boot_uart
from trackalt_hardware.flash.boot_partition import Change, Partition, apply, open_partition, require_room
from trackalt_hardware.flash.coral_driver import read_driver
from trackalt_hardware.run_settings import RunSettings

_ORIGINAL_SUFFIX = ".before-trackalt"
# One character a byte, so that what we do not edit comes back as it was.
_BOOT_ENCODING = "latin-1"


@dataclass(frozen=True)
class Flashed:
    model_id: str
    python: str
    changes: list[Change]
    dry_run: bool

    def summary(self) -> str:
        lines = [f"Model {self.model_id}, for Python {self.python}."]
        for name, old, new, purpose in self.changes:
            verb = "remove" if new is None else "add" if old is None else "change"
            lines.append(f"  {verb:<6} {name:<28} {len(new or old or b''):>11,} bytes  {purpose}")
        if not self.changes:
            return f"{lines[0]} The target is already prepared, so nothing was changed."
        ready = "Ready. Start the Pi from this card or image, and allow several minutes for its first answer."
        return "\n".join([*lines, "This was a dry run, so nothing was changed." if self.dry_run else ready])


def _payload(
    model: Path, settings: RunSettings, python: str, coral_driver: Path | None
) -> list[tuple[str, bytes | None, str]]:
    driver = read_driver(coral_driver) if coral_driver else None
    options = {
        option: [f"{boot_hook.MOUNT}/{value}" if value in settings.files else value for value in values]
        for option, values in settings.options.items()
    }
    if driver:
        options["--device"] = ["coral"]
    files = [
        (payload.RUNTIME, bundle.runtime_archive(python, bool(driver)).read_bytes(), "trackalt and its libraries"),
        (payload.MODEL, model.read_bytes(), "the model"),
        (payload.SETTINGS, payload.settings_file(options, python), " ".join(payload.arguments_of(options))),
        (payload.DRIVER, driver, "the Coral's driver"),
        (payload.AGENT, agent_archive(), "the installer"),
    ]
    sums = payload.sums_of({name: content for name, content, _ in files if content is not None})
    files.append((payload.SUMS, sums, "checked before installing"))
    return [(f"{boot_hook.PAYLOAD}/{name}", content, purpose) for name, content, purpose in files]


class _Card:
    """A partition as it is now."""

    def __init__(self, partition: Partition) -> None:
        self._partition = partition
        self.names = {name.lower() for name in partition.names()}  # FAT ignores case

    def content(self, name: str) -> bytes | None:
        return self._partition.read(name) if name.lower() in self.names else None

    def text(self, name: str) -> str:
        return (self.content(name) or b"").decode(_BOOT_ENCODING)


def _kernel_arguments(target: Path, cmdline: str) -> list[str]:
    lines = cmdline.strip().splitlines()
    if len(lines) != 1 or "root=" not in cmdline or not cmdline.isascii():
        raise InputError(
            f"cmdline.txt in {target} must be one line of plain ASCII that names root=, with no byte order mark. "
            "Correct it, or write the image again."
        )
    return re.findall(r'(?:"[^"]*"|\S)+', lines[0])


def _boot_files(card: _Card, words: list[str], ports: tuple[str, ...]) -> list[tuple[str, bytes | None, str]]:
    """In an order such that the card boots after any of them."""
    files = [
        (boot_hook.SCRIPT_NAME, boot_hook.SCRIPT, "sets up the install"),
        (boot_hook.PENDING_NAME, boot_hook.PENDING, "goes once the install is done"),
    ]
    for name in boot_imager.FILES if boot_uart.uses_pins(ports) else ():
        # No original is kept, since it would be one more copy of the user's secrets.
        if (text := boot_imager.without_console(name, card.text(name))) != card.text(name):
            files.append((name, text, "Imager's serial option: the UART, with no console"))
    edited = boot_uart.without_console(words, ports)
    purposes = ["no console on the port"] if edited != words else []
    if {"user-data", "meta-data"} <= card.names and card.text("vendor-data").strip() in (
        "",
        boot_hook.VENDOR_DATA.strip(),
    ):
        files.append(("vendor-data", boot_hook.VENDOR_DATA, "has cloud-init run the script"))
    else:
        edited = boot_hook.with_hook(edited)
        purposes.append("runs the script once")
    for name, text, purpose in (
        ("config.txt", boot_uart.config_for(card.text("config.txt"), ports), "the UART on pins 8 and 10"),
        ("cmdline.txt", " ".join(edited) + "\n" if edited != words else card.text("cmdline.txt"), "; ".join(purposes)),
    ):
        if text != card.text(name) and name + _ORIGINAL_SUFFIX not in card.names:
            files.append((name + _ORIGINAL_SUFFIX, card.text(name), "the original"))
        files.append((name, text, purpose))
    return [(name, text.encode(_BOOT_ENCODING), purpose) for name, text, purpose in files]


def flash(
    model: Path,
    target: Path,
    settings: RunSettings,
    python: str | None = None,
    dry_run: bool = False,
    coral_driver: Path | None = None,
) -> Flashed:
    """Prepare an image file or a mounted boot partition. Every check comes before the first change."""
    settings.check()
    loaded = load_model(model)
    settings.require_fit(model, loaded.manifest)
    if coral_driver and not loaded.coral_cnn_lstm:
        raise InputError(f"{model} was not compiled for a Coral. Make it with `trackalt convert --coral`.")
    partition = open_partition(target)
    try:
        card = _Card(partition)
    except OSError as error:
        raise InputError(f"{target} cannot be read: {error}. Write or unpack the image again.") from error
    boot_system.require_64_bit_pi(target, card.names)
    cmdline = card.text("cmdline.txt")
    words = _kernel_arguments(target, cmdline)
    python = python or boot_system.python_version(
        target, card.names, card.text("issue.txt"), cmdline, card.text("config.txt")
    )
    files = _payload(model, settings, python, coral_driver)
    files += [(name, path.read_bytes(), f"a copy of {path.name}") for name, path in settings.files.items()]
    files += _boot_files(card, words, settings.ports)
    changes = [Change(name, old, new, purpose) for name, new, purpose in files if (old := card.content(name)) != new]
    require_room(partition, changes)
    settings.warn()
    if changes and not dry_run:
        try:
            apply(partition, changes)
        except OSError as error:
            raise InputError(
                f"Writing to {target} failed: {error}. Check that it is writable and not locked, and run this again."
            ) from error
    return Flashed(loaded.manifest.model_id, python, changes, dry_run)
