"""Tell a track that has passed to another aircraft from one that a noisy plot has tugged.

A tracker moves its altitude and its climb rate with the same innovation, so an honest jump comes with a change of
climb rate in proportion. The feed itself shows that proportion, and how large jumps usually are.
"""

import math
from typing import Any, TypeAlias

import numpy as np

from trackalt_bridge.jit import compiled
from trackalt_bridge.records import Update
from trackalt_edge.estimation import Track
from trackalt_edge.estimation.envelope import within
from trackalt_edge.site_model import Site

MEMORY_JUMPS = 1000.0
FIRST_JUMPS = 100
# The proportion varies by about this share with the tracker's gains, and a jump by this share of the usual one.
PROPORTION_SPREAD, USUAL_SPREAD = 0.5, 0.6
# Honest jumps stay within this many spreads in all but about one update in 50,000.
STEP_SPREADS = 3.0
# Once a step is suspected, less is enough to keep it so.
SUSPECTED_SPREADS = 1.5
# Where the proportion explains nothing, the heavy tail of honest jumps sets the spread: this many usual ones.
UNEXPLAINED_SPREAD = 4.0
# Those come mostly on far and noisy tracks, so a track's own recent jumps count too, and this many times over.
OWN_SHARE, OWN_MEMORY_JUMPS = 1.0, 8.0

JUMPS = np.dtype([(name, "f8") for name in ("count", "size_m", "products", "witness_squares", "unexplained_m")])
Jumps: TypeAlias = Any


@compiled
def jump_m(track: Track, update: Update, dt_s: float) -> float:
    """How far the tracker's altitude is from where its climb rate would have taken it."""
    return update.alt_m - track.alt_m - track.v_up_mps * dt_s


@compiled
def _witness(site: Site, track: Track, update: Update) -> float:
    """What else the innovation shows in: the climb rate or, failing that, the plot. NaN if the update lacks it."""
    if site.uses_climb:
        return update.v_up_mps - track.v_up_mps
    return update.plot_alt_m - update.alt_m if site.uses_plots else 0.0


@compiled
def is_step(site: Site, jumps: Jumps, track: Track, update: Update, dt_s: float, suspected: bool) -> bool:
    if jumps.count < FIRST_JUMPS:
        return False
    explained_m = _witness(site, track, update) * jumps.products / max(jumps.witness_squares, 1e-9)
    unexplained_share = jumps.unexplained_m / max(jumps.size_m, 1e-9)
    if math.isnan(explained_m):
        explained_m, unexplained_share = 0.0, 1.0
    whole_m = jump_m(track, update, dt_s)
    sign = math.copysign(1.0, whole_m)
    step_m = min(abs(whole_m), sign * (whole_m - explained_m), sign * (update.alt_m - track.alt_m))
    tail_m = UNEXPLAINED_SPREAD * unexplained_share**2 * max(jumps.size_m, OWN_SHARE * track.jump_size_m)
    usual_m = max(USUAL_SPREAD * jumps.size_m, tail_m)
    spread_m = usual_m + PROPORTION_SPREAD * abs(explained_m)
    # A step within the tracker's own error does no harm that the bound does not allow for.
    return step_m > max((SUSPECTED_SPREADS if suspected else STEP_SPREADS) * spread_m, site.tracker_rmse_m / 2)


@compiled
def learn_jump(site: Site, jumps: Jumps, track: Track, update: Update, dt_s: float) -> None:
    """From an update that continues its track."""
    whole_m, witness, span = jump_m(track, update, dt_s), _witness(site, track, update), site.climb_span_mps
    if math.isnan(witness) or (
        site.uses_climb and not (within(update.v_up_mps, span) and within(track.v_up_mps, span))
    ):
        return
    track.jump_size_m += (abs(whole_m) - track.jump_size_m) / OWN_MEMORY_JUMPS
    jumps.count += 1
    share = 1 / min(jumps.count, MEMORY_JUMPS)
    jumps.size_m += share * (abs(whole_m) - jumps.size_m)
    jumps.products += share * (whole_m * witness - jumps.products)
    jumps.witness_squares += share * (witness * witness - jumps.witness_squares)
    explained_m = witness * jumps.products / max(jumps.witness_squares, 1e-9)
    jumps.unexplained_m += share * (abs(whole_m - explained_m) - jumps.unexplained_m)
