"""Commands that reach a device over ssh."""

import functools
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from trackalt.cli.command import INPUT, PATH, command, show
from trackalt.cli.device_settings import OPTIONS, given_settings, run_options
from trackalt.cli.options import FOLDER, json_option

if TYPE_CHECKING:
    from trackalt_hardware.deploy import Device


def device_options(function: Callable[..., None]) -> Callable[..., None]:
    """Adds HOST and --ssh-config, and passes them to the command as `device`."""

    @click.argument("host")
    @click.option("--ssh-config", type=PATH, metavar="FILE", help="Use this in place of ~/.ssh/config.")
    @functools.wraps(function)
    def with_device(host: str, ssh_config: Path | None, **others: Any) -> None:
        from trackalt_hardware.deploy import Device, DeviceRefused

        try:
            function(device=Device(host, ssh_config), **others)
        except DeviceRefused as refusal:
            raise SystemExit(refusal.exit_status) from None

    return with_device


@command(params=run_options(show_default=False))
@click.argument("model", type=INPUT)
@device_options
@click.option("--code", is_flag=True, help="Also send this trackalt and its dependencies.")
@click.option(
    "--without",
    type=click.Choice([option.opts[-1].lstrip("-") for option in OPTIONS if option.opts[-1] not in ("--in", "--out")]),
    multiple=True,
    metavar="OPTION",
    help="Take an option from the device, as in --without record. May be repeated.",
)
def deploy(model: Path, device: "Device", code: bool, without: tuple[str, ...], **run_values: Any) -> None:
    """Put a model on a flashed device, over ssh.

    The device runs the model's self-test, switches, and goes back if the service does not come up healthy.
    An option of `run` replaces that option on the device, which keeps its others.
    Exits with status 1 if the device keeps what it had.
    """
    show(device.deploy(model, code, given_settings(run_values), tuple(f"--{name}" for name in without)).summary())


@command()
@device_options
def rollback(device: "Device") -> None:
    """Return a device to its previous release. A second rollback undoes the first."""
    show(device.rollback().summary())


@command()
@device_options
@json_option
def status(device: "Device", as_json: bool) -> None:
    """Show a device's release, model, service and latest status line.

    Exits with status 1 if the service is not running.
    """
    import msgspec

    found = device.status()
    show(msgspec.json.encode(found) if as_json else found.summary())
    if not found.running:
        raise SystemExit(1)


@command()
@device_options
@click.option("-o", "--output", "folder", type=FOLDER, required=True, metavar="DIR", help="The folder to add them to.")
def fetch(device: "Device", folder: Path) -> None:
    """Copy a device's recordings to this computer, over ssh.

    Takes only what is new or has grown, and deletes nothing at either end. `train` reads the folder.
    """
    from trackalt_hardware.fetch import fetch as fetch_recordings

    show(fetch_recordings(device, folder).summary())


COMMANDS: list[click.Command] = [deploy, rollback, status, fetch]
