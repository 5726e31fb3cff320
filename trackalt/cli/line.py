"""Commands that use a port."""

import dataclasses
import gc
import os
from pathlib import Path
from typing import Any

import click

from trackalt.cli.command import INPUT, OUTPUT, Command
from trackalt.cli.options import FOLDER, PORT, RunOption, feed_options, in_option, line_options
from trackalt_bridge.feed import Feed
from trackalt_bridge.ports.names import PortName
from trackalt_hardware import payload


class _Run(Command):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        held = [
            option.opts[-1]
            for option in self.params
            if option.type in (PORT, FOLDER, OUTPUT) or (isinstance(option, RunOption) and option.held)
        ]
        return super().parse_args(ctx, payload.unless_self_test(args, held))


# `flash` and `deploy` take their options from here, and hand the device `str` of each value. See `RunOption`.
@click.command(cls=_Run)
@click.argument("model", type=INPUT)
@in_option
@click.option(
    "--out",
    "out_name",
    type=PORT,
    default="-",
    metavar="PORT",
    help="Where answers go. A serial device or TCP peer may be the same as --in.",
)
@click.option(
    "--truth",
    "truth_name",
    type=PORT,
    metavar="PORT",
    help="Live truth to check and adapt by, such as 'tcp://127.0.0.1:30047?format=readsb'.",
)
@line_options
@feed_options
@click.option("--record", "record_folder", type=FOLDER, metavar="DIR", help="Also keep the feeds in this folder.")
@click.option(
    "--record-mb", type=click.IntRange(min=1), default=1000, metavar="MB", help="Past this, the oldest recordings go."
)
@click.option(
    "--state",
    "state_folder",
    cls=RunOption,
    local=True,
    type=FOLDER,
    metavar="DIR",
    help="Save the live calibration here, and resume it.",
)
@click.option(
    "--wait", cls=RunOption, local=True, is_flag=True, help="Wait for a serial port that cannot be opened at the start."
)
@click.option("--monitor", cls=RunOption, local=True, is_flag=True, help="Show a live view on standard error.")
@click.option(
    "--device",
    cls=RunOption,
    local=True,
    held=True,
    type=click.Choice(["cpu", "coral"]),
    default="cpu",
    help="What runs the networks.",
)
@click.option(
    "--interpreter",
    cls=RunOption,
    local=True,
    type=click.Choice(["litert", "tflite"]),
    help="By default litert, or tflite for a Coral.",
)
def run(
    model: Path,
    in_name: str,
    out_name: str,
    truth_name: str | None,
    format_name: str,
    feed: Feed,
    record_folder: Path | None,
    record_mb: int,
    state_folder: Path | None,
    wait: bool,
    monitor: bool,
    device: str,
    interpreter: str | None,
    **settings: Any,
) -> None:
    """Answer track updates as they arrive on a port.

    Runs until the input ends, Ctrl-C or SIGTERM. Lines that start with # report its status.
    """
    gc.disable()  # starting makes many objects and little garbage; `serve` turns it on again
    os.environ.setdefault("NUMPY_MADVISE_HUGEPAGE", "0")  # or the track table would grow 2 MB at a time
    from contextlib import closing, nullcontext

    from trackalt_bridge.ports.opening import open_port, open_ports, require_own_port
    from trackalt_bridge.ports.serial import LineSettings
    from trackalt_bridge.recording.file import Extras
    from trackalt_bridge.recording.recorder import FolderRecorder
    from trackalt_edge.service.monitor import Monitor, can_show
    from trackalt_edge.service.stopping import StopRequest

    tracks_at, answers_at = PortName.parse(in_name, "in", format_name), PortName.parse(out_name, "out")
    format_name = tracks_at.format or format_name
    if tracks_at.source is not None:
        feed = dataclasses.replace(feed, source=tracks_at.source)
    truth_at, line = (
        None if truth_name is None else PortName.parse(truth_name, "truth", "csv"),
        LineSettings(**settings),
    )
    if truth_at:
        require_own_port(truth_at, tracks_at, answers_at)
    with (
        StopRequest() as stop,
        open_ports(tracks_at, answers_at, line, lasting=True, wait=wait) as (source, sink),
        open_port(truth_at, line, lasting=True, wait=True) if truth_at else nullcontext() as receiver,
    ):
        monitor = monitor and can_show(sink)
        # These take a second to load, which a wrong port should not have to wait for.
        from trackalt_bridge.wire.formats import FORMATS
        from trackalt_edge.engine import Engine
        from trackalt_edge.inference.interpreters import Runtime
        from trackalt_edge.model.file import load_model
        from trackalt_edge.service.inlet import Inlet
        from trackalt_edge.service.loop import Service
        from trackalt_edge.service.outlet import Outlet
        from trackalt_edge.service.truth_inlet import TruthInlet

        engine, wire = Engine(load_model(model), Runtime(interpreter, coral=device == "coral")), FORMATS[format_name]
        cap_bytes, extras = record_mb * 10**6, Extras.of(tracks_at, truth_at)
        recording = closing(FolderRecorder(record_folder, format_name, cap_bytes, extras)) if record_folder else None
        with recording or nullcontext() as recorder:
            truth = TruthInlet(receiver, truth_at, engine, recorder) if receiver and truth_at else None
            inlet = Inlet(source, wire, engine.model.manifest.training.feed(feed), recorder)
            # If either end is a file or a pipe nothing is dropped: reading waits for the output instead.
            outlet = Outlet(
                sink, FORMATS[answers_at.format or format_name].answers, may_drop=not (source.patient or sink.patient)
            )
            service = Service(engine, inlet, outlet, truth, state_folder)
            with closing(Monitor(service.title)) if monitor else nullcontext() as view:
                service.serve(stop, view)


COMMANDS: list[click.Command] = [run]
