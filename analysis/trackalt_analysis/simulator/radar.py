"""3D surveillance radars: what is wrong with each, and the plots that it makes of a flight."""

from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from trackalt_analysis.matching.flight_paths import EARTH_RADIUS_M
from trackalt_analysis.simulator.scenario import BiasStep, Draws, Scenario
from trackalt_analysis.simulator.traffic import Flight
from trackalt_analysis.simulator.truth_log import in_steps_m
from trackalt_bridge.records import Floats
from trackalt_bridge.units import ALT_STEP_M

Radars: TypeAlias = NDArray[np.void]
Plots: TypeAlias = NDArray[np.void]

RADAR = np.dtype(
    [
        ("place_m", "c16"),
        ("alt_m", "f8"),
        ("scan_s", "f8"),
        ("first_scan_s", "f8"),
        ("beamwidth_rad", "f8"),
        ("reference_snr_db", "f8"),  # of one square metre at REFERENCE_RANGE_M
        ("bias_rad", "f8"),
        ("tilt_rad", "f8"),
        ("tilt_bearing_rad", "f8"),
        ("earth_factor", "f8"),  # the day's effective earth radius, in real ones
        ("ripple_rad", "f8"),
        ("ripple_period_rad", "f8"),
        ("ripple_phase_rad", "f8"),
    ]
)
PLOT = np.dtype(
    [
        ("time_s", "f8"),
        ("flight", "i4"),
        ("radar_id", "i4"),
        ("place_m", "c16"),
        ("place_sigma_m", "f8"),
        ("alt_m", "f8"),
        ("alt_sigma_m", "f8"),  # the noise that the radar knows of: no bias, no reflection
        ("snr_db", "f8"),
        ("true_alt_m", "f8"),
        ("age_s", "f8"),  # of the flight
        ("swapped_m", "f8"),  # how much of the true altitude is due to a swap
    ]
)

# Every radar turns elevation into height as if refraction were standard.
STANDARD_EARTH_FACTOR = 4 / 3
REFERENCE_RANGE_M = 100_000.0
INSTRUMENTED_RANGE_M = 230_000.0
HIGHEST_ELEVATION_RAD = np.radians(35.0)
DETECTION_SNR_DB = 10.0
SATURATION_SNR_DB = 60.0
MONOPULSE_SLOPE = 1.6
JITTER_RAD = np.radians(0.07)  # the angle noise that no SNR removes: a twenty-fifth of a beamwidth
RANGE_SIGMA_M = 40.0
MISSED_SHARE = 0.04
OUTLIER_SHARE = 0.004
OUTLIER_SIGMAS = 8.0
# A radar's rays cross much of the site, so their refraction changes sooner, and more slowly, than the air above it.
FRONT_MPS, FRONT_PASSES_S = 100.0, 2400.0


def build_radars(scenario: Scenario) -> Radars:
    """The site's radars, on a rough ring round the centre, in the day's weather."""
    random, count = scenario.random(Draws.SITE), scenario.radars
    radars = np.zeros(count, RADAR)
    turns = random.random() + (np.arange(count) + random.uniform(-0.15, 0.15, count)) / count
    radars["place_m"] = random.uniform(60_000, 100_000, count) * np.exp(2j * np.pi * turns) * (count > 1)
    radars["alt_m"] = random.integers(30, 300, count)
    radars["scan_s"] = random.uniform(5, 12, count)
    radars["beamwidth_rad"] = np.radians(random.uniform(1.4, 2.2, count))
    radars["reference_snr_db"] = random.uniform(18, 23, count)
    radars["bias_rad"] = np.radians(random.uniform(0.05, 0.15, count)) * random.choice((-1, 1), count)
    radars["tilt_rad"] = np.radians(random.uniform(0.01, 0.05, count))
    radars["tilt_bearing_rad"] = random.uniform(0, 2 * np.pi, count)
    radars["ripple_rad"] = np.radians(random.uniform(0.05, 0.15, count))
    radars["ripple_period_rad"] = np.radians(random.uniform(0.5, 1.1, count))
    radars["ripple_phase_rad"] = random.uniform(0, 2 * np.pi, count)
    climate = random.uniform(1.22, 1.42)
    weather = scenario.random(Draws.WEATHER)
    radars["earth_factor"] = climate + weather.normal(0, 0.015) + weather.normal(0, 0.005, count)
    radars["first_scan_s"] = weather.random(count) * radars["scan_s"]
    return radars


def observe(flights: list[Flight], radars: Radars, scenario: Scenario) -> Plots:
    """Every plot of the recording, by flight and then by time."""
    random = scenario.random(Draws.PLOTS)
    return np.concatenate([_plots(flight, number, radars, scenario, random) for number, flight in enumerate(flights)])


def _plots(flight: Flight, number: int, radars: Radars, scenario: Scenario, random: np.random.Generator) -> Plots:
    time_s, index = _looks(flight, radars, scenario)
    radar, count = radars[index], len(time_s)
    if scenario.front:
        behind_s = time_s - scenario.front.after_s - radar["place_m"].imag / FRONT_MPS
        radar["earth_factor"] += scenario.front.earth_factor_change * np.clip(behind_s / FRONT_PASSES_S, 0, 1)
    place_m, alt_m = flight.at(time_s)
    age_s = flight.age_s(time_s)
    swapped_m = scenario.swap.step_m * (age_s >= scenario.swap.after_s) if scenario.swap else 0.0
    alt_m += swapped_m
    sight_m = place_m - radar["place_m"]
    bearing_rad = np.angle(sight_m)
    range_m, elevation_rad = _ray(np.abs(sight_m), alt_m, radar)

    aspect_rad = np.angle(flight.at(time_s + 0.5)[0] - flight.at(time_s - 0.5)[0]) - bearing_rad
    snr_db = _snr_db(flight.cross_section_dbsm, aspect_rad, range_m, radar, random)
    sigma_rad = np.hypot(radar["beamwidth_rad"] / (MONOPULSE_SLOPE * np.sqrt(2 * 10 ** (snr_db / 10))), JITTER_RAD)
    noise = random.normal(size=count) * np.where(random.random(count) < OUTLIER_SHARE, OUTLIER_SIGMAS, 1.0)
    measured_rad = elevation_rad + _systematic_error_rad(elevation_rad, bearing_rad, radar) + noise * sigma_rad
    if scenario.bias_step is not None:
        step = BiasStep(*scenario.bias_step)
        step_deg = step.step_deg + step.tilt_deg * np.cos(bearing_rad)
        measured_rad += np.radians(step_deg) * ((index + 1 == step.radar_id) & (time_s >= step.after_s))
    along_m, across_m = random.normal(0, RANGE_SIGMA_M, count), random.normal(size=count) * sigma_rad * range_m

    plots = np.zeros(count, PLOT)
    plots["time_s"], plots["flight"], plots["radar_id"] = time_s, number, index + 1
    plots["place_m"] = place_m + (along_m + 1j * across_m) * np.exp(1j * bearing_rad)
    plots["place_sigma_m"] = np.hypot(RANGE_SIGMA_M, sigma_rad * range_m) / np.sqrt(2)
    plots["alt_m"] = _reported_alt_m(range_m, measured_rad, radar)
    plots["alt_sigma_m"] = np.hypot(sigma_rad * range_m, RANGE_SIGMA_M * np.sin(elevation_rad))
    plots["snr_db"] = np.minimum(snr_db + random.normal(0, 1, count), SATURATION_SNR_DB)
    plots["true_alt_m"], plots["age_s"], plots["swapped_m"] = alt_m, age_s, swapped_m
    if flight.reported_m is not None:  # a secondary radar measures no height, and passes on the transponder's
        plots["alt_m"] = in_steps_m(np.interp(time_s, flight.time_s, flight.reported_m) + swapped_m)
        plots["alt_sigma_m"] = ALT_STEP_M

    # From a raised antenna the horizon lies a little below level.
    horizon_rad = -np.sqrt(2 * radar["alt_m"] / (radar["earth_factor"] * EARTH_RADIUS_M))
    in_view = (elevation_rad > horizon_rad) & (elevation_rad < HIGHEST_ELEVATION_RAD) & (range_m < INSTRUMENTED_RANGE_M)
    in_view &= ~np.isin(index + 1, scenario.radars_down)
    return plots[in_view & (snr_db > DETECTION_SNR_DB) & (random.random(count) > MISSED_SHARE)]


def _looks(flight: Flight, radars: Radars, scenario: Scenario) -> tuple[Floats, NDArray[np.intp]]:
    """When a beam sweeps over the flight, in order, and which radar's it is."""
    times_s = []
    for radar in radars:
        north_s = flight.times(radar["first_scan_s"], radar["scan_s"], scenario)
        turns = np.unwrap(np.angle(flight.at(north_s)[0] - radar["place_m"])) / (2 * np.pi)
        swept_s = north_s + turns * radar["scan_s"]
        times_s.append(swept_s[(swept_s >= north_s[:1]) & (swept_s <= north_s[-1:])])
    time_s = np.concatenate(times_s).round(3)
    order = np.argsort(time_s, kind="stable")
    return time_s[order], np.repeat(np.arange(len(radars)), [len(times) for times in times_s])[order]


def _ray(ground_m: Floats, alt_m: Floats, radar: Radars) -> tuple[Floats, Floats]:
    """Slant range and apparent elevation: a refracted ray is straight over an earth of the effective radius."""
    radius_m = radar["earth_factor"] * EARTH_RADIUS_M
    arc = ground_m / radius_m
    level_m, up_m = (radius_m + alt_m) * np.sin(arc), (radius_m + alt_m) * np.cos(arc) - radius_m - radar["alt_m"]
    return np.hypot(level_m, up_m), np.arctan2(up_m, level_m)


def _reported_alt_m(range_m: Floats, elevation_rad: Floats, radar: Radars) -> Floats:
    radius_m = STANDARD_EARTH_FACTOR * EARTH_RADIUS_M
    up_m = radius_m + radar["alt_m"] + range_m * np.sin(elevation_rad)
    return np.hypot(range_m * np.cos(elevation_rad), up_m) - radius_m


def _snr_db(
    cross_section_dbsm: float, aspect_rad: Floats, range_m: Floats, radar: Radars, random: np.random.Generator
) -> Floats:
    """The radar equation, for a target that is brightest broadside and fluctuates from scan to scan (Swerling 3)."""
    aspect_db = 10 * np.sin(aspect_rad) ** 4 - 3
    fluctuation_db = 10 * np.log10(random.gamma(2, 0.5, len(range_m)))
    spreading_db = 40 * np.log10(range_m / REFERENCE_RANGE_M)
    return radar["reference_snr_db"] + cross_section_dbsm + aspect_db + fluctuation_db - spreading_db


def _systematic_error_rad(elevation_rad: Floats, bearing_rad: Floats, radar: Radars) -> Floats:
    """Bias, a platform out of level, and the ground's echo, which beats with the direct one while in the beam."""
    tilt_rad = radar["tilt_rad"] * np.cos(bearing_rad - radar["tilt_bearing_rad"])
    beat = np.sin(2 * np.pi * elevation_rad / radar["ripple_period_rad"] + radar["ripple_phase_rad"])
    in_beam = np.exp(-((elevation_rad / radar["beamwidth_rad"]) ** 2))
    return radar["bias_rad"] + tilt_rad + radar["ripple_rad"] * in_beam * beat
