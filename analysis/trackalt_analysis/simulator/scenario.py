"""What to simulate, and where and when it lies on the earth."""

import math
from dataclasses import dataclass
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from trackalt_analysis.matching.flight_paths import EARTH_RADIUS_M
from trackalt_analysis.simulator.air import Air
from trackalt_bridge.errors import InputError
from trackalt_bridge.records import Floats

# 2026-03-01 22:00 UTC, so that a recording of a few hours crosses midnight.
FIRST_START = 1_772_402_400.0


class BiasStep(NamedTuple):
    """A sudden, lasting change in one radar's elevation bias."""

    radar_id: int
    after_s: float
    step_deg: float
    tilt_deg: float = 0.0  # it also reads this much higher to the north, and lower to the south


class Front(NamedTuple):
    """Weather that reaches the site's centre, from the west, and stays."""

    after_s: float
    earth_factor_change: float  # the effective earth radius is about 4/3 real ones


class Swap(NamedTuple):
    """Each track passes to another aircraft, and the tracker's altitude jumps with it."""

    after_s: float  # from when the aircraft appears
    step_m: float


class Dive(NamedTuple):
    """A sudden descent, by each aircraft that has the height for it."""

    after_s: float  # from when the aircraft appears
    sink_mps: float  # negative for a climb
    lasting_s: float = 90.0


class Draws(IntEnum):
    """Independent random streams, so that changing one part of a scenario leaves the others as they were."""

    SITE = 0
    WEATHER = 1
    TRAFFIC = 2
    PLOTS = 3
    TRUTH = 4
    AIR = 5


@dataclass(frozen=True)
class Scenario:
    """One recording at one site. Equal scenarios give equal recordings."""

    seed: int = 0  # the site: where the radars stand and what is wrong with them
    day: int = 0  # other traffic, weather and noise on the same site
    hours: float = 3.0
    flights_per_hour: float = 40.0
    unusual_share: float = 0.1  # gliders, helicopters and survey flights
    centre: tuple[float, float] = (61.5, 23.8)  # latitude and longitude in degrees
    radars: int = 4  # their ids are 1, 2, ...
    bias_step: tuple[int, float, float] | BiasStep | None = None
    front: Front | None = None
    swap: Swap | None = None
    dive: Dive | None = None
    radars_down: tuple[int, ...] = ()  # their ids
    exact_tracker: bool = False  # tracker and plot altitudes are exact; only the truth log is noisy
    air: Air | None = None  # with one, the tracker is a civil one, and reports pressure altitude

    def __post_init__(self) -> None:
        rules = (
            ("seed", self.seed >= 0, "0 or more"),
            ("day", self.day >= 0, "0 or more"),
            ("hours", 0 < self.hours < math.inf, "a number above 0"),
            ("flights_per_hour", 0 < self.flights_per_hour < math.inf, "a number above 0"),
            ("unusual_share", 0 <= self.unusual_share <= 1, "0 to 1"),
            ("centre", abs(self.centre[0]) <= 80 and abs(self.centre[1]) <= 180, "a latitude to ±80° and a longitude"),
            ("exact_tracker", not (self.exact_tracker and self.air), "that or an air, not both"),
            ("radars", self.radars >= 1, "1 or more"),
            (
                "bias_step",
                self.bias_step is None or 1 <= self.bias_step[0] <= self.radars,
                f"a radar id from 1 to {self.radars}",
            ),
        )
        for name, holds, wanted in rules:
            if not holds:
                raise InputError(f"cannot simulate with {name} = {getattr(self, name)}. Give {wanted}.")

    @property
    def start(self) -> float:
        """When the recording begins, in Unix seconds."""
        return FIRST_START + 86_400.0 * self.day

    def random(self, draws: Draws) -> np.random.Generator:
        """The generator for one part of the simulation."""
        return np.random.default_rng([self.seed, draws, 0 if draws is Draws.SITE else self.day])

    def on_earth(self, place_m: np.ndarray) -> tuple[Floats, Floats]:
        """Latitudes and longitudes of places on the site's map.

        The map is azimuthal equidistant about the centre. Places and velocities on it are complex numbers,
        north + i·east, so that `abs` is a distance and `angle` a compass bearing.
        """
        lat = math.radians(self.centre[0])
        arc, bearing = np.abs(place_m) / EARTH_RADIUS_M, np.angle(place_m)
        sin_lat = math.sin(lat) * np.cos(arc) + math.cos(lat) * np.sin(arc) * np.cos(bearing)
        east = np.arctan2(np.sin(bearing) * np.sin(arc) * math.cos(lat), np.cos(arc) - math.sin(lat) * sin_lat)
        return np.degrees(np.arcsin(sin_lat)), _wrapped_deg(self.centre[1] + np.degrees(east))

    def from_true_north(self, velocity_mps: np.ndarray, lon_deg: Floats) -> np.ndarray:
        """Map velocities turned by the convergence of the meridians."""
        convergence_rad = np.radians(_wrapped_deg(lon_deg - self.centre[1])) * math.sin(math.radians(self.centre[0]))
        return velocity_mps * np.exp(1j * convergence_rad)


def _wrapped_deg(lon_deg: Floats) -> Floats:
    return (lon_deg + 180.0) % 360.0 - 180.0
