"""What trackalt is timed against, each as a process that answers CSV on a port. Their numbers mean nothing.

Usage: python -m benchmarks.speed.peers usual|tuned|floor IN OUT MODEL GRAPHS [RUNTIME for each batch size]...
"""

import select
import sys
from collections import defaultdict, deque
from collections.abc import Callable
from pathlib import Path

import numpy as np
import serial
from ai_edge_litert.interpreter import Interpreter

from benchmarks.speed.runtimes import FILES, INPUTS, SIZES, WINDOW, open_network
from trackalt_bridge.feed import PLAIN_FEED
from trackalt_bridge.ports.framing import Terminated
from trackalt_bridge.ports.opening import open_ports
from trackalt_bridge.ports.outbox import Outbox
from trackalt_bridge.ports.port import Port
from trackalt_bridge.ports.serial import LineSettings
from trackalt_bridge.records import (
    ANSWER,
    ANSWER_NUMBERS,
    TRACK_ID_BYTES,
    UPDATE,
    Answers,
    Updates,
    blank_updates,
    track_ids,
)
from trackalt_bridge.wire.formats import CSV
from trackalt_bridge.wire.protocol import Reset
from trackalt_edge.inference.interpreters import CPU
from trackalt_edge.model.file import load_model

READY = b'#{"model_id":"peer","unreadable":0,"dropped":0}\n'
# The parser hands over no more than this at once.
MOST_UPDATES = 4096
# Updates and answers both start with the id and the time.
START = np.dtype(f"V{TRACK_ID_BYTES + 8}")
# The 24 features are an update's twelve numbers and how each changed since the track's last. None could cost less.
NUMBERS = INPUTS // 2
GAINS = np.array([0, 1, 1, 0.01, 0.4, 0.4, 5, 0.3, 10, 2, 0.01, 0, 10, 2e3, 2e3, 0.3, 4, 4, 10, 1, 10, 4, 0.1, 10])


def _numbers(records: np.ndarray, count: int) -> np.ndarray:
    """`time` and the numbers that follow it, as a matrix that shares the records' memory."""
    offset = records.dtype.fields["time"][1]  # type: ignore[index]
    return np.ndarray((len(records), count), np.float64, records, offset, (records.itemsize, 8))


def _steps(numbers: np.ndarray, before: np.ndarray) -> np.ndarray:
    features = np.concatenate((numbers, numbers - before), axis=-1) * GAINS
    return np.fmin(np.fmax(features, -128), 127).astype(np.int8)  # unlike clip, these leave no NaN


class Floor:
    """Hands back each update's id and time, among numbers that never change."""

    def __init__(self) -> None:
        self.answers = np.zeros(MOST_UPDATES, ANSWER)
        self.figures = _numbers(self.answers, 1 + len(ANSWER_NUMBERS))[:, 1:]
        self.figures[:] = -41.3, 11597.9, 96.0, 52.7, 48.1
        self._starts = np.ndarray(MOST_UPDATES, START, self.answers, 0, ANSWER.itemsize)

    def answer(self, updates: Updates) -> Answers:
        count = len(updates)
        self._starts[:count] = np.ndarray(count, START, updates, 0, UPDATE.itemsize)
        return self.answers[:count]


def usual(port_name: str, model: Path, graphs: Path) -> None:
    """As the tutorials teach."""
    network = Interpreter(str(graphs / FILES["LiteRT int8"]), num_threads=1)
    svm = Interpreter(model_content=load_model(model).svm, num_threads=1)
    svm_in = svm.get_input_details()[0]
    svm.resize_tensor_input(svm_in["index"], [1, 1, 1, svm_in["shape"][-1]])
    network.allocate_tensors()
    svm.allocate_tensors()
    network_in, network_out = network.get_input_details()[0], network.get_output_details()[0]
    svm_out = svm.get_output_details()[0]
    windows: dict[str, deque[np.ndarray]] = defaultdict(lambda: deque([np.zeros(INPUTS, np.int8)] * WINDOW, WINDOW))
    latest: dict[str, np.ndarray] = {}
    port = serial.Serial(port_name, 115200)
    port.write(READY)
    while True:
        line = port.readline().decode().strip()
        if not line[:1].isdigit():
            continue
        time, track, *others = line.split(",")
        numbers = np.array([float(text or "nan") for text in (time, *others)])
        step = _steps(numbers, latest.get(track, numbers))
        latest[track] = numbers
        windows[track].append(step)
        network.set_tensor(network_in["index"], np.array(windows[track])[None, None])
        network.invoke()
        correction_m = 100 * network.get_tensor(network_out["index"]).item(0)
        svm.set_tensor(svm_in["index"], step[None, None, None, : svm_in["shape"][-1]])
        svm.invoke()
        error_m = svm.get_tensor(svm_out["index"]).item(0) + 128.0
        figures = correction_m, numbers[3] + correction_m, error_m, error_m, error_m
        port.write(f"{time},{track},{','.join(f'{figure:.1f}' for figure in figures)},ok\n".encode())


class Tuned(Floor):
    """Batched calls on interpreters that are kept ready. It never forgets a track, which only spares it work."""

    def __init__(self, model: Path, graphs: Path, runtimes: list[str]) -> None:
        super().__init__()
        networks = {size: open_network(graphs, name, size) for size, name in zip(SIZES, runtimes, strict=True)}
        # A batch that is mostly padding costs more than two smaller calls.
        fitting = (max(size for size in SIZES if size <= 1.25 * rows) for rows in range(1, SIZES[-1] + 1))
        self._networks = [(size, networks[size]) for size in (1, *fitting)]
        self._svms = CPU.batches_by_rows(load_model(model).svm, [])
        # As bytes, a track's history moves on faster than by any indexing of arrays, repeats within a batch included.
        self._latest: dict[bytes, bytes] = defaultdict(lambda: bytes(8 * NUMBERS))
        self._windows: dict[bytes, bytes] = defaultdict(lambda: bytes(WINDOW * INPUTS))

    def answer(self, updates: Updates) -> Answers:
        count, tracks, numbers = len(updates), track_ids(updates).tolist(), _numbers(updates, NUMBERS)
        latest, windows, befores, moved = self._latest, self._windows, [], []
        for track, row in zip(tracks, numbers.view(f"V{8 * NUMBERS}")[:, 0].tolist(), strict=True):
            befores.append(latest[track])
            latest[track] = row
        steps = _steps(numbers, np.ndarray(numbers.shape, np.float64, b"".join(befores)))
        for track, row in zip(tracks, steps.view(f"V{INPUTS}")[:, 0].tolist(), strict=True):
            windows[track] = window = windows[track][INPUTS:] + row
            moved.append(window)
        batch = np.ndarray((count, WINDOW, INPUTS), np.int8, b"".join(moved))

        figures, at = self.figures[:count], 0
        while at < count:
            size, network = self._networks[min(count - at, SIZES[-1])]
            figures[at : at + size, 0] = 100 * network(batch[at : at + size])[:, 0]
            at += size
        most = len(self._svms) - 1
        for at in range(0, count, most):
            part = steps[at : at + most]
            invoke, (taken,), (given,) = self._svms[len(part)]
            taken[: len(part)] = part[:, : taken.shape[1]]
            invoke()
            figures[at : at + most, 2:] = given[: len(part)] + 128.0
        np.add(updates["alt_m"], figures[:, 0], out=figures[:, 1])
        return super().answer(updates)


def serve(source: Port, sink: Port, answer: Callable[[Updates], Answers]) -> None:
    """Bulk reads, with trackalt's ports, parser, writer and queue."""
    decoder, outbox = CSV.decoder(PLAIN_FEED), Outbox(sink, Terminated(CSV.terminator), may_drop=False)
    list(decoder.feed(b"1,1,1,1,1\n"))
    CSV.answers.encode(answer(blank_updates(1)))
    outbox.send(READY, 1, are_answers=False)
    reading, writing = [source.fileno()], [sink.fileno()]
    while True:
        readable, writable, _ = select.select(reading, writing if outbox.queued else [], [])
        if writable:
            outbox.flush()
        if readable and (pieces := source.receive(2**18)):
            for event in CSV.decode(decoder, pieces, source.datagrams):
                if not isinstance(event, Reset):
                    outbox.send(CSV.answers.encode(answer(event)), len(event))


def main(peer: str, in_name: str, out_name: str, model: str, graphs: str, *runtimes: str) -> None:
    if peer == "usual":
        return usual(in_name, Path(model), Path(graphs))
    contestant = Tuned(Path(model), Path(graphs), list(runtimes)) if peer == "tuned" else Floor()
    with open_ports(in_name, out_name, LineSettings()) as (source, sink):
        serve(source, sink, contestant.answer)


if __name__ == "__main__":
    main(*sys.argv[1:])
