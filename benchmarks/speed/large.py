"""Time `train`, `convert` and `evaluate` on two weeks of a busy simulated site."""

import json
import math
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from benchmarks.speed.setting import SITE_SEED, Setting
from trackalt_analysis.simulator import Scenario, simulate
from trackalt_analysis.simulator.files import write_site
from trackalt_bridge.errors import InputError
from trackalt_hardware.bench.driver import memory_mb

DAYS = 14
# About 1.45 million updates a day, as a real tracker sends.
FLIGHTS_PER_HOUR = 100.0
# To compare with: about 90,000 updates a night.
NIGHTS, NIGHT_HOURS = 3, 1.5


class Cost(NamedTuple):
    wall_s: float
    cpu_s: float
    peak_mb: float
    output: bytes


def recorded(folder: Path, days: range, hours: float) -> Path:
    """A gzipped CSV file for each day in `tracks`, and one in `truth`. They are kept for the next run."""
    for day in days:
        if not (folder / "truth" / f"{day}.csv.gz").exists():
            scenario = Scenario(seed=SITE_SEED, day=day, hours=hours, flights_per_hour=FLIGHTS_PER_HOUR)
            tracks, truth, answers, _ = write_site(simulate(scenario), folder, "new")
            answers.unlink()
            for path, kind in ((tracks, "tracks"), (truth, "truth")):
                (folder / kind).mkdir(exist_ok=True)
                path.rename(folder / kind / f"{day}.csv.gz")
    return folder


def cost_of(*arguments: object) -> Cost:
    """Of one command. Its memory is watched, since the kernel's own figure for a child starts at the parent's."""
    started_s, cpu_s, peak_mb = time.perf_counter(), _children_cpu_s(), 0.0
    with tempfile.TemporaryFile() as output:
        process = subprocess.Popen([sys.executable, "-m", "trackalt", *map(str, arguments)], stdout=output)
        while process.poll() is None:
            peak_mb = max(peak_mb, memory_mb(process.pid))
            time.sleep(0.02)
        if process.returncode:
            raise InputError(f"`trackalt {arguments[0]}` ended with status {process.returncode}, so it gets no timing.")
        output.seek(0)
        return Cost(time.perf_counter() - started_s, _children_cpu_s() - cpu_s, peak_mb, output.read())


def _children_cpu_s() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def _files(folder: Path) -> tuple[object, ...]:
    return folder / "tracks", "--truth", folder / "truth"


def _row(name: str, cost: Cost, accuracy: str = "") -> Sequence[str]:
    return name, f"{cost.wall_s:.0f}", f"{cost.cpu_s:.0f}", f"{cost.peak_mb:,.0f}", accuracy


def _accuracy(cost: Cost) -> str:
    figures = json.loads(cost.output)
    return "{tracker_rmse_m:.1f} to {corrected_rmse_m:.1f} m, {coverage95:.1%}".format(**figures)


def large(setting: Setting) -> Sequence[Sequence[str]]:
    """Simulated daily .csv.gz files, one run each. Scores are of a later day, but the last is of the same 14."""
    days, work = math.ceil(DAYS * setting.scale), setting.work / f"large-{setting.scale:g}"
    weeks = recorded(work / "weeks", range(days), 24 * DAYS * setting.scale / days)
    nights = recorded(work / "nights", range(NIGHTS), NIGHT_HOURS * math.sqrt(setting.scale))
    later = recorded(work / "later", range(DAYS + 1, DAYS + 2), 24 * setting.scale)
    rows: list[Sequence[str]] = [("", "s", "CPU s", "peak MB", "RMSE, and how often the bound held")]
    for name, folder in ((f"{NIGHTS} nights", nights), (f"{days} days", weeks)):
        run, model = folder / "run", folder / "site.trackalt"
        rows.append(
            _row(f"`train`, {name}", cost_of("train", *_files(folder), "--radars", folder / "radars.csv", "-o", run))
        )
        converting = cost_of("convert", run, "-o", model)
        rows.append(_row("`convert`", converting, _accuracy(cost_of("evaluate", model, *_files(later), "--json"))))
    judging = cost_of("evaluate", weeks / "site.trackalt", *_files(weeks), "--json", "--report", work / "report.html")
    updates = json.loads(judging.output)["updates"]
    return [*rows, _row(f"`evaluate --report`, {days} days: {updates:,} updates", judging, _accuracy(judging))]
