"""The heights at which fast traffic cruises just now, as a hint to the CNN-LSTM.

Aircraft hold flight levels, whose true heights move with the weather. A track that has held one for long enough shows
where it lies tonight, and a younger track near that height is likely to be on it too. Nothing is assumed about their
spacing, and the network learns from the site's own flights how far to trust the hint.
"""

import math
from typing import Any, TypeAlias

import numpy as np

from trackalt_bridge.jit import compiled
from trackalt_edge.estimation import Track
from trackalt_edge.estimation.imm import LEVEL
from trackalt_edge.estimation.level_flight import FAST_MPS

MOST_LEVELS = 24
# Two aircraft on one level differ by about this, through their altimeters and the slope of the air between them.
LEVEL_SPREAD_M = 15.0
# Levels are a thousand feet apart, so heights within this are the same one.
SAME_LEVEL_M = 100.0
MEMORY_S = 2 * 3600.0
# A track shows its level once, when it has surely held it for this long and its height is this well known.
SURE_WEIGHT, HELD_S, KNOWN_M = 0.9, 240.0, 40.0
# The chance of a height that no track has shown is that of one such track, spread over this span.
ELSEWHERE_M = 1000.0

_LEVEL = np.dtype([(name, "f8") for name in ("alt_m", "tracks", "precision")])
FLIGHT_LEVELS = np.dtype([("time", "f8"), ("used", "i8"), ("levels", _LEVEL, (MOST_LEVELS,))])
FlightLevels: TypeAlias = Any


@compiled
def _show(known: FlightLevels, time: float, alt_m: float, variance_m2: float) -> None:
    kept, known.time = math.exp(-abs(time - known.time) / MEMORY_S), time
    same, faintest = -1, 0
    for index in range(known.used):
        level = known.levels[index]
        level.tracks, level.precision = kept * level.tracks, max(kept * level.precision, 1e-12)
        if abs(level.alt_m - alt_m) < SAME_LEVEL_M:
            same = index
        if level.tracks < known.levels[faintest].tracks:
            faintest = index
    if same < 0:
        same, known.used = known.used if known.used < MOST_LEVELS else faintest, min(known.used + 1, MOST_LEVELS)
        known.levels[same].tracks = known.levels[same].precision = 0.0
    level, precision = known.levels[same], 1 / (variance_m2 + LEVEL_SPREAD_M**2)
    level.tracks += 1
    level.precision += precision
    level.alt_m += (alt_m - level.alt_m) * precision / level.precision


@compiled
def hint(known: FlightLevels, track: Track, speed_mps: float) -> tuple[float, float]:
    """If the track is level: the chance that it is on a known level, and how much higher that makes it."""
    own = track.modes[LEVEL]
    if speed_mps < FAST_MPS or track.measurements == 0:
        return 0.0, 0.0
    kept = 1.0 if abs(track.time - known.time) < MEMORY_S else 0.0
    on_one = higher_m = 0.0
    for index in range(known.used):
        level = known.levels[index]
        gap_m = level.alt_m - own.alt_m
        if gap_m * gap_m < 16 * own.alt_var + SAME_LEVEL_M**2:
            variance_m2 = own.alt_var + LEVEL_SPREAD_M**2 + 1 / level.precision
            chance = (
                kept * level.tracks * math.exp(-0.5 * gap_m * gap_m / variance_m2) / math.sqrt(math.tau * variance_m2)
            )
            on_one += chance
            higher_m += chance * gap_m * own.alt_var / variance_m2
    if not track.showed_level and own.weight > SURE_WEIGHT and track.level_s > HELD_S and own.alt_var < KNOWN_M**2:
        track.showed_level = True
        _show(known, track.time, own.alt_m, own.alt_var)
    total = on_one + 1 / ELSEWHERE_M
    return on_one / total, higher_m / total
