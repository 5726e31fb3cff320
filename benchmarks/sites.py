"""A site's recordings with their exact altitudes, and the poorer feeds that can be made from them."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from trackalt_analysis.matching.match import Matching, match
from trackalt_analysis.readers.radar_files import read_radars
from trackalt_analysis.readers.recordings import read_tracks, stream_tracks
from trackalt_analysis.readers.truth_reading import read_truth
from trackalt_analysis.simulator.mishaps import MISHAPS
from trackalt_analysis.truth import Truth
from trackalt_bridge.errors import InputError
from trackalt_bridge.records import UPDATE, Floats, joined
from trackalt_train.examples import Examples

PARTS = ("test", "odd")
LIVE_PARTS = ("test", "weather", "repair")
METRES_PER_DEGREE = 111_320.0
HOUR_S = 3600.0
NIGHT_GAP_S = 2 * HOUR_S


@dataclass(frozen=True)
class Site:
    """What a model may learn from, and the parts that judge it. Only the parts have exact altitudes."""

    train: NDArray[np.void]
    truth: Truth
    radars: NDArray[np.void]
    parts: dict[str, Examples]
    mishaps: dict[str, Examples]  # with exact altitudes only where the mishap touches
    live_truth: dict[str, Truth]  # what a receiver heard during a part or a mishap

    @classmethod
    def read(cls, folder: Path) -> "Site":
        return cls(
            read_tracks([folder / "train-tracks.csv.gz"]),
            read_truth([folder / "train-truth.csv.gz"]),
            read_radars(folder / "radars.csv"),
            {name: _read_part(folder, name) for name in PARTS},
            {name: _read_part(folder, name) for name in MISHAPS if (folder / f"{name}-tracks.csv.gz").exists()},
            {
                name: read_truth([path], live=True)
                for name in LIVE_PARTS
                if (path := folder / f"{name}-truth.csv.gz").exists()
            },
        )

    @cached_property
    def matching(self) -> Matching:
        return match(self.train, self.truth)

    @cached_property
    def matched(self) -> Examples:
        """The training updates, with the altitudes that the truth log gives them."""
        return Examples(self.train, self.matching.true_alt_m)

    def fed(self, change: Callable[[Examples], Examples]) -> "Site":
        """The same site with another feed, in training and afterwards."""
        train = change(Examples(self.train, np.full(len(self.train), np.nan))).updates
        parts, mishaps = ({name: change(part) for name, part in each.items()} for each in (self.parts, self.mishaps))
        return replace(self, train=train, parts=parts, mishaps=mishaps)

    def without(self, columns: Iterable[str]) -> "Site":
        def blanked(part: Examples) -> Examples:
            updates = part.updates.copy()
            for name in columns:
                updates[name] = np.nan
            return Examples(updates, part.true_alt_m)

        return self.fed(blanked)

    def beginnings(self) -> dict[str, "Site"]:
        """The site as it would be had the recording stopped early, shortest first."""
        time = self.train["time"]
        night_ends = np.flatnonzero(np.diff(time) > NIGHT_GAP_S)
        ends = {"the first hour": time[0] + HOUR_S}
        if len(night_ends):
            ends |= dict(zip(("the first night", "the first two nights"), time[night_ends], strict=False))
        else:
            ends |= {"the first half": (time[0] + time[-1]) / 2}
        # Keyed by size, so that two names for the same updates give one row.
        names = {int(np.searchsorted(time, end, "right")): name for name, end in ends.items()}
        return {names[size]: replace(self, train=self.train[:size]) for size in sorted(names) if size < len(time)}


def _read_part(folder: Path, name: str) -> Examples:
    tracks, answers = (folder / f"{name}-{kind}.csv.gz" for kind in ("tracks", "answers"))
    updates = joined(stream_tracks(tracks), UPDATE)
    true_alt_m = pd.read_csv(answers, usecols=["true_alt_m"], skip_blank_lines=False)["true_alt_m"].to_numpy(float)
    if len(updates) != len(true_alt_m):
        raise InputError(
            f"{answers} has {len(true_alt_m):,} rows for {len(updates):,} usable updates in {tracks.name}. "
            "Give one row for each update, in the same order."
        )
    return Examples(updates, true_alt_m)


def periodic(part: Examples, period_s: float = 5.0) -> Examples:
    """Every live track at each tick, extrapolated from its latest update and carrying that update's plot.

    So some plots are never shown and others repeat. The true altitude is interpolated between updates.
    """
    order = np.argsort(part.track, kind="stable")
    continues = np.diff(part.track[order]) == 0
    latest, following = order[:-1][continues], order[1:][continues]
    time = part.updates["time"]
    first_tick = np.ceil(time[latest] / period_s)
    ticks = np.maximum(np.ceil(time[following] / period_s) - first_tick, 0).astype(int)
    now = period_s * (np.repeat(first_tick - (np.cumsum(ticks) - ticks), ticks) + np.arange(ticks.sum()))
    latest, following = np.repeat(latest, ticks), np.repeat(following, ticks)
    age_s = now - time[latest]
    reports = part.updates[latest]

    def travelled_m(velocity: str) -> Floats:
        return np.nan_to_num(reports[velocity]) * age_s

    reports["lon_deg"] += travelled_m("v_east_mps") / (METRES_PER_DEGREE * np.cos(np.radians(reports["lat_deg"])))
    reports["lat_deg"] += travelled_m("v_north_mps") / METRES_PER_DEGREE
    reports["alt_m"] += travelled_m("v_up_mps")
    reports["plot_time"] = np.fmin(reports["plot_time"], reports["time"])
    reports["time"] = now
    climb_mps = (part.true_alt_m[following] - part.true_alt_m[latest]) / (time[following] - time[latest])
    return Examples(reports, part.true_alt_m[latest] + climb_mps * age_s)[np.argsort(now, kind="stable")]
