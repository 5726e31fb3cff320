"""A made-up radar site: traffic, radars with faults, a tracker that fuses them, and an imperfect truth log."""

from trackalt_analysis.simulator.air import SUMMER, WINTER, Air
from trackalt_analysis.simulator.files import simulate_site, write_site
from trackalt_analysis.simulator.recording import Simulation, simulate
from trackalt_analysis.simulator.scenario import BiasStep, Scenario

__all__ = ["SUMMER", "WINTER", "Air", "BiasStep", "Scenario", "Simulation", "simulate", "simulate_site", "write_site"]
