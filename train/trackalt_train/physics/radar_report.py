"""Each radar's learnt error, in terms that a technician can act on."""

import numpy as np
from numpy.typing import NDArray

from trackalt_bridge.values import radar_name
from trackalt_edge.model.manifest import RadarBias
from trackalt_edge.site_model import SiteModel
from trackalt_train.examples import Examples
from trackalt_train.physics.sights import sights
from trackalt_train.physics.surface_prior import HARMONICS
from trackalt_train.physics.surfaces import plots_of


def radar_biases(model: SiteModel, sites: NDArray[np.void], given: int, examples: Examples) -> list[RadarBias]:
    """Averages over the plots that each radar made. The first `given` sites came from the user."""
    plots, biases = plots_of(model, examples), []
    for index, (radar, site) in enumerate(zip(model.radars, sites, strict=True)):
        own = plots.radar == index
        lat_deg, lon_deg = round(float(site["lat_deg"]), 5), round(float(site["lon_deg"]), 5)
        bias = RadarBias(
            radar_name(site["radar_id"]), lat_deg, lon_deg, index >= given, int(own.sum()), None, None, None
        )
        if radar["has_plots"] and model.site["uses_physics"]:
            seen = sights(model, index, examples.updates[plots.rows[own]], plots.true_alt_m[own], plots.age_s[own])
            tilt_rad = radar["plot_surface"][seen["knot"].round().astype(int)][:, HARMONICS[0]].mean(axis=0)
            level_rad = seen["bias_m"] / seen["range_m"] - seen["bias_terms"][:, HARMONICS[0]] @ tilt_rad
            bias.bias_deg = round(float(np.degrees(np.median(level_rad))), 3)
            bias.tilt_deg = round(float(np.degrees(np.hypot(*tilt_rad))), 3)
            bias.tilt_azimuth_deg = round(float(np.degrees(np.arctan2(tilt_rad[1], tilt_rad[0]))) % 360)
        biases.append(bias)
    return biases
