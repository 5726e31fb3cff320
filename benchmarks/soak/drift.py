"""Fly one track round and round the same circle: its answers must repeat as its updates do."""

import io
from typing import NamedTuple

import numpy as np
import pandas as pd

from benchmarks.soak.line import Line, SoakFailed
from trackalt_bridge.jit import entry_point
from trackalt_bridge.ports.outbox import MAX_QUEUED_ANSWERS
from trackalt_bridge.records import ANSWER_COLUMNS, ANSWER_NUMBERS, Floats, Update, Updates, track_ids
from trackalt_bridge.wire.formats import CSV
from trackalt_edge.estimation.calibration import SHIFTS
from trackalt_edge.estimation.geometry import place_at, sight_from
from trackalt_edge.estimation.surface import bias_rad, bias_terms, plot_variance_m2, track_view
from trackalt_edge.site_model import Radars, SiteModel, Sites

# A lap is two circuits with opposite noise. The same noise every time would be a bias, for the calibration to learn.
_LAP_UPDATES = 480
_SCAN_S = 4.0
_RADIUS_M = 25_000.0
_M_PER_DEG = 111_200.0
_ALT_M = 9000.0
_LOWEST_ELEVATION_RAD = 0.02
# Half of what the device can queue, so that no answer is dropped.
_LAPS_AT_ONCE = MAX_QUEUED_ANSWERS // 2 // _LAP_UPDATES


class Drift(NamedTuple):
    """Between the lap a tenth of the way in, when the live calibration has settled, and the last."""

    updates: int
    largest_m: float
    mean_bound_m: float
    ok_share: float  # of the last lap


def measure_drift(line: Line, traffic: Updates, model: SiteModel, count: int) -> Drift:
    lap, laps = _lap(traffic, model), []
    line.send(CSV.reset, 0)
    line.catch_up()
    parts = max(count // (_LAPS_AT_ONCE * _LAP_UPDATES), 2)
    for part in range(parts):
        updates = np.tile(lap, _LAPS_AT_ONCE)
        updates["plot_time"] = updates["time"] = lap["time"][0] + _SCAN_S * (
            part * len(updates) + np.arange(len(updates))
        )
        kept: list[bytes] = []
        line.kept = kept
        line.send(CSV.encode(updates), len(updates))
        line.catch_up()
        if part in (parts // 10, parts - 1):
            answers = pd.read_csv(io.BytesIO(b"".join(kept)), names=ANSWER_COLUMNS)[:-1]
            if len(answers) != len(updates):
                raise SoakFailed(f"{len(updates):,} updates of the single track got {len(answers):,} answers.")
            laps.append(answers[-_LAP_UPDATES:])
    line.kept = None
    early, late = (each[list(ANSWER_NUMBERS)].to_numpy() for each in laps)
    ok_share = laps[1]["status"].str.startswith("ok").mean()
    return Drift(
        parts * len(updates),
        round(float(np.abs(late - early).max()), 1),
        float(laps[1]["bound95_m"].mean()),
        float(ok_share),
    )


def _lap(traffic: Updates, model: SiteModel) -> Updates:
    """A level circle amid the traffic. The radars that see it take turns, and err as the model has learnt."""
    plots = traffic[np.isfinite(traffic["plot_alt_m"]) & np.isfinite(traffic["alt_m"])]
    lap = np.repeat(plots[[np.argsort(plots["snr_db"])[len(plots) // 2]]], _LAP_UPDATES)
    angle_rad = np.linspace(0, 4 * np.pi, _LAP_UPDATES, endpoint=False)
    speed_mps = 4 * np.pi * _RADIUS_M / (_LAP_UPDATES * _SCAN_S)
    lat_deg, lon_deg = np.median(plots["lat_deg"]), np.median(plots["lon_deg"])
    lap["lat_deg"] = lat_deg + _RADIUS_M / _M_PER_DEG * np.sin(angle_rad)
    lap["lon_deg"] = lon_deg + _RADIUS_M / _M_PER_DEG * np.cos(angle_rad) / np.cos(np.radians(lat_deg))
    lap["v_east_mps"], lap["v_north_mps"] = -speed_mps * np.sin(angle_rad), speed_mps * np.cos(angle_rad)
    lap["time"], lap["v_up_mps"], lap["checked"], track_ids(lap)[:] = lap["time"].round(), 0, True, b"circling"
    sigmas = np.random.default_rng(0).normal(size=_LAP_UPDATES // 2)
    for circuit, sign in zip(np.split(lap, 2), (1, -1), strict=True):
        _measure(model.site, model.radars, circuit, sign * sigmas, np.zeros(SHIFTS))
    return lap


@entry_point
def _measure(sites: Sites, radars: Radars, lap: Updates, sigmas: Floats, effect: Floats) -> None:
    site, turn = sites[0], 0
    for row in range(len(lap)):
        update: Update = lap[row]
        place = place_at(update.lat_deg, update.lon_deg)
        for _ in range(len(radars)):
            turn = (turn + 1) % len(radars)
            sight = sight_from(radars[turn], place, _ALT_M)
            if radars[turn].has_plots and sight.sin_elevation > _LOWEST_ELEVATION_RAD:
                break
        bias_m = sight.range_m * bias_rad(radars[turn].plot_surface, bias_terms(site, sight), sight.sin_elevation)
        noise_m = sigmas[row] * np.sqrt(plot_variance_m2(site, radars[turn], sight, 0.0, update.snr_db))
        update.radar_id, update.plot_alt_m = radars[turn].radar_id, _ALT_M + bias_m + noise_m
        update.alt_m = _ALT_M + track_view(site, radars, place, _ALT_M, effect).bias_m
