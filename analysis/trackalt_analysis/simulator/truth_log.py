"""The simulated truth log, with the faults of an ADS-B receiver's."""

import numpy as np
from numpy.typing import NDArray

from trackalt_analysis.simulator.scenario import Draws, Scenario
from trackalt_analysis.simulator.traffic import Flight
from trackalt_analysis.truth import TRUTH, Truth
from trackalt_bridge.records import Floats, joined
from trackalt_bridge.units import ALT_STEP_M

REPORT_PERIOD_S = 4.0
ALT_SIGMA_M = 3.0
PLACE_SIGMA_M = 8.0
ABSENT_SHARE = 0.1
LOST_SHARE = 0.03
SPIKE_SHARE = 0.003
SPIKE_M = (150.0, 3000.0)
SECONDS_PER_GAP = 1500.0
GAP_S = (20.0, 150.0)


def log_truth(flights: list[Flight], scenario: Scenario) -> Truth:
    """What a receiver at the site would have logged, in time order."""
    random = scenario.random(Draws.TRUTH)
    absent = random.permutation(len(flights)) < round(ABSENT_SHARE * len(flights))
    logs = [_reports(flight, scenario, random) for flight, silent in zip(flights, absent, strict=True) if not silent]
    logs = [log for log in logs if len(log)]
    for aircraft, log in enumerate(logs):
        log["aircraft"] = aircraft
    points = joined(logs, TRUTH)
    addresses = random.choice(1 << 24, len(logs), replace=False)
    return Truth(
        points=points[np.argsort(points["time"], kind="stable")],
        aircraft_ids=[f"{address:06x}" for address in addresses],
        datum="wgs84",
    )


def _reports(flight: Flight, scenario: Scenario, random: np.random.Generator) -> NDArray[np.void]:
    time_s = flight.times(random.uniform(0, REPORT_PERIOD_S), REPORT_PERIOD_S, scenario).round(2)
    heard = random.random(len(time_s)) > LOST_SHARE
    for _ in range(random.poisson(len(flight.time_s) / SECONDS_PER_GAP)):
        begins_s = random.choice(flight.time_s)
        heard &= (time_s < begins_s) | (time_s > begins_s + random.uniform(*GAP_S))
    time_s = time_s[heard]
    count = len(time_s)
    place_m, alt_m = flight.at(time_s)
    place_m += random.normal(0, PLACE_SIGMA_M, count) + 1j * random.normal(0, PLACE_SIGMA_M, count)
    alt_m += random.normal(0, ALT_SIGMA_M, count)
    alt_m += (random.random(count) < SPIKE_SHARE) * random.uniform(*SPIKE_M, count) * random.choice((-1, 1), count)

    points = np.zeros(count, TRUTH)
    points["time"] = (scenario.start + time_s).round(2)
    points["lat_deg"], points["lon_deg"] = np.round(scenario.on_earth(place_m), 5)
    points["alt_m"] = in_steps_m(alt_m).round(1)
    return points


def in_steps_m(alt_m: Floats) -> Floats:
    """As a transponder sends an altitude."""
    return np.round(alt_m / ALT_STEP_M) * ALT_STEP_M
