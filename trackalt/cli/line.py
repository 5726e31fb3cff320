"""Commands that use a port."""

import dataclasses
import gc
import os
import sys
from pathlib import Path
from typing import Any

import click

from trackalt.cli.command import INPUT, OUTPUT, Command
from trackalt.cli.options import FOLDER, PORT, RunOption, feed_options, in_option, line_options
from trackalt_bridge.feed import Feed
from trackalt_bridge.ports.names import PortName, listening_endpoint
from trackalt_hardware import payload


class _Run(Command):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        held = [
            option.opts[-1]
            for option in self.params
            if option.type in (PORT, FOLDER, OUTPUT) or (isinstance(option, RunOption) and option.held)
        ]
        return super().parse_args(ctx, payload.unless_self_test(args, held))


def _checked_endpoint(_context: click.Context, _option: click.Parameter, text: str | None) -> str | None:
    if text is not None:
        listening_endpoint(text)
    return text


# `flash` and `deploy` take their options from here, and hand the device `str` of each value. See `RunOption`.
@click.command(cls=_Run)
@click.argument("model", type=INPUT)
@in_option
@click.option(
    "--out",
    "out_names",
    type=PORT,
    multiple=True,
    default=["-"],
    metavar="PORT",
    help="Where answers go, each in its ?format=. May be repeated. It may be the serial or TCP port of --in.",
)
@click.option(
    "--truth",
    "truth_name",
    type=PORT,
    metavar="PORT",
    help="Live truth to check and adapt by, such as 'tcp://127.0.0.1:30047?format=readsb'.",
)
@click.option(
    "--metrics",
    cls=RunOption,
    held=True,
    callback=_checked_endpoint,
    metavar="ADDRESS:PORT",
    help="Serve /metrics for Prometheus, and /status, to anyone who can reach this address.",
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
    out_names: tuple[str, ...],
    truth_name: str | None,
    metrics: str | None,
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
    sys.modules.setdefault("scipy", None)  # type: ignore[arg-type]  # or Numba would load 20 MB of it, in vain
    from contextlib import ExitStack, closing

    from trackalt_bridge.ports.opening import open_all, open_port, require_own_port
    from trackalt_bridge.ports.serial import LineSettings
    from trackalt_bridge.recording.file import Extras
    from trackalt_bridge.recording.recorder import FolderRecorder
    from trackalt_edge.service.monitor import Monitor, can_show
    from trackalt_edge.service.stopping import StopRequest

    tracks_at, line = PortName.parse(in_name, "in", format_name), LineSettings(**settings)
    answers_at = [PortName.parse(name, "out") for name in out_names]
    truth_at = None if truth_name is None else PortName.parse(truth_name, "truth", "csv")
    format_name = tracks_at.format or format_name
    if tracks_at.source is not None:
        feed = dataclasses.replace(feed, source=tracks_at.source)
    if truth_at:
        require_own_port(truth_at, tracks_at, *answers_at)
    with StopRequest() as stop, ExitStack() as stack:
        source, sinks = stack.enter_context(open_all(tracks_at, answers_at, line, lasting=True, wait=wait))
        receiver = truth_at and stack.enter_context(open_port(truth_at, line, lasting=True, wait=True))
        monitor = monitor and all(map(can_show, sinks))
        # These take a second to load, which a wrong port should not have to wait for.
        from trackalt_bridge.wire.formats import FORMATS
        from trackalt_bridge.wire.outputs import feed_for, output_for
        from trackalt_edge.engine import Engine
        from trackalt_edge.inference.interpreters import Runtime
        from trackalt_edge.model.file import load_model
        from trackalt_edge.service.inlet import Inlet
        from trackalt_edge.service.lean_start import load_lean
        from trackalt_edge.service.loop import Service
        from trackalt_edge.service.outlet import Outlet, Patience
        from trackalt_edge.service.truth_inlet import TruthInlet

        loaded, server, recorder = load_model(model), None, None
        feed = feed_for(answers_at, loaded.manifest.training.feed(feed))
        outputs = [output_for(name, feed, loaded.manifest.datum, format_name) for name in answers_at]
        if metrics:
            from trackalt_edge.service.web import StatusServer

            server = StatusServer(listening_endpoint(metrics))
        if record_folder:
            recorder = FolderRecorder(record_folder, format_name, record_mb * 10**6, Extras.of(tracks_at, truth_at))
            stack.callback(recorder.close)

        def load() -> tuple[Engine, Inlet, list[Outlet], TruthInlet | None]:
            engine = Engine(loaded, Runtime(interpreter, coral=device == "coral"))
            inlet = Inlet(source, FORMATS[format_name], feed, recorder)
            outlets = [
                Outlet(sink, output, Patience.between(source, sink, len(sinks)), name.status)
                for name, sink, output in zip(answers_at, sinks, outputs, strict=True)
            ]
            truth = TruthInlet(receiver, truth_at, engine, recorder) if receiver and truth_at else None
            return engine, inlet, outlets, truth

        service = Service(*load_lean(load), state_folder)
        service.serve(stop, stack.enter_context(closing(Monitor(service.title))) if monitor else None, server)


COMMANDS: list[click.Command] = [run]
