"""The simulated site."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from trackalt_analysis.matching.flight_paths import earth_centred_m
from trackalt_analysis.matching.match import track_numbers
from trackalt_analysis.simulator import Scenario, simulate, simulate_site, write_site
from trackalt_bridge.errors import InputError
from trackalt_bridge.records import OPTIONAL_COLUMNS, UPDATE_COLUMNS, fields_present, track_ids

SCENARIO = Scenario(seed=3, hours=1.5)


@pytest.fixture(scope="module")
def site():
    return simulate(SCENARIO)


def test_updates_come_in_time_order_with_every_column(site):
    assert (np.diff(site.updates["time"]) >= 0).all()
    assert fields_present(site.updates) == list(OPTIONAL_COLUMNS)


def test_ids_are_reused_but_a_track_is_one_flight(site):
    flights_per_track = pd.Series(site.flight).groupby(track_numbers(site.updates)).nunique()
    assert (flights_per_track == 1).all()
    assert len(set(track_ids(site.updates))) < len(set(site.flight))


def test_each_radar_errs_in_the_direction_of_its_bias(site):
    error_m = pd.Series(site.updates["plot_alt_m"] - site.true_alt_m).groupby(site.updates["radar_id"]).median()
    assert (np.sign(error_m) == np.sign(site.elevation_bias_deg)).all()


def test_tracker_is_better_than_its_plots(site):
    assert np.std(site.updates["alt_m"] - site.true_alt_m) < 0.6 * np.std(site.updates["plot_alt_m"] - site.true_alt_m)


def test_snr_falls_by_about_forty_decibels_a_decade_of_range(site):
    radar = site.radars[site.updates["radar_id"].astype(int) - 1]
    range_m = np.linalg.norm(earth_centred_m(site.updates) - earth_centred_m(radar), axis=1)
    middle = (range_m > 30_000) & (range_m < 100_000)
    assert -45 < np.polyfit(np.log10(range_m[middle]), site.updates["snr_db"][middle], 1)[0] < -30


def test_another_day_has_the_same_radars_and_other_traffic(site):
    later = simulate(replace(SCENARIO, day=1))
    assert (later.radars == site.radars).all()
    assert (later.elevation_bias_deg == site.elevation_bias_deg).all()
    assert later.updates["time"][0] - site.updates["time"][0] == pytest.approx(86_400, abs=600)
    assert not np.array_equal(later.true_alt_m[:100], site.true_alt_m[:100])


def test_bias_step_moves_only_that_radars_later_plots(site):
    stepped = simulate(replace(SCENARIO, bias_step=(2, 1800.0, 0.1)))
    hit = (site.updates["radar_id"] == 2) & (site.updates["time"] >= SCENARIO.start + 1800)
    moved_m = stepped.updates["plot_alt_m"] - site.updates["plot_alt_m"]
    assert (moved_m[hit] > 0).all() and (moved_m[~hit] == 0).all()
    assert all((stepped.updates[name] == site.updates[name]).all() for name in ("time", "lat_deg", "snr_db"))
    assert (stepped.truth.points == site.truth.points).all()


def test_exact_tracker_reports_true_altitudes():
    exact = simulate(replace(SCENARIO, exact_tracker=True))
    assert (exact.updates["alt_m"] == exact.true_alt_m).all()
    assert (exact.updates["plot_alt_m"] == exact.true_alt_m).all()


def test_velocity_agrees_with_the_path_across_the_meridian_in_the_south():
    updates = simulate(replace(SCENARIO, centre=(-45.0, 179.8))).updates
    assert -180 <= updates["lon_deg"].min() < -179 and 179 < updates["lon_deg"].max() <= 180
    track = track_numbers(updates)
    one = updates[track == np.bincount(track).argmax()][10:]
    north_m = np.radians(one["lat_deg"][-1] - one["lat_deg"][0]) * 6_371_000
    assert np.trapezoid(one["v_north_mps"], one["time"]) == pytest.approx(north_m, abs=2000)


def test_one_seed_writes_the_same_bytes(tmp_path):
    first, second = (simulate_site(tmp_path / name, 1, 0.3) for name in "ab")
    assert sorted(first) == sorted((tmp_path / "a").glob("[!.]*")) and len(first) == 10
    assert [path.read_bytes() for path in first] == [path.read_bytes() for path in second]


def test_files_hold_exactly_what_was_simulated(site, tmp_path):
    tracks, truth, answers, radars = map(pd.read_csv, write_site(site, tmp_path, "x"))
    assert tuple(tracks) == UPDATE_COLUMNS
    assert all((tracks[name] == site.updates[name]).all() for name in UPDATE_COLUMNS if name != "track_id")
    assert (answers["true_alt_m"] == site.true_alt_m).all()
    assert (truth["alt_m"] == site.truth.points["alt_m"]).all()
    assert list(radars["radar_id"]) == [1, 2, 3, 4]


@pytest.mark.parametrize("wrong", [{"hours": 0}, {"hours": np.nan}, {"seed": -1}, {"bias_step": (5, 0, 0.1)}])
def test_impossible_scenario_is_refused_by_name(wrong):
    with pytest.raises(InputError, match=next(iter(wrong))):
        Scenario(**wrong)
