"""Fly the training flights again, through the errors that were learnt.

A few hundred flights are too few for a network, which would learn their noise by heart: so each is repeated with its
plots' noise dealt out afresh. And they are mostly airliners holding flight levels, on which a model must not rely if
it is to help gliders and helicopters: so each is also flown lower, slower and less regularly.
"""

import numpy as np
from scipy.ndimage import uniform_filter1d

from trackalt_bridge.jit import entry_point
from trackalt_bridge.records import Floats, Record, Updates
from trackalt_edge.site_model import SiteModel
from trackalt_train.examples import Examples, climb_rate_mps
from trackalt_train.sights import sights, track_views
from trackalt_train.surfaces import radar_indices

# The tracker is imitated by a Kalman filter, with whichever of these process noises explains it best.
AGILITIES = 10.0 ** np.arange(-8, 2.1, 0.5)
# A tracker reports a track once this many plots confirm it. Their noise is in no recording, and counts as unexplained.
CONFIRMING_PLOTS = 3
FULL_SPEED_SHARE = 0.15
# A repeated flight is moved up or down by about this share of the site's span of altitudes.
REPEAT_SHIFT = 0.02


@entry_point
def _kalman(dt_s: Record, precision: Record, alt_m: Record, agility: float, seen_m: Record, seen_mps: Record) -> None:
    height = climb = p00 = p01 = p11 = 0.0
    for row in range(len(dt_s)):
        dt = dt_s[row]
        if dt < 0:  # a track's first row
            height, climb, p00, p01, p11 = alt_m[row], 0.0, 1 / CONFIRMING_PLOTS, 0.0, 60 * agility
        else:
            height += climb * dt
            p00 += dt * (2 * p01 + dt * (p11 + agility * dt / 3))
            p01 += dt * (p11 + agility * dt / 2)
            p11 += agility * dt
            gain = precision[row] / (1 + p00 * precision[row])
            height, climb = height + gain * p00 * (alt_m[row] - height), climb + gain * p01 * (alt_m[row] - height)
            p00, p01, p11 = p00 - gain * p00 * p00, p01 - gain * p00 * p01, p11 - gain * p01 * p01
        seen_m[row], seen_mps[row] = height, climb


def _rates(random: np.random.Generator, seconds: int, spread: float, rest_share: float) -> Floats:
    """For each second, a rate that holds for a while and then eases into another, or into rest."""
    spell = np.cumsum(random.random(seconds) < 1 / np.exp(random.uniform(np.log(25), np.log(300))))
    rates = random.laplace(0, spread, spell[-1] + 1) * (random.random(spell[-1] + 1) >= rest_share)
    return np.asarray(uniform_filter1d(rates[spell], int(random.integers(5, 25))))


def _unusual_path(random: np.random.Generator, updates: Updates, span_m: Floats, climb_mps: float) -> Floats:
    """Bend and slow one track in place, and return its new altitudes."""
    since_s = updates["time"] - updates["time"][0]
    clock = np.arange(int(since_s[-1]) + 2)
    pace = 1.0 if random.random() < FULL_SPEED_SHARE else np.exp(random.uniform(np.log(0.08), np.log(0.8)))
    heading = np.cumsum(_rates(random, len(clock), random.uniform(0, 0.03), 0.6))
    bend = pace * np.exp(1j * np.interp(since_s, clock, heading))
    middle = updates[len(updates) // 2].copy()
    east_scale = np.cos(np.radians(middle["lat_deg"]))
    place = ((updates["lon_deg"] - middle["lon_deg"] + 180) % 360 - 180) * east_scale + 1j * updates["lat_deg"]
    place = np.cumsum(np.diff(place, prepend=place[0]) * bend)
    place -= place[len(place) // 2]
    updates["lon_deg"], updates["lat_deg"] = middle["lon_deg"] + place.real / east_scale, middle["lat_deg"] + place.imag
    velocity = updates["v_east_mps"] + 1j * updates["v_north_mps"]
    velocity += uniform_filter1d(velocity, 15) * (bend - 1)  # the tracker's jitter does not slow down with the target
    updates["v_east_mps"], updates["v_north_mps"] = velocity.real, velocity.imag

    climb = _rates(random, len(clock), climb_mps * random.uniform(0.1, 1) * pace**0.3, random.uniform(0.1, 0.95))
    wander = _rates(random, len(clock), climb_mps * 0.1 * random.random() ** 3, 0.0)
    height = span_m[1] - span_m[0] + 1
    rise_m = height * random.random() ** 1.5 + np.interp(since_s, clock, np.cumsum(climb + wander))
    return np.asarray(span_m[1] - np.abs(rise_m % (2 * height) - height))  # bounces off floor and ceiling


class Reflights:
    """Takes the labelled tracks apart into truth, bias, lag and noise, and puts them together again in other ways."""

    def __init__(self, model: SiteModel, examples: Examples) -> None:
        rows = np.flatnonzero(examples.labelled)
        rows = rows[np.argsort(examples.track[rows], kind="stable")]
        self._model, self._old, track = model, examples[rows], examples.track[rows]
        updates, true_alt_m = self._old.updates, self._old.true_alt_m
        first = np.diff(track, prepend=-1) != 0
        self._starts, self._dt_s = np.flatnonzero(first)[1:], np.where(first, -1, np.diff(updates["time"], prepend=0))
        self._track, self._tracks = np.cumsum(first) - 1, int(first.sum())
        self._span_m = np.quantile(true_alt_m, [0.001, 0.95])
        self._age_s = np.clip(np.nan_to_num(updates["time"] - updates["plot_time"]), 0, None)
        self._radar = np.where(np.isfinite(updates["plot_alt_m"]), radar_indices(model, updates["radar_id"]), -1)
        self._repeat = ~first & (np.diff(updates["plot_alt_m"], prepend=np.nan) == 0)

        self._plots = self._expected_plots(updates, true_alt_m)
        self._noise_m = np.nan_to_num(updates["plot_alt_m"] - self._plots["bias_m"])
        self._views = track_views(model, updates, true_alt_m)
        variance_m2 = np.where(self._plots["range_m"] > 0, self._plots["range_m"] ** 2, np.inf)
        self._precision = np.ones(len(rows))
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

    def _expected_plots(self, updates: Updates, true_alt_m: Floats) -> Record:
        """Each plot's sight, with `bias_m` made the altitude that it would measure with no noise. Zero with no plot."""
        then_m = true_alt_m - self._age_s * climb_rate_mps(self._dt_s, true_alt_m)
        plots = np.zeros(len(updates), [(name, "f8") for name in ("bias_m", "variance_m2", "range_m", "sin_elevation")])
        for index in np.flatnonzero(self._model.radars["has_plots"]).tolist():
            own = self._radar == index
            plots[own] = sights(self._model, index, updates[own], then_m[own], self._age_s[own])[
                list(plots.dtype.names or ())
            ]
        plots["bias_m"] = np.where(plots["range_m"] > 0, plots["bias_m"] + then_m, np.nan)
        return plots

    def _flown(self, updates: Updates, true_alt_m: Floats, random: np.random.Generator) -> Examples:
        """Fill in what the radars and the tracker would report along a new path."""
        plots, has_plot = self._expected_plots(updates, true_alt_m), self._plots["range_m"] > 0
        sigmas = np.zeros(len(updates))
        sigmas[has_plot] = random.permutation(self._noise_m[has_plot] / np.sqrt(self._plots["variance_m2"][has_plot]))
        noise_m = sigmas * np.sqrt(plots["variance_m2"])
        updates["plot_alt_m"] = (plots["bias_m"] + noise_m)[
            np.maximum.accumulate(np.arange(len(updates)) * ~self._repeat)
        ]

        share = self._noise_share * (self._dt_s >= 0)
        was_mps = self._tracked(self._old.true_alt_m + share * self._noise_m, self._agility)[1]
        updates["alt_m"], now_mps = self._tracked(true_alt_m + share * noise_m, self._agility)
        views, sign = track_views(self._model, updates, true_alt_m), random.choice([-1, 1], self._tracks)[self._track]
        updates["alt_m"] += views["bias_m"] + sign * self._rest_m * np.sqrt(
            views["variance_m2"] / self._views["variance_m2"]
        )
        updates["v_up_mps"] = now_mps + sign * (updates["v_up_mps"] - was_mps)

        visible = np.ones(len(updates), bool)
        for index in np.unique(self._radar[has_plot]):
            own = self._radar == index
            visible[own] = plots["sin_elevation"][own] >= self._plots["sin_elevation"][own].min()
        rows = np.flatnonzero(visible)
        return Examples(updates, true_alt_m)[rows[np.argsort(updates["time"][rows], kind="stable")]]

    def repeated(self, random: np.random.Generator) -> Examples:
        """The same flights, a little higher or lower, with other noise."""
        shift_m = random.normal(0, REPEAT_SHIFT * np.ptp(self._span_m), self._tracks)[self._track]
        return self._flown(self._old.updates.copy(), self._old.true_alt_m + shift_m, random)

    def unusual(self, random: np.random.Generator) -> Examples:
        """One slow or irregular flight in place of each."""
        updates = self._old.updates.copy()
        climb_mps = max(float(np.quantile(np.abs(self._old.true_climb_mps), 0.9)) / 2, 1.0)
        paths = [_unusual_path(random, each, self._span_m, climb_mps) for each in np.split(updates, self._starts)]
        return self._flown(updates, np.concatenate(paths), random)
