"""Where the simulated aircraft really are."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.ndimage import uniform_filter1d

from trackalt_analysis.simulator.air import Air
from trackalt_analysis.simulator.scenario import Dive, Draws, Scenario
from trackalt_bridge.records import Floats
from trackalt_bridge.units import FLIGHT_LEVEL_M

AIRSPACE_RADIUS_M = 170_000.0
LONGEST_FLIGHT_S = 2400
STANDARD_TURN_DEG_S = 3.0
# An aircraft takes about this long to settle into a new rate of climb.
PITCH_CHANGE_S = 9
ALTIMETER_SIGMA_M = 10.0
# A transponder replies with the altitude of this long ago.
TRANSPONDER_LAG_S = (1.0, 2.0)
# How much warmer the day's air is than standard, as a share of its temperature: some 3 K, and 0.25 K more in 100 km.
WARMTH_SIGMA, WARMTH_SIGMA_PER_M = 0.012, 1e-8


@dataclass(frozen=True)
class AircraftType:
    """How one kind of aircraft flies. Pairs are the ends of a uniform range."""

    speed_mps: tuple[float, float]
    alt_m: tuple[float, float]
    climb_mps: tuple[float, float]
    hold_s: tuple[float, float]  # between changes of altitude
    straight_s: tuple[float, float]  # between turns
    turn_deg: tuple[float, float]
    turn_deg_s: float
    cross_section_dbsm: float
    keeps_levels: bool


CRUISER = AircraftType((215, 255), (10_000, 12_200), (4, 7), (1500, 6000), (150, 600), (5, 45), 1.2, 13.0, True)
TERMINAL = AircraftType(
    (130, 200), (2400, 8000), (8, 14), (60, 400), (150, 600), (5, 45), 1.2, 13.0, True
)  # leaving, arriving
LIGHT = AircraftType((50, 110), (900, 4600), (2, 5), (150, 900), (90, 400), (10, 90), STANDARD_TURN_DEG_S, 4.0, True)
GLIDER = AircraftType((25, 42), (900, 3500), (0.7, 3), (1, 10), (60, 240), (360, 1800), 12.0, 0.0, False)
HELICOPTER = AircraftType((15, 70), (400, 2000), (1, 7), (10, 120), (20, 150), (20, 200), 6.0, 5.0, False)
SURVEY = AircraftType(
    (65, 130), (1000, 6000), (3, 10), (30, 300), (120, 200), (178, 182), STANDARD_TURN_DEG_S, 7.0, False
)
USUAL, USUAL_SHARES = (CRUISER, TERMINAL, LIGHT), (0.65, 0.2, 0.15)
UNUSUAL = (GLIDER, HELICOPTER, SURVEY)


@dataclass(frozen=True)
class Flight:
    """One aircraft's path, a point a second."""

    time_s: Floats  # since the recording began; negative before it
    place_m: np.ndarray
    alt_m: Floats
    cross_section_dbsm: float
    unusual: bool
    altimeter_error_m: float  # it flies this much higher than its altimeter says
    dived: bool = False
    reported_m: Floats | None = None  # the pressure altitude that its transponder gives, where the scenario has air

    def at(self, time_s: Floats) -> tuple[np.ndarray, Floats]:
        """Place and altitude at these times."""
        return np.interp(time_s, self.time_s, self.place_m), np.interp(time_s, self.time_s, self.alt_m)

    def age_s(self, time_s: Floats) -> Floats:
        """How long before these times it appeared, or the recording began."""
        return np.asarray(time_s - max(self.time_s[0], 0.0))

    def times(self, first_s: float, period_s: float, scenario: Scenario) -> Floats:
        """The ticks of a clock that fall within both the flight and the recording."""
        begin_s, end_s = max(self.time_s[0], 0.0), min(self.time_s[-1], scenario.hours * 3600)
        return np.arange(begin_s + (first_s - begin_s) % period_s, end_s, period_s, dtype=float)


def fly(scenario: Scenario) -> list[Flight]:
    """The day's traffic. Some is already in the air when the recording begins."""
    random = scenario.random(Draws.TRAFFIC)
    air, flights = scenario.random(Draws.AIR), []
    warmth, warmth_per_m = air.normal(0, WARMTH_SIGMA), complex(*air.normal(0, WARMTH_SIGMA_PER_M, 2))
    count = max(1, round(scenario.hours * scenario.flights_per_hour))
    for middle_s in np.sort(random.uniform(0, scenario.hours * 3600, count)):
        if random.random() < scenario.unusual_share:
            kind = UNUSUAL[random.integers(len(UNUSUAL))]
        else:
            kind = USUAL[random.choice(len(USUAL), p=USUAL_SHARES)]
        flight = _flight(kind, middle_s, random)
        # Flight levels are surfaces of equal pressure, which lie higher in warm air and so slope across the site.
        if not scenario.air:
            flight = replace(flight, alt_m=flight.alt_m * (1 + warmth + (warmth_per_m * flight.place_m).real))
        if scenario.dive:
            flight = _diving(flight, scenario.dive)
        flights.append(_in_air(flight, scenario.air, air.uniform(*TRANSPONDER_LAG_S)) if scenario.air else flight)
    return flights


def _in_air(flight: Flight, air: Air, lag_s: float) -> Flight:
    """The flight that keeps to these altitudes by its altimeter."""
    reported_m = flight.at(flight.time_s - lag_s)[1] - flight.altimeter_error_m
    return replace(flight, alt_m=air.true_alt_m(flight.alt_m, flight.place_m, flight.time_s), reported_m=reported_m)


def _diving(flight: Flight, dive: Dive) -> Flight:
    diving_s = np.clip(flight.age_s(flight.time_s) - dive.after_s, 0, dive.lasting_s)
    alt_m = flight.alt_m - dive.sink_mps * uniform_filter1d(diving_s, PITCH_CHANGE_S, mode="nearest")
    has_room = alt_m.min() >= LIGHT.alt_m[0] and alt_m.max() <= CRUISER.alt_m[1]
    return replace(flight, alt_m=alt_m, dived=True) if has_room else flight


def _flight(kind: AircraftType, middle_s: float, random: np.random.Generator) -> Flight:
    speed_mps = random.uniform(*kind.speed_mps)
    seconds = int(min(2 * AIRSPACE_RADIUS_M / speed_mps, LONGEST_FLIGHT_S) * random.uniform(0.6, 1.0))
    place_m = np.cumsum(speed_mps * np.exp(1j * _headings_rad(kind, seconds, random)))
    middle_m = 0.65 * AIRSPACE_RADIUS_M * np.sqrt(random.random()) * np.exp(2j * np.pi * random.random())
    held_m, altimeter_error_m = _altitudes_m(kind, seconds, random), random.normal(0, ALTIMETER_SIGMA_M)
    return Flight(
        time_s=middle_s + np.arange(seconds) - seconds / 2,
        place_m=place_m - place_m[seconds // 2] + middle_m,
        alt_m=held_m + altimeter_error_m,
        cross_section_dbsm=kind.cross_section_dbsm + random.normal(0, 2),
        unusual=kind in UNUSUAL,
        altimeter_error_m=altimeter_error_m,
    )


def _headings_rad(kind: AircraftType, seconds: int, random: np.random.Generator) -> Floats:
    """Straight legs joined by turns at a steady rate."""
    times_s, headings_deg = [0.0], [random.uniform(0, 360)]
    while times_s[-1] < seconds:
        turn_deg = random.uniform(*kind.turn_deg)
        begins_s = times_s[-1] + random.uniform(*kind.straight_s)
        times_s += [begins_s, begins_s + turn_deg / kind.turn_deg_s]
        headings_deg += [headings_deg[-1], headings_deg[-1] + (turn_deg if random.random() < 0.5 else -turn_deg)]
    return np.radians(np.interp(np.arange(seconds), times_s, headings_deg))


def _altitudes_m(kind: AircraftType, seconds: int, random: np.random.Generator) -> Floats:
    """Level stretches joined by climbs and descents."""

    def level_m() -> float:
        alt_m = random.uniform(*kind.alt_m)
        return round(alt_m / FLIGHT_LEVEL_M) * FLIGHT_LEVEL_M if kind.keeps_levels else alt_m

    # Begun well before the flight appears, so that it may appear in mid-climb.
    times_s, levels_m = [-random.uniform(0, LONGEST_FLIGHT_S)], [level_m()]
    while times_s[-1] < seconds:
        begins_s, next_m = times_s[-1] + random.uniform(*kind.hold_s), level_m()
        times_s += [begins_s, begins_s + abs(next_m - levels_m[-1]) / random.uniform(*kind.climb_mps)]
        levels_m += [levels_m[-1], next_m]
    second = np.arange(seconds)
    alt_m = uniform_filter1d(np.interp(second, times_s, levels_m), PITCH_CHANGE_S, mode="nearest")
    wander_m = random.uniform(1, 5) * np.sin(2 * np.pi * (second / random.uniform(60, 240) + random.random()))
    return np.asarray(alt_m + wander_m)
