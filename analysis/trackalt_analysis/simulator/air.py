"""A day's atmosphere: how high each pressure altitude really lies."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.integrate import cumulative_trapezoid

from trackalt_analysis.matching.flight_paths import EARTH_RADIUS_M
from trackalt_bridge.records import Floats

# The standard atmosphere, by which an altimeter turns pressure into altitude.
STANDARD_HPA, STANDARD_K, LAPSE_K_PER_M, STANDARD_TROPOPAUSE_M = 1013.25, 288.15, 0.0065, 11_000.0
PRESSURE_EXPONENT = 0.190263  # the gas constant times the lapse rate, over gravity
LEVELS_M = np.arange(-1500.0, 25_000.0, 50.0)
# Lows and highs follow each other, so a drift turns round and a long recording keeps to real weather.
WEATHER_CYCLE_H = 72.0


@dataclass(frozen=True)
class Air:
    """The weather at the site's centre when a recording begins, and how it changes with place and time.

    Heights are pressure altitudes. Slopes are complex like the site's map: the rise northward + i·the rise eastward.
    The temperature's slope tilts the levels more the higher they are, which is why the wind grows with height.
    """

    sea_level_hpa: float = STANDARD_HPA
    warmer_k: float = 0.0  # than the standard atmosphere, between the inversion and the tropopause
    inversion_k: float = 0.0  # the ground is this much colder still
    inversion_m: float = 1000.0  # where that ends
    tropopause_m: float = STANDARD_TROPOPAUSE_M  # above it, the air gets no colder
    hpa_per_100_km: complex = -0.8 + 0.5j  # a wind of 6 m/s near the ground
    k_per_100_km: complex = -0.5 - 0.2j  # and of some 25 m/s at cruise
    hpa_per_hour: float = 1.0
    k_per_hour: float = 0.3

    def true_alt_m(self, pressure_alt_m: Floats, place_m: np.ndarray, time_s: Floats) -> Floats:
        """By the hydrostatic equation, a layer is as much thicker than standard as it is warmer, in kelvins."""
        hours = WEATHER_CYCLE_H / (2 * np.pi) * np.sin(2 * np.pi * time_s / 3600 / WEATHER_CYCLE_H)
        away = np.conj(place_m) / 100_000
        hpa = self.sea_level_hpa + self.hpa_per_hour * hours + (self.hpa_per_100_km * away).real
        warmer_k = self.warmer_k + self.k_per_hour * hours + (self.k_per_100_km * away).real
        sea_m = STANDARD_K / LAPSE_K_PER_M * (1 - (hpa / STANDARD_HPA) ** PRESSURE_EXPONENT)
        standard_k = STANDARD_K - LAPSE_K_PER_M * np.minimum(LEVELS_M, STANDARD_TROPOPAUSE_M)
        profile_k = STANDARD_K - LAPSE_K_PER_M * np.minimum(LEVELS_M, self.tropopause_m)
        profile_k -= self.inversion_k * np.clip(1 - LEVELS_M / self.inversion_m, 0, 1)

        def from_the_sea(per_m: Floats) -> Floats:
            total = cumulative_trapezoid(per_m, LEVELS_M, initial=0)
            return np.asarray(np.interp(pressure_alt_m, LEVELS_M, total) - np.interp(sea_m, LEVELS_M, total))

        geopotential_m = from_the_sea(profile_k / standard_k) + warmer_k * from_the_sea(1 / standard_k)
        return np.asarray(geopotential_m / (1 - geopotential_m / EARTH_RADIUS_M))  # gravity weakens with height


# At cruise, the true height is about 650 m below pressure altitude in the first and 550 m above it in the second.
WINTER = Air(1002.0, -14.0, inversion_k=8.0, tropopause_m=9500.0)
SUMMER = Air(1018.0, 11.0, tropopause_m=12_000.0, hpa_per_100_km=0.3 - 0.6j, hpa_per_hour=-0.7, k_per_hour=-0.3)
LATER_IN_WINTER = replace(
    WINTER, sea_level_hpa=1011.0, warmer_k=-11.0, inversion_k=4.0, k_per_100_km=-0.3 + 0.4j, hpa_per_hour=-1.0
)
