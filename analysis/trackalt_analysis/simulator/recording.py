"""Run a scenario from traffic to track updates."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from trackalt_analysis.simulator.radar import Plots, build_radars, observe
from trackalt_analysis.simulator.scenario import Scenario
from trackalt_analysis.simulator.tracker import HORIZONTAL, VERTICAL, assign_ids, follow, track_starts
from trackalt_analysis.simulator.traffic import fly
from trackalt_analysis.simulator.truth_log import log_truth
from trackalt_analysis.truth import RADAR_SITE, Truth
from trackalt_bridge.records import Floats, Updates, blank_updates, track_ids


@dataclass(frozen=True)
class Simulation:
    """What a site would record, and what only a simulation can know."""

    updates: Updates  # in time order, one for each plot
    true_alt_m: Floats  # for each update
    flight: NDArray[np.int32]  # for each update
    unusual: NDArray[np.bool_]  # for each update
    dived: NDArray[np.bool_]  # for each update: whether its flight takes the scenario's dive
    age_s: Floats  # for each update: since its aircraft appeared
    truth: Truth
    radars: NDArray[np.void]  # RADAR_SITE
    elevation_bias_deg: Floats  # for each radar, before any step; positive reads high


def simulate(scenario: Scenario) -> Simulation:
    """One recording."""
    radars, flights = build_radars(scenario), fly(scenario)
    plots = observe(flights, radars, scenario)
    order = np.argsort(plots["time_s"], kind="stable")
    sites = np.zeros(len(radars), RADAR_SITE)
    sites["radar_id"], sites["alt_m"] = np.arange(len(radars)) + 1, radars["alt_m"]
    sites["lat_deg"], sites["lon_deg"] = np.round(scenario.on_earth(radars["place_m"]), 5)
    flight = plots["flight"][order]
    return Simulation(
        updates=_updates(plots, scenario)[order],
        true_alt_m=plots["true_alt_m"][order].round(1),
        flight=flight,
        unusual=np.array([each.unusual for each in flights])[flight],
        dived=np.array([each.dived for each in flights])[flight],
        age_s=plots["age_s"][order],
        truth=log_truth(flights, scenario),
        radars=sites,
        elevation_bias_deg=np.degrees(radars["bias_rad"]),
    )


def _updates(plots: Plots, scenario: Scenario) -> Updates:
    """The tracker's report after each plot, rounded as it would be printed."""
    time_s, starts = plots["time_s"], track_starts(plots)
    north = follow(time_s, starts, plots["place_m"].real, plots["place_sigma_m"], HORIZONTAL)
    east = follow(time_s, starts, plots["place_m"].imag, plots["place_sigma_m"], HORIZONTAL)
    plot_alt_m = plots["true_alt_m" if scenario.exact_tracker else "alt_m"]
    up = follow(time_s, starts, plot_alt_m - plots["swapped_m"], plots["alt_sigma_m"], VERTICAL)
    up["position_m"] += plots["swapped_m"]
    lat_deg, lon_deg = scenario.on_earth(north["position_m"] + 1j * east["position_m"])
    velocity_mps = scenario.from_true_north(north["velocity_mps"] + 1j * east["velocity_mps"], lon_deg)

    updates = blank_updates(len(plots))
    ids = assign_ids(time_s, starts)
    track_ids(updates)[:] = np.arange(ids.max(initial=0) + 1).astype("S")[ids]
    updates["time"] = (scenario.start + time_s).round(3)
    updates["lat_deg"], updates["lon_deg"] = lat_deg.round(5), lon_deg.round(5)
    updates["alt_m"] = (plot_alt_m if scenario.exact_tracker or scenario.air else up["position_m"]).round(1)
    updates["v_east_mps"], updates["v_north_mps"] = velocity_mps.imag.round(1), velocity_mps.real.round(1)
    updates["v_up_mps"] = up["velocity_mps"].round(2)
    if not scenario.air:
        updates["radar_id"], updates["snr_db"] = plots["radar_id"], plots["snr_db"].round(1)
        updates["plot_time"], updates["plot_alt_m"] = updates["time"], plot_alt_m.round(1)
        updates["alt_sigma_m"] = up["sigma_m"].round(1)
    return updates
