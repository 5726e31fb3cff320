"""What the measurements share: the model, the simulated traffic, the peers' files, and how to take turns."""

import functools
import hashlib
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.speed import runtimes
from benchmarks.speed.feeds import VENDOR, VENDOR_MAPPING
from benchmarks.speed.links import PipeRun, UdpRun
from trackalt import api
from trackalt_analysis.simulator import Scenario, simulate, simulate_site
from trackalt_bridge.records import Updates, track_ids
from trackalt_bridge.wire.formats import CSV, FORMATS
from trackalt_edge.model.file import load_model, save_model
from trackalt_hardware.bench.board import LIVE_TRACKS, RUNS, many_tracks
from trackalt_hardware.bench.driver import Driver, measured_core, pinned
from trackalt_hardware.local_run import PORT, LocalRun, run_command

SITE_SEED = 1
PEERS = ("usual", "tuned", "floor")
LINKS = {"pty": LocalRun, "pipe": PipeRun, "UDP": UdpRun}


def default_model(work: Path) -> Path:
    """Trained once with the default settings, and made to use every stage."""
    model, site = work / "site.trackalt", work / "site"
    if not model.exists():
        simulate_site(site, SITE_SEED)
        api.train([site / "train-tracks.csv.gz"], [site / "train-truth.csv.gz"], work / "run", site / "radars.csv")
        api.convert(work / "run", model, "physics+cnn-lstm")
    return model


@functools.cache
def flights(count: int, span_s: float) -> Updates:
    """This many different flights over the site, each tracked throughout the span. Copies would upset calibration."""
    hours = span_s / 3600
    simulation = simulate(Scenario(seed=SITE_SEED, day=1, hours=hours, flights_per_hour=(1.3 * count + 100) / hours))
    ids = track_ids(simulation.updates)
    table = pd.DataFrame({"time": simulation.updates["time"], "flight": simulation.flight})
    by_id = table.groupby(track := np.unique(ids, return_inverse=True)[1])
    steady = (by_id["flight"].nunique() == 1) & (by_id["time"].max() - by_id["time"].min() > span_s - 30)
    chosen = np.random.default_rng(0).choice(np.flatnonzero(steady), count, replace=False)
    return simulation.updates[np.isin(track, chosen)]


@dataclass
class Setting:
    model: Path
    work: Path
    scale: float = 1.0  # of every count of updates

    def scaled(self, count: int) -> int:
        return max(round(count * self.scale), 20)

    def stream(self, count: int) -> Updates:
        return many_tracks(flights(LIVE_TRACKS, 600), LIVE_TRACKS, count)

    @functools.cached_property
    def model_without_snr(self) -> Path:
        """CAT062 has no SNR, and an update that lacks one of the model's columns is spared the CNN-LSTM."""
        model = load_model(self.model)
        model.site_model.site["uses_snr"] = False
        save_model(model, path := self.work / "without-snr.trackalt")
        return path

    @functools.cached_property
    def model_for_displays(self) -> Path:
        """CAT062 and CoT need a datum, which the simulator's CSV truth does not state."""
        model = load_model(self.model)
        model.manifest.datum = "wgs84"
        save_model(model, path := self.work / "wgs84.trackalt")
        return path

    @functools.cached_property
    def graphs(self) -> Path:
        source = Path(__file__).with_name("peer_graphs.py").read_bytes()
        folder = self.work / f"graphs-{hashlib.sha256(source).hexdigest()[:8]}"
        if not all((folder / name).exists() for name in runtimes.FILES.values()):
            from benchmarks.speed.peer_graphs import write_graphs

            write_graphs(folder)
        return folder

    @functools.cached_property
    def runtime_costs_us(self) -> dict[int, dict[str, float]]:
        graphs = self.graphs
        with pinned(measured_core()):
            return {size: runtimes.costs_us(graphs, size, self.scaled(60)) for size in runtimes.SIZES}

    def fastest_runtime(self, size: int) -> str:
        costs_us = self.runtime_costs_us[size]
        return min(costs_us, key=costs_us.__getitem__)

    def start(self, name: str, link: str = "pty") -> Driver:
        """A peer, or trackalt on a vendor's lines or in the format of this name."""
        if name in PEERS:
            chosen = map(self.fastest_runtime, runtimes.SIZES) if name == "tuned" else ()
            arguments = name, PORT, PORT, str(self.model), str(self.graphs), *chosen
            return Driver([sys.executable, "-m", "benchmarks.speed.peers", *arguments], CSV, LINKS[link])
        if name == "vendor":
            (mapping := self.work / "vendor.toml").write_text(VENDOR_MAPPING)
            return Driver(run_command(self.model, "--columns", str(mapping)), VENDOR, LINKS[link])
        model = self.model_without_snr if name == "asterix" else self.model
        return Driver(run_command(model, "--format", name), FORMATS[name], LINKS[link])

    @contextmanager
    def started(self, *names: str, link: str = "pty") -> Iterator[list[Driver]]:
        with ExitStack() as stack:
            yield [stack.enter_context(closing(self.start(name, link))) for name in names]


def in_turns(drivers: list[Driver], streams: list[Updates], measure: Callable[[Driver, Updates], object]) -> np.ndarray:
    """Figures by run and driver. Each stream is cut into a part that warms up, and one for each run."""
    parts = [np.array_split(stream, 1 + RUNS) for stream in streams]
    turns = list(zip(drivers, parts, strict=True))
    return np.array([[measure(driver, own[run]) for driver, own in turns] for run in range(1 + RUNS)][1:])
