"""The measurements, each giving the rows of one table. A function's docstring is its table's caption."""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np
import pandas as pd

from benchmarks.speed import runtimes
from benchmarks.speed.feeds import truth_lines
from benchmarks.speed.large import cost_of, large
from benchmarks.speed.links import PipeRun, Site
from benchmarks.speed.setting import LINKS, PEERS, Setting, flights, in_turns
from trackalt_bridge.errors import InputError
from trackalt_bridge.feed import PLAIN_FEED
from trackalt_bridge.records import Updates
from trackalt_bridge.wire.csv.encoder import UPDATE_HEADER
from trackalt_bridge.wire.formats import CSV
from trackalt_edge.engine import Engine
from trackalt_edge.estimation.estimator import Estimator
from trackalt_edge.inference.networks import Networks
from trackalt_edge.model.file import load_model
from trackalt_edge.service.loop import HOUSEKEEPING_EVERY_S
from trackalt_hardware.bench.board import LIVE_TRACKS, LONE_UPDATES, RUNS, many_tracks
from trackalt_hardware.bench.driver import Driver, measured_core, pinned
from trackalt_hardware.local_run import run_command

Rows = Sequence[Sequence[str]]
TRACKALT = [sys.executable, "-m", "trackalt"]
# Slower peers get the start of the same stream.
UPDATES_PER_RUN, SLOWER_RUNS = 100_000, {"tuned": 40_000, "usual": 1_000}
FORMAT_LABELS = {"csv": "our CSV", "frames": "`frames`", "asterix": "CAT062", "jsonl": "`jsonl`"}
FORMAT_LABELS |= {"vendor": "a vendor's lines"}
LEAST_OK_SHARE = 0.7
BATCH_UPDATES = 512
MEMORIES = "VmHWM", "VmRSS", "RssAnon"
_PEAK_OF_COMMAND = (
    "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True); "
    "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
)


def _require_full_path(driver: Driver, setting: Setting) -> None:
    if setting.scale >= 1 and driver.ok_share < LEAST_OK_SHARE:  # a shorter stream is mostly `warming`
        raise InputError(f"Only {driver.ok_share:.0%} of answers are `ok`. Give a model of the simulated site, seed 1.")


def _costs_us(setting: Setting, link: str, *names: str) -> list[float]:
    counts = [(1 + RUNS) * setting.scaled(SLOWER_RUNS.get(name, UPDATES_PER_RUN)) for name in names]
    stream = setting.stream(max(counts))
    with setting.started(*names, link=link) as drivers:
        runs_us = in_turns(drivers, [stream[:count] for count in counts], Driver.cost_us)
    for name, driver in zip(names, drivers, strict=True):
        if name not in PEERS:
            _require_full_path(driver, setting)
    return list(np.median(runs_us, axis=0))


def throughput(setting: Setting) -> Rows:
    """Microseconds per CSV update, with 200 live tracks."""
    rows = [("port", "trackalt", "floor", "tuned", "usual", "against tuned", "against usual")]
    for link in LINKS:
        ours, floor, tuned, *usual = _costs_us(setting, link, "csv", "floor", "tuned", *["usual"] * (link == "pty"))
        slowest, times = (f"{usual[0]:.0f}", f"{usual[0] / ours:.0f}×") if usual else ("", "")
        rows.append((link, f"{ours:.2f}", f"{floor:.2f}", f"{tuned:.2f}", slowest, f"{tuned / ours:.2f}×", times))
    return rows


def formats(setting: Setting) -> Rows:
    """Each input format, on a pipe."""
    costs_us = _costs_us(setting, "pipe", *FORMAT_LABELS)
    return [("format", "µs per update", "cost against our CSV")] + [
        (label, f"{us:.2f}", f"{us / costs_us[0]:.2f}×")
        for label, us in zip(FORMAT_LABELS.values(), costs_us, strict=True)
    ]


@contextmanager
def _at_a_site(setting: Setting) -> Iterator[tuple[Driver, Site]]:
    site = Site()
    with closing(Driver(run_command(setting.model_for_displays, *site.options), CSV, PipeRun)) as driver, closing(site):
        with pinned(min(os.sched_getaffinity(0))):
            site.connect()
        yield driver, site


def whole_site(setting: Setting) -> Rows:
    """CSV on a pipe, alone and with all that a site may add."""
    stream = setting.stream((1 + RUNS) * setting.scaled(UPDATES_PER_RUN))
    engine = Engine(load_model(setting.model))
    with setting.started("csv", link="pipe") as (plain,), _at_a_site(setting) as (whole, site):

        def cost_us(driver: Driver, part: Updates) -> float:
            if driver is whole:
                site.send_truth(truth_lines(part, engine.answer(part)["corrected_alt_m"]))
            return driver.cost_us(part)

        costs_us = np.median(in_turns([plain, whole], [stream] * 2, cost_us), axis=0)
        memories_mb = [[f"{driver.memory_mb(kind):.0f}" for kind in MEMORIES] for driver in (plain, whole)]
        time.sleep(2 * HOUSEKEEPING_EVERY_S)
        status = json.loads(site.get("/status"))
    _require_full_path(whole, setting)
    if any(output["dropped"] for output in status["outputs"].values()):
        raise InputError(f"An output lost answers, so the timing is void: {status['outputs']}")
    if setting.scale >= 1 and status["live"]["aircraft"] < LIVE_TRACKS / 2:
        raise InputError(f"Too few aircraft were matched, so the timing is void: {status['live']}")
    labels = "alone", "with live truth, three outputs and metrics"
    return [("", "µs per update", "cost", "peak MB", "resident MB at the end", "of those, its own")] + [
        (label, f"{us:.2f}", f"{us / costs_us[0]:.2f}×", *sizes_mb)
        for label, us, sizes_mb in zip(labels, costs_us, memories_mb, strict=True)
    ]


def latency(setting: Setting) -> Rows:
    """A lone CSV update on a pty, from last byte in to first byte out."""
    stream, history = setting.stream(2_000 + (1 + RUNS) * setting.scaled(LONE_UPDATES)), 2_000
    with setting.started("csv", "tuned", "floor") as drivers:
        for driver in drivers:
            driver.cost_us(stream[:history])
        runs_us = in_turns(
            drivers, [stream[history:]] * 3, lambda driver, part: np.percentile(driver.latencies_us(part), (50, 99))
        )
    _require_full_path(drivers[0], setting)
    medians_us, p99s_us = np.median(runs_us, axis=0).T
    ours, tuned, floor = medians_us
    return [
        ("µs", "trackalt", "tuned", "floor", "time above the floor, against tuned's"),
        ("median", *(f"{us:.0f}" for us in medians_us), f"{(ours - floor) / (tuned - floor):.2f}"),
        ("p99", *(f"{us:.0f}" for us in p99s_us), ""),
    ]


def tracks(setting: Setting) -> Rows:
    """CSV, with flights of two minutes. Both streams are as long as 10,000 of those, in each run."""
    count = (1 + RUNS) * setting.scaled(len(flights(10_000, 120)))
    with setting.started("csv", "csv") as drivers:
        streams = [many_tracks(flights(live, 120), live, count) for live in (100, 10_000)]
        few, many = np.median(in_turns(drivers, streams, Driver.cost_us), axis=0)
        few_mb, many_mb = (f"{driver.memory_mb():.0f}" for driver in drivers)
    for driver in drivers:
        _require_full_path(driver, setting)
    return [
        ("live tracks", "µs per update", "cost", "peak MB"),
        ("100", f"{few:.2f}", "1.00×", few_mb),
        ("10,000", f"{many:.2f}", f"{many / few:.2f}×", many_mb),
    ]


def _first_start(setting: Setting) -> tuple[float, float]:
    """Seconds and peak MB of the largest process, with an empty cache."""
    with tempfile.TemporaryDirectory(dir=setting.work) as cache, closing(Site()) as site:
        command = [*TRACKALT, "run", str(setting.model_for_displays), "--in", "-", "--out", "-", *site.options]
        # A child's `ru_maxrss` starts at its parent's size, so a small process stands between.
        between = [sys.executable, "-c", _PEAK_OF_COMMAND, *command]
        started, environment = time.perf_counter(), os.environ | {"NUMBA_CACHE_DIR": cache}
        done = subprocess.run(between, stdin=subprocess.DEVNULL, capture_output=True, check=True, env=environment)
        return time.perf_counter() - started, int(done.stdout.split()[-1]) * 1024 / 1e6


def footprint(setting: Setting) -> Rows:
    """What `trackalt run` takes from its machine."""
    with setting.started("csv") as (driver,):
        driver.cost_us(setting.stream(setting.scaled(100_000)))
        idle = driver.idle_cpu_percent(max(10 * setting.scale, 0.1))
    starts_s = []
    for _ in range(RUNS):
        with closing(setting.start("csv")) as driver:
            starts_s.append(driver.ready_s)
    model, (first_s, first_mb) = load_model(setting.model), _first_start(setting)
    return [
        ("", "measured"),
        ("idle CPU, over one wait of 10 s", f"{idle:.1f}%"),
        ("start to ready, with a warm cache", f"{np.median(starts_s):.2f} s"),
        ("the first start, which compiles, with live truth, three outputs and metrics", f"{first_s:.0f} s"),
        ("its peak memory", f"{first_mb:.0f} MB"),
        ("both `.tflite` files", f"{(len(model.cnn_lstm) + len(model.svm)) / 1000:.0f} KB"),
    ]


def correct(setting: Setting) -> Rows:
    """`trackalt correct`, CSV file to CSV file, one run each. Its times include starting up; pandas' does not."""
    stream = setting.stream(setting.scaled(2_000_000))
    counts, runs = (len(stream) // 4, len(stream)), []
    with tempfile.TemporaryDirectory(dir=setting.work) as scratch:
        source, answers = Path(scratch, "tracks.csv"), Path(scratch, "answers.csv")
        for count in counts:
            source.write_bytes(UPDATE_HEADER + CSV.encode(stream[:count]))
            with pinned(measured_core()):
                cost = cost_of("correct", setting.model, source, "-o", answers)
            runs.append((cost.wall_s, cost.peak_mb))
        table = pd.read_csv(answers)
        if len(table) != len(stream):
            raise InputError(f"{len(stream):,} updates got {len(table):,} answers, so the timing is void.")
        with pinned(measured_core()):
            started = time.perf_counter()
            pd.read_csv(source)
            table.to_csv(answers, index=False)
            pandas_s = time.perf_counter() - started
    (small_s, small_mb), (large_s, large_mb) = runs
    return [
        ("", "updates", "s", "peak MB"),
        ("trackalt", f"{counts[0]:,}", f"{small_s:.1f}", f"{small_mb:.0f}"),
        ("trackalt", f"{counts[1]:,}", f"{large_s:.1f}", f"{large_mb:.0f}"),
        ("pandas: `read_csv` of the updates, `to_csv` of the answers", f"{counts[1]:,}", f"{pandas_s:.1f}", ""),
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
    for table in (throughput, formats, whole_site, latency, tracks, footprint, correct, large, breakdown, peer_runtimes)
}
