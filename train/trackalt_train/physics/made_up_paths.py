"""Ways to fly that recordings hold too few of: slow and irregular flights, and sudden dives and climbs."""

import numpy as np
from scipy.ndimage import uniform_filter1d

from trackalt_bridge.records import Floats, Updates

FULL_SPEED_SHARE = 0.15
# These go from one height to the next and hold it, as survey flights and helicopters do. The others never settle.
HOLDING_SHARE = 0.5
TAKE_OFF_SHARE = 0.4  # of those that hold
# A manoeuvre comes about this often, at between these times the steepest usual rate, and lasts between these.
MANOEUVRE_EVERY_S = 400.0
MANOEUVRE_RATES = (0.25, 2.0)
MANOEUVRE_S = (20, 150)
PITCH_S = (4, 25)
SETTLED_S = 60
# Most traffic cruises near the top of its span, and must be able to climb too.
CEILING_MARGIN = 1.15


def _rates(
    random: np.random.Generator, seconds: int, spread: float, rest_share: float, longest_s: float = 300
) -> Floats:
    """For each second, a rate that holds for a while and then eases into another, or into rest."""
    spell = np.cumsum(random.random(seconds) < 1 / np.exp(random.uniform(np.log(25), np.log(longest_s))))
    rates = random.laplace(0, spread, spell[-1] + 1) * (random.random(spell[-1] + 1) >= rest_share)
    return np.asarray(uniform_filter1d(rates[spell], int(random.integers(5, 25))))


def _restless_m(random: np.random.Generator, seconds: int, height_m: float, climb_mps: float, pace: float) -> Floats:
    climb = _rates(random, seconds, climb_mps * random.uniform(0.1, 1) * pace**0.3, random.uniform(0.1, 0.95))
    wander = _rates(random, seconds, climb_mps * 0.1 * random.random() ** 3, 0.0)
    return np.asarray(height_m * random.random() ** 1.5 + np.cumsum(climb + wander))


def _holding_m(random: np.random.Generator, seconds: int, height_m: float, climb_mps: float, pace: float) -> Floats:
    start_m = height_m * random.random() ** (3 - 2 * pace)  # slow aircraft keep low
    climb = _rates(random, seconds, climb_mps * random.uniform(0.1, 1.3) * pace**0.3, random.uniform(0.2, 1), 600)
    if random.random() < TAKE_OFF_SHARE:
        rate_mps = climb_mps * random.uniform(0.6, 3) * pace**0.4
        climbing = uniform_filter1d((np.arange(seconds) < 0.7 * start_m / rate_mps).astype(float), 15)
        climb += climbing * (rate_mps * (1 + _rates(random, seconds, 0.2, 0, 60)) - climb)
        start_m *= 0.05
    # Flown by hand, a height is held only roughly.
    rough_m = uniform_filter1d(_rates(random, seconds, climb_mps * 5 * random.random() ** 3, 0.0, 80), 30)
    return np.asarray(start_m + np.cumsum(climb) + rough_m)


def unusual_path(random: np.random.Generator, updates: Updates, span_m: Floats, climb_mps: float) -> Floats:
    """Bend and slow one track in place, and return its new altitudes."""
    since_s = updates["time"] - updates["time"][0]
    clock = np.arange(int(since_s[-1]) + 2)
    pace = 1.0 if random.random() < FULL_SPEED_SHARE else np.exp(random.uniform(np.log(0.08), np.log(0.8)))
    heading = np.cumsum(_rates(random, len(clock), random.uniform(0, 0.03), 0.6))
    bend = pace * np.exp(1j * np.interp(since_s, clock, heading))
    middle = updates[len(updates) // 2].copy()
    east_scale = np.cos(np.radians(middle["lat_deg"]))
    place = ((updates["lon_deg"] - middle["lon_deg"] + 180) % 360 - 180) * east_scale + 1j * updates["lat_deg"]
    place = np.cumsum(np.diff(place, prepend=place[0]) * bend)
    place -= place[len(place) // 2]
    updates["lon_deg"], updates["lat_deg"] = middle["lon_deg"] + place.real / east_scale, middle["lat_deg"] + place.imag
    velocity = updates["v_east_mps"] + 1j * updates["v_north_mps"]
    velocity += uniform_filter1d(velocity, 15) * (bend - 1)  # the tracker's jitter does not slow down with the target
    updates["v_east_mps"], updates["v_north_mps"] = velocity.real, velocity.imag

    height_m = span_m[1] - span_m[0] + 1
    way = _holding_m if random.random() < HOLDING_SHARE else _restless_m
    rise_m = np.interp(since_s, clock, way(random, len(clock), height_m, climb_mps, pace))
    return np.asarray(span_m[1] - np.abs(rise_m % (2 * height_m) - height_m))  # bounces off floor and ceiling


def manoeuvres_mps(random: np.random.Generator, alt_m: Floats, span_m: Floats, steep_mps: float) -> Floats:
    """For each second of a track at these altitudes, the climb rate to add. It stays within the span."""
    climb_mps, second, moved_m = np.zeros(len(alt_m)), 0, 0.0
    while (second := second + SETTLED_S + int(random.exponential(MANOEUVRE_EVERY_S))) < len(alt_m):
        seconds = int(random.integers(*MANOEUVRE_S))
        either_m = steep_mps * random.uniform(*MANOEUVRE_RATES) * seconds * random.choice([-1, 1])
        lowest_m, highest_m = span_m[0] - alt_m[second:].min(), CEILING_MARGIN * span_m[1] - alt_m[second]
        change_m = next((each_m for each_m in (either_m, -either_m) if lowest_m <= moved_m + each_m <= highest_m), 0.0)
        climb_mps[second : second + seconds] = change_m / seconds
        second, moved_m = second + seconds, moved_m + change_m
    return np.asarray(uniform_filter1d(climb_mps, int(random.integers(*PITCH_S))))
