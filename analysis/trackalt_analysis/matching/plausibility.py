"""Whether a track near an aircraft is more than clutter, where its motion alone cannot say.

A short track may lie beside an aircraft, and even go its way, by chance. So short tracks are judged together.
"""

import numpy as np
from numpy.typing import NDArray

from trackalt_analysis.by_track import Ints, Mask
from trackalt_analysis.matching.flight_paths import FlightPaths
from trackalt_analysis.matching.motion import Motion
from trackalt_bridge.records import Floats

# A track of fewer updates is short.
SHORT_UPDATES = 40
# With this many short tracks' updates moving otherwise for each that moves alike, as among birds, that may be chance.
UNLIKE_PER_ALIKE = 0.25
# Slower than this, an aircraft gives no track a motion to show.
HOVER_MPS = 3.0
# A height is absurd this far beyond the errors of the tracks that move with an aircraft, or their whole span if more.
ABSURD_M = 50.0
# With this share at an absurd height, the other short tracks are the same clutter under a lower aircraft.
ABSURD_SHARE = 0.2
# It takes this many such updates to know that span, and this many are plenty.
LEAST_KNOWN, MOST_KNOWN = 10, 20_000


def vouched_by_motion(pairs: NDArray[np.void], near: NDArray[np.void], track: Ints) -> Mask:
    """Which pairs move alike. Among birds only long tracks count, if the `near` pairs have any."""
    short = np.bincount(track) < SHORT_UPDATES
    brief, lasting = near["motion"][short[near["track"]]], near["motion"][~short[near["track"]]]
    birds = np.sum(brief < Motion.UNTOLD) > UNLIKE_PER_ALIKE * np.sum(brief == Motion.ALIKE)
    doubtful = short & birds & (np.sum(lasting == Motion.ALIKE) >= LEAST_KNOWN)
    return np.asarray((pairs["motion"] == Motion.ALIKE) & ~doubtful[pairs["track"]])


def plausible(
    pairs: NDArray[np.void], near: NDArray[np.void], paths: FlightPaths, time: Floats, alt_m: Floats, track: Ints
) -> Mask:
    """Which pairs have motion to vouch for them, or else a height like that of the `near` ones that have."""

    def error_m(own: NDArray[np.void]) -> Floats:
        return np.asarray(paths.alt_m(own["flight"], time[own["update"]]) - alt_m[own["update"]])

    short, alike = np.bincount(track) < SHORT_UPDATES, pairs["motion"] == Motion.ALIKE
    near = near[np.isfinite(alt_m[near["update"]])]
    known, vouched = near[vouched_by_motion(near, near, track)], vouched_by_motion(pairs, near, track)
    if vouched.all():
        return np.asarray(vouched)

    rest = pairs[~vouched]
    # Nothing speaks for a short track that never moved with an aircraft which was moving.
    idle = short[rest["track"]] & ~np.isin(rest["track"], pairs["track"][alike]) & _under_way(rest, paths, time)
    moved = len(known) >= LEAST_KNOWN
    if not moved:  # only the tracks that ever reach the aircraft's height can say
        known = near[np.isin(near["track"], near["track"][np.abs(error_m(near)) < ABSURD_M])]
    if len(known) < LEAST_KNOWN:
        vouched[~vouched] = (rest["motion"] >= Motion.UNTOLD) & ~idle
        return np.asarray(vouched)

    low_m, high_m = np.quantile(error_m(known[:: -(-len(known) // MOST_KNOWN)]), [0.01, 0.99])
    own_m = error_m(rest)
    beyond_m = np.nan_to_num(own_m - np.clip(own_m, low_m, high_m))
    absurd = np.abs(beyond_m) > max(high_m - low_m, ABSURD_M)
    # Unless they are, as a whole, at the heights of the aircraft's own tracks: a radar may keep losing a drone.
    if moved and idle.any() and np.median(beyond_m[idle]) == 0 and absurd[idle].mean() < ABSURD_SHARE:
        idle[:] = False
    by_chance = (beyond_m != 0) & np.isin(rest["track"], rest["track"][alike[~vouched]])
    vouched[~vouched] = ~(absurd | idle | by_chance)
    return np.asarray(vouched)


def _under_way(pairs: NDArray[np.void], paths: FlightPaths, time: Floats) -> Mask:
    before_m, after_m = (paths.place_m(pairs["flight"], time[pairs["update"]] + half_s) for half_s in (-0.5, 0.5))
    return np.asarray(np.linalg.norm(after_m - before_m, axis=1) > HOVER_MPS)
