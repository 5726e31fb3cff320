"""Measure `trackalt run` on this machine, with a stream made from the model's sample of updates."""

import os
import platform
import re
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

import numpy as np

from trackalt_bridge.ports.opening import require_ports
from trackalt_bridge.records import NEW_TRACK_AFTER_S, Updates, track_ids
from trackalt_bridge.wire.formats import CSV
from trackalt_edge.model.file import load_model
from trackalt_hardware.bench.driver import Driver
from trackalt_hardware.local_run import run_command

LIVE_TRACKS = 200
RUNS = 5
LONE_UPDATES = 1000
# Copies of a track lag by up to a radar's scan, so that they do not all report at once.
SCAN_S = 4.0


def many_tracks(sample: Updates, tracks: int, count: int) -> Updates:
    """`count` updates of `tracks` live tracks, which are the sample's, copied as needed and flown again and again."""
    _, original = np.unique(track_ids(sample), return_inverse=True)
    originals = original.max() + 1
    copies = -(-tracks // originals)
    number = (np.arange(copies)[:, None] * originals + original).ravel()
    rows = np.tile(np.arange(len(sample)), copies)[number < tracks]
    number = number[number < tracks]
    lag_s = number // originals * SCAN_S / copies
    order = np.argsort(sample["time"][rows] + lag_s, kind="stable")
    laps, at = np.divmod(np.arange(count), len(order))
    updates, at = sample[rows[order[at]]], order[at]
    track_ids(updates)[:] = np.arange(1, tracks + 1).astype("S")[number[at]]
    # After such a silence, an id starts a new track without contradicting the old one.
    lap_s = np.ptp(sample["time"]) + 3 * NEW_TRACK_AFTER_S
    for name in ("time", "plot_time"):
        updates[name] = (updates[name] + lag_s[at] + laps * lap_s).round(3)
    return updates


def hardware() -> str:
    """The board or the processor, as Linux names it."""
    names = re.findall(r"^(?:Model|model name)\s*: (.+)", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    name = names[-1] if names else "an unnamed processor"
    return f"{name} ({platform.machine()}, {len(os.sched_getaffinity(0))} cores), Python {platform.python_version()}"


class BoardSpeed(NamedTuple):
    """Timings are the median of `RUNS` runs."""

    hardware: str
    updates_per_s: float
    median_latency_us: float
    p99_latency_us: float
    peak_memory_mb: float
    ready_s: float

    def describe(self) -> str:
        rows = {
            "machine": self.hardware,
            "method": f"CSV over a pty, {LIVE_TRACKS} live tracks, one core, median of {RUNS} runs",
            "throughput": f"{self.updates_per_s:,.0f} updates/s",
            "lone update": f"median {self.median_latency_us:,.0f} µs, p99 {self.p99_latency_us:,.0f} µs",
            "peak memory": f"{self.peak_memory_mb:.0f} MB",
            "start to ready": f"{self.ready_s:.1f} s (one start; the first after an install also compiles)",
        }
        return "\n".join(f"{name:<16}{text}" for name, text in rows.items())


def measure_board(model: Path, updates_per_run: int) -> BoardSpeed:
    """Copies share their errors, so most answers are `outside`. They take the filter and both networks all the same."""
    require_ports()
    lone = min(LONE_UPDATES, updates_per_run)
    stream = many_tracks(load_model(model).sample, LIVE_TRACKS, RUNS * (updates_per_run + lone))
    with closing(Driver(run_command(model), CSV)) as driver:
        runs = []
        for part in np.split(stream, RUNS):
            per_s = 1e6 / driver.cost_us(part[:-lone])
            runs.append((per_s, *np.percentile(driver.latencies_us(part[-lone:]), (50, 99))))
        per_s, median_us, p99_us = np.median(runs, axis=0).tolist()
        return BoardSpeed(hardware(), per_s, median_us, p99_us, driver.memory_mb(), driver.ready_s)
