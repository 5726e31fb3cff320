"""Whether an update is like anything in training."""

import math

from trackalt_bridge.jit import compiled
from trackalt_bridge.records import Floats, Update
from trackalt_edge.estimation import Track
from trackalt_edge.estimation.arithmetic import length
from trackalt_edge.estimation.geometry import Sight
from trackalt_edge.estimation.reasons import Reason
from trackalt_edge.site_model import COVERAGE_CELLS, Site

NEEDED_COLUMNS = ("v_east_mps", "v_north_mps", "v_up_mps", "alt_sigma_m", "radar_id", "snr_db", "plot_alt_m")


@compiled
def within(value: float, span: Floats) -> bool:
    return span[0] <= value <= span[1]


@compiled
def coverage_cell(value: float, span: Floats) -> float:
    """Its whole part is the cell. Plain arithmetic, so that training can apply it to arrays."""
    return (value - span[0]) * (COVERAGE_CELLS - 0.001) / (span[1] - span[0])


@compiled
def is_covered(site: Site, from_first_radar: Sight) -> bool:
    east_m, north_m = from_first_radar.east_m, from_first_radar.north_m
    return (
        within(east_m, site.east_span_m)
        and within(north_m, site.north_span_m)
        and site.covered[int(coverage_cell(east_m, site.east_span_m)), int(coverage_cell(north_m, site.north_span_m))]
        > 0
    )


@compiled
def unusual_flight(site: Site, track: Track) -> Reason:
    if not within(track.alt_m, site.alt_span_m):
        return Reason.HEIGHT
    if site.uses_velocity and not within(length(track.v_east_mps, track.v_north_mps), site.speed_span_mps):
        return Reason.SPEED
    return Reason.CLIMB if site.uses_climb and not within(track.v_up_mps, site.climb_span_mps) else Reason.NONE


@compiled
def has_new_source(site: Site, update: Update) -> bool:
    """Whether the altitude was made in a way that training never saw, and so has other errors."""
    return site.new_alt_source[update.alt_source] > 0


@compiled
def lacking_columns(site: Site, update: Update, needs_plot: bool) -> int:
    """A bit for each of `NEEDED_COLUMNS` that the model uses and the update lacks."""
    has_plot = site.uses_plots and not math.isnan(update.plot_alt_m)
    lacks_plot = site.uses_plots and not has_plot and needs_plot
    return (
        (site.uses_velocity and math.isnan(update.v_east_mps))
        | (site.uses_velocity and math.isnan(update.v_north_mps)) << 1
        | (site.uses_climb and math.isnan(update.v_up_mps)) << 2
        | (site.uses_sigma and math.isnan(update.alt_sigma_m)) << 3
        | ((has_plot or lacks_plot) and site.uses_radar_id and math.isnan(update.radar_id)) << 4
        | ((has_plot or lacks_plot) and site.uses_snr and math.isnan(update.snr_db)) << 5
        | lacks_plot << 6
    )
