"""Fly the training flights again, through the errors that were learnt.

A few hundred flights are too few for a network, which would learn their noise by heart: so each is repeated with its
plots' noise dealt out afresh. And they are mostly airliners holding flight levels, on which a model must not rely if
it is to help gliders and helicopters: so each is also flown lower, slower and less regularly. And they hold next to no
sudden dives or climbs, when altitude matters most: so each is flown with some of those too.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.signal import lfilter

from trackalt_analysis.by_track import Ints
from trackalt_bridge.jit import entry_point
from trackalt_bridge.records import Floats, Updates
from trackalt_edge.site_model import SiteModel
from trackalt_train.examples import Examples, climb_rate_mps, steps_s
from trackalt_train.physics.made_up_paths import manoeuvres_mps, unusual_path
from trackalt_train.physics.sights import sights, track_views
from trackalt_train.physics.surfaces import radar_indices

# The tracker is imitated by a Kalman filter, with whichever of these process noises explains it best.
AGILITIES = 10.0 ** np.arange(-8, 2.1, 0.5)
# A tracker reports a track once this many plots confirm it. Their noise is in no recording, and counts as unexplained.
CONFIRMING_PLOTS = 3
# A repeated flight is moved up or down by about this share of the site's span of altitudes.
REPEAT_SHIFT = 0.02
# A track borrows the tracker's unexplained error from one whose length is within about this share of its own.
LENGTH_SPREAD = 0.15
# Recordings show how the tracker follows a usual climb, but not a sudden one. So on most tracks, what is added lags
# through a running mean instead, by up to this long: the network must not count on either.
LAGGING_SHARE, MOST_LAG_S = 0.7, 15.0
# A new track's climb rate is as uncertain as it would become in this long with no plot.
UNKNOWN_CLIMB_S = 60
# New flights stay between these quantiles of the true altitudes, so that a few high flyers do not set the span.
SPAN_QUANTILES = (0.001, 0.95)
# Made-up climbs are sized by these quantiles of the site's own, and by at least this where all its flights are level.
BRISK_QUANTILE, STEEP_QUANTILE, LEAST_CLIMB_MPS = 0.9, 0.99, 1.0


class Lagged(NamedTuple):
    """A part of the true altitude that the tracker follows through a running mean, and what it makes of that."""

    true_m: Floats | float
    seen_m: Floats | float
    seen_mps: Floats | float


NOT_LAGGED = Lagged(0.0, 0.0, 0.0)


@entry_point
def _kalman(dt_s: Floats, precision: Floats, alt_m: Floats, agility: float, seen_m: Floats, seen_mps: Floats) -> None:
    """Filter altitude and climb rate. Variances are in units of a usual plot's."""
    height_m = climb_mps = alt_var = cross_var = climb_var = 0.0
    for row in range(len(dt_s)):
        step_s = dt_s[row]
        if step_s < 0:  # a track's first row
            height_m, climb_mps = alt_m[row], 0.0
            alt_var, cross_var, climb_var = 1 / CONFIRMING_PLOTS, 0.0, UNKNOWN_CLIMB_S * agility
        else:
            height_m += climb_mps * step_s
            alt_var += step_s * (2 * cross_var + step_s * (climb_var + agility * step_s / 3))
            cross_var += step_s * (climb_var + agility * step_s / 2)
            climb_var += agility * step_s
            innovation_m, weight = alt_m[row] - height_m, precision[row] / (1 + alt_var * precision[row])
            alt_gain, climb_gain = weight * alt_var, weight * cross_var
            height_m += alt_gain * innovation_m
            climb_mps += climb_gain * innovation_m
            climb_var -= climb_gain * cross_var
            cross_var -= alt_gain * cross_var
            alt_var -= alt_gain * alt_var
        seen_m[row], seen_mps[row] = height_m, climb_mps


class Reflights:
    """Takes the labelled tracks apart into truth, bias, lag and noise, and puts them together again in other ways."""

    def __init__(self, model: SiteModel, examples: Examples) -> None:
        tracks = examples.labelled_by_track
        self._model, self._old, first = model, examples[tracks.rows], tracks.earlier == 0
        updates, true_alt_m = self._old.updates, self._old.true_alt_m
        self._starts, self._dt_s = np.flatnonzero(first)[1:], steps_s(examples.updates["time"], tracks)
        self._track, self._tracks = np.cumsum(first) - 1, int(first.sum())
        self._span_m = np.quantile(true_alt_m, SPAN_QUANTILES)
        self._age_s = np.clip(np.nan_to_num(updates["time"] - updates["plot_time"]), 0, None)
        self._radar = np.where(np.isfinite(updates["plot_alt_m"]), radar_indices(model, updates["radar_id"]), -1)
        self._repeat = ~first & (np.diff(updates["plot_alt_m"], prepend=np.nan) == 0) & ~examples.new_plots(tracks)

        self._plots = self._expected_plots(updates, true_alt_m)
        self._noise_m = np.nan_to_num(updates["plot_alt_m"] - self._plots["bias_m"])
        self._views = track_views(model, updates, true_alt_m, self._old.earlier_updates)
        variance_m2 = np.where(self._plots["range_m"] > 0, self._plots["range_m"] ** 2, np.inf)
        self._precision = np.ones(len(updates))
        if np.isfinite(variance_m2).any():
            self._precision = np.median(variance_m2[np.isfinite(variance_m2)]) / variance_m2 * ~self._repeat
        unbiased_m = updates["alt_m"] - self._views["bias_m"]
        self._agility = min(AGILITIES, key=lambda agility: np.var(self._explained(unbiased_m, agility)[1]))
        self._noise_share, self._rest_m = self._explained(unbiased_m, self._agility)

    def _tracked(self, alt_m: Floats, agility: float) -> tuple[Floats, Floats]:
        """The altitude and climb rate that the imitated tracker makes of these measurements."""
        seen_m, seen_mps = np.zeros(len(alt_m)), np.zeros(len(alt_m))
        _kalman(self._dt_s, self._precision, np.ascontiguousarray(alt_m), agility, seen_m, seen_mps)
        return seen_m, seen_mps

    def _explained(self, unbiased_m: Floats, agility: float) -> tuple[float, Floats]:
        """How much of the reported plots' noise is in the tracker's altitude, and what is then left unexplained."""
        error_m = unbiased_m - self._tracked(self._old.true_alt_m, agility)[0]
        noise_m = self._tracked(self._noise_m * (self._dt_s >= 0), agility)[0]
        share = float(np.clip(error_m @ noise_m / max(float(noise_m @ noise_m), 1e-9), 0, 1))
        return share, error_m - share * noise_m

    def _expected_plots(self, updates: Updates, true_alt_m: Floats, astray_m: Floats | float = 0.0) -> NDArray[np.void]:
        """Each plot's sight, with `bias_m` made the altitude that it would measure with no noise. Zero with no plot."""
        then_m = true_alt_m - self._age_s * climb_rate_mps(self._dt_s, true_alt_m)
        plots = np.zeros(len(updates), [(name, "f8") for name in ("bias_m", "variance_m2", "range_m", "sin_elevation")])
        for index in np.flatnonzero(self._model.radars["has_plots"]).tolist():
            own = self._radar == index
            plots[own] = sights(self._model, index, updates[own], (then_m + astray_m)[own], self._age_s[own])[
                list(plots.dtype.names or ())
            ]
        plots["bias_m"] = np.where(plots["range_m"] > 0, plots["bias_m"] + then_m, np.nan)
        return plots

    def _lenders(self, random: np.random.Generator) -> Ints:
        """For each row, the row of the same age in another track of about the same length.

        With its own unexplained error in every repeat, the network would learn that by heart.
        """
        firsts = np.r_[0, self._starts]
        sizes = np.diff(firsts, append=len(self._track))
        other = np.empty(self._tracks, np.int64)
        other[np.argsort(sizes)] = np.argsort(sizes * random.lognormal(0, LENGTH_SPREAD, self._tracks))
        age, last = np.arange(len(self._track)) - firsts[self._track], np.maximum(sizes[other] - 1, 1)[self._track]
        bounced = last - np.abs(age % (2 * last) - last)
        return np.asarray(firsts[other][self._track] + np.minimum(bounced, (sizes[other] - 1)[self._track]))

    def _flown(
        self,
        updates: Updates,
        true_alt_m: Floats,
        random: np.random.Generator,
        astray_m: Floats | float = 0.0,
        lagged: Lagged = NOT_LAGGED,
    ) -> Examples:
        """Fill in what the radars and the tracker would report along a new path.

        The biases are those learnt for `astray_m` higher, since no surface is exact away from the usual routes.
        """
        plots, has_plot = self._expected_plots(updates, true_alt_m, astray_m), self._plots["range_m"] > 0
        sigmas = np.zeros(len(updates))
        sigmas[has_plot] = random.permutation(self._noise_m[has_plot] / np.sqrt(self._plots["variance_m2"][has_plot]))
        noise_m = sigmas * np.sqrt(plots["variance_m2"])
        updates["plot_alt_m"] = (plots["bias_m"] + noise_m)[
            np.maximum.accumulate(np.arange(len(updates)) * ~self._repeat)
        ]

        share = self._noise_share * (self._dt_s >= 0)
        was_mps = self._tracked(self._old.true_alt_m + share * self._noise_m, self._agility)[1]
        updates["alt_m"], now_mps = self._tracked(true_alt_m - lagged.true_m + share * noise_m, self._agility)
        views = track_views(self._model, updates, true_alt_m + astray_m, self._old.earlier_updates)
        lender = self._lenders(random)
        scale = random.choice([-1, 1], self._tracks)[self._track]
        scale = scale * np.sqrt(views["variance_m2"] / self._views["variance_m2"][lender])
        updates["alt_m"] += lagged.seen_m + views["bias_m"] + scale * self._rest_m[lender]
        updates["v_up_mps"] = now_mps + lagged.seen_mps + scale * (self._old.updates["v_up_mps"] - was_mps)[lender]

        visible = np.ones(len(updates), bool)
        for index in np.unique(self._radar[has_plot]):
            own = self._radar == index
            visible[own] = plots["sin_elevation"][own] >= self._plots["sin_elevation"][own].min()
        rows = np.flatnonzero(visible)
        return Examples(updates, true_alt_m)[rows[np.argsort(updates["time"][rows], kind="stable")]]

    def repeated(self, random: np.random.Generator) -> Examples:
        """The same flights, a little higher or lower, with other noise."""
        shift_m = random.normal(0, REPEAT_SHIFT * np.ptp(self._span_m))  # all alike, or they would share no levels
        return self._flown(self._old.updates.copy(), self._old.true_alt_m + shift_m, random)

    def unusual(self, random: np.random.Generator) -> Examples:
        """One slow or irregular flight in place of each."""
        updates = self._old.updates.copy()
        climb_mps = max(float(np.quantile(np.abs(self._old.true_climb_mps), BRISK_QUANTILE)) / 2, LEAST_CLIMB_MPS)
        paths = [unusual_path(random, each, self._span_m, climb_mps) for each in np.split(updates, self._starts)]
        return self._flown(updates, np.concatenate(paths), random)

    def manoeuvring(self, random: np.random.Generator) -> Examples:
        """The same flights, with sudden dives and climbs."""
        steep_mps = max(float(np.quantile(np.abs(self._old.true_climb_mps), STEEP_QUANTILE)), LEAST_CLIMB_MPS)
        added_m, lagged = np.zeros(len(self._old)), np.zeros((len(Lagged._fields), len(self._old)))
        for rows in np.split(np.arange(len(self._old)), self._starts):
            since_s = self._old.updates["time"][rows] - self._old.updates["time"][rows[0]]
            clock = np.arange(int(since_s[-1]) + 2)
            alt_m = np.interp(clock, since_s, self._old.true_alt_m[rows])
            climb_mps = manoeuvres_mps(random, alt_m, self._span_m, steep_mps)
            added_m[rows] = np.interp(since_s, clock, np.cumsum(climb_mps))
            if random.random() < LAGGING_SHARE:
                kept = np.exp(-1 / random.uniform(1, MOST_LAG_S))
                seen_mps = lfilter([1 - kept], [1, -kept], climb_mps)
                parts = Lagged(climb_mps.cumsum(), seen_mps.cumsum(), seen_mps)
                lagged[:, rows] = [np.interp(since_s, clock, np.asarray(each)) for each in parts]
        astray_m = -added_m * random.random(self._tracks)[self._track]
        return self._flown(self._old.updates.copy(), self._old.true_alt_m + added_m, random, astray_m, Lagged(*lagged))
