"""Whether an update is like anything in training."""

import math

from trackalt_bridge.jit import compiled
from trackalt_bridge.records import Record
from trackalt_edge.geometry import Sight, length
from trackalt_edge.site_model import COVERAGE_CELLS


@compiled
def within(value: float, span: Record) -> bool:
    return span[0] <= value <= span[1]


@compiled
def coverage_cell(value: float, span: Record) -> int:
    """Plain arithmetic, so that training can apply it to arrays."""
    return (value - span[0]) * (COVERAGE_CELLS - 0.001) // (span[1] - span[0])


@compiled
def is_covered(site: Record, from_first_radar: Sight) -> bool:
    east_m, north_m = from_first_radar.east_m, from_first_radar.north_m
    return (
        within(east_m, site.east_span_m)
        and within(north_m, site.north_span_m)
        and site.covered[int(coverage_cell(east_m, site.east_span_m)), int(coverage_cell(north_m, site.north_span_m))]
        > 0
    )


@compiled
def flies_as_usual(site: Record, track: Record) -> bool:
    return (
        within(track.alt_m, site.alt_span_m)
        and (not site.uses_velocity or within(length(track.v_east_mps, track.v_north_mps), site.speed_span_mps))
        and (not site.uses_climb or within(track.v_up_mps, site.climb_span_mps))
    )


@compiled
def has_new_source(site: Record, update: Record) -> bool:
    """Whether the altitude was made in a way that training never saw, and so has other errors."""
    return site.alt_sources != 0 and update.alt_source != 0 and (site.alt_sources >> update.alt_source) & 1 == 0


@compiled
def lacks_track_columns(site: Record, update: Record) -> bool:
    return (
        (site.uses_velocity and math.isnan(update.v_east_mps + update.v_north_mps))
        or (site.uses_climb and math.isnan(update.v_up_mps))
        or (site.uses_sigma and math.isnan(update.alt_sigma_m))
    )
