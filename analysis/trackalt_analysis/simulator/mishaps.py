"""Things that go wrong at a site. Each gives a recording, and marks the updates that it touches."""

import dataclasses
from collections.abc import Callable
from functools import partial

import numpy as np

from trackalt_analysis.by_track import Mask
from trackalt_analysis.simulator.recording import Simulation, simulate
from trackalt_analysis.simulator.scenario import BiasStep, Dive, Front, Scenario, Swap
from trackalt_bridge.records import Floats
from trackalt_bridge.units import FOOT_M, KNOT_MPS

Mishap = tuple[Simulation, Mask]

# What happens to a flight comes this long after it appears, and what happens to the site a third of the way in.
FLIGHT_AFTER_S = 400.0
SITE_AFTER_SHARE = 1 / 3
SWAP_S = 60.0
ONSET_S = 45.0


def _site_after_s(scenario: Scenario) -> float:
    return SITE_AFTER_SHARE * 3600 * scenario.hours


def _later(scenario: Scenario, **changes: object) -> Mishap:
    simulation = simulate(dataclasses.replace(scenario, **changes))  # type: ignore[arg-type]
    return simulation, simulation.updates["time"] >= scenario.start + _site_after_s(scenario)


def _within(simulation: Simulation, seconds: float) -> Mask:
    return (simulation.age_s >= FLIGHT_AFTER_S) & (simulation.age_s < FLIGHT_AFTER_S + seconds)


def _true_alt_m(simulation: Simulation, later_s: float) -> Floats:
    """Where each update's aircraft is so much later."""
    axis_s = simulation.flight * 1e6 + simulation.age_s  # all flights end to end
    order = np.argsort(axis_s)
    return np.interp(axis_s + later_s, axis_s[order], simulation.true_alt_m[order])


def swap(scenario: Scenario, step_m: float = 600.0) -> Mishap:
    """Each track passes to an aircraft this much higher. The truth log stays with the first."""
    simulation = simulate(dataclasses.replace(scenario, swap=Swap(FLIGHT_AFTER_S, step_m)))
    return simulation, _within(simulation, SWAP_S)


def dive(scenario: Scenario, sink_mps: float = 20.0) -> Mishap:
    """Each aircraft that has the height dives."""
    plan = Dive(FLIGHT_AFTER_S, sink_mps)
    simulation = simulate(dataclasses.replace(scenario, dive=plan))
    return simulation, simulation.dived & _within(simulation, plan.lasting_s)


def onset(scenario: Scenario) -> Mishap:
    """Nothing is changed: these are the first seconds of each climb or descent from level flight."""
    simulation = simulate(scenario)
    before_m, earlier_m = _true_alt_m(simulation, -ONSET_S), _true_alt_m(simulation, -2 * ONSET_S)
    was_level = abs(before_m - earlier_m) < 15
    return simulation, was_level & (abs(simulation.true_alt_m - before_m) > 15)


def in_unit(scenario: Scenario, columns: tuple[str, ...], unit: float) -> Mishap:
    """These columns change to a unit of this many of ours."""
    simulation, later = _later(scenario)
    for name in columns:
        simulation.updates[name][later] /= unit
    return simulation, later


def frozen(scenario: Scenario) -> Mishap:
    """Each track's plot height sticks."""
    simulation, later = _later(scenario)
    _, firsts, flight = np.unique(simulation.flight[later], return_index=True, return_inverse=True)
    simulation.updates["plot_alt_m"][later] = simulation.updates["plot_alt_m"][later][firsts][flight]
    return simulation, later


def copied(scenario: Scenario) -> Mishap:
    """The tracker sends its own altitude as the plot's."""
    simulation, later = _later(scenario)
    simulation.updates["plot_alt_m"][later] = simulation.updates["alt_m"][later]
    return simulation, later


def weather(scenario: Scenario, earth_factor_change: float = 0.3) -> Mishap:
    """A front crosses the site, and refraction changes behind it."""
    return _later(scenario, front=Front(_site_after_s(scenario), earth_factor_change))


def repair(scenario: Scenario, radar_id: int = 1, step_deg: float = 0.12, tilt_deg: float = 0.06) -> Mishap:
    """A radar comes back raised and tilted."""
    return _later(scenario, bias_step=BiasStep(radar_id, _site_after_s(scenario), step_deg, tilt_deg))


MISHAPS: dict[str, Callable[[Scenario], Mishap]] = {
    **{mishap.__name__: mishap for mishap in (swap, dive, onset, frozen, copied, weather, repair)},
    "feet": partial(in_unit, columns=("alt_m", "plot_alt_m", "alt_sigma_m"), unit=FOOT_M),
    "knots": partial(in_unit, columns=("v_east_mps", "v_north_mps"), unit=KNOT_MPS),
    "feet-a-minute": partial(in_unit, columns=("v_up_mps",), unit=FOOT_M / 60),
}
