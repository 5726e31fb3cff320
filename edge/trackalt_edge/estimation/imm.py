"""The vertical filter: interacting multiple models of altitude and climb rate, with soft outlier rejection."""

import math
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from trackalt_bridge.jit import approximate, compiled
from trackalt_edge.site_model import MODES, Site

LEVEL, MANOEUVRE, LOST = 0, 3, 4
# An outlier is drawn from a Cauchy distribution this many times wider than the noise.
OUTLIER_WIDTH = 4.0
# A track is lost once in some fourteen hours, by about this many times the tracker's RMSE and this much climb.
LOST_PER_S, LOST_FOR_S, LOST_RMSES, LOST_CLIMB_MPS = 2e-5, 10.0, 3.0, 10.0

MODE = np.dtype([(name, "f8") for name in ("weight", "alt_m", "climb_mps", "alt_var", "cross_var", "climb_var")])
Modes: TypeAlias = NDArray[np.void]


def set_lost_mode(site: Site) -> None:
    """Now and then a track is suddenly far from where the filter has it: it dives, or has passed to another aircraft.

    Without a mode for that, each plot would pass for an outlier. Recordings have too few of them to tune it on.
    """
    site["switch_per_s"][:LOST, LOST], site["switch_per_s"][LOST, MANOEUVRE] = LOST_PER_S, 1 / LOST_FOR_S
    site["start_mode"][LOST] = LOST_PER_S * LOST_FOR_S
    site["alt_kick_m2"][LOST] = (LOST_RMSES * site["tracker_rmse_m"]) ** 2
    site["climb_kick_m2ps2"][LOST] = LOST_CLIMB_MPS**2


class Belief(NamedTuple):
    """All modes as one Gaussian."""

    alt_m: float
    climb_mps: float
    alt_var: float
    cross_var: float
    climb_var: float


@compiled
def start(site: Site, modes: Modes, alt_m: float, alt_var: float) -> None:
    for index in range(MODES):
        mode = modes[index]
        mode.weight = site.start_mode[index]
        mode.alt_m, mode.alt_var = alt_m, alt_var
        mode.climb_mps = mode.cross_var = 0.0
        mode.climb_var = 0.0 if index == LEVEL else site.start_climb_m2ps2


@approximate
def belief(modes: Modes) -> Belief:
    alt_m = climb_mps = alt_var = cross_var = climb_var = 0.0
    for index in range(MODES):
        alt_m += modes[index].weight * modes[index].alt_m
        climb_mps += modes[index].weight * modes[index].climb_mps
    for index in range(MODES):
        mode = modes[index]
        higher, faster = mode.alt_m - alt_m, mode.climb_mps - climb_mps
        alt_var += mode.weight * (mode.alt_var + higher * higher)
        cross_var += mode.weight * (mode.cross_var + higher * faster)
        climb_var += mode.weight * (mode.climb_var + faster * faster)
    return Belief(alt_m, climb_mps, alt_var, cross_var, climb_var)


@approximate
def predict(site: Site, modes: Modes, scratch: Modes, dt_s: float) -> None:
    """Let the modes switch into each other, and move each on by `dt_s`."""
    reference_m = modes[LEVEL].alt_m  # moments about a nearby altitude lose no precision
    for index in range(MODES):
        mix = scratch[index]
        mix.weight = mix.alt_m = mix.climb_mps = mix.alt_var = mix.cross_var = mix.climb_var = 0.0
    for source in range(MODES):
        mode = modes[source]
        leaving = 0.0
        for target in range(MODES):
            leaving += site.switch_per_s[source, target] * dt_s
        staying = mode.weight / (1 + leaving)
        alt_m = mode.alt_m - reference_m
        for target in range(MODES):
            mix = scratch[target]
            share = staying if target == source else staying * site.switch_per_s[source, target] * dt_s
            entering = target != source
            mix.weight += share
            mix.alt_m += share * alt_m
            mix.climb_mps += share * mode.climb_mps
            mix.alt_var += share * (mode.alt_var + alt_m * alt_m + entering * site.alt_kick_m2[target])
            mix.cross_var += share * (mode.cross_var + alt_m * mode.climb_mps)
            mix.climb_var += share * (mode.climb_var + mode.climb_mps**2 + entering * site.climb_kick_m2ps2[target])
    for index in range(MODES):
        mode, mix = modes[index], scratch[index]
        per_weight = 1 / mix.weight
        alt_m, climb_mps = mix.alt_m * per_weight, mix.climb_mps * per_weight
        cross_var = mix.cross_var * per_weight - alt_m * climb_mps
        climb_var = mix.climb_var * per_weight - climb_mps**2
        kept = 0.0 if index == LEVEL else 1 / (1 + site.climb_decay_per_s[index] * dt_s)
        moving_s = dt_s * (1 + kept) / 2
        noise = site.climb_noise_m2ps3[index] * dt_s
        mode.weight = mix.weight
        mode.alt_m = reference_m + alt_m + moving_s * climb_mps
        mode.climb_mps = kept * climb_mps
        mode.alt_var = mix.alt_var * per_weight - alt_m**2 + moving_s * (2 * cross_var + moving_s * climb_var)
        mode.alt_var += site.alt_noise_m2ps[index] * dt_s + noise * dt_s**2 / 3
        mode.cross_var = kept * (cross_var + moving_s * climb_var) + noise * dt_s / 2
        mode.climb_var = kept * kept * climb_var + noise


@approximate
def update(site: Site, modes: Modes, at_m: float, innovation_m: float, slope: float, noise_var: float) -> float:
    """Take in a measurement, linearised at altitude `at_m`. Returns the probability that it was no outlier."""
    total = honest_total = 0.0
    for index in range(MODES):
        mode = modes[index]
        miss_m = innovation_m - slope * (mode.alt_m - at_m)
        own_var = slope * slope * mode.alt_var
        precision, wide_precision = 1 / (own_var + noise_var), 1 / (own_var + OUTLIER_WIDTH**2 * noise_var)
        honest = (1 - site.outlier_share) * math.sqrt(precision / math.tau) * math.exp(-0.5 * miss_m**2 * precision)
        wide_spread = 1 + miss_m**2 * wide_precision
        outlier = site.outlier_share * math.sqrt(wide_precision) / (math.pi * wide_spread)
        trust = honest / (honest + outlier)
        wide_precision /= wide_spread
        gain = trust * precision + (1 - trust) * wide_precision
        shrink = gain - trust * (1 - trust) * (miss_m * (precision - wide_precision)) ** 2
        with_alt, with_climb = slope * mode.alt_var, slope * mode.cross_var
        mode.alt_m += gain * miss_m * with_alt
        mode.climb_mps += gain * miss_m * with_climb
        mode.alt_var -= shrink * with_alt * with_alt
        mode.cross_var -= shrink * with_alt * with_climb
        mode.climb_var -= shrink * with_climb * with_climb
        honest_total += mode.weight * honest
        mode.weight *= honest + outlier
        total += mode.weight
    for index in range(MODES):
        modes[index].weight = max(modes[index].weight / total, 1e-12)
    return honest_total / total
