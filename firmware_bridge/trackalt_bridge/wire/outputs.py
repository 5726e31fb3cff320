"""The table of what an output may carry, for a port or a file alike."""

import functools
import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace

from trackalt_bridge.datums import to_ellipsoid_m
from trackalt_bridge.feed import PRESSURE, Feed
from trackalt_bridge.originals import Originals
from trackalt_bridge.ports.framing import Framing, Terminated
from trackalt_bridge.ports.names import PortName
from trackalt_bridge.records import Answers, Updates
from trackalt_bridge.wire import cot, jsonl
from trackalt_bridge.wire.csv.encoder import ANSWER_HEADER
from trackalt_bridge.wire.formats import FORMATS


@dataclass(frozen=True)
class Output:
    """`encode` gives one record for each update, and raises InputError for any that it must not send."""

    encode: Callable[[Updates, Answers], bytes]
    framing: Framing
    encode_status: Callable[[bytes], bytes] | None = None
    status_every_s: float = math.inf  # unless its port says otherwise; infinite for never
    header: bytes = b""  # of a file


def _answers(name: str, port: PortName, feed: Feed, datum: str) -> Output:
    wire = FORMATS[name].answers
    header = ANSWER_HEADER * (name == "csv")
    return Output(lambda _, answers: wire.encode(answers), Terminated(wire.terminator), wire.encode_status, 0.0, header)


def _tracks(port: PortName, feed: Feed, datum: str) -> Output:
    return Output(jsonl.encode_tracks, Terminated(b"\n"), jsonl.encode_status)


def _cot(port: PortName, feed: Feed, datum: str) -> Output:
    return Output(
        functools.partial(cot.encode_events, to_ellipsoid_m(datum, port.geoid)), Terminated(b"\n", alone=True)
    )


def _cat062(port: PortName, feed: Feed, datum: str) -> Output:
    from trackalt_bridge.wire.asterix.answers import Blocks, Cat062Writer, passes_for_tracker

    if (source := port.source or 0) == feed.source:
        raise passes_for_tracker(source)
    lift_m = to_ellipsoid_m(datum, port.geoid)
    return Output(Cat062Writer(source, lift_m, feed.altitude == PRESSURE, feed.originals), Blocks())


OUTPUTS: dict[str, Callable[[PortName, Feed, str], Output]] = {
    **{name: functools.partial(_answers, name) for name in ("csv", "jsonl", "frames")},
    "tracks": _tracks,
    "cot": _cot,
    "asterix": _cat062,
}


def feed_for(ports: Iterable[PortName], feed: Feed) -> Feed:
    """One that keeps its CAT062 records, if an output passes them on."""
    return replace(feed, originals=Originals()) if any(port.format == "asterix" for port in ports) else feed


def output_for(port: PortName, feed: Feed, datum: str, input_format: str = "csv") -> Output:
    """With no format of its own, a port answers in that of the input, and ASTERIX in CSV. `datum` is the model's."""
    return OUTPUTS[port.format or ("csv" if input_format == "asterix" else input_format)](port, feed, datum)
