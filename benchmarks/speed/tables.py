"""The measurements, each giving the rows of one table. A function's docstring is its table's caption."""

import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np
import pandas as pd

from benchmarks.speed import runtimes
from benchmarks.speed.setting import Setting, flights, in_turns
from trackalt_bridge.errors import InputError
from trackalt_bridge.feed import PLAIN_FEED
from trackalt_bridge.wire.csv.encoder import UPDATE_HEADER
from trackalt_bridge.wire.formats import CSV
from trackalt_edge.engine import Engine
from trackalt_edge.estimation.estimator import Estimator
from trackalt_edge.inference.networks import Networks
from trackalt_edge.model.file import load_model
from trackalt_hardware.bench.board import LONE_UPDATES, RUNS, many_tracks
from trackalt_hardware.bench.driver import Driver, measured_core, peak_memory_mb, pinned

Rows = Sequence[Sequence[str]]
TRACKALT = [sys.executable, "-m", "trackalt"]
# Slower peers get the start of the same stream.
UPDATES_PER_RUN = {"csv": 100_000, "frames": 100_000, "asterix": 100_000, "floor": 100_000, "tuned": 40_000}
UPDATES_PER_RUN |= {"usual": 1_000}
LEAST_OK_SHARE = 0.7
BATCH_UPDATES = 512


def _judged(target: str, met: object) -> str:
    return f"{target}: {'met' if met else '**missed**'}"


def _require_full_path(driver: Driver, setting: Setting) -> None:
    if setting.scale >= 1 and driver.ok_share < LEAST_OK_SHARE:  # a shorter stream is mostly `warming`
        raise InputError(f"Only {driver.ok_share:.0%} of answers are `ok`. Give a model of the simulated site, seed 1.")


def throughput(setting: Setting) -> Rows:
    """Throughput, with 200 live tracks."""
    counts = [(1 + RUNS) * setting.scaled(count) for count in UPDATES_PER_RUN.values()]
    stream = setting.stream(max(counts))
    with setting.started(*UPDATES_PER_RUN) as drivers:
        runs_us = in_turns(drivers, [stream[:count] for count in counts], Driver.cost_us)
    for driver in drivers[:3]:
        _require_full_path(driver, setting)
    csv, frames, asterix, _, tuned, usual = np.median(runs_us, axis=0)
    labels = "trackalt, CSV", "trackalt, `frames`", "trackalt, CAT062", "floor", "tuned", "usual"
    targets = [
        "",
        *(_judged(f"{csv / own:.2f}× CSV's rate, ≥ 1×", own <= csv) for own in (frames, asterix)),
        "",
        _judged(f"trackalt is {tuned / csv:.1f}× as fast, ≥ 5×", tuned >= 5 * csv),
        _judged(f"trackalt is {usual / csv:.0f}× as fast, ≥ 100×", usual >= 100 * csv),
    ]
    shares = [f"{driver.ok_share:.0%}" for driver in drivers[:3]] + [""] * 3
    return [("", "updates/s", "µs each", "range of runs", "`ok`", "target")] + [
        (label, f"{1e6 / np.median(us):,.0f}", f"{np.median(us):.2f}", f"{us.min():.2f}–{us.max():.2f}", share, target)
        for label, us, share, target in zip(labels, runs_us.T, shares, targets, strict=True)
    ]


def latency(setting: Setting) -> Rows:
    """A lone CSV update, from last byte in to first byte out."""
    stream, history = setting.stream(2_000 + (1 + RUNS) * setting.scaled(LONE_UPDATES)), 2_000
    with setting.started("csv", "tuned", "floor") as drivers:
        for driver in drivers:
            driver.cost_us(stream[:history])
        runs_us = in_turns(
            drivers, [stream[history:]] * 3, lambda driver, part: np.percentile(driver.latencies_us(part), (50, 99))
        )
    _require_full_path(drivers[0], setting)
    return [("µs", "trackalt", "tuned", "floor", "target")] + [
        (name, *(f"{us:.0f}" for us in row), _judged(f"{row[0] / row[1]:.2f}× tuned, ≤ 0.5×", row[0] <= row[1] / 2))
        for name, row in zip(("median", "p99"), np.median(runs_us, axis=0).T, strict=True)
    ]


def tracks(setting: Setting) -> Rows:
    """CSV, with flights of two minutes. Both streams are as long as 10,000 of those, in each run."""
    count = (1 + RUNS) * setting.scaled(len(flights(10_000, 120)))
    with setting.started("csv", "csv") as drivers:
        streams = [many_tracks(flights(live, 120), live, count) for live in (100, 10_000)]
        few, many = np.median(in_turns(drivers, streams, Driver.cost_us), axis=0)
        few_mb, many_mb = (f"{driver.peak_memory_mb():.0f}" for driver in drivers)
    for driver in drivers:
        _require_full_path(driver, setting)
    return [
        ("live tracks", "µs each", "peak MB", "target"),
        ("100", f"{few:.2f}", few_mb, ""),
        ("10,000", f"{many:.2f}", many_mb, _judged(f"{many / few:.2f}× the cost, ≤ 1.3×", many <= 1.3 * few)),
    ]


def _import_s() -> float:
    command = [sys.executable, "-c", "import numba, ai_edge_litert.interpreter; print(flush=True)"]
    started = time.perf_counter()
    with pinned(measured_core()), subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        assert process.stdout and process.stdout.readline()
        return time.perf_counter() - started


def footprint(setting: Setting) -> Rows:
    """What `trackalt run` takes from its machine."""
    with setting.started("csv") as (driver,):
        driver.cost_us(setting.stream(setting.scaled(100_000)))
        memory_mb, idle = driver.peak_memory_mb(), driver.idle_cpu_percent(max(10 * setting.scale, 0.1))
    starts_s = []
    for _ in range(RUNS):
        with closing(setting.start("csv")) as driver:
            ready_s = driver.ready_s
        starts_s.append((ready_s, _import_s()))
    ready_s, import_s = np.median(starts_s, axis=0)
    model = load_model(setting.model)
    size_kb = (len(model.cnn_lstm) + len(model.svm)) / 1000
    return [
        ("", "measured", "target"),
        ("peak resident memory, 200 live tracks", f"{memory_mb:.0f} MB", _judged("≤ 220 MB", memory_mb <= 220)),
        ("idle CPU, over one wait of 10 s", f"{idle:.1f}%", _judged("under 1%", idle < 1)),
        ("importing numba and the interpreter", f"{import_s:.2f} s", ""),
        (
            "start to ready, with a warm cache",
            f"{ready_s:.2f} s",
            _judged(f"{ready_s / import_s:.1f}× that, ≤ 2×", ready_s <= 2 * import_s),
        ),
        ("both `.tflite` files", f"{size_kb:.0f} KB", _judged("≤ 100 KB", size_kb <= 100)),
    ]


def _correct(model: Path, source: Path, answers: Path) -> tuple[float, float]:
    """Seconds and peak MB. A child's `ru_maxrss` starts at its parent's size, so the peak is watched instead."""
    started, peak_mb = time.perf_counter(), 0.0
    with pinned(measured_core()):
        process = subprocess.Popen([*TRACKALT, "correct", str(model), str(source), "-o", str(answers)])
    while process.poll() is None:
        peak_mb = max(peak_mb, peak_memory_mb(process.pid))
        time.sleep(0.02)
    if process.returncode:
        raise InputError("`trackalt correct` failed, as it says above.")
    return time.perf_counter() - started, peak_mb


def correct(setting: Setting) -> Rows:
    """`trackalt correct`, CSV file to CSV file, one run each. Its times include starting up; pandas' does not."""
    stream = setting.stream(setting.scaled(2_000_000))
    counts, runs = (len(stream) // 4, len(stream)), []
    with tempfile.TemporaryDirectory(dir=setting.work) as scratch:
        source, answers = Path(scratch, "tracks.csv"), Path(scratch, "answers.csv")
        for count in counts:
            source.write_bytes(UPDATE_HEADER + CSV.encode(stream[:count]))
            runs.append(_correct(setting.model, source, answers))
        table = pd.read_csv(answers)
        if len(table) != len(stream):
            raise InputError(f"{len(stream):,} updates got {len(table):,} answers, so the timing is void.")
        with pinned(measured_core()):
            started = time.perf_counter()
            pd.read_csv(source)
            table.to_csv(answers, index=False)
            pandas_s = time.perf_counter() - started
    (small_s, small_mb), (large_s, large_mb) = runs
    targets = (
        _judged(f"{large_s / pandas_s:.2f}× pandas, ≤ 5×", large_s <= 5 * pandas_s),
        _judged("memory within 10% of the smaller file's", large_mb <= 1.1 * small_mb),
    )
    return [
        ("", "updates", "s", "peak MB", "target"),
        ("trackalt", f"{counts[0]:,}", f"{small_s:.1f}", f"{small_mb:.0f}", ""),
        ("trackalt", f"{counts[1]:,}", f"{large_s:.1f}", f"{large_mb:.0f}", "; ".join(targets)),
        ("pandas: `read_csv` of the updates, `to_csv` of the answers", f"{counts[1]:,}", f"{pandas_s:.1f}", "", ""),
    ]


def _stages_us(setting: Setting, batch: int, count: int) -> np.ndarray:
    """Parsing, the float stage, the networks, the guard and writing: the median over batches, per update."""
    engine, history = Engine(load_model(setting.model)), 2_000
    stream, decoder, spans_s = setting.stream(history + count), CSV.decoder(PLAIN_FEED), []
    engine.answer(stream[:history])
    pieces = [CSV.encode(stream[at : at + batch]) for at in range(history, len(stream), batch)]
    spent_s = [0.0] * 5

    def timed(stage: int, function: Callable[..., Any]) -> Callable[..., Any]:
        def call(*arguments: Any) -> Any:
            started = time.perf_counter()
            result = function(*arguments)
            spent_s[stage] += time.perf_counter() - started
            return result

        return call

    parse = timed(0, lambda piece: list(decoder.feed(piece)))
    answer, write = timed(3, engine.answer), timed(4, CSV.answers.encode)
    with (
        pinned(measured_core()),
        patch.object(Estimator, "estimate_into", timed(1, Estimator.estimate_into)),
        patch.object(Networks, "run", timed(2, Networks.run)),
    ):
        for piece in pieces:
            spent_s[:] = [0.0] * 5
            for updates in parse(piece):
                write(answer(updates))
            spent_s[3] -= spent_s[1] + spent_s[2]
            spans_s.append(np.array(spent_s) / piece.count(CSV.terminator))
    return np.median(spans_s, axis=0) * 1e6


def breakdown(setting: Setting) -> Rows:
    """Microseconds per CSV update. The stages are timed in a loop within one process, with no port."""
    count, lone = setting.scaled(60_000), setting.scaled(LONE_UPDATES)
    stages_us = np.stack([_stages_us(setting, BATCH_UPDATES, count), _stages_us(setting, 1, lone)], axis=1)
    stream = setting.stream((1 + RUNS) * count + lone)
    with setting.started("csv", "floor") as drivers:
        costs_us = np.median(in_turns(drivers, [stream[:-lone]] * 2, Driver.cost_us), axis=0)
        alone_us = [np.median(driver.latencies_us(stream[-lone:])) for driver in drivers]
    total_us, floor_us = np.stack([costs_us, alone_us], axis=1)
    pty_us = floor_us - stages_us[0] - stages_us[-1]
    rows = dict(
        zip(
            ("parsing", "float stage", "networks", "guard, and the engine's own calls", "writing"),
            stages_us,
            strict=True,
        )
    )
    rows["pty: the floor, less parsing and writing"] = pty_us
    rows["the rest: the service loop, other batch sizes, cold caches"] = total_us - pty_us - stages_us.sum(axis=0)
    rows["the whole process, in this table's own runs"] = total_us
    header = "", f"in batches of {BATCH_UPDATES}", "alone"
    return [header, *((name, f"{batched:.2f}", f"{alone:.1f}") for name, (batched, alone) in rows.items())]


def peer_runtimes(setting: Setting) -> Rows:
    """The peers' CNN-LSTM alone, in microseconds per window, as the best of 60 calls."""
    return [("batch", *runtimes.FILES, "tuned uses")] + [
        (str(size), *(f"{us:.1f}" for us in costs_us.values()), setting.fastest_runtime(size))
        for size, costs_us in setting.runtime_costs_us.items()
    ]


TABLES: dict[str, Callable[[Setting], Rows]] = {
    table.__name__.replace("_", "-"): table
    for table in (throughput, latency, tracks, footprint, correct, breakdown, peer_runtimes)
}
