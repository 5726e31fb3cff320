"""The accuracy benchmark in small: one simulated site, and the model that all tests share."""

import dataclasses

import msgspec
import numpy as np
import pytest

from benchmarks.outcomes import hard_updates, outcomes
from benchmarks.rivals import constant_errors_m, tree_errors_m
from benchmarks.sites import PARTS, Site, periodic
from benchmarks.variants import switched
from trackalt_analysis.scores import rms, rmse_gain_interval
from trackalt_analysis.simulator import Scenario, simulate
from trackalt_analysis.truth import RADAR_SITE
from trackalt_bridge.records import blank_updates, track_ids
from trackalt_edge.engine import Engine
from trackalt_edge.site_model import Stage
from trackalt_train.config import Config
from trackalt_train.examples import Examples

on_both_parts = pytest.mark.parametrize("part", PARTS)


@pytest.fixture(scope="module")
def recordings(site):
    return Site.read(site)


@pytest.fixture(scope="module")
def product(model, recordings):
    return outcomes(model, recordings)


@pytest.fixture(scope="module")
def trees(model, recordings):
    return tree_errors_m(recordings, model.site_model)


def flown(ids, times, true_alt_m, **columns):
    updates = blank_updates(len(times))
    track_ids(updates)[:] = ids
    for name, values in ({"time": times, "lat_deg": 60, "lon_deg": 20, "alt_m": 1000} | columns).items():
        updates[name] = values
    return Examples(updates, np.array(true_alt_m, float))


@on_both_parts
def test_product_leaves_about_half_of_what_the_tracker_and_a_constant_do(product, recordings, part):
    rmse_m = product[part].scores.corrected_rmse_m
    assert rmse_m < 0.56 * product[part].scores.tracker_rmse_m
    assert rmse_m < 0.56 * rms(constant_errors_m(recordings)[part])


@on_both_parts
def test_product_takes_a_third_off_the_error_of_boosted_trees_that_do_learn(product, trees, part):
    assert rms(trees[part]) < 0.85 * product[part].scores.tracker_rmse_m
    assert product[part].scores.corrected_rmse_m < 0.66 * rms(trees[part])


@on_both_parts
def test_bounds_hold_about_95_errors_in_100_without_being_wide(product, part):
    scores = product[part].scores
    assert 0.91 < scores.coverage95 < 0.985
    assert scores.mean_bound95_m < 2.5 * scores.corrected_rmse_m  # what a normal error needs for 98.5%


@on_both_parts
def test_bounds_hold_on_young_steep_and_far_tracks(product, recordings, part):
    for kind, rows in hard_updates(recordings.parts[part], recordings.radars).items():
        assert product[part].covered[rows].mean() > 0.87, kind


def test_the_cnn_lstm_beats_the_physics_stage_on_a_day_that_it_never_saw(model):
    day, physics = (
        simulate(Scenario(seed=1, day=3, hours=8)),
        dataclasses.replace(model, site_model=model.site_model.copy()),
    )
    physics.site_model.site["stage"] = Stage.PHYSICS
    errors_m = [day.true_alt_m - Engine(each).answer(day.updates)["corrected_alt_m"] for each in (physics, model)]
    assert rmse_gain_interval(*errors_m, day.flight)[0] > 0


@on_both_parts
def test_few_tracks_are_made_worse(product, part):
    assert product[part].scores.tracks_worse <= 0.05


@on_both_parts
def test_error_levels_follow_the_trackers_error(product, part):
    assert product[part].scores.error_r2 > {"test": 0.72, "odd": 0.5}[part]
    assert product[part].scores.window_r2 > {"test": 0.75, "odd": 0.55}[part]


def test_periodic_reports_repeat_and_skip_plots_and_end_with_their_track():
    # Track a's plot at 11 s is overtaken before the next tick, and its id is reused after a long silence.
    times = [3, 4, 6, 11, 12, 15, 17, 200, 201]
    part = flown(list("abbaaaaaa"), times, 10 * np.array(times), plot_alt_m=times)
    reports = periodic(part)
    assert track_ids(reports.updates).tolist() == [b"a", b"b", b"a", b"a", b"a"]
    assert reports.updates["time"].tolist() == [5, 5, 10, 15, 200]
    assert reports.updates["plot_time"].tolist() == reports.updates["plot_alt_m"].tolist() == [3, 4, 3, 15, 200]
    assert reports.true_alt_m == pytest.approx([50, 50, 100, 150, 2000])


def test_periodic_reports_are_extrapolated_from_the_latest_update_alone():
    part = flown("a", [1, 6], [0, 0], alt_m=[1000, 5000], v_east_mps=111.32, v_north_mps=-111.32, v_up_mps=2)
    (report,) = periodic(part).updates
    assert report[["lat_deg", "lon_deg", "alt_m"]].item() == pytest.approx((59.996, 20.008, 1008))


def test_hard_updates_go_by_age_true_climb_and_the_plots_own_radar():
    radars = np.array([(1, 60, 20, 0), (2, 62, 20, 0)], RADAR_SITE)
    times = np.arange(20) * 10
    part = flown("a", times, -6 * np.maximum(times - 150, 0), radar_id=[1] * 7 + [2] * 2 + [1] * 11)
    young, steep, far = (np.flatnonzero(rows).tolist() for rows in hard_updates(part, radars).values())
    assert (young, steep, far) == (list(range(10)), [16, 17, 18, 19], [7, 8])


def test_settings_are_switched_from_whatever_the_base_has():
    base = Config(skip=False, dropout=0.2, max_norm=0.0, pooling="max", l1=0.0, l2=0.0)
    changes = [
        dict(msgspec.structs.asdict(config).items() - msgspec.structs.asdict(base).items())
        for config in switched(base).values()
    ]
    assert all(changes)
    for change in ({"skip": True}, {"dropout": 0}, {"max_norm": 2}, {"pooling": "none"}, {"l1": 1e-5, "l2": 1e-5}):
        assert change in changes
