"""What a site could do with scikit-learn and no trackalt."""

import numpy as np
from numpy.typing import NDArray
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.svm import SVR

from benchmarks.sites import Site
from trackalt_analysis.scores import window_mean
from trackalt_bridge.records import Floats, Updates, fields_present
from trackalt_edge.estimation.estimator import Estimator
from trackalt_edge.model.file import Model
from trackalt_edge.site_model import SiteModel
from trackalt_train.networks.sequences import Float32s, scaled_inputs
from trackalt_train.physics.sights import sights

# An exact kernel SVM takes time in the square of this.
SVR_ROWS = 8000


def constant_errors_m(site: Site) -> dict[str, Floats]:
    """What is left in each part once the mean error of training is taken off."""
    mean_m = np.nanmean(site.matched.correction_m)
    return {name: part.correction_m - mean_m for name, part in site.parts.items()}


def tree_errors_m(site: Site, geometry: SiteModel) -> dict[str, Floats]:
    """What boosted trees leave in each part. They see one update, with its ranges and elevations."""
    fields = ["lat_deg", "lon_deg", "alt_m", *fields_present(site.train)]
    # A tree cannot subtract, and a time of day would mean nothing on another night.
    origins = {"plot_alt_m": "alt_m", "plot_time": "time"}

    def inputs(updates: Updates) -> Floats:
        columns = [updates[name] - (updates[origins[name]] if name in origins else 0) for name in fields]
        seen = [sights(geometry, index, updates, updates["alt_m"]) for index in range(len(geometry.radars))]
        return np.column_stack(columns + [each[name] for each in seen for name in ("range_m", "sin_elevation")])

    known = site.matched[site.matched.labelled]
    trees = HistGradientBoostingRegressor(
        max_iter=600, max_leaf_nodes=127, learning_rate=0.06, early_stopping=False, random_state=0
    )
    trees.fit(inputs(known.updates), known.correction_m)
    return {name: part.correction_m - trees.predict(inputs(part.updates)) for name, part in site.parts.items()}


def svr_window_errors_m(site: Site, model: Model, epsilon: float) -> dict[str, Floats]:
    """Each part's `window_error_m` from an RBF SVR with the inputs, target and row weights of the model's SVM."""

    def seen(updates: Updates) -> tuple[NDArray[np.void], Float32s]:
        estimates, features = Estimator(model.site_model).estimate(updates)
        return estimates, scaled_inputs(model.site_model.window_inputs, features)

    estimates, inputs = seen(site.train)
    excess_m = window_mean(np.abs(site.matched.correction_m), site.matched.track) - estimates["window_error_m"]
    sigma_m = np.where(site.matched.labelled, estimates["window_sigma_m"], 0).astype(float)
    rows = np.random.default_rng(0).choice(len(inputs), SVR_ROWS, p=sigma_m / sigma_m.sum())
    svr = SVR(kernel="rbf", epsilon=epsilon).fit(inputs[rows], excess_m[rows] / sigma_m[rows])

    def predicted_m(updates: Updates) -> Floats:
        estimates, inputs = seen(updates)
        return np.maximum(estimates["window_error_m"] + svr.predict(inputs) * estimates["window_sigma_m"], 0)

    return {name: predicted_m(part.updates) for name, part in site.parts.items()}
