"""What is known of the air before any aircraft is heard: the field of true height minus pressure altitude, as terms.

Near the ground the field follows the sea-level pressure. It then grows through each layer by the share that it is
warmer than the standard atmosphere. Sideways it slopes as the wind demands, and more so higher up.
"""

import math

import numpy as np

from trackalt_bridge.jit import compiled, entry_point
from trackalt_bridge.records import Floats
from trackalt_edge.estimation.geometry import Place, Vector, dot, moved, place_at

# The floor of each layer, in kilometres. They are thin where inversions and the tropopause lie.
_FLOORS_KM = np.array([0, 0.5, 1, 1.5, 2, 3, 4, 5, 6.5, 8, 9, 10, 11, 12, 14])
_LAYERS = len(_FLOORS_KM)
# One sigma: of 20 hPa and the geoid; of 13 K in metres for each kilometre, and of less in the stratosphere.
_GROUND_M, _LAYER_M_PER_KM, _STRATOSPHERE_M_PER_KM, _TROPOPAUSE_KM = 170.0, 50.0, 30.0, 11.0
# Most of the warmth is shared over the first depth, and this share of its variance only over the second.
_DEEP_KM, _SHALLOW_KM, _SHALLOW_SHARE = 8.0, 1.5, 0.2
# A geostrophic wind of 10 m/s is a slope of 12 m in 100 km. Each part of the slope builds up to its own height.
_WIND_TOPS_KM, _WIND_M = np.array([0.0, 2.0, 6.0, 10.0]), np.array([14.0, 10.0, 19.0, 24.0])
# Troughs and ridges bend the field, by this much at 100 km in the second and third order. On the ground it is less.
_BEND_M, _TWIST_M, _GROUND_BEND_SHARE = 1.5, 0.25, 0.35
_UNIT_M = 100_000.0
# The terms that are the same everywhere come first. The weather changes them more slowly than it does the others.
COLUMN_TERMS = 1 + _LAYERS
TERMS = COLUMN_TERMS + 2 * len(_WIND_M) + 3 + 4
COLUMN_TIME_S, SIDEWAYS_TIME_S = 80 * 3600.0, 20 * 3600.0


def _prior() -> Floats:
    middles_km = _FLOORS_KM + np.diff(_FLOORS_KM, append=_FLOORS_KM[-1] + 2) / 2
    sizes = np.where(middles_km < _TROPOPAUSE_KM, _LAYER_M_PER_KM, _STRATOSPHERE_M_PER_KM)
    apart_km = abs(middles_km[:, None] - middles_km)
    alike = np.exp(-((apart_km / _DEEP_KM) ** 2)), np.exp(-apart_km / _SHALLOW_KM)
    prior = np.diag(np.square([_GROUND_M, *sizes, *np.repeat(_WIND_M, 2), *[_BEND_M] * 3, *[_TWIST_M] * 4]))
    layers = slice(1, COLUMN_TERMS)
    prior[layers, layers] = np.outer(sizes, sizes) * ((1 - _SHALLOW_SHARE) * alike[0] + _SHALLOW_SHARE * alike[1])
    return prior


# The covariance of the terms' weights.
PRIOR = _prior()


@compiled
def air_terms(centre: Place, ground_m: Vector, alt_m: float, terms: Floats) -> None:
    """With no `centre` (NaN), the place counts for nothing."""
    height_km, line = alt_m / 1000, moved(ground_m, centre.ground_m, -1.0)
    east, north = dot(line, centre.east) / _UNIT_M, dot(line, centre.north) / _UNIT_M
    if math.isnan(east):
        east = north = 0.0
    terms[0] = 1.0
    for layer in range(_LAYERS):
        within_km = min(height_km, _FLOORS_KM[layer + 1]) if layer + 1 < _LAYERS else height_km
        terms[1 + layer] = max(within_km - _FLOORS_KM[layer], 0.0) if layer else within_km
    at, share = COLUMN_TERMS, 1.0
    for top_km in _WIND_TOPS_KM:
        share = min(height_km / top_km, 1.0) if top_km else 1.0
        terms[at], terms[at + 1] = share * east, share * north
        at += 2
    share = _GROUND_BEND_SHARE + (1 - _GROUND_BEND_SHARE) * share
    for order in range(2, 4):
        for power in range(order + 1):
            terms[at] = share * east**power * north ** (order - power)
            at += 1


@entry_point
def air_terms_all(centre_deg: Floats, ground_m: Floats, alt_m: Floats, terms: Floats) -> None:
    centre = place_at(centre_deg[0], centre_deg[1])
    for row in range(len(alt_m)):
        air_terms(centre, (ground_m[row, 0], ground_m[row, 1], ground_m[row, 2]), alt_m[row], terms[row])
